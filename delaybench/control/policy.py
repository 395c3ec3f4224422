"""What a policy is to the core: it turns a request into a chunk, and sees nothing else."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

HORIZON = 50

# `agent_pos` (batch, joints), and `environment_state` (batch, n) or
# `pixels`, a map from camera name to (batch, height, width, 3) uint8.
Observation = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a policy's `predict` gets, with a row for each robot. Row i of each chunk belongs to tick `step` + i."""

    observation: Observation
    step: np.ndarray  # (batch,) the tick of each request
    prompt: np.ndarray  # (batch,) str
    # (batch, H, joints) absolute commands. The first `prefix_length` are committed, and will be sent
    # whatever the reply says. The rest repeat the last of them, or the present pose if there is none.
    prefix: np.ndarray
    prefix_length: np.ndarray  # (batch,)
    seed: np.ndarray  # (batch,) uint64: draw noise from it, and results repeat in any batch
    # Name → (batch, ...), for a sampler or an objective that reads more. docs/reference/formats.md has the names.
    hints: Mapping[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.step)


@dataclass(frozen=True, kw_only=True)
class ChunkRequest:
    """What a schedule sends with a request made at tick r."""

    committed: int = 0  # the ticks from r on that are sent as planned, whatever the reply
    prefix_length: int = 0  # how many of them the policy is told to continue
    planned: np.ndarray | None = None  # (n, joints) commands from r on, to show the policy
    state: np.ndarray | None = None  # (joints,) to show in place of the measured one
    states_before: np.ndarray | None = None  # (n, joints) of the ticks before `state`, for a policy that looks back
    offset: int = 0  # row 0 of the reply belongs to tick r + offset
    hints: Mapping[str, np.ndarray] = field(default_factory=dict)  # as in `Request`, with no batch

    def for_predict(
        self, observation: Observation, horizon: int, tick: int = 0, seed: int = 0, history: Sequence[Observation] = ()
    ) -> Request:
        """A batch of one. `observation` has no batch, and may hold a `prompt`. `history` is of the ticks before."""
        state = np.array(observation["agent_pos"] if self.state is None else self.state, float)
        planned = np.empty((0, len(state))) if self.planned is None else self.planned
        prefix = np.empty((1, horizon, len(state)))
        prefix[0] = planned[-1] if len(planned) else state
        prefix[0, : len(planned)] = planned
        hints = {"planned_length": len(planned), "lead": max(self.offset, 0), **self.hints}
        if history:
            earlier = map_arrays(lambda *arrays: np.stack(arrays), *map(without_prompt, history))
            hints["history"] = earlier | {"agent_pos": self._states_before(earlier["agent_pos"], state)}
        seen, prompts = batch_of_one(observation | {"agent_pos": state})
        return Request(
            observation=seen,
            step=np.array([tick + min(self.offset, 0)]),  # an observation that is all from the past is that tick's
            prompt=prompts,
            prefix=prefix,
            prefix_length=np.array([self.prefix_length]),
            seed=np.array([seed], np.uint64),
            hints=map_arrays(_with_batch, hints),
        )

    def _states_before(self, usual: np.ndarray, state: np.ndarray) -> np.ndarray:
        """A state from the past needs the states before it. After the `usual` ones, it would seem to move backwards."""
        if self.states_before is None:
            return usual.astype(float)
        known = np.vstack([self.states_before, state])
        earlier = known[(len(known) - 1 + np.arange(-len(usual), 0)).clip(min=0)]
        return np.where(np.isfinite(earlier), earlier, state)


@dataclass(frozen=True, kw_only=True)
class PolicySpec:
    """What a policy needs and offers. A policy may declare it as its `spec` attribute.

    A rate, joints or cameras that it leaves out are the robot's.
    """

    horizon: int = HORIZON
    dt_s: float | None = None
    joints: tuple[str, ...] = ()
    obs: str | None = None  # "state", "pixels", or "joints" for `agent_pos` alone; None takes what is offered
    cameras: tuple[str, ...] | None = None  # read when `obs` is "pixels"
    image_size: tuple[int, int] = (96, 96)  # height, width
    takes_prefix: bool = True
    history: int = 0  # how many earlier ticks' observations it needs, as the hint "history"
    flow: str | None = None  # of a checkpoint: the objective that trained it, or "" for the plain one
    samplers: tuple[str, ...] = ()  # those that it can draw with, though it is no checkpoint
    trained_ticks: tuple[int, int] | None = None  # the shortest and the longest delay that it can be asked to bridge
    words: tuple[str, ...] = ()  # if any, its prompt must hold one of them
    task: str | None = None  # the task whose `environment_state` it reads, if only one


class Policy(Protocol):
    def predict(self, request: Request) -> Any:
        """(batch, H, actions), as an array or anything that converts to one."""


def spec_of(policy: Policy) -> PolicySpec:
    spec = getattr(policy, "spec", None)
    return spec if isinstance(spec, PolicySpec) else PolicySpec()


def as_chunks(reply: Any) -> np.ndarray:
    """A policy's reply as a float array, also if it is a torch tensor."""
    return np.array(reply.detach().cpu().double().numpy() if hasattr(reply, "detach") else reply, float)


def map_arrays(function: Callable[..., Any], *trees: Any) -> Any:
    """Apply `function` across the matching arrays of equally nested dictionaries."""
    if isinstance(trees[0], Mapping):
        return {key: map_arrays(function, *(tree[key] for tree in trees)) for key in trees[0]}
    return function(*trees)


def without_prompt(observation: Observation) -> Observation:
    return {key: value for key, value in observation.items() if key != "prompt"}


def batch_of_one(observation: Observation) -> tuple[Observation, np.ndarray]:
    """One robot's arrays, and its prompt."""
    return map_arrays(_with_batch, without_prompt(observation)), np.array([observation.get("prompt", "")], object)


def _with_batch(value: Any) -> np.ndarray:
    return np.asarray(value)[None]
