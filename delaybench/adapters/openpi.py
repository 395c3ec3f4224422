"""A stand-in for openpi's `ActionChunkBroker`. It imports nothing of openpi."""

import time
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from delaybench.control.runtime import Runtime
from delaybench.errors import DelaybenchError, choices

TIMED_STEPS = 10  # over which the loop's rate is measured, if it is not given
_ANY_RATE_HZ = 50


class ActionChunkBroker:
    """Gives one action for each observation, while the policy works on the next chunk: docs/how-to/openpi-groot.md."""

    def __init__(
        self,
        policy: Any,
        action_horizon: int | None = None,
        *,
        rate_hz: float | None = None,
        state_key: str = "state",
        **options: Any,
    ) -> None:
        """`action_horizon` is not used: the method decides when to ask. `options` are those of `Runtime`."""
        self._policy, self._state_key, self._options = _Noting(policy), state_key, options
        self._times_s: list[float] = []
        self._pose: np.ndarray | None = None
        self.runtime: Runtime | None = None  # once the rate is known
        if rate_hz is not None:
            self._start(rate_hz)
        elif options.keys() & {"latency_ms", "delays"}:
            raise DelaybenchError("In simulated time the loop's rate cannot be measured. Give rate_hz too.")

    def infer(self, obs: Mapping[str, Any]) -> dict[str, Any]:
        """The (joints,) `actions` to apply now, beside the timings of the policy's latest reply."""
        if self._state_key not in obs:
            raise DelaybenchError(
                f"The observation has no '{self._state_key}'. Give state_key, the key of the measured positions. "
                + choices(self._state_key, list(obs))
            )
        state = obs[self._state_key]
        if self.runtime is None:
            if self._pose is None:
                self._pose = self._tried(obs, state)
            actions = self._pose.copy()
            self._time_step()
        else:
            actions = self.runtime.step(obs, state)
        return {**self._policy.notes, "actions": actions}

    def reset(self) -> None:
        if self.runtime is None:
            self._times_s, self._pose = [], None
            self._policy.reset()
        else:
            self.runtime.reset()

    def close(self) -> None:
        """Optional: it is also closed when it is collected, or when Python exits."""
        if self.runtime is not None:
            self.runtime.close()

    def _tried(self, obs: Mapping[str, Any], state: Any) -> np.ndarray:
        """The pose to hold while the loop is timed. A runtime's first step refuses it if it may be no action."""
        if self._options.get("actions") != "positions":
            options = {key: value for key, value in self._options.items() if key not in ("log", "process")}
            with Runtime(self._policy, _ANY_RATE_HZ, state_key=self._state_key, **options) as trial:
                trial.step(obs, state)
        return np.array(state, float)

    def _time_step(self) -> None:
        self._times_s.append(time.perf_counter())
        if len(self._times_s) > TIMED_STEPS:
            # In lockstep the pace is the loop's, however rough the measurement. But a limit must not rest on that.
            self._options.setdefault("lockstep", self._options.get("max_speed") is None)
            self._start(min(1 / float(np.median(np.diff(self._times_s))), 1000))

    def _start(self, rate_hz: float) -> None:
        self.runtime = Runtime(self._policy, rate_hz, state_key=self._state_key, **self._options)
        weakref.finalize(self, self.runtime.close)


class _Noting:
    """The policy, and what its latest reply held beside arrays."""

    def __init__(self, policy: Any) -> None:
        self._policy = policy
        self.notes: dict[str, Any] = {}

    def infer(self, obs: Mapping[str, Any]) -> Any:
        reply = self._policy.infer(obs)
        self.notes = {key: value for key, value in reply.items() if not isinstance(value, np.ndarray)}
        return reply

    def reset(self) -> None:
        self._policy.reset()
