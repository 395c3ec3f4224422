"""How much time a step counts for, and where on the plan it falls."""

import bisect
import math
import time
from collections import deque

PAUSE_S = 1.0  # after a longer one, and at least four periods, the robot may have been moved
STALL_PERIODS = 3
_KEPT_PERIODS = 30
_JITTER_S = 0.01  # a loop's unevenness up to this, and up to half its period, is not passed on to the commands
_GAIN = 0.05


class LoopClock:
    """The wall clock, or steps that are exactly 1/`control_hz` apart."""

    def __init__(self, rate_hz: float, control_hz: float | None, *, simulated: bool, exact: bool) -> None:
        """With `exact`, the path follows the wall clock's jitter too, as limits of acceleration hold in real time."""
        self._rate_hz = float(rate_hz)
        self._control_hz = control_hz
        self._simulated = simulated
        self.uneven = not (control_hz or exact)  # whether the path's time may get ahead of the time that has passed
        self._stalls = StallFilter(1 / self._rate_hz)
        self._steps = 0
        self.now_s = 0.0  # on the monotonic clock, or in simulated time
        self.elapsed_s = 0.0  # that the last step counts for
        self.path_step = 0.0  # in ticks, by which it went along the path
        self._episode_from_s = 0.0
        self.episode_ticks = 0.0  # that the episode's steps count for
        self.start_path()

    @property
    def episode_s(self) -> float:
        return self.now_s - self._episode_from_s

    def tick(self) -> float:
        """Begin a step. Returns the length of the pause before it, or 0 if there was none."""
        period_s = 1 / self._control_hz if self._control_hz else 0.0
        now_s = self._steps * period_s if self._simulated else time.monotonic()
        gap_s = now_s - self.now_s if self._steps else 0.0
        paused = gap_s > PAUSE_S and gap_s > 4 * max(1 / self._rate_hz, self._stalls.usual_s * bool(period_s), period_s)
        credited_s = self._stalls.credited_s(gap_s) if self._steps and not self._simulated else 0.0
        self.elapsed_s = period_s or credited_s
        self.now_s = now_s
        self.path_step = self.elapsed_s * self._rate_hz  # until the path's clock says otherwise
        self.episode_ticks += self.path_step
        self._steps += 1
        return gap_s * paused

    def skip_wait(self) -> None:
        """The time that this step has waited is no gap."""
        if not self._simulated:
            self.now_s = time.monotonic()

    def start_episode(self) -> None:
        self._episode_from_s = self.now_s
        self.episode_ticks = 0.0

    def start_path(self) -> None:
        self._path = PathClock(1 / self._rate_hz)
        self._path_steps = -1
        self._path_time = 0.0

    def path_time(self) -> float:
        """In ticks, from 0 at the first call after `start_path`. Call it once a step."""
        self._path_steps += 1
        before = self._path_time
        if self._control_hz:
            self._path_time = self._path_steps * self._rate_hz / self._control_hz
        elif self._path_steps:
            passed = self._path_time + self.elapsed_s * self._rate_hz
            self._path_time = self._path.advance(self.elapsed_s) if self.uneven else passed
        if self._path_steps:
            self.path_step = self._path_time - before
        return self._path_time


class StallFilter:
    """A gap of over three usual periods counts as one. The robot stood still in it, and must not leap to catch up.

    The usual period is the one that two thirds of the last thirty steps kept to, so a few stalls do not lengthen it.
    """

    def __init__(self, dt_s: float) -> None:
        self._dt_s = dt_s
        self._periods_s: deque[float] = deque()
        self._sorted_s: list[float] = []
        self.usual_s = 0.0

    def credited_s(self, elapsed_s: float) -> float:
        credited_s = self.usual_s if elapsed_s > STALL_PERIODS * self.usual_s else elapsed_s
        periods_s = self._periods_s
        if len(periods_s) == _KEPT_PERIODS:
            self._sorted_s.remove(periods_s.popleft())
        periods_s.append(elapsed_s)
        bisect.insort(self._sorted_s, elapsed_s)
        self.usual_s = self._sorted_s[2 * (len(periods_s) - 1) // 3]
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
