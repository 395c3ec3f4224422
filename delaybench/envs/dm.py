"""A task as a dm_control environment, with the observations that ALOHA and ACT scripts expect."""

from collections import OrderedDict
from types import SimpleNamespace
from typing import Any

import numpy as np

from delaybench.control.policy import map_arrays
from delaybench.envs.common import Simulation
from delaybench.envs.episodes import checked_actions
from delaybench.envs.single import ROW
from delaybench.errors import explain_missing_packages
from delaybench.rig import DT_S, JOINT_HIGH, JOINT_LOW, JOINTS

with explain_missing_packages():
    import dm_env
    from dm_control import mujoco as dm_mujoco
    from dm_env import specs


class RigEnvironment(dm_env.Environment):
    """Observations are `qpos` and `qvel` (14), `images` by camera, and with obs="state" `env_state`.

    `physics` mirrors the simulation after each step, for drawing. Writing to it changes nothing.
    """

    def __init__(self, task: str, seed: int | None = None, obs: str = "pixels", **options: Any) -> None:
        self._simulation = Simulation(1, task, obs=obs, **options)
        self._world, self._seed = self._simulation.robot.world, seed
        data = dm_mujoco.wrapper.MjData(dm_mujoco.wrapper.MjModel(self._world.model))
        self.physics = self._physics = dm_mujoco.Physics(data)
        self.task = SimpleNamespace(max_reward=1.0)  # read by ACT's evaluation script
        self._over = True

    def reset(self) -> dm_env.TimeStep:
        self._simulation.reset(0, self._seed, np.random.default_rng())
        self._seed, self._over = None, False
        return dm_env.restart(self._observe())

    def step(self, action: np.ndarray) -> dm_env.TimeStep:
        if self._over:
            return self.reset()
        (reward,) = self._simulation.step(ROW, checked_actions(action, (len(JOINTS),))[None])
        ended = bool(self._simulation.robot.outcome[0])
        self._over = ended or self._world.tick[0] >= self._simulation.definition.max_ticks
        make = dm_env.termination if ended else dm_env.truncation if self._over else dm_env.transition
        return make(float(reward), self._observe())

    def action_spec(self) -> specs.BoundedArray:
        return specs.BoundedArray((len(JOINTS),), float, JOINT_LOW, JOINT_HIGH)

    def observation_spec(self) -> OrderedDict[str, Any]:
        space: Any = self._simulation.observation_space()
        shapes = map_arrays(lambda box: specs.Array(box.shape, box.dtype), space)
        return _aloha_layout(shapes, shapes["agent_pos"])

    def expert_action(self, time_step: dm_env.TimeStep) -> np.ndarray:
        """The scripted expert, as a policy. Call it once for each step, from the episode's first."""
        if time_step.first():
            task = self._simulation.robot.task
            self._expert = task.expert(task, [self._simulation.episodes[0]])
        return self._expert.command()[0]

    def control_timestep(self) -> float:
        return DT_S

    def close(self) -> None:
        self._simulation.close()

    def _observe(self) -> OrderedDict[str, Any]:
        world, data = self._world, self.physics.data
        data.qpos[:], data.qvel[:], data.time = world.qpos[0], world.qvel[0], world.tick[0] * DT_S
        self.physics.forward()
        observation = map_arrays(lambda array: array[0], self._simulation.observe(ROW))
        return _aloha_layout(observation, world.qvel[0, world.joint_addresses])


def launch_viewer(environment: RigEnvironment) -> None:
    from dm_control import viewer

    viewer.launch(environment, policy=environment.expert_action, title="delaybench")


def _aloha_layout(observation: dict[str, Any], qvel: Any) -> OrderedDict[str, Any]:
    layout = OrderedDict(qpos=observation["agent_pos"], qvel=qvel, images=observation.get("pixels", {}))
    if "environment_state" in observation:
        layout["env_state"] = observation["environment_state"]
    return layout
