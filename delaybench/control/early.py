"""The schedule of `smooth`: early enough never to run out, and with its calls spent where they count."""

from dataclasses import dataclass

import numpy as np

from delaybench.control.parts import KnownDelays, setting
from delaybench.control.schedules import Schedule

_SOON, _LATE = 0.4, 1.3  # of the interval: around a grasp or a release, and elsewhere to make up for that
_MOST_SAVED = 3  # calls
_GRIP_S, _GRIP_SHARE = 0.2, 0.35  # a gripper that goes this share of its range in this time grasps or releases
_BEFORE_GRIP_S, _AFTER_GRIP_S = 0.45, 0.05  # a reply is worth most within this span
# A short chunk ends a patient wait by itself. A longer one would be followed blind, so its wait has this limit.
# The step at 2 s is deliberate: the limit helped with chunks of 3 s, and is untested on shorter ones.
_SHORT_CHUNK_S, _MOST_BLIND_S = 2.0, 1.0


@dataclass(kw_only=True)
class Early(Schedule):
    """Keeps `reserve_s` of plan in hand beyond the slowest recent reply, and asks every `interval_s` on average."""

    interval_s: float = setting(0.5, low=1e-4)
    reserve_s: float = setting(0.3)
    patience: float = setting(3.0, low=1)  # by which the interval grows while chunks choose between different plans
    focus: bool = True  # whether it asks more often just before a gripper acts, and less often elsewhere

    watches = True

    def reset(self) -> None:
        self._saved, self._last, self._interval = 0.0, 0, super().interval_ticks

    def first_wait_ticks(self, known: KnownDelays, measured: int) -> int:
        # Too long a guess only makes it ask sooner, unless it also sets how much of the plan the policy is held to.
        return super().first_wait_ticks(known, measured) if self.sends_plan else measured

    def next_request(self, last: int, end: int) -> int:
        usual = super().interval_ticks
        if last:
            self._saved = min(max(self._saved + (last - self._last) / usual - 1, -_MOST_SAVED), _MOST_SAVED)
        self._last = last
        self._interval = self._waited(usual) if self._patient else self._focused(last, end, usual)
        # The entries that pass during a wait are lost. If replies are so slow that the plan must run out anyway,
        # the robot gets on fastest by asking halfway through a chunk or, if they take longer than one, at its end.
        wait, horizon = self.context.delays.wait_ticks, self.context.horizon
        latest = end if wait >= horizon else end - horizon // 2 if 2 * wait > horizon else last
        return max(super().next_request(last, end), latest)

    @property
    def interval_ticks(self) -> int:
        return self._interval

    @property
    def margin_ticks(self) -> int:
        return self.context.delays.worst_wait_ticks + self.context.ticks(0 if self._patient else self.reserve_s)

    @property
    def _patient(self) -> bool:
        """A robot that takes up a different plan at every reply finishes none."""
        return self.patience > 1 and self.context.agreement.is_multimodal

    def _waited(self, usual: int) -> int:
        """The ticks between requests while it is patient."""
        context, patient = self.context, round(usual * self.patience)
        if context.horizon <= context.ticks(_SHORT_CHUNK_S):
            return patient
        return max(min(patient, context.ticks(_MOST_BLIND_S)), usual)

    def _focused(self, last: int, end: int, usual: int) -> int:
        """The ticks from the `last` request to the next."""
        context, channels = self.context, self.context.channels
        span = max(context.ticks(_GRIP_S), 1)
        if not (self.focus and channels.grippers.any() and end - last > span + 2):
            return usual
        soon, interval = round(_SOON * usual), round(_LATE * usual) if self._saved < _MOST_SAVED else usual
        if self._saved <= -1 or not last:
            return interval
        planned = self.plan.commands(last, end - last)[:, channels.grippers]
        moves = np.abs(planned[span:] - planned[:-span]).max(axis=1)
        large = moves[1:-1] > _GRIP_SHARE * channels.ranges[channels.grippers].max()
        for peak in np.flatnonzero(large & (moves[1:-1] >= moves[:-2]) & (moves[1:-1] > moves[2:])).tolist():
            in_time = peak + 1 + span // 2 - context.delays.wait_ticks  # a request then is answered as it acts
            if in_time + context.ticks(_AFTER_GRIP_S) >= max(soon, self.plan.tick - last):
                return min(interval, max(in_time - context.ticks(_BEFORE_GRIP_S), soon))
        return interval
