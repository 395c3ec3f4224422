"""Puts rows in order of episode and time, and finds the unit and rate of their timestamps."""

from pathlib import Path

import numpy as np

from delaybench.analysis.logs.log import Columns
from delaybench.errors import DelaybenchError

SECONDS_PER = {"s": 1.0, "sec": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9}
MIN_RATE_HZ, MAX_RATE_HZ = 1.0, 2500.0

_SHUFFLED_SHARE = 0.1  # of steps that go backwards
_RESTART_TICKS = 5  # a clock that falls back by more has restarted
_MAX_REPEATED_SHARE = 0.05


def order_rows(
    columns: Columns, episode: np.ndarray, key: str, source: Path, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The rows to keep, in order, and the episode of each. `key` is the column that counts time."""
    time = columns[key]
    rows = np.argsort(episode, kind="stable")
    steps = np.diff(time[rows])[np.diff(episode[rows]) == 0]
    if (steps > 0).all():
        return rows, episode[rows]

    by_time = np.lexsort((time, episode))
    same = (np.diff(time[by_time]) == 0) & (np.diff(episode[by_time]) == 0)
    at = np.flatnonzero(same)
    for values in (v for v in columns.values() if v.dtype.kind in "fiu"):
        first, second = values[by_time[at]], values[by_time[at + 1]]
        same[at] &= (first == second) | (np.isnan(first) & np.isnan(second))

    # Scripted episodes can open with equal rows. So look for restarts first, unless all are repeats.
    is_repeat = np.isin(rows, by_time[1:][same])
    restarts = _restarts(time[rows[~is_repeat]], episode[rows[~is_repeat]]).any()
    if restarts:
        cuts = _restarts(time[rows], episode[rows])
        notes.append(f"The {key} falls back {cuts.sum()} times onto rows already logged; each starts a new episode.")
        split = np.empty_like(episode)
        split[rows] = np.cumsum(np.r_[True, cuts | (np.diff(episode[rows]) != 0)])
        return order_rows(columns, split, key, source, notes)

    if (steps < 0).any():
        notes.append(f"Rows were out of order ({(steps < 0).sum()} steps back); they were sorted by {key}.")
    if same.any():
        notes.append(f"{same.sum()} rows repeat another exactly, and were left out.")
    rows = by_time[~np.r_[False, same]]
    repeated = np.flatnonzero((np.diff(time[rows]) == 0) & (np.diff(episode[rows]) == 0))
    if len(repeated) > _MAX_REPEATED_SHARE * len(rows):
        raise DelaybenchError(
            f"{source}: {len(repeated)} of {len(rows)} rows have the same {key} as another but other values "
            f"(the first at {time[rows[repeated[0]]]:g}). If the clock is too coarse, pass --time-unit ignore "
            "and --fps. If episodes are mixed, add an episode column."
        )
    if len(repeated):
        notes.append(f"{len(repeated)} rows have the same {key} as the one before; they keep their order.")
    return rows, episode[rows]


def _restarts(time: np.ndarray, episode: np.ndarray) -> np.ndarray:
    """(rows − 1,): the steps back that sorting would not mend, because it would interleave two runs."""
    within, steps = np.diff(episode) == 0, np.diff(time)
    back, forward = within & (steps < 0), steps[within & (steps > 0)]
    if not back.any() or back.mean() > _SHUFFLED_SHARE:
        return np.zeros(len(steps), bool)
    usual = np.median(forward) if len(forward) else 0.0
    in_order = np.diff(time[np.lexsort((time, episode))])[within]
    crowded = (in_order < 0.6 * usual).sum() - (np.abs(steps[within]) < 0.6 * usual).sum()
    return back & (steps < -_RESTART_TICKS * usual) & (crowded >= _RESTART_TICKS)


def usual_step(steps: np.ndarray) -> float:
    """The mean of the steps near the median: finer than a rounded clock, and blind to gaps."""
    steps = steps[steps > 0]
    median = np.quantile(steps, 0.5, method="lower")
    return float(steps[np.abs(steps - median) <= 0.5 * median].mean())


def seconds_per_unit(step: float, typical_time: float, fps: float | None, source: Path) -> float:
    """The unit of timestamps that are `step` apart. Robots log at 2 to 1,500 Hz, less than a factor 1,000."""
    for scale in (1.0, 1e-3, 1e-6, 1e-9):
        if 1e9 < typical_time * scale < 4e9 and MIN_RATE_HZ <= 1 / (step * scale) <= MAX_RATE_HZ:
            return scale  # dates since 2001
    if fps is not None:
        return min(1000.0 ** round(np.log(1 / (fps * step)) / np.log(1000)), 1.0)
    scale = min(1000.0 ** np.floor(np.log(0.55 / step) / np.log(1000)), 1.0)
    if scale == 1e-3 and step < 1.5:
        raise DelaybenchError(
            f"{source}: timestamps are {step:g} apart, which could be seconds, milliseconds or a count of "
            "rows. Pass --time-unit s or ms, or --time-unit ignore with --fps."
        )
    return float(scale)


def is_regular(time_s: np.ndarray, steps_s: np.ndarray, dt_s: float) -> bool:
    """Whether the steps are whole ticks, to the precision of float32 or of six decimals."""
    tolerance_s = min(1.1e-6 + 2.5e-7 * np.abs(time_s).max(), 1e-4 if np.abs(time_s).max() < 1e6 else 2e-6)
    return bool((np.abs(steps_s - dt_s * np.round(steps_s / dt_s)) <= tolerance_s).all())
