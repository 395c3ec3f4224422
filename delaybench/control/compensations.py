"""Compensations: what is sent, given what is planned."""

import math
from dataclasses import dataclass

import numpy as np

from delaybench.control.easing import lowest_point
from delaybench.control.parts import Compensation, setting

_MATCHED_S = 0.2  # of the plan, which is looked for in each chunk
_DOUBT_PER_S = 0.5  # of lead, as a share of the best fit's misfit


@dataclass(kw_only=True)
class LowPass(Compensation):
    """A causal first-order filter."""

    cutoff_hz: float = setting(3.0, low=1e-3)

    def command(self, planned: np.ndarray, last: np.ndarray, elapsed_ticks: float) -> np.ndarray:
        return planned + math.exp(-2 * math.pi * self.cutoff_hz * self.context.dt_s * elapsed_ticks) * (last - planned)


@dataclass(kw_only=True)
class LagLead(Compensation):
    """Makes up the arm's lag, less the lead that the policy has learnt from its demonstrations.

    A policy starts each chunk that lead ahead of the measured state, and the plan is the arm's lag ahead of it. So
    the difference is how far into their chunks the plan is found, which is measured over the last seconds.
    """

    max_lead_s: float = setting(0.6)
    memory_s: float = setting(1.5, low=0.01)

    watches = True

    def reset(self) -> None:
        self._misfit, self._tick, self._late = np.zeros(0), 0, 0.0
        self._found = self._slowness = 0.0  # the entry at which the plan is found; the share of the pace that is lost
        self._last: tuple[np.ndarray, float] | None = None  # the chunk before, and the tick of its entry 0
        self._lost = self._speed = 0.0  # ticks by which chunks have fallen behind each other; a recent squared step

    def lead_ticks(self, chunk: np.ndarray, origin: float) -> float:
        lead, tick = self._excess_lag(chunk, origin), self.plan.tick
        entry = min(round(tick - origin + lead), len(chunk) - 1)
        if not (self.context.agreement.is_multimodal and self.max_lead_s and entry > 0):
            return lead
        # The robot has not moved along a chunk that makes another choice, so it joins where that is nearest.
        gaps = (chunk[entry::-1] - self.plan.commands(tick, 1))[:, ~self.context.channels.grippers]
        return lead - int(np.square(gaps).sum(axis=1).argmin())

    def _excess_lag(self, chunk: np.ndarray, origin: float) -> float:
        context, plan, tick = self.context, self.plan, math.ceil(origin)
        arm = ~context.channels.grippers
        width = max(min(context.ticks(_MATCHED_S), len(chunk) // 8), 2)
        leads = min(context.ticks(self.max_lead_s), len(chunk) - width) + 1
        followed = plan.progress(tick + width) - plan.progress(tick) > width - 0.1  # it neither braked nor held
        if leads >= 3 and followed and plan.tick - tick < plan.history_ticks:
            self._match(plan.commands(tick, width)[:, arm], chunk[: leads + width - 1, arm], tick, tick - origin)
        self._note_loss(chunk, origin, arm)
        if not (self._found and self._lost) or not (lag := (context.delays.lag_s(arm) or 0) / context.dt_s):
            return 0.0
        # A plan that has been held back is less far ahead of the arm than it will be at the policy's pace.
        lead = self._found + min(lag * self._slowness, self._found)
        # An arm that is blocked leaves the plan ahead too, and must not be pushed harder for it.
        lead = min(max(lead, 0), lag, 2 * self._lost, max(len(chunk) - 2 * context.delays.wait_ticks, len(chunk) / 4))
        # An arm that has waited has caught up.
        return lead and lead * (plan.progress(tick) - plan.progress(tick - math.ceil(lead))) / math.ceil(lead)

    def _note_loss(self, chunk: np.ndarray, origin: float, arm: np.ndarray) -> None:
        """A policy that goes by the clock loses no time to the lag, and any lead that it got would confirm itself."""
        last, self._last = self._last, (chunk, origin)
        if last is None:
            return
        entry, span = math.ceil(origin - last[1]), max(self.context.ticks(_MATCHED_S), 1)
        if (span := min(span, len(chunk) - 1, len(last[0]) - 1 - entry)) < 1 or entry < 0:
            return
        old, new = last[0][entry : entry + span + 1 : span] * arm, chunk[: span + 1 : span] * arm
        step, gap = (new[1] - new[0] + old[1] - old[0]) / (2 * span), (old[0] + old[1] - new[0] - new[1]) / 2
        self._speed = max(speed := float(step @ step), 0.9 * self._speed)
        if speed:
            behind = (float(gap @ step) - (entry - origin + last[1]) * speed) / max(speed, self._speed / 4)
            self._lost = min(max(self._lost + behind, 0), 2 * self.max_lead_s / self.context.dt_s)
            slowness = behind / max(origin - last[1], 1)
            self._slowness = slowness + self._kept(origin - last[1]) * (self._slowness - slowness)

    def _match(self, planned: np.ndarray, chunk: np.ndarray, tick: int, late: float) -> None:
        """Add how badly the (width, joints) `planned` commands fit at each entry of `chunk`, and find the best."""
        entries = np.arange(len(chunk) - len(planned) + 1)
        gaps = (chunk[entries[:, None] + np.arange(len(planned))] - planned).reshape(len(entries), -1)
        misfit, kept = np.einsum("ij,ij->i", gaps, gaps), self._kept(tick - self._tick)
        self._misfit = misfit + kept * self._misfit if len(self._misfit) == len(misfit) else misfit
        self._tick, self._late = tick, late + kept * (self._late - late)
        # Where every lead fits about as badly, as while the arm rests, none is taken.
        doubted = self._misfit + _DOUBT_PER_S * self.context.dt_s * self._misfit.min() * entries
        self._found = max(lowest_point(doubted.tolist()) - self._late, 0)

    def _kept(self, ticks: float) -> float:
        return math.exp(-ticks * self.context.dt_s / self.memory_s)
