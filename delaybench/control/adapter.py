"""The one place that decides how to call whatever a user gives as a policy, and that checks its reply."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from delaybench.control.dict_state import DictState
from delaybench.control.policy import ChunkRequest, PolicySpec, Request, as_chunks, spec_of
from delaybench.errors import DelaybenchError, PolicyError, choices

MAX_HORIZON = 1000
_LARGEST = 1e12  # of a command, which also keeps the squares in the metrics finite


class PolicyAdapter:
    """A policy is a function, or has openpi's `infer`, GR00T's `get_action` or delaybench's `predict(request)`.

    Only the last has a `spec`. The others are plain: they take one observation, of any form.
    """

    def __init__(self, policy: Any, state_key: str | None = None, *, batched: bool = False) -> None:
        """With `batched`, `predict` is taken before whatever else the policy has."""
        self.policy = policy
        self.spec: PolicySpec | None = None
        self.state_key = state_key  # where an observation holds the state
        self._entry = next((name for name in ("infer", "get_action") if hasattr(policy, name)), None)
        only_predicts = not self._entry and (hasattr(policy, "spec") or not callable(policy))
        if hasattr(policy, "predict") and (batched or only_predicts):
            self.spec = spec_of(policy)
            self.state_key = "agent_pos"
        elif not (self._entry or callable(policy)):
            raise DelaybenchError(
                f"The policy is of type {type(policy).__name__}. Give a function from an observation to a chunk, "
                "or an object with infer(observation), get_action(observation) or predict(request). For a checkpoint "
                "or a server's address, delaybench.load_policy returns one."
            )

    def reset(self) -> None:
        if hasattr(self.policy, "reset"):
            with policy_errors():
                self.policy.reset()

    def call(self, observation: Any, dict_state: DictState | None = None, joints: int | None = None) -> np.ndarray:
        """A plain policy's (H, joints) chunk. It may hold NaN. Raises `PolicyError` if there is none."""
        with policy_errors():
            reply = (getattr(self.policy, self._entry) if self._entry else self.policy)(observation)
        return _chunk_in(reply, dict_state, joints)

    def answer(
        self,
        observation: Any,
        request: ChunkRequest,
        *,
        joints: int,
        dict_state: DictState | None,
        history: Sequence[Any],
        tick: int,
        seed: int,
        resets: bool,
    ) -> np.ndarray:
        """Any policy's chunk for the runtime's own copy of an `observation`. With `resets`, it is reset first."""
        if resets:
            self.reset()
        if self.spec:
            with policy_errors():
                asked = request.for_predict(observation, self.spec.horizon, tick, seed, history)
                reply = self.policy.predict(for_width(asked, joints))
            return require_finite(_chunk_in(reply, dict_state, joints))
        if request.state is not None:
            observation[self.state_key] = _like(observation[self.state_key], request.state, dict_state)
        seen = [*copy.deepcopy(history), observation] if history else observation
        return require_finite(self.call(seen, dict_state, joints))

    def require_state(self, observation: Any, joints: int, dict_state: DictState | None) -> None:
        """Refuse a `state_key` now, which would otherwise fail only when a state is first replaced, in mid-motion."""
        if self.spec and not (isinstance(observation, Mapping) and "agent_pos" in observation):
            raise DelaybenchError(
                "This policy takes a dictionary of arrays as its observation. Give one, with the state as 'agent_pos'."
            )
        if self.spec or (key := self.state_key) is None:
            return
        try:
            given = observation[key]
        except (LookupError, TypeError, ValueError):
            keys = choices(str(key), map(str, observation)) if isinstance(observation, Mapping) else "Leave it out."
            raise DelaybenchError(f"state_key: the observation has no '{key}'. {keys}") from None
        if not (dict_state if isinstance(given, Mapping) else math.prod(np.shape(given)) == joints):
            raise DelaybenchError(
                f"state_key: the observation's '{key}' does not hold the state's {joints} positions. "
                "Give the key of the same numbers as the state, or leave it out."
            )


@contextmanager
def policy_errors(caught: Any = (Exception, SystemExit), passed: Any = ()) -> Iterator[None]:
    """Turns what a user's code raises into a `PolicyError`. Around code of ours, let that one be `passed`."""
    try:
        yield
    except passed:
        raise
    except caught as error:
        raise PolicyError(f"the policy raised {type(error).__name__}: {error}") from error


def for_width(request: Request, actions: int) -> Request:
    """A policy tells the shape of its reply from the prefix, which is made of states."""
    shape = (*request.prefix.shape[:2], actions)
    return request if request.prefix.shape == shape else replace(request, prefix=np.zeros(shape))


def require_finite(chunk: np.ndarray) -> np.ndarray:
    if not (np.abs(chunk) < _LARGEST).all():
        raise PolicyError("the policy returned NaN or infinity")
    return chunk


def _chunk_in(reply: Any, dict_state: DictState | None, joints: int | None) -> np.ndarray:
    if isinstance(reply, tuple | list) and len(reply) == 2 and isinstance(reply[0], Mapping):
        reply = reply[0]  # GR00T's (action, info)
    if isinstance(reply, Mapping):
        reply = reply.get("actions", reply)
    if isinstance(reply, Mapping) and dict_state is None:
        raise PolicyError(
            f"the policy's reply has no 'actions', only {', '.join(map(repr, reply))}. "
            "If those are groups of joints, give the state as a dictionary with the same keys"
        )
    try:
        chunk = dict_state.pack_chunk(reply) if dict_state and isinstance(reply, Mapping) else as_chunks(reply)
    except (TypeError, ValueError):
        raise PolicyError(f"the policy returned a {type(reply).__name__} that is not an array of numbers") from None
    if chunk.ndim == 3 and len(chunk) == 1:
        chunk = chunk[0]
    if chunk.ndim != 2 or joints not in (None, chunk.shape[1]) or not 1 <= len(chunk) <= MAX_HORIZON:
        shape = f"the policy returned shape {chunk.shape}, not 1 to {MAX_HORIZON} rows"
        if joints is None:
            raise PolicyError(shape)
        raise PolicyError(
            f"{shape} of {joints} joints. If its rows are not positions of the state's channels, say what they are "
            "in actions"
        )
    return chunk


def _like(given: Any, state: np.ndarray, dict_state: DictState | None) -> Any:
    """(joints,) `state` in the type and shape of the dictionary, array or tensor that it replaces."""
    if dict_state and isinstance(given, Mapping):
        return {**given, **dict_state.unpack(state)}
    if hasattr(given, "new_tensor"):
        return given.new_tensor(state).reshape(given.shape)
    return state.astype(np.asarray(given).dtype).reshape(np.shape(given))
