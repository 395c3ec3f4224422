"""The one brake: it keeps to the planned path, and slows along it."""

import math
from typing import Any

import numpy as np

from delaybench.control.easing import interpolated
from delaybench.control.plan import Plan

BRAKE_S = 0.4
COAST_S = 0.1  # of travel at the last speed: the most by which a plan of rows goes past its end to come to rest
_BEFORE = 2  # commands before the brake that shape the path's start


def slowed(time: Any, duration: float) -> Any:
    """How far a clock gets in `time`, if from 0 on it slows to a stop in `duration`. In all, that is half as far.

    Its pace falls as a cubic, which has the least jerk of all that begin and end with no acceleration.
    """
    gone = np.clip(time / duration, 0, 1)
    return np.minimum(time, 0) + duration * (gone - gone**3 + gone**4 / 2)


def brake(plan: Plan, tick: int, rows: int, snapping: np.ndarray, frozen: float) -> None:
    """From `tick` on, come to rest at the last of the next `rows` commands, in twice their time.

    The channels of the `snapping` mask keep to their levels. A curve stays as it is up to the time `frozen`.
    """
    if not (rows := min(rows, plan.remaining(tick))):
        return
    start, end = tick, tick + 2 * rows
    if curve := plan.curve:
        first = max(curve.first_free(frozen), math.floor((tick - 1) / curve.knot_ticks) + 1)
        times = np.arange(first, max(math.ceil((end - 1) / curve.knot_ticks), first) + 1) * curve.knot_ticks
        along = tick - 1 + slowed(times - tick + 1, 2 * rows)
        points = interpolated(curve.points, along / curve.knot_ticks - curve.first)
        plan.curve = curve.continued(first, np.clip(points, *curve.range()), since=plan.tick - 1)
        start = min(math.floor(frozen) + 1, tick)
        end = max(math.ceil(plan.curve.rest_time) + 1, end)
    ticks = np.arange(start, end)
    progress = tick - start + slowed(ticks - tick + 1, 2 * rows)
    path = plan.commands(start - _BEFORE, _BEFORE + tick - start + rows)
    moving = plan.curve.at(ticks) if plan.curve else interpolated(path, _BEFORE - 1 + progress)
    plan.retime(start, np.where(snapping, path[_BEFORE - 1 + progress.round().astype(int)], moving), progress)


def coast(plan: Plan, ticks: int, moving: np.ndarray) -> None:
    """Lengthen the plan by `ticks`, in which the channels of the `moving` mask keep their last speed."""
    last = plan.commands(plan.end - 4, 4)
    step = np.median(np.diff(last, axis=0), axis=0) * moving  # a jump between chunks is no speed
    chunk, entry = plan.label(plan.end - 1)
    plan.write(plan.end, last[-1] + np.arange(1, ticks + 1)[:, None] * step, chunk, entry + 1)
