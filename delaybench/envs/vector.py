"""`gym.make_vec`: all environments in one MuJoCo batch. It gives what as many single ones would."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from delaybench.control.policy import Observation
from delaybench.envs.common import METADATA, Simulation
from delaybench.envs.episodes import checked_actions
from delaybench.rig import JOINTS
from delaybench.workers import available_cores

_SHARED = (
    "task",
    "_max_episode_steps",
    "model",
    "metadata",
    "render_mode",
    "spec",
    "action_space",
    "observation_space",
)


class RigVectorEnv(VectorEnv[Observation, np.ndarray, np.ndarray]):
    metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(self, task: str, num_envs: int = 1, max_episode_steps: int | None = None, **options: Any) -> None:
        self.simulation = simulation = Simulation(num_envs, task, **{"threads": available_cores(), **options})
        self.num_envs, self.model, self.render_mode = num_envs, simulation.robot.model, simulation.render_mode
        self.single_action_space = simulation.action_space()
        self.single_observation_space = simulation.observation_space()
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.task = simulation.definition.name
        self._max_episode_steps = max_episode_steps or simulation.definition.max_ticks  # -1 for no limit
        self._row_attributes: dict[str, tuple[Any, ...]] = {}
        self._rows, self._over = np.arange(num_envs), np.zeros(num_envs, bool)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        if isinstance(seed, int):
            super().reset(seed=seed)
            seed = range(seed, seed + self.num_envs)
        seeds = [None] * self.num_envs if seed is None else seed
        mask = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        for row, (row_seed, chosen) in enumerate(zip(seeds, mask, strict=True)):
            if chosen:
                self.simulation.reset(row, row_seed, self.np_random)
                self._over[row] = False
        return self.simulation.observe(self._rows), self._info()

    def step(self, actions: np.ndarray) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if len(self.simulation.episodes) < self.num_envs:
            raise ResetNeeded("Call reset() before step().")
        actions, rewards = checked_actions(actions, (self.num_envs, len(JOINTS))), np.zeros(self.num_envs)
        for row in np.flatnonzero(self._over):
            self.simulation.reset(int(row), None, self.np_random)
        if len(running := np.flatnonzero(~self._over)):
            rewards[running] = self.simulation.step(running, actions[running])
        robot = self.simulation.robot
        limits = np.array(self.get_attr("_max_episode_steps"))
        terminated, truncated = robot.outcome != "", (robot.world.tick >= limits) & (limits != -1)
        self._over = terminated | truncated
        return self.simulation.observe(self._rows), rewards, terminated, truncated, self._info()

    def render(self) -> Any:
        return tuple(self.simulation.render(row) for row in range(self.num_envs)) if self.render_mode else None

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """What `name` is, or returns, in each environment, as in Gymnasium's own vector environments."""
        if name in self._row_attributes:
            return tuple(own(*args, **kwargs) if callable(own) else own for own in self._row_attributes[name])
        if name == "task_description":
            return tuple(map(self.simulation.robot.prompt, range(self.num_envs)))
        if name == "render":
            return self.render() or (None,) * self.num_envs
        if name not in _SHARED:
            raise AttributeError(f"The environments of this batch have no attribute '{name}'.")
        return (getattr(self, f"single_{name}" if name.endswith("_space") else name),) * self.num_envs

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """A list or a tuple gives each environment its own value."""
        values = tuple(values) if isinstance(values, list | tuple) else (values,) * self.num_envs
        if len(values) != self.num_envs:
            raise ValueError(f"Give one value, or one for each of the {self.num_envs} environments, not {len(values)}.")
        self._row_attributes[name] = values

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "simulation"):  # Gymnasium 1.1 also closes one whose keywords were refused
            self.simulation.close()

    def _info(self) -> dict[str, Any]:
        info = self.simulation.info(self._rows)
        return info | {f"_{key}": np.ones(self.num_envs, bool) for key in info}
