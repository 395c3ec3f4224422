"""One of our own environments as the control loop's robot. It is traced as `eval` traces it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from delaybench.control.policy import Observation
from delaybench.envs.interface import USUAL_STATE, Interface, layers_of
from delaybench.envs.robot import EnvRobot
from delaybench.envs.single import ROW, RigEnv
from delaybench.experiment.robot import Reading, Sent
from delaybench.rig import JOINTS, RATE_HZ


class RigRobot(EnvRobot):
    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        *wrappers, rig = layers_of(env)
        assert isinstance(rig, RigEnv)
        self._rig, self._robot = rig, rig.simulation.robot
        # With no wrapper that reads observations, frames are drawn only for requests.
        self._lazy = all(type(wrapper) in (OrderEnforcing, PassiveEnvChecker, TimeLimit) for wrapper in wrappers)
        super().__init__([env], Interface(env, self._true_state, RATE_HZ), JOINTS)

    def begin(self, row: int, observation: Any, info: dict[str, Any]) -> None:
        """Inner wrappers may have moved or rescaled the joint positions, which then cannot be replaced."""
        kept = isinstance(observation, Mapping) and np.array_equal(observation.get(USUAL_STATE, ()), self._true_state())
        self.interface = Interface(self.envs[0], USUAL_STATE if kept else self._true_state, RATE_HZ)
        super().begin(row, observation, info)
        self.cameras = self._robot.cameras if kept else ()

    def read(self, rows: np.ndarray) -> Reading:
        reading = self._robot.read(rows)
        capture_s, ended = reading.capture_s[:, : len(self.cameras)], {**self._ended, **reading.ended}
        return replace(reading, capture_s=capture_s, ended=ended)

    def observe(self, rows: np.ndarray) -> Observation:
        if self._lazy and self._ticks[0]:
            self._note(0, self._rig.observe(), self.infos[0])
        return super().observe(rows)

    def send(self, rows: np.ndarray, commands: np.ndarray) -> Sent:
        self._rig.observes_steps = not self._lazy
        try:
            self._step(rows, commands)
        finally:
            self._rig.observes_steps = True
        return Sent(commands=commands)

    def _true_state(self, _: object = None) -> np.ndarray:
        return self._robot.world.joints(ROW)[0]
