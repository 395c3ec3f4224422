"""A Gymnasium wrapper whose action is a chunk, and which adds inference delay through the control loop."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector.utils import batch_space

from delaybench.analysis.metrics import score_trace
from delaybench.control.loop import ControlLoop
from delaybench.control.policy import HORIZON, Observation, PolicySpec, Request, map_arrays
from delaybench.control.robot import Sent
from delaybench.delays.replies import SimulatedReplies
from delaybench.envs.common import checked_actions
from delaybench.envs.single import RigEnv
from delaybench.methods.fitting import fit
from delaybench.methods.loading import load_method
from delaybench.rig import DT_S, JOINTS


class ChunkedEnv(
    gymnasium.Wrapper[Observation, np.ndarray, Observation, np.ndarray], gymnasium.utils.RecordConstructorArgs
):
    """Each observation is a request, and each action its (H, 14) reply. A step lasts until the next request.

    `info` gains the request's `step` and committed `prefix`, and at the episode's end its `trace` and `metrics`.
    """

    def __init__(
        self,
        env: gymnasium.Env[Observation, np.ndarray],
        method: str = "naive",
        horizon: int = HORIZON,
        execution_horizon: int | None = None,
    ) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(
            self, method=method, horizon=horizon, execution_horizon=execution_horizon
        )
        super().__init__(env)
        assert isinstance(env.unwrapped, RigEnv), "ChunkedEnv wraps a delaybench environment"
        self._rig, self._method = env.unwrapped, load_method(method)
        self._setup = fit(
            self._method, self._rig.simulation.profile, PolicySpec(horizon=horizon), DT_S, execution_horizon
        )
        self.action_space = batch_space(env.action_space, horizon)
        self._loop: ControlLoop | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        simulation = self._rig.simulation
        episodes, factor = [simulation.episodes[0]], self._method.recipe.latency_factor
        max_ticks = (self.env.spec and self.env.spec.max_episode_steps) or simulation.definition.max_ticks
        self._robot, self._answer = _SteppedRobot(self.env, self._rig), _GivenChunk()
        self._replies = SimulatedReplies(self._answer, episodes, simulation.profile, DT_S, latency_factor=factor)
        self._loop = ControlLoop(self._robot, self._replies, self._setup, episodes, max_ticks)
        return observation, info | {"step": 0, "prefix": np.zeros((0, len(JOINTS)))}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        loop = self._loop
        if loop is None or not loop.running:
            raise ResetNeeded("Call reset() before step().")
        self._answer.chunk = checked_actions(action, (self._setup.horizon, len(JOINTS)))
        if not self._replies.unanswered:
            loop.start()
        loop.advance()
        while loop.running and not self._replies.unanswered:
            loop.advance()
        info = self._rig.info()
        if loop.running:
            (request,) = self._replies.unanswered
            info |= {"step": int(request.step[0]), "prefix": request.prefix[0, : request.prefix_length[0]]}
            return map_arrays(lambda array: array[0], request.observation), 0.0, False, False, info
        (trace,) = loop.traces()
        info |= {"trace": trace, "metrics": score_trace(trace, DT_S)}
        return (
            self._rig.observe(),
            float(info["is_success"]),
            bool(info["outcome"]),
            not info["outcome"],
            info,
        )


class _GivenChunk:
    chunk: np.ndarray

    def predict(self, request: Request) -> np.ndarray:
        return self.chunk[None]


class _SteppedRobot:
    """The environment's robot, commanded through `step` so that inner wrappers see every tick."""

    def __init__(self, env: gymnasium.Env[Observation, np.ndarray], rig: RigEnv) -> None:
        self._env, self._rig, robot = env, rig, rig.simulation.robot
        self.joints, self.cameras = robot.joints, robot.cameras
        self.prompt, self.read, self.observe = robot.prompt, robot.read, rig.simulation.observe

    def send(self, rows: np.ndarray, commands: np.ndarray) -> Sent:
        self._rig.observes_steps = False
        try:
            self._env.step(commands[0])
        finally:
            self._rig.observes_steps = True
        return Sent(commands=commands)
