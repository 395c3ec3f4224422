"""How much time a step counts for, and where on the plan it falls."""

import math
from collections import deque

STALL_PERIODS = 3
_KEPT_PERIODS = 30
_JITTER_S = 0.01  # a loop's unevenness up to this, and up to half its period, is not passed on to the commands
_GAIN = 0.05


class StallFilter:
    """A gap of over three usual periods counts as one. The robot stood still in it, and must not leap to catch up.

    The usual period is the one that two thirds of the last thirty steps kept to, so a few stalls do not lengthen it.
    """

    def __init__(self, dt_s: float) -> None:
        self._dt_s = dt_s
        self._periods_s: deque[float] = deque(maxlen=_KEPT_PERIODS)
        self.usual_s = 0.0

    def credited_s(self, elapsed_s: float) -> float:
        credited_s = self.usual_s if elapsed_s > STALL_PERIODS * self.usual_s else elapsed_s
        periods_s = self._periods_s
        periods_s.append(elapsed_s)
        self.usual_s = sorted(periods_s)[2 * (len(periods_s) - 1) // 3]
        if len(periods_s) < _KEPT_PERIODS // 3:  # too few to tell a slow loop from stalls
            self.usual_s = min(self.usual_s, self._dt_s)
        return credited_s


class PathClock:
    """Ticks since the plan began. It follows the time credited to the steps, less the jitter of the caller's sleep.

    A command for exactly the present would turn a millisecond of that jitter into a milliradian of noise.
    """

    def __init__(self, dt_s: float) -> None:
        self._dt_s = dt_s
        self._true = self.time = 0.0
        self._period = 1.0  # of the caller's loop, in ticks

    def advance(self, elapsed_s: float) -> float:
        passed, period = elapsed_s / self._dt_s, self._period
        self._true = true = self._true + passed
        self._period = period = period + _GAIN * (passed - period if passed < 2 * period else period)
        behind = (1 - 2 * _GAIN) * (true - self.time - period)
        slack = min(_JITTER_S / self._dt_s, period / 2)
        self.time = max(true - (behind if -slack < behind < slack else math.copysign(slack, behind)), self.time)
        return self.time
