"""Where on the plan a step falls, given when it was called."""

import math

_JITTER_S = 0.01  # a loop's unevenness up to this, and up to half its period, is not passed on to the commands
_GAIN = 0.05
_STALL_S = 0.3  # a sudden gap between steps that is longer is not counted


class PathClock:
    """Ticks since the plan began. It follows the monotonic clock, less the jitter of the caller's sleep.

    A command for exactly the present would turn a millisecond of that jitter into a milliradian of noise.
    """

    def __init__(self, now_s: float, dt_s: float) -> None:
        self._start_s, self._dt_s = now_s, dt_s
        self._true = self.time = 0.0
        self._period = 1.0  # of the caller's loop, in ticks
        self._passed, self._stall_ticks = 1.0, max(_STALL_S / dt_s, 4)

    def advance(self, now_s: float) -> float:
        true, period = (now_s - self._start_s) / self._dt_s, self._period
        passed = true - self._true
        if passed > self._stall_ticks and passed > 3 * self._passed:  # the robot has stood still, and must not leap
            self._start_s, true = self._start_s + (passed - period) * self._dt_s, self._true + period
        self._true, self._passed = true, passed
        self._period = period = period + _GAIN * (passed - period if passed < 2 * period else period)
        behind = (1 - 2 * _GAIN) * (true - self.time - period)
        slack = min(_JITTER_S / self._dt_s, period / 2)
        self.time = max(true - (behind if -slack < behind < slack else math.copysign(slack, behind)), self.time)
        return self.time
