"""Camera age: how old each camera's newest frame is when the loop reads it."""

from dataclasses import dataclass

import numpy as np

from delaybench.analysis.logs.log import Log
from delaybench.delays.profile import MAX_HISTORY_MS

MIN_FRAMES = 20
SETTLING_S = 2.0  # a camera's own clock takes about this long to settle
_DRIFT_WINDOW_S = 60.0  # two clocks drift apart by a few ms in this time


@dataclass(frozen=True, kw_only=True)
class CameraAge:
    """Either `ages_ms` or `reason` is set."""

    ages_ms: np.ndarray | None = None  # without the reads at which a frame was dropped
    drop_rate: float = 0.0
    absolute: bool = True  # else the clocks differ, and ages count from the freshest read
    reason: str | None = None


def measure_cameras(log: Log) -> dict[str, CameraAge]:
    return {name: _measure(log, stamps) for name, stamps in log.group("capture").items()}


def _measure(log: Log, stamps: np.ndarray) -> CameraAge:
    if log.clock == "synthetic":
        return CameraAge(reason="the log's timestamps are synthetic (row number over rate)")
    time_s = log.columns["timestamp"]
    steps = np.diff(stamps, prepend=np.nan)
    steps[log.starts] = np.nan
    if (steps > 0).sum() < MIN_FRAMES:
        return CameraAge(reason=f"too little data: {(steps > 0).sum()} new frames, where {MIN_FRAMES} are the least")
    # Stamps and timestamps advance together, so they differ in unit by a power of 1,000.
    ratio = np.median(steps[steps > 0]) / log.dt_s
    scale = 1000.0 ** -np.round(np.log(ratio) / np.log(1000))
    steps_s, ages_ms = steps * scale, 1000 * (time_s - stamps * scale)
    if not 0.5 < np.median(steps_s[steps > 0] / _time_between_frames(time_s, steps, log)) < 2:
        return CameraAge(reason="its stamps do not advance with the timestamps; are they frame numbers?")

    known = ~np.isnan(ages_ms)
    absolute = bool(np.mean((ages_ms[known] > -1) & (ages_ms[known] < MAX_HISTORY_MS)) > 0.97)
    if not absolute:
        ages_ms = _above_freshest(log, ages_ms)
    # A camera slower than the loop repeats frames by design, and that is part of their age.
    period_s = np.quantile(steps_s[steps > 0], 0.25)
    keeps_up = period_s < 1.2 * log.dt_s
    dropped = (steps == 0) & keeps_up
    usable = ~dropped & (ages_ms > -1) & (ages_ms < MAX_HISTORY_MS)
    if usable.sum() < MIN_FRAMES:
        return CameraAge(reason=f"too little data after the first {SETTLING_S:g} s, in which its clock settles")
    if not log.is_trace and np.ptp(ages_ms[usable]) < 0.01 and ages_ms[usable].mean() < 0.01:
        return CameraAge(reason="its stamps are synthetic: they only repeat the row's timestamp")
    return CameraAge(
        ages_ms=np.maximum(ages_ms[usable], 0),
        drop_rate=round(float(dropped.sum() / (steps >= 0).sum()), 4),
        absolute=absolute,
    )


def _time_between_frames(time_s: np.ndarray, steps: np.ndarray, log: Log) -> np.ndarray:
    """For each new frame, the time since the read at which the frame before it was new."""
    changes = np.flatnonzero(steps != 0)
    return np.maximum(np.diff(time_s[changes])[steps[changes[1:]] > 0], 1e-3 * log.dt_s)


def _above_freshest(log: Log, ages_ms: np.ndarray) -> np.ndarray:
    above = np.full(len(ages_ms), np.nan)
    for span in log.spans():
        elapsed_s = log.columns["timestamp"][span] - log.columns["timestamp"][span.start]
        rows = span.start + np.flatnonzero((elapsed_s > SETTLING_S) & ~np.isnan(ages_ms[span]))
        if len(rows):
            for window in np.array_split(rows, np.clip(elapsed_s[-1] // _DRIFT_WINDOW_S, 1, len(rows))):
                above[window] = ages_ms[window] - ages_ms[window].min()
    return above
