"""The one brake: it keeps to the planned path, and slows along it."""

import functools

import numpy as np

from delaybench.control.easing import resampling
from delaybench.control.plan import Plan

BRAKE_S = 0.4
COAST_S = 0.1  # of travel at the last speed: the most by which a halt goes past the end of the plan
_BEFORE = 2  # commands before the brake that shape the path's start


def brake(plan: Plan, tick: int, entries: int, snapping: np.ndarray) -> None:
    """From `tick` on, come to rest at the last of the next `entries` commands, in twice their time.

    The channels of the `snapping` mask keep to their levels.
    """
    if entries := min(entries, plan.remaining(tick)):
        weights, progress = _slowing(entries)
        path = plan.commands(tick - _BEFORE, _BEFORE + entries)
        nearest = path[_BEFORE - 1 + progress.round().astype(int)]
        plan.retime(tick, np.where(snapping, nearest, path[-1] + weights @ (path - path[-1])), progress)


def coast(plan: Plan, ticks: int, moving: np.ndarray) -> None:
    """Lengthen the plan by `ticks`, in which the channels of the `moving` mask keep their last speed."""
    last = plan.commands(plan.end - 4, 4)
    step = np.median(np.diff(last, axis=0), axis=0) * moving  # a jump between chunks is no speed
    chunk, entry = plan.label(plan.end - 1)
    plan.write(plan.end, last[-1] + np.arange(1, ticks + 1)[:, None] * step, chunk, entry + 1)


@functools.lru_cache(maxsize=64)
def _slowing(entries: int) -> tuple[np.ndarray, np.ndarray]:
    """The pace falls as a cubic, which has the least jerk of all that begin and end with no acceleration."""
    time = np.arange(1, 2 * entries + 1) / (2 * entries)
    progress = 2 * entries * (time - time**3 + time**4 / 2)
    return resampling(_BEFORE - 1 + progress, _BEFORE + entries), progress
