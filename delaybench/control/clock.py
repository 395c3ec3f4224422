"""Where on the plan a step falls, given when it was called."""

_JITTER_TICKS = 0.15  # a loop's unevenness up to this is not passed on to the commands
_GAIN = 0.05


class PathClock:
    """Ticks since the plan began. It follows the monotonic clock, less the jitter of the caller's sleep.

    A command for exactly the present would turn a millisecond of that jitter into a milliradian of noise.
    """

    def __init__(self, now_s: float, dt_s: float) -> None:
        self._start_s, self._dt_s = now_s, dt_s
        self._true = self.time = 0.0
        self._period = 1.0  # of the caller's loop, in ticks

    def advance(self, now_s: float) -> float:
        true = (now_s - self._start_s) / self._dt_s
        self._period += _GAIN * (min(true - self._true, 2 * self._period) - self._period)
        expected, slack = self.time + self._period, _JITTER_TICKS * min(self._period, 1)
        steady = expected + 2 * _GAIN * (true - expected)
        self._true, self.time = true, max(min(max(steady, true - slack), true + slack), self.time)
        return self.time
