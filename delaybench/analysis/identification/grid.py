"""Lays a log's episodes end to end on one regular grid of ticks, with NaN wherever nothing is known."""

import numpy as np

from delaybench.analysis.logs.log import Log, runs

MIN_STRETCH_S = 0.5  # shorter ones are left out
_BREAK_S = 1.0  # a gap this long ends a stretch
_MAX_BRIDGED_STEPS = 2.5  # a longer gap is not interpolated


class Grid:
    """Stretches lie `spacing` ticks apart, so that no shift of up to that many pairs one with another."""

    def __init__(self, log: Log, spacing: int) -> None:
        self.dt_s = dt_s = log.dt_s
        time_s = log.columns["timestamp"]
        steps = np.diff(time_s, prepend=time_s[0]) / dt_s
        cuts = steps > max(_BREAK_S / dt_s, _MAX_BRIDGED_STEPS)
        cuts[log.starts] = True
        if (np.abs(steps - np.round(steps))[~cuts] < 0.05).all():
            steps = np.round(steps)  # a steady loop: take the rows as they are, for interpolation blurs
        self._position = np.full(len(log), np.nan)  # of each row, in ticks
        self.stretches: list[slice] = []
        self.size = 0
        for rows in runs(np.ones(len(log), bool), cuts):
            elapsed = np.r_[0, np.cumsum(steps[rows][1:])]
            if elapsed[-1] * dt_s >= MIN_STRETCH_S:
                self._position[rows] = self.size + elapsed
                self.stretches.append(slice(self.size, self.size + int(elapsed[-1]) + 1))
                self.size = self.stretches[-1].stop + spacing

    def resample(self, values: np.ndarray) -> np.ndarray:
        """(rows,) → (ticks,). A column may have a slower rate of its own."""
        known = ~np.isnan(values) & ~np.isnan(self._position)
        position, ticks = self._position[known], np.arange(self.size, dtype=float)
        if len(position) < 2:
            return np.full(self.size, np.nan)
        steps = np.diff(position)
        longest = _MAX_BRIDGED_STEPS * np.clip(np.median(steps), 1, max(0.1 / self.dt_s, 1))
        at = np.flatnonzero(steps > longest) + 1
        holes = (position[at - 1] + position[at]) / 2
        position, values = np.insert(position, at, holes), np.insert(values[known], at, np.nan)
        return np.interp(ticks, position, values, left=np.nan, right=np.nan)


def shifted(series: np.ndarray, ticks: float) -> np.ndarray:
    """series(t − ticks), linearly interpolated; NaN where that lies outside."""
    whole = int(np.floor(ticks))
    if part := ticks - whole:
        return (1 - part) * shifted(series, whole) + part * shifted(series, whole + 1)
    moved = np.full(len(series), np.nan)
    if abs(whole) < len(series):
        moved[max(whole, 0) : len(series) + min(whole, 0)] = series[max(-whole, 0) : len(series) - max(whole, 0)]
    return moved


def extent(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(np.ptp(known)) if len(known) else 0.0
