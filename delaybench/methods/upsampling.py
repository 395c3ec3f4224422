"""`positions_upsampling` of ROS 2's joint trajectory controller (ros2_controllers, pull requests 2491 and 2573)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from delaybench.control.parts import Arrival, Splice, setting


@dataclass(kw_only=True)
class Upsampling(Splice):
    """A cubic spline from the last commanded position and velocity, through the chunk's rows, to rest at the last.

    The controller has no settings. These two are what its sender can choose, and 0 sends every row that is to come.
    """

    lead_in_s: float = setting(0.0)  # from the last command to the first waypoint
    waypoint_s: float = setting(0.0)  # between waypoints

    def reset(self) -> None:
        from scipy.interpolate import CubicSpline  # slow to import, so not before an episode needs it

        self._fit = CubicSpline
        self._spline: Any = None  # over ticks

    def join(self, arrival: Arrival) -> np.ndarray:
        start, coming = arrival.start, arrival.coming
        sent = arrival.frozen if start - 1 < arrival.frozen < start else start - 1
        lead_in, stride = (max(self.context.ticks(span_s), 1) for span_s in (self.lead_in_s, self.waypoint_s))
        last = len(coming) - 1
        rows = np.r_[math.ceil(sent) + lead_in - start : last : stride, last]
        position, velocity = self._commanded(sent)
        ends = (1, velocity), (1, 0 * velocity)
        self._spline = self._fit(np.r_[sent, start + rows], np.vstack([position, coming[rows]]), bc_type=ends)
        return self._spline(start + np.arange(len(coming)))

    def between(self, time: float) -> np.ndarray:
        return self._spline(time) if self._follows_spline(time) else super().between(time)

    def _commanded(self, time: float) -> tuple[np.ndarray, np.ndarray]:
        """The (joints,) position at `time`, and the velocity in a tick."""
        if self._follows_spline(time):
            return self._spline(time), self._spline(time, 1)
        before, after = self.plan.commands(math.floor(time), 2)
        return before + time % 1 * (after - before), after - before

    def _follows_spline(self, time: float) -> bool:
        """It does not once the plan has been held or braked."""
        tick, smooth = math.floor(time) + 1, ~self.context.channels.snapping
        if self._spline is None or not self._spline.x[0] <= time < self._spline.x[-1]:
            return False
        return np.array_equal(self._spline(tick)[smooth], self.plan.commands(tick, 1)[0, smooth])
