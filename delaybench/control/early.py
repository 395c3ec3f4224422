"""The schedule of `smooth`: as soon as a reply is in, unless the chunks choose between different plans."""

import math
from dataclasses import dataclass

from delaybench.control.parts import KnownDelays, setting
from delaybench.control.schedules import Schedule


@dataclass(kw_only=True)
class Early(Schedule):
    """Asks every `interval_s`, and keeps `reserve_s` of plan in hand beyond the slowest recent reply."""

    interval_s: float = setting(0.1, low=1e-4)
    reserve_s: float = setting(0.3)
    multimodal_interval_s: float = setting(1.25)  # while chunks choose between different plans

    def first_wait_ticks(self, known: KnownDelays, measured: int) -> int:
        # Too long a guess only makes it ask sooner, unless it also sets how much of the plan the policy is held to.
        return super().first_wait_ticks(known, measured) if self.sends_plan else measured

    def next_request(self, last: int, end: int) -> int:
        # The rows that pass during a wait are lost. If replies are so slow that the plan must run out anyway,
        # the robot gets on fastest by asking halfway through a chunk or, if they take longer than one, at its end.
        wait, horizon = self.context.delays.wait_ticks, self.context.horizon
        latest = end if wait >= horizon else end - horizon // 2 if 2 * wait > horizon else last
        return max(super().next_request(last, end), latest)

    @property
    def interval_ticks(self) -> int:
        return (
            math.ceil(max(self.interval_s, self.multimodal_interval_s * self._patient) / self.context.dt_s - 0.01) or 1
        )

    @property
    def margin_ticks(self) -> int:
        reserve = self.context.ticks(0 if self._patient else self.reserve_s)
        # A curve is committed two knots ahead, which must not be in the brake at its end when the reply comes.
        committed = math.ceil(1 + 2 * self.plan.curve.knot_ticks) if self.plan.curve else 0
        return self.context.delays.worst_wait_ticks + max(reserve, committed)

    @property
    def _patient(self) -> bool:
        """A robot that takes up a different plan at every reply finishes none."""
        return self.multimodal_interval_s > 0 and self.context.modes.is_multimodal
