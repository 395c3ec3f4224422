"""The one estimator of the three delays, from what a real robot can see."""

from collections import deque

import numpy as np

from delaybench.control.easing import lowest_point
from delaybench.control.plan import Plan

LAG_WINDOW_S = 1.5
MAX_LAG_S = 0.8
_FINEST_S = 1 / 30  # faster loops are read at about this step
_LAG_EVERY_S = 0.25
_SAG_S = 0.5
_KEPT_WAITS = 4
_MOST_UNEXPLAINED = 0.5  # of the state's motion, by the lagged commands


class DelayEstimator:
    def __init__(self, plan: Plan, dt_s: float, first_wait_ticks: int, arm: np.ndarray) -> None:
        """The (joints,) `arm` mask has the channels whose lag and sag count."""
        self._plan = plan
        self._dt_s = dt_s
        self._arm = arm
        self._waits = deque([first_wait_ticks], _KEPT_WAITS)
        self.last_lag_s: float | None = None
        self._lag_tick = -(2**62)
        self.age_s = 0.0  # of the newest frame

    def record_wait(self, ticks: int) -> None:
        self._waits.append(ticks)

    @property
    def wait_ticks(self) -> int:
        """How long a slow reply takes: the longest of the last few, unless it stands alone, as a cold start does."""
        *_, second, longest = sorted([min(self._waits), *self._waits])
        return longest if 3 * second >= 2 * longest else second

    @property
    def worst_wait_ticks(self) -> int:
        return max(self._waits)

    def lag_s(self) -> float | None:
        """The least-squares lag of the arm's recent state behind its commands.

        While the arm is still, or does not follow, the last estimate stands. None before there is one.
        """
        if (self._plan.tick - self._lag_tick) * self._dt_s < _LAG_EVERY_S or not self._arm.any():
            return self.last_lag_s
        self._lag_tick = self._plan.tick
        plan, stride = self._plan, max(round(_FINEST_S / self._dt_s), 1)
        window, lags = (round(span_s / self._dt_s / stride) + 1 for span_s in (LAG_WINDOW_S, MAX_LAG_S))
        state = plan.states(plan.tick - stride * (window - 1), stride * (window - 1) + 1)[::stride, self._arm]
        span = stride * (window + lags - 2) + 1
        commands = plan.commands(plan.tick - span, span)[::stride, self._arm]
        mean = state.mean(axis=0)
        state, commands = state - mean, np.ascontiguousarray(commands - mean)
        # Row k is the commands of 1 + k·stride ticks earlier.
        gaps = np.ndarray((lags, state.size), float, commands, 0, commands.strides)[::-1] - state.ravel()
        misfit, allowed = np.einsum("ij,ij->i", gaps, gaps), _MOST_UNEXPLAINED * np.square(state).sum()
        if not misfit.min() < allowed:  # an arm may sag, so try again with that taken out
            offsets = gaps.reshape(lags, window, -1).sum(axis=1)
            misfit -= np.einsum("ij,ij->i", offsets, offsets) / window
        if misfit.min() < allowed:
            self.last_lag_s = (1 + stride * lowest_point(misfit.tolist())) * self._dt_s
        return self.last_lag_s

    def sag(self) -> np.ndarray:
        """(joints,) how far each has stayed to one side of its commands for half a second, whatever the lag."""
        plan = self._plan
        ticks = max(round(_SAG_S / self._dt_s), 2)
        first = plan.tick - ticks + 1
        lags = 1, 2 + round(1.5 * (self.last_lag_s or _SAG_S / 4) / self._dt_s)
        gaps = np.vstack([plan.states(first, ticks) - plan.commands(first - lag, ticks) for lag in lags])
        sag = np.maximum(gaps.min(axis=0), 0) + np.minimum(gaps.max(axis=0), 0)
        return np.where(self._arm & np.isfinite(sag), sag, 0)
