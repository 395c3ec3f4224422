"""Puts one question to whatever a user gives as a policy, and checks its answer."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from delaybench.control.groups import Groups
from delaybench.control.parts import Ask
from delaybench.control.policy import (
    Corrector,
    Glance,
    Observation,
    PolicySpec,
    as_chunks,
    checked_chunk,
    map_arrays,
    spec_of,
)
from delaybench.control.requests import compose
from delaybench.errors import DelaybenchError, choices

MAX_HORIZON = 1000


@dataclass(frozen=True, kw_only=True)
class Question:
    observation: Any  # the runtime's own copy
    history: Observation | None  # the ticks before it, for a policy whose `spec` asks for them
    ask: Ask
    joints: int
    groups: Groups | None  # if the state is a dictionary
    tick: int
    seed: int
    resets: bool  # whether it is the first since `Runtime.reset`


class Asker:
    """The policy is a callable, or has openpi's `infer`, GR00T's `get_action` or delaybench's `predict(request)`."""

    def __init__(self, policy: Any, sampler: str, state_key: str | None) -> None:
        self._policy, self._sampler = policy, sampler
        self._asks_by = next((name for name in ("infer", "get_action") if hasattr(policy, name)), None)
        takes_requests = hasattr(policy, "predict") and not self._asks_by
        takes_requests &= hasattr(policy, "spec") or not callable(policy)
        self.spec: PolicySpec | None = spec_of(policy) if takes_requests else None
        self.state_key = "agent_pos" if takes_requests else state_key
        if not (takes_requests or self._asks_by or callable(policy)):
            raise DelaybenchError(
                f"The policy is of type {type(policy).__name__}. Give a function from an observation to a chunk, "
                "or an object with infer(observation) or get_action(observation)."
            )

    def require_state(self, observation: Any, joints: int, groups: Groups | None) -> None:
        """Refuse a `state_key` now, which would otherwise fail only when a state is first replaced, in mid-motion."""
        if self.spec or (key := self.state_key) is None:
            return
        try:
            given = observation[key]
        except (LookupError, TypeError, ValueError):
            keys = choices(str(key), map(str, observation)) if isinstance(observation, Mapping) else "Leave it out."
            raise DelaybenchError(f"state_key: the observation has no '{key}'. {keys}") from None
        if not (groups if isinstance(given, Mapping) else math.prod(np.shape(given)) == joints):
            raise DelaybenchError(
                f"state_key: the observation's '{key}' does not hold the state's {joints} positions. "
                "Give the key of the same numbers as the state, or leave it out."
            )

    def __call__(self, question: Question) -> np.ndarray | str:
        """(H, joints), or why there is none."""
        if question.resets and hasattr(self._policy, "reset"):
            self._policy.reset()
        reply = self._reply(question)
        if isinstance(reply, tuple | list) and len(reply) == 2 and isinstance(reply[0], Mapping):
            reply = reply[0]  # GR00T's (action, info)
        if isinstance(reply, Mapping):
            reply = reply.get("actions", reply)
        try:
            chunk = _packed(reply, question.groups) if isinstance(reply, Mapping) else as_chunks(reply)
        except (TypeError, ValueError):
            return f"the policy returned a {type(reply).__name__} that is not an array of numbers"
        if isinstance(chunk, str):
            return chunk
        chunk = chunk[0] if chunk.ndim == 3 and len(chunk) == 1 else chunk
        if chunk.ndim != 2 or chunk.shape[1] != question.joints or not 1 <= len(chunk) <= MAX_HORIZON:
            return (
                f"the policy returned shape {chunk.shape}, not 1 to {MAX_HORIZON} rows of {question.joints} joints. "
                "Its rows must be positions of the state's channels: velocities and deltas cannot be run"
            )
        return checked_chunk(chunk)

    def _reply(self, question: Question) -> Any:
        observation, ask = question.observation, question.ask
        if self.spec is None:
            if ask.state is not None:
                given, groups = observation[self.state_key], question.groups
                observation[self.state_key] = (
                    {**given, **groups.command(ask.state)}
                    if groups and isinstance(given, Mapping)
                    else _like(given, ask.state)
                )
            return (getattr(self._policy, self._asks_by) if self._asks_by else self._policy)(observation)
        batch, prompts = _batch_of_one(observation)
        ticks, seeds = np.array([question.tick]), np.array([question.seed], np.uint64)
        return self._policy.predict(
            compose(
                [ask],
                batch,
                ticks=ticks,
                prompts=prompts,
                seeds=seeds,
                horizon=self.spec.horizon,
                sampler=self._sampler,
                history=question.history and _batch_of_one(question.history)[0],
            )
        )


def offsets_of(corrector: Corrector, observation: Observation, glance: Glance) -> np.ndarray:
    return np.asarray(corrector.correct(*_batch_of_one(observation), [glance])[0], float)


def arrays_of(observation: Observation) -> Observation:
    return {key: value for key, value in observation.items() if key != "prompt"}


def _packed(reply: Mapping[str, Any], groups: Groups | None) -> np.ndarray | str:
    if groups:
        return groups.chunk(reply)
    return (
        f"the policy's reply has no 'actions', only {', '.join(map(repr, reply))}. "
        "If those are groups of joints, give the state as a dictionary with the same keys"
    )


def _batch_of_one(observation: Observation) -> tuple[Observation, np.ndarray]:
    batch = map_arrays(lambda array: np.asarray(array)[None], arrays_of(observation))
    return batch, np.array([observation.get("prompt", "")], object)


def _like(given: Any, state: np.ndarray) -> Any:
    """`state` in the type and shape of the array or tensor that it replaces."""
    if hasattr(given, "new_tensor"):
        return given.new_tensor(state).reshape(given.shape)
    return state.astype(np.asarray(given).dtype).reshape(np.shape(given))
