"""The splice of `smooth`: the path with the least jerk, but for the jerk on which the chunks agree.

It follows the reference r, a running mean of the chunks, by `solver.least_jerk`. Where r's detail, its motion above
the cut-off, stands clear of the doubt about it, that detail's jerk is `agreed`, and reaches the robot:

    agreed = max(1 − (doubt² / local mean of detail²)², 0) · Δ³r

So a tap that every chunk holds is kept, whatever else the joint does, while noise and disagreement are smoothed away.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from delaybench.control.easing import blurred, minimum_jerk
from delaybench.control.parts import Arrival, Splice, setting
from delaybench.control.reference import Reference
from delaybench.control.solver import HEAD, detail, least_jerk
from delaybench.control.spline import Spline, knot_ticks_for, through
from delaybench.control.tempo import Tempo

_HIGHEST = 0.2  # of the cut-off, in cycles a knot
_GENTLER = 0.85  # of the cut-off, for the change from one plan to another
_FINEST_HZ = 7.0  # motion above this is kept only where it is larger than the doubt
_LOCAL_S = 0.4  # on either side, over which the detail is measured
_RECENT_S = 2.0  # of the chunks that set the range
_START_S = 0.55  # from rest, over which the first chunk's jerk comes to count as agreed


@dataclass(kw_only=True)
class Smooth(Splice):
    cutoff_hz: float = setting(1.2, low=0.05)  # for a policy of the usual `Tempo`
    memory_s: float = setting(0.5)  # of the running mean

    def reset(self) -> None:
        self._knot_ticks = knot_ticks = knot_ticks_for(self.context.dt_s, self.context.horizon)
        self.plan.curve = Spline(knot_ticks, -1, self.plan.commands(-1, 1).copy())
        self._reference = Reference(self.context, knot_ticks, self.memory_s)
        self._tempo = Tempo(knot_ticks * self.context.dt_s)
        self._ranges: deque[tuple[int, np.ndarray]] = deque()  # a tick, and its chunk's `_extremes`

    def join(self, arrival: Arrival) -> np.ndarray:
        old = self.plan.curve
        assert old is not None
        knot_s = old.knot_ticks * self.context.dt_s
        first = old.first_free(arrival.frozen)
        head = old.take(first - HEAD, HEAD)
        # A path that is slower than one cycle a chunk would follow the noise in the chunk's curvature.
        lowest = min(max(self.cutoff_hz * knot_s, old.knot_ticks / self.context.horizon), _HIGHEST)
        reference, back, doubt = self._reference.update(arrival, first, lowest)
        arm = ~self.context.channels.grippers
        self._tempo.update(arrival.start * self.context.dt_s, reference[back:, arm], doubt[arm], lowest)
        cutoff = self._cutoff(lowest)

        wanted, share, sharpness = _wanted_and_share(reference - head[-1], back, doubt, lowest, knot_s)
        share *= not self.context.modes.is_multimodal  # a choice of plans agrees on nothing
        if not arrival.number:
            share *= minimum_jerk(np.arange(len(share))[:, None] * knot_s / _START_S)
        points = _solved(head, head[-1] + wanted, share, sharpness, cutoff, *self._range(arrival, head))
        if not arrival.number:  # its start from rest is no motion of the policy's, for later chunks to agree on
            self._reference.replace(points)
        knots = np.rint((first + np.arange(len(points))) * old.knot_ticks - arrival.origin).astype(int)
        np.copyto(points, arrival.chunk.take(knots, axis=0, mode="clip"), where=self.context.channels.snapping)
        self.plan.curve = old.continued(first, points, since=self.plan.tick - 1)
        end = max(math.ceil(self.plan.curve.rest_time), arrival.start + 1)
        return self.plan.curve.at(np.arange(arrival.start, end))

    def _cutoff(self, lowest: float) -> float:
        return min(lowest * (_GENTLER if self.context.modes.is_multimodal else self._tempo.factor), _HIGHEST)

    def _range(self, arrival: Arrival, head: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """(2, joints) the least and the most of the recent chunks, and of the points that are committed.

        The second is the same for the steps from knot to knot, where the commands are velocities or deltas.
        """
        context = self.context
        chunk = arrival.as_given[0]
        oldest = arrival.start - context.ticks(_RECENT_S)
        while self._ranges and self._ranges[0][0] < oldest:
            self._ranges.popleft()
        self._ranges.append((arrival.start, _extremes(chunk, self._knot_ticks)))
        asked = np.vstack([extremes for _, extremes in self._ranges])
        if context.limits:
            asked[:, 0] = context.limits.clip_position(asked[:, 0])
        both = np.vstack([asked, _extremes(head, 1)])
        places, steps = np.stack([both.min(axis=0), both.max(axis=0)], axis=1)
        if not context.channels.integrates:
            return places, None
        return places, np.where(context.channels.integrated, steps, [[-np.inf], [np.inf]])


def _extremes(rows: np.ndarray, spacing: float) -> np.ndarray:
    """(2, 2, joints) the least and then the most: of the `rows`, and of a step of `spacing` rows, or of none."""
    steps = (rows[1:] - rows[:-1]) * spacing
    return np.array(
        [[rows.min(axis=0), steps.min(axis=0, initial=0)], [rows.max(axis=0), steps.max(axis=0, initial=0)]]
    )


def _wanted_and_share(
    reference: np.ndarray, back: int, doubt: np.ndarray, cutoff: float, knot_s: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(3 + n, joints) points; the (n, joints) share of their jerk that is agreed; and its (joints,) peak at the head.

    `reference` is (back + n, joints), and `doubt` (joints,).
    """
    finest = min(_FINEST_HZ * knot_s, 0.45)
    wanted = through(reference - np.clip(detail(len(reference), finest) @ reference, -doubt, doubt))
    power = blurred(np.square(detail(len(reference), cutoff) @ wanted), round(min(_LOCAL_S / knot_s, len(reference))))
    share = 1 - np.square(doubt**2 / np.maximum(power, doubt**2 + 1e-300))
    sharpness = np.abs(np.diff(wanted[max(back - HEAD - 2, 0) : back + 2], 3, axis=0)).max(axis=0)
    return wanted[back - HEAD :], share[back - 1 : -1], sharpness


def _solved(
    head: np.ndarray,
    wanted: np.ndarray,
    share: np.ndarray,
    sharpness: np.ndarray,
    cutoff: float,
    bounds: np.ndarray,
    steps: np.ndarray | None,
) -> np.ndarray:
    """A path shorter than a cycle of the cut-off is solved as if it went on at its last speed.

    Else nothing would damp its end, and a policy that plans from the state would hand the swing back, ever larger.
    """
    count = len(share)
    more = np.arange(1, round(1 / cutoff) - count + 1)[:, None]
    span = max(count // 2, 1)
    wanted = np.vstack([wanted, wanted[-1] + more * (wanted[-1] - wanted[-1 - span]) / span])
    places = np.arange(count + len(more))
    free = np.where(places < count, 0, np.inf)[:, None]
    agreed = share.take(places, axis=0, mode="clip") * np.diff(wanted, 3, axis=0)
    # In a corner, the least shift in time leaves the head with another acceleration, which would swing the path wide.
    agreed[0] -= share[0] * np.clip(np.diff(head - wanted[:HEAD], 2, axis=0)[0], -sharpness, sharpness)
    points = least_jerk(head, wanted[HEAD:], agreed, cutoff, (bounds[0] - free, bounds[1] + free), steps=steps)
    assert points is not None
    return points[:count]
