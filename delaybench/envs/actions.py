"""An environment and a policy with any `actions`, as the positions that an experiment's loop takes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from delaybench.control import groups
from delaybench.control.adapter import for_width
from delaybench.control.channels import Layout
from delaybench.control.names import is_gripper
from delaybench.control.policy import Observation, Policy, Request, as_chunks
from delaybench.control.space import ActionSpace, sized
from delaybench.envs.interface import USUAL_STATE, Interface
from delaybench.envs.robot import WHOLE, is_usual
from delaybench.errors import DelaybenchError, PolicyError

_OWN = "own"  # the key of the environment's own observation


def is_plain(actions: str) -> bool:
    """Whether rows, states and commands are the same positions, so that nothing is converted."""
    return all(group.plain for group in groups.parse(actions))


def space_of(actions: str, interface: Interface) -> ActionSpace:
    assert interface.place
    described = groups.parse(actions)
    described = described if described[0].size is not None else sized(described, interface.joints, ())
    space = ActionSpace(described, len(interface.place.entries), interface.dt_s)
    if space.commands != interface.joints:
        raise DelaybenchError(
            f"actions: '{actions}' makes commands of {space.commands} numbers, but {interface.name} takes "
            f"{interface.joints}."
        )
    return space


def layout_of(space: ActionSpace, joints: Sequence[str] | None) -> Layout:
    """With a name for each position. An evaluation has no `grippers`, so its refusal names other mends."""
    names = space.names(Layout(joints=joints))
    for name, summed in zip(names, space.integrated, strict=True):
        if summed and is_gripper(name):
            raise DelaybenchError(
                f"actions: by its name, '{name}' is a gripper. If it takes a position, give it a group of its own, as "
                "in 'velocities:6, gripper'. If it takes velocities or deltas too, give it another name in joints."
            )
    return replace(space.layout_of(Layout(joints=joints)), joints=names)


class PositionEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    """It takes positions, and observes them beside its own observation. An unmeasured one is its last command."""

    def __init__(self, env: gymnasium.Env[Any, Any], space: ActionSpace, interface: Interface) -> None:
        super().__init__(env)
        self._space = space
        self._interface = interface
        self.action_space = spaces.Box(-np.inf, np.inf, (space.size,), np.float64)
        self.observation_space = spaces.Dict({USUAL_STATE: self.action_space, _OWN: env.observation_space})

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._sent = np.nan_to_num(self._space.position_of(self._interface.state(self.env, observation)))
        return self._observed(observation, info)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        change = action - self._sent
        self._sent = action
        box = self._interface.actions
        command = np.clip(self._space.command_of(action, change, change, self._state), box.low, box.high)
        observation, reward, ended, cut, info = self.env.step(command.astype(box.dtype))
        observation, info = self._observed(observation, info)
        return observation, reward, ended, cut, info

    def _observed(self, observation: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        self._state = self._interface.state(self.env, observation)
        position = np.where(self._space.unmeasured, self._sent, self._space.position_of(self._state, self._sent))
        # A method allows for old frames by showing the policy an old position, which this policy does not read.
        info = {key: value for key, value in info.items() if key != "camera_age_s"}
        return {USUAL_STATE: position, _OWN: observation}, info


class PositionPolicy:
    """For a `PositionEnv`: it shows its policy the environment's own observation, and converts the chunks."""

    def __init__(self, policy: Policy, space: ActionSpace, interface: Interface) -> None:
        self._policy = policy
        self._space = space
        self._interface = interface

    def predict(self, request: Request) -> np.ndarray:
        hints = {key: self._own(value) if key == "history" else value for key, value in request.hints.items()}
        asked = replace(request, observation=self._own(request.observation), hints=hints)
        chunks = as_chunks(self._policy.predict(for_width(asked, self._space.actions)))
        if chunks.ndim != 3 or chunks.shape[::2] != (len(request), self._space.actions):
            raise PolicyError(f"the policy returned shape {chunks.shape}, not rows of {self._space.actions} actions")
        positions = request.observation[USUAL_STATE]
        return np.array([self._space.positions_of(*pair) for pair in zip(chunks, positions, strict=True)])

    def _own(self, observation: Observation) -> Observation:
        assert self._interface.place
        own = observation[_OWN]
        return {**(own if is_usual(self._interface) else {WHOLE: own}), USUAL_STATE: self._interface.place.read(own)}
