"""A task as a Gymnasium environment. A step is one tick, with mechanical and camera delay."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import EzPickle

from delaybench.control.policy import Observation, map_arrays
from delaybench.envs.common import METADATA, Simulation
from delaybench.envs.episodes import checked_actions
from delaybench.rig import JOINTS

ROW = np.zeros(1, int)


class RigEnv(gymnasium.Env[Observation, np.ndarray], EzPickle):
    """docs/reference/environments.md describes the actions, the observations and the keywords."""

    metadata = METADATA

    def __init__(self, task: str, render_mode: str | None = None, **options: Any) -> None:
        EzPickle.__init__(self, task, render_mode, **options)
        self.simulation = simulation = Simulation(1, task, render_mode=render_mode, **options)
        self.model, self.render_mode = simulation.robot.model, render_mode
        self.action_space, self.observation_space = simulation.action_space(), simulation.observation_space()
        # LeRobot's evaluation reads these two, and `task_description`.
        self.task, self._max_episode_steps = simulation.definition.name, simulation.definition.max_ticks
        self.observes_steps = True  # off between the chunk wrapper's requests, so that no frame is drawn
        self._observation: Observation = {}

    @property
    def task_description(self) -> str:
        return self.simulation.robot.prompt(0)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self.simulation.reset(0, seed, self.np_random)
        return self.observe(), self.info()

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        (reward,) = self.simulation.step(ROW, checked_actions(action, (len(JOINTS),))[None])
        info = self.info()
        observation = self.observe() if self.observes_steps else map_arrays(np.copy, self._observation)
        return observation, float(reward), bool(info["outcome"]), False, info

    def observe(self) -> Observation:
        self._observation = map_arrays(lambda array: array[0], self.simulation.observe(ROW))
        return self._observation

    def info(self) -> dict[str, Any]:
        info = {key: value[0] for key, value in self.simulation.info(ROW).items()}
        return info | {"is_success": bool(info["is_success"])}

    def render(self) -> Any:
        return self.simulation.render(0) if self.render_mode else None

    def close(self) -> None:
        self.simulation.close()
