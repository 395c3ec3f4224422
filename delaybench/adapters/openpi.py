"""Stand-ins for openpi's `ActionChunkBroker` and client: docs/how-to/openpi-groot.md. It imports nothing of openpi."""

import time
import weakref
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from delaybench.control import groups
from delaybench.control.limits import KEYS
from delaybench.control.runtime import Runtime
from delaybench.errors import DelaybenchError, choices

TIMED_STEPS = 10  # over which the loop's rate is measured, if it is not given
_ANY_RATE_HZ = 50
# What a preset says beside the actions, as in openpi's example of that name.
_EXAMPLES: dict[str, dict[str, Any]] = {
    "droid": {"rate_hz": 15, "state_key": ("observation/joint_position", "observation/gripper_position")},
    "libero": {"rate_hz": 20, "state_key": "observation/state", "lockstep": True},
}


class ActionChunkBroker:
    """Gives one action for each observation, while the policy works on the next chunk."""

    def __init__(
        self,
        policy: Any,
        action_horizon: int | None = None,
        *,
        rate_hz: float | None = None,
        state_key: str | Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        """`action_horizon` is not used: the method decides when to ask. `options` are those of `Runtime`."""
        options |= {"rate_hz": rate_hz, "state_key": state_key}
        example = _EXAMPLES.get(str(options.get("actions")).strip().lower(), {})
        options = {"state_key": "state"} | example | {key: value for key, value in options.items() if value is not None}
        keys = options["state_key"]
        self._state_keys = [keys] if isinstance(keys, str) else list(options.pop("state_key"))
        self._policy, self._options = _Noting(policy), options
        self._times_s: list[float] = []
        self._pose: np.ndarray | None = None  # held while the loop is timed
        self.runtime: Runtime | None = None  # once the rate is known
        if "rate_hz" in options:
            self._start()
        else:
            _require_measurable(options)

    def infer(self, obs: Mapping[str, Any]) -> dict[str, Any]:
        """The (joints,) `actions` to apply now, beside the timings of the policy's latest reply."""
        state = self._state_in(obs)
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

    def _state_in(self, obs: Mapping[str, Any]) -> Any:
        try:
            parts = [obs[key] for key in self._state_keys]
        except KeyError as error:
            raise DelaybenchError(
                f"The observation has no {error}. Give state_key, the key of the measured positions or a list of keys. "
                + choices(error.args[0], list(obs))
            ) from None
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def _tried(self, obs: Mapping[str, Any], state: Any) -> np.ndarray:
        """The (joints,) pose to hold, once a first chunk has passed in a runtime whose commands go nowhere."""
        reply = cache(lambda: self._policy.infer(obs))  # so that no call outlives the trial
        options: dict[str, Any] = self._options | {"rate_hz": _ANY_RATE_HZ, "log": None, "process": False}
        with Runtime(lambda _: reply(), **options) as trial:
            trial.step(obs, state)
            while trial.status.phase == "waiting":
                time.sleep(0.001)
                trial.step(obs, state)
        return np.array(state, float)

    def _time_step(self) -> None:
        self._times_s.append(time.perf_counter())
        if len(self._times_s) > TIMED_STEPS:
            # In lockstep the pace is the loop's, however rough the measurement. But a limit must not rest on that.
            self._options.setdefault("lockstep", self._options.keys().isdisjoint(KEYS))
            self._options["rate_hz"] = min(1 / float(np.median(np.diff(self._times_s))), 1000)
            self._start()

    def _start(self) -> None:
        self.runtime = Runtime(self._policy, **self._options)
        weakref.finalize(self, self.runtime.close)


class StepClient(ActionChunkBroker):
    """Stands in for the client in a loop that plays chunks itself. Each of its chunks has one row."""

    def infer(self, obs: Mapping[str, Any]) -> dict[str, Any]:
        reply = super().infer(obs)
        return reply | {"actions": reply["actions"][None]}


def _require_measurable(options: Mapping[str, Any]) -> None:
    """Refuse the options with which the loop cannot be timed while the pose is held."""
    if not all(group.plain for group in groups.parse(options.get("actions", "positions"))):
        raise DelaybenchError("Only with plain positions can the pose be held to time the loop. Give rate_hz too.")
    if clocks := options.keys() & {"latency_ms", "delays", "control_hz"}:
        raise DelaybenchError(f"With {min(clocks)}, the loop does not tell the policy's rate. Give rate_hz too.")
    if options.get("lockstep") and (limits := options.keys() & KEYS):
        raise DelaybenchError(f"In lockstep, {min(limits)} would rest on a measured rate. Give rate_hz too.")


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
