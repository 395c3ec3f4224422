"""Follows a path within limits of speed, acceleration and jerk, by slowing the clock on which the path is planned.

Where a path's o-th difference is f times its limit, a pace of f^(−1/o) keeps to it, and all channels keep their
timing against each other. That pace changes gently. `solver.least_jerk` then follows the slowed path with the limits
as constraints, and ends at rest. The course before is always such a path, so it is also what stands if none is found.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from delaybench.control.brake import BRAKE_S, slowed
from delaybench.control.easing import interpolated
from delaybench.control.limits import KEYS
from delaybench.control.solver import HEAD, least_jerk
from delaybench.control.spline import Spline, through

_SHARES = np.array([0.99, 0.7, 0.5])[:, None]  # of each limit for the path itself. The rest is for changes of pace
_PACE_S = 0.3  # the least time in which the pace goes from nothing to full
_MARGIN = 1e-4  # of each limit, for the solver's tolerance
_CUTOFF = 0.1  # cycles a knot, at which a gap from the path dies away
_KNOTS = 96  # of a slowed path that are planned at a time
_BLOCK = 16  # knots. A course is whole blocks long, as the solver prepares for each length


@dataclass(frozen=True)
class Course:
    """A path in real time."""

    curve: Spline
    behind: Spline  # of one channel: the ticks by which the plan's clock is behind real time, at each knot
    binding: tuple[tuple[int, int] | None, ...] = ()  # at each of the last knots, the limit and the joint that slow it
    arrives: bool = True  # at the path's end. If not, it must be followed further before this course ends

    @staticmethod
    def at_rest(pose: np.ndarray, knot_ticks: float, late_knots: int) -> "Course":
        behind = np.full((1, 1), late_knots * knot_ticks)
        return Course(Spline(knot_ticks, -1, pose[None]), Spline(knot_ticks, -1, behind))

    def continued(self, first: int, points: np.ndarray, places: np.ndarray, *, since: float) -> "Course":
        """With (n, joints) `points` from the knot `first` on, which lie at the (n,) `places` among the plan's knots."""
        behind = self.curve.knot_ticks * (first + np.arange(len(places)) - places)[:, None]
        return Course(
            self.curve.continued(first, points, since=since), self.behind.continued(first, behind, since=since)
        )

    def limit_at(self, time: float) -> tuple[str, int] | None:
        """The keyword of the limit that binds, and its joint."""
        place = round(time / self.curve.knot_ticks) - self.curve.end + len(self.binding)
        found = self.binding[max(place, 0)] if place < len(self.binding) and self.binding else None
        return found and (KEYS[found[0]], found[1])


def follow(old: Course, path: Spline, rates: np.ndarray, dt_s: float, *, since: float, frozen: float) -> Course:
    """`old` from `since` up to `frozen`, in ticks, and then `path` within (3, joints) `rates`, in units and seconds."""
    knot_ticks = path.knot_ticks
    knot_s = knot_ticks * dt_s
    limits = rates * knot_s ** np.arange(1, 4)[:, None]
    first = old.curve.first_free(frozen)
    head = old.curve.take(first - HEAD, HEAD)
    behind = old.behind.take(first - HEAD, HEAD)[:, 0] / knot_ticks

    whole = path.take(first - HEAD, max(path.end - first, 0) + 2 * HEAD)
    if not behind.any() and np.array_equal(whole[:HEAD], head) and _keeps_to(whole, limits):
        return old.continued(first, whole[HEAD:-2], np.array([first]), since=since)

    left = old.curve.end - first
    places, binding = _retimed(path, first - HEAD + np.arange(HEAD) - behind, limits, knot_s, left)
    low, high = path.range()
    remaining = old.curve.take(first - HEAD, max(left, 0) + HEAD)
    low = np.minimum(low, remaining.min(axis=0))
    high = np.maximum(high, remaining.max(axis=0))
    wanted = np.clip(through(path.at(places * knot_ticks)), low, high)
    if (points := _within(head, wanted, (low, high), limits)) is None:
        return replace(old, arrives=False)
    arrives = places[-1] >= path.end and np.allclose(points[-1], path.points[-1], 0, 1e-6 * (high - low))
    return replace(old.continued(first, points, places[HEAD:], since=since), binding=binding, arrives=arrives)


def braked(old: Course, held: np.ndarray, rates: np.ndarray, dt_s: float, *, since: float, frozen: float) -> Course:
    """`old` up to `frozen`, and then slowing to rest along itself: in `BRAKE_S` of real time, or as the limits need.

    The channels of the (joints,) `held` mask go no further than they must.
    """
    curve = old.curve
    knot_s = curve.knot_ticks * dt_s
    limits = rates * knot_s ** np.arange(1, 4)[:, None]
    first = curve.first_free(frozen)
    head = curve.take(first - HEAD, HEAD)
    speed = np.abs(head[-1] - head[-2])
    # A brake of length B adds 1.5 v / B to the acceleration, and 6 v / B² to the jerk.
    knots = max(BRAKE_S / knot_s, 2, *(1.6 * speed / limits[1]), *np.sqrt(8 * speed / limits[2]))
    knots = min(knots, max(2 * (curve.end - first), 2))
    while True:
        places = first - 1 + slowed(np.arange(1, _BLOCK * math.ceil((knots + HEAD) / _BLOCK) + 1), knots)
        wanted = np.vstack([head, np.clip(interpolated(curve.points, places - curve.first), *curve.range())])
        wanted[HEAD:, held] = head[-1, held]
        keeps = _keeps_to(wanted, limits)
        points = wanted[HEAD : HEAD + math.ceil(knots)] if keeps else _within(head, wanted, curve.range(), limits)
        if points is not None:
            behind = old.behind.at(places * curve.knot_ticks)[: len(points), 0] / curve.knot_ticks
            return replace(old.continued(first, points, places[: len(points)] - behind, since=since), arrives=False)
        if (knots := 2 * knots) > curve.end - first:
            return replace(old, arrives=False)


def _within(
    head: np.ndarray, wanted: np.ndarray, bounds: tuple[np.ndarray, np.ndarray], limits: np.ndarray
) -> np.ndarray | None:
    """The (n, joints) points nearest to (3 + n, joints) `wanted` that keep to the limits and end at rest, if any do."""
    points = least_jerk(head, wanted[HEAD:], np.diff(wanted, 3, axis=0), _CUTOFF, bounds, limits * (1 - _MARGIN))
    return points if points is not None and _keeps_to(np.vstack([head, points]), limits) else None


def _keeps_to(points: np.ndarray, limits: np.ndarray) -> bool:
    if np.isinf(limits).all():
        return True
    return all((np.abs(np.diff(points, order + 1, axis=0)) <= limit).all() for order, limit in enumerate(limits))


def _retimed(
    path: Spline, head: np.ndarray, limits: np.ndarray, knot_s: float, least: int
) -> tuple[np.ndarray, tuple[tuple[int, int] | None, ...]]:
    """(3 + n,) the path's knot at each real knot, going on from those of the `head`; and what binds at the n.

    n is at least `least`.
    """
    start = math.floor(head[-1])
    count = min(max(path.end - start, 0), _KNOTS) + 2
    points = path.take(start - 2, count + 5)
    slowness = np.empty((count, 3, points.shape[1]))  # at each of the path's knots from `start` on
    for order, spans in enumerate((2, 3, 3)):  # as many differences as shape the path beside a knot
        shares = np.abs(np.diff(points, order + 1, axis=0))[order == 0 :] / (_SHARES[order] * limits[order])
        slowness[:, order] = np.max([shares[span : span + count] for span in range(spans)], axis=0) ** (1 / (order + 1))
    worst = slowness.reshape(count, -1).argmax(axis=1)
    ceiling = 1 / np.maximum(slowness.max(axis=(1, 2)), 1)

    # A change of pace accelerates each joint in proportion to its speed along the path.
    speeds = np.abs(points[3 : count + 3] - points[2 : count + 2]) + 1e-300
    spare = np.minimum((1 - _SHARES[1]) * limits[1], (1 - _SHARES[2]) * limits[2])
    changes = np.minimum((np.minimum(spare, speeds) / speeds).min(axis=1), knot_s / _PACE_S)
    room = np.r_[0, 2 * changes[:-1].cumsum()]  # pace² may fall by twice the change in each span
    allowed = np.sqrt(np.minimum.accumulate((ceiling**2 + room)[::-1])[::-1] - room + 1e-300).tolist()

    places = head.tolist()
    pace = places[-1] - places[-2]
    binding: list[tuple[int, int] | None] = []
    while (
        len(binding) % _BLOCK or len(binding) < max(least, 1) or (len(binding) < _KNOTS and places[-1] < path.end + 6)
    ):
        knot, part = divmod(min(places[-1] + pace / 2 - start, count - 1.001), 1)
        knot = int(knot)
        pace = min(pace + changes[knot], allowed[knot] + part * (allowed[knot + 1] - allowed[knot]))
        places.append(places[-1] + pace)
        nearest = knot + int(ceiling[knot : knot + 8].argmin())
        binding.append(divmod(int(worst[nearest]), points.shape[1]) if ceiling[nearest] < 1 and pace < 0.999 else None)
    return np.array(places), tuple(binding)
