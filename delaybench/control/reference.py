"""What `smooth` follows: a running mean of the chunks on the spline's knots, and each joint's doubt about it.

    r ← chunk + exp(−time since the last chunk / memory) · (r − chunk), fading further ahead
    doubt = 2 √(noise² + disagreement² / 4), in the median of the last few chunks

The noise is white, within a chunk. The disagreement is the detail of the last chunk − this one, beyond that noise.
Two chunks that make the same motion a little earlier or later agree on it.
"""

import math
from collections import deque

import numpy as np

from delaybench.control.easing import blurred, interpolated, minimum_jerk
from delaybench.control.parts import Arrival, Context
from delaybench.control.solver import HEAD, detail

_BACK_S = 0.4  # of the past, without which the detail at the present could not be told
_AHEAD_S = 2.0  # that is planned, beyond three waits
_COMPARED_S = 1.0  # over which the old mean counts
_DOUBTED_CHUNKS = 5
_STEP_S = 0.2  # on either side of a step, over which it is eased


class Reference:
    def __init__(self, context: Context, knot_ticks: float, memory_s: float) -> None:
        self._context = context
        self._knot_ticks = knot_ticks
        self._knot_s = knot_ticks * context.dt_s
        self._memory_s = memory_s
        self._earlier = np.zeros((0, 0))  # (knots, 2 joints): the last mean, and the last chunk
        self._progress = 0.0  # of the plan, at its first knot
        self._tick = 0
        self._variances: deque[np.ndarray] = deque(maxlen=_DOUBTED_CHUNKS)

    def update(self, arrival: Arrival, first: int, cutoff: float) -> tuple[np.ndarray, int, np.ndarray]:
        """The (back + n, joints) mean from `back` knots before the knot `first`; `back`; and the (joints,) doubt."""
        context = self._context
        back = max(round(min(_BACK_S / self._knot_s, context.horizon / self._knot_ticks)), HEAD)
        ahead = context.ticks(_AHEAD_S) + 3 * context.delays.worst_wait_ticks
        rows, origin = arrival.as_given
        last_time = min(origin + len(rows) - 1, arrival.start + ahead)
        last = max(math.floor(last_time / self._knot_ticks + 1e-9), first + 1)
        times = np.arange(first - back, last + 1) * self._knot_ticks
        blur = max(round(self._knot_ticks) - 1, 0)  # rows on either side of a knot, which the chunk's first ones lack
        begins = min(int(np.searchsorted(times, origin + blur - 1e-6)), len(times) - 1)
        chunk = self._on_knots(rows, times - origin, begins, blur)
        mean = chunk.copy()
        variance = np.square(_noise(rows)) / max(self._knot_ticks, 1)

        elapsed_s = (arrival.start - self._tick) * context.dt_s
        progress = context.plan.progress(arrival.start) + times[0] - arrival.start
        shift = (progress - self._progress) / self._knot_ticks
        overlap = min(math.floor(len(self._earlier) - shift + 1e-9), len(times))
        if len(self._earlier) and overlap > begins:
            earlier, last_chunk = np.hsplit(interpolated(self._earlier, shift + np.arange(overlap)), 2)
            compared = slice(begins, min(overlap, begins + max(round(_COMPARED_S / self._knot_s), 1)))
            gaps = earlier[compared] - chunk[compared]
            disagreement = _disagreement(last_chunk[compared], chunk[compared], cutoff, ~context.channels.grippers)
            variance = variance + np.maximum(disagreement - 2 * variance, 0) / 4
            # The mean of two different plans is neither.
            kept = math.exp(-elapsed_s / self._memory_s) if self._memory_s and not context.modes.is_multimodal else 0.0
            sag = self._echoed_sag(-gaps.mean(axis=0), elapsed_s + self._memory_s / 2)
            fading = kept * (1 - minimum_jerk(np.arange(len(gaps))[:, None] / len(gaps)))
            mean -= sag
            mean[compared] += fading * (gaps + sag)
            mean[:begins] = earlier[:begins] + (mean[begins] - earlier[begins])

        self._variances.append(variance)
        self._earlier = np.hstack([mean, chunk])
        self._progress = progress
        self._tick = arrival.start
        return mean, back, 2 * np.sqrt(np.sort(self._variances, axis=0)[len(self._variances) // 2])

    def replace(self, points: np.ndarray) -> None:
        """Take these (n, joints) for the last n knots of the mean."""
        self._earlier[-len(points) :, : points.shape[1]] = points

    def _on_knots(self, chunk: np.ndarray, places: np.ndarray, begins: int, blur: int) -> np.ndarray:
        """(knots, joints). Before the knot at which the chunk `begins`, it is drawn back at its first speed."""
        rows = _steps_eased(chunk, self._context.ticks(_STEP_S))
        knots = interpolated(blurred(rows, blur, slopes_on=True) if blur else rows, places)
        speed = (knots[min(begins + 3, len(knots) - 1)] - knots[begins]) / 3
        knots[:begins] = knots[begins] - np.arange(begins, 0, -1)[:, None] * speed
        return knots

    def _echoed_sag(self, change: np.ndarray, elapsed_s: float) -> np.ndarray:
        """(joints,) of the chunk's `change` from the mean, what only hands a joint's sag back, and is not followed.

        A policy that plans from the measured state would let such a joint sink at every call. A share is let
        through, which adds up to less than one sag in a chunk's length, as running whole chunks would.
        """
        context = self._context
        signs = np.array([context.delays.sag(), change])
        common = np.maximum(signs.min(axis=0), 0) + np.minimum(signs.max(axis=0), 0)
        return common * ~context.channels.grippers * max(1 - elapsed_s / (3 * context.horizon * context.dt_s), 0)


def _disagreement(old: np.ndarray, new: np.ndarray, cutoff: float, arm: np.ndarray) -> np.ndarray:
    """(joints,) the mean square of the detail in which two (n, joints) chunks differ, at the best shift in time."""
    fine = detail(len(new), cutoff)
    gaps = fine @ (old - new)
    speeds = fine @ np.gradient(old + new, axis=0) if len(new) > 1 else gaps
    shift = (gaps * speeds)[:, arm].sum() / (np.square(speeds[:, arm]).sum() + 1e-300)
    return np.square(gaps - shift * speeds).mean(axis=0)


def _noise(chunk: np.ndarray) -> np.ndarray:
    """(joints,) the deviation of white noise, from the median of differences so high that motion leaves none."""
    order = min(6, len(chunk) // 2)
    if order < 2:
        return np.zeros(chunk.shape[1])
    sizes = np.sort(np.abs(np.diff(chunk, order, axis=0)), axis=0)
    return sizes[len(sizes) // 2] / (0.6745 * math.sqrt(math.comb(2 * order, order)))


def _steps_eased(chunk: np.ndarray, half_rows: int) -> np.ndarray:
    """(H, joints) with each jump between two rows spread evenly around its own time."""
    if len(chunk) < 4:
        return chunk
    speeds = np.diff(chunk, axis=0)
    around = np.vstack([3 * speeds[1] - 2 * speeds[2], speeds, 3 * speeds[-2] - 2 * speeds[-3]])
    beside = (around[:-2] + around[2:]) / 2
    jumps = speeds - beside
    sizes = np.abs(jumps)
    usual = np.sort(sizes, axis=0)[len(sizes) // 2]
    steps = sizes > 4 * np.abs(around[:-2] - around[2:]) + 8 * usual + np.abs(beside)
    if not steps.any():
        return chunk
    stairs = np.vstack([np.zeros(chunk.shape[1]), (jumps * steps).cumsum(axis=0)])
    return chunk - stairs + blurred(stairs, half_rows)
