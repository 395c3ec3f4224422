"""A Gymnasium wrapper whose action is a chunk, and which adds inference delay through the control loop."""

from collections import UserDict
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector.utils import batch_space
from numpy.lib.mixins import NDArrayOperatorsMixin

from delaybench.analysis.metrics import score_trace
from delaybench.control.method import Method
from delaybench.control.policy import HORIZON, PolicySpec, Request
from delaybench.delays.profile import DEFAULT_PROFILE, Delays, load_profile
from delaybench.delays.replies import SimulatedReplies
from delaybench.envs.delayed import InferenceDelay
from delaybench.envs.episodes import checked_actions, next_episode
from delaybench.envs.interface import Interface, State, layers_of, step_limit
from delaybench.envs.rig_robot import RigRobot
from delaybench.envs.robot import EnvRobot, own_observation, require_place
from delaybench.envs.single import ROW, RigEnv
from delaybench.errors import DelaybenchError
from delaybench.experiment.loop import ControlLoop
from delaybench.methods.fitting import fit
from delaybench.methods.loading import load_method
from delaybench.methods.rules import Rules
from delaybench.rig import IS_ARM, TROSSEN
from delaybench.seeding import EpisodeId

MAX_TICKS = 100_000  # of an episode with no limit of its own, whose trace must fit in memory


class ChunkedEnv(gymnasium.Wrapper[Any, np.ndarray, Any, np.ndarray], gymnasium.utils.RecordConstructorArgs):
    """Each observation is a request, and each action its (H, joints) reply.

    A step lasts until the next request, and its reward is the sum over those ticks. `info` gains the request's
    `step` and committed `prefix`, and at the episode's end its `trace` and `metrics`.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, np.ndarray],
        method: str | Method = "naive",
        horizon: int = HORIZON,
        execution_horizon: int | None = None,
        *,
        delays: Delays | None = None,
        state: State = None,
        rate_hz: float | None = None,
    ) -> None:
        """`delays`, `state` and `rate_hz` are by default those of the environment, or of a delay wrapper inside."""
        given: dict[str, Any] = {"method": method, "horizon": horizon, "execution_horizon": execution_horizon}
        gymnasium.utils.RecordConstructorArgs.__init__(self, **given, delays=delays, state=state, rate_hz=rate_hz)
        super().__init__(env)
        if any(isinstance(layer, InferenceDelay) for layer in layers_of(env)):
            raise DelaybenchError("ChunkedEnv adds the inference delay itself. Leave InferenceDelay out.")
        inner = env.get_wrapper_attr("delay_options") if env.has_wrapper_attr("delay_options") else {}
        self._robot: EnvRobot
        if isinstance(rig := env.unwrapped, RigEnv):
            self._robot, self._rig, usual = RigRobot(env), rig, rig.simulation.profile
        else:
            interface = Interface(env, inner.get("state") if state is None else state, rate_hz or inner.get("rate_hz"))
            self._robot, usual = EnvRobot([env], interface), inner.get("delays", DEFAULT_PROFILE)
        self._robot.stops_at_success = False
        self._profile, self._method = load_profile(usual if delays is None else delays), load_method(method)
        rules = Rules(max_speed=TROSSEN.max_speed) if isinstance(rig, RigEnv) else None
        spec, dt_s = PolicySpec(horizon=horizon), self._robot.interface.dt_s
        self._setup = fit(self._method, self._profile, spec, dt_s, execution_horizon, rules=rules)
        self.action_space = batch_space(env.action_space, horizon)
        self._episode: EpisodeId | None = None
        self._loop: ControlLoop | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        robot, setup, self._answer = self._robot, self._setup, _GivenChunk()
        robot.begin(0, observation, info)
        require_place(robot.interface, setup.method)
        if is_rig := isinstance(robot, RigRobot):
            self._episode = self._rig.simulation.episodes[0]
        else:
            self._episode = next_episode(self._episode, seed, np.random.default_rng())
        episodes, factor, arm = [self._episode], self._method.recipe.latency_factor, IS_ARM if is_rig else None
        self._replies = SimulatedReplies(
            self._answer, episodes, self._profile, setup.dt_s, latency_factor=factor, arm=arm
        )
        self._loop = ControlLoop(robot, self._replies, setup, episodes, step_limit(self.env) or MAX_TICKS)
        return observation, info | {"step": 0, "prefix": Prefix(np.zeros((0, len(robot.joints))))}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        loop, robot = self._loop, self._robot
        if loop is None or not loop.running:
            raise ResetNeeded("Call reset() before step().")
        self._answer.chunk = checked_actions(action, (self._setup.horizon, len(robot.joints)))
        robot.earned[0] = 0
        if not self._replies.unanswered:
            loop.start()
        loop.advance()
        while loop.running and not self._replies.unanswered:
            loop.advance()
        reward, info = float(robot.earned[0]), robot.infos[0]
        if loop.running:
            request = self._replies.unanswered[0]
            asked = {"step": int(request.step[0]), "prefix": Prefix(request.prefix[0, : request.prefix_length[0]])}
            return own_observation(robot.interface, request.observation, 0), reward, False, False, info | asked
        (trace,) = loop.traces()
        # A vector environment would stack the columns of a plain dictionary, and their lengths differ.
        scored = {"trace": UserDict(trace), "metrics": score_trace(trace, self._setup.dt_s)}
        observation, terminated = own_observation(robot.interface, robot.observe(ROW), 0), bool(robot.terminated[0])
        return observation, reward, terminated, not terminated, info | scored


class Prefix(NDArrayOperatorsMixin):
    """(n, joints) commands, used like an array. A vector environment would stack real arrays, and n varies."""

    def __init__(self, commands: np.ndarray) -> None:
        self._commands = commands

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._commands, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*(np.asarray(given) for given in inputs), **options)

    def __len__(self) -> int:
        return len(self._commands)

    def __getitem__(self, index: Any) -> Any:
        return self._commands[index]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._commands, name)

    def __eq__(self, other: Any) -> Any:
        return np.array_equal(self, other) if isinstance(other, Prefix) else self._commands == other

    def __repr__(self) -> str:
        return repr(self._commands)


class _GivenChunk:
    chunk: np.ndarray

    def predict(self, request: Request) -> np.ndarray:
        return self.chunk[None]
