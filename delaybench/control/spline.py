"""A uniform cubic B-spline: the form of every path that must be continuous at any loop rate.

It is a weighted mean of four control points, and so are its speed, acceleration and jerk of their differences. So a
bound on the points, or on their first, second or third differences, holds at every instant.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

KNOTS_HZ = 30.0
_LEAST_KNOTS = 24  # in a chunk


def knot_ticks_for(dt_s: float, horizon: int) -> float:
    """The ticks from knot to knot: a whole number or its inverse, which gives about `KNOTS_HZ`."""
    ticks = 1 / (KNOTS_HZ * dt_s)
    return 1 / round(1 / ticks) if ticks < 1 else max(min(math.floor(ticks + 0.01), horizon // _LEAST_KNOTS), 1)


def through(positions: np.ndarray) -> np.ndarray:
    """(n, joints) control points for a spline that passes very nearly through these `positions` at its knots."""
    points = positions.copy()
    points[1:-1] -= np.diff(positions, 2, axis=0) / 6
    return points


@dataclass(frozen=True)
class Spline:
    """Control point i belongs to the time i × `knot_ticks`. The first and the last stand for all beyond them."""

    knot_ticks: float
    first: int  # the number of `points[0]`
    points: np.ndarray  # (n, joints)

    @property
    def end(self) -> int:
        """The number of the first point past those that are stored."""
        return self.first + len(self.points)

    @property
    def rest_time(self) -> float:
        return self.end * self.knot_ticks

    def first_free(self, time: float) -> int:
        """The number of the first point that may change, if the path is to stay as it is up to `time`."""
        return math.ceil(time / self.knot_ticks - 1e-9) + 2

    def take(self, first: int, count: int) -> np.ndarray:
        """(count, joints) control points."""
        return self.points.take(np.arange(first - self.first, first - self.first + count), axis=0, mode="clip")

    def range(self) -> tuple[np.ndarray, np.ndarray]:
        """(joints,) bounds on the whole path."""
        return self.points.min(axis=0), self.points.max(axis=0)

    def continued(self, first: int, points: np.ndarray, *, since: float) -> "Spline":
        """With (n, joints) `points` in place of all from number `first` on, and without the time before `since`."""
        kept = min(math.floor(since / self.knot_ticks) - 1, first - 3)
        return replace(self, first=kept, points=np.vstack([self.take(kept, first - kept), points]))

    def polynomials(self) -> np.ndarray:
        """(n + 2, 4, joints): each span's coefficients in the share of it that is gone, from knot `first` − 1 on."""
        points = self.take(self.first - 2, len(self.points) + 5)
        steps = points[1:] - points[:-1]
        bends = steps[1:] - steps[:-1]
        # Made from differences, so that a joint which rests stays where it is to the last bit.
        at_knot = points[1:-2] + bends[:-1] / 6
        speed = (steps[:-2] + steps[1:-1]) / 2
        return np.stack([at_knot, speed, bends[:-1] / 2, (bends[1:] - bends[:-1]) / 6], axis=1)

    def at(self, times: np.ndarray) -> np.ndarray:
        """(n, joints) positions at (n,) `times`, in ticks."""
        polynomials = self.polynomials()
        places = np.clip(times / self.knot_ticks - self.first + 1, 0, len(polynomials) - 1)
        spans = places.astype(int)
        return np.einsum("ik,ikj->ij", np.vander(places - spans, 4, increasing=True), polynomials[spans])
