"""Someone else's Gymnasium environment, as something that an experiment runs on."""

import importlib.util
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from delaybench import config
from delaybench.analysis.trace import Trace, joint_columns
from delaybench.control.policy import Policy, PolicySpec, Request
from delaybench.delays.profile import Profile
from delaybench.envs.actions import PositionEnv, PositionPolicy, is_plain, layout_of, space_of
from delaybench.envs.delayed import CameraDelay, MechanicalDelay
from delaybench.envs.interface import Interface, step_limit
from delaybench.envs.options import EnvOptions
from delaybench.envs.robot import EnvRobot, is_usual, own_observation
from delaybench.errors import DelaybenchError
from delaybench.experiment.embodiment import Embodiment, Range
from delaybench.imports import import_object
from delaybench.provenance import Code, code_behind
from delaybench.remote.options import is_server
from delaybench.seeding import EpisodeId


class EnvTestbed:
    simulated = True

    def __init__(
        self, task: str, profile: Profile, options: EnvOptions, prompt: str | None = None, limit_s: float | None = None
    ) -> None:
        if task.startswith("delaybench/"):
            raise DelaybenchError(f"{task} is a built-in task. Give --task {task[11:].rpartition('-v')[0]}.")
        self.task, self.profile = task.rpartition(":")[2], profile
        self._given, self._options, self._prompt = task, options, prompt
        actions = "positions" if options.actions is None else options.actions
        converts = not is_plain(actions)
        with self._make() as env:
            self._interface = interface = Interface(env, options.state, options.rate_hz, blind=converts)
            if converts and not interface.place:
                raise DelaybenchError(f"{self.task} observes only images. With actions, it must observe a state too.")
            space = space_of(actions, interface)
            self._space = space if converts else None
            self._kind, own_limit = type(env.unwrapped), step_limit(env)
            self._draws = "rgb_array" in env.metadata.get("render_modes", ())
        self.most_rows = 16 if interface.images else 200  # each is a whole environment, perhaps with a renderer
        if not (own_limit or limit_s):
            raise DelaybenchError(f"{self.task} has no limit of steps. Give --time-limit.")
        self.max_ticks = max(round(limit_s / interface.dt_s), 1) if limit_s else own_limit or 0
        joints, low, high = options.joints or interface.joint_names, interface.actions.low, interface.actions.high
        if not len(set(joints)) == len(joints) == interface.joints:
            raise DelaybenchError(f"joints: {self.task} takes {interface.joints} numbers. Give each its own name.")
        self.embodiment = Embodiment(
            dt_s=interface.dt_s,
            joints=joints,
            cameras=tuple(keys[-1] for keys in interface.images if keys),
            range=Range(
                low=low, high=high, overshoot=high.astype(float) - low, units=f"the units of {self.task}'s actions"
            ),
        )
        layout = layout_of(space, options.joints)
        if converts or layout.grippers:  # otherwise the names say it all
            self.embodiment = replace(self.embodiment, joints=tuple(layout.joints or ()), layout=layout)
        if converts:
            self.embodiment = replace(self.embodiment, range=None, converted=True)

    def converted(self, policy: Policy) -> Policy:
        return PositionPolicy(policy, self._space, self._interface) if self._space else policy

    def suited(self, spec: PolicySpec, source: str) -> PolicySpec:
        if spec.task is not None:
            raise DelaybenchError(f"The policy '{source}' reads the objects of {spec.task}, not of {self.task}.")
        named = is_usual(self._interface) and all(keys[:-1] == ("pixels",) for keys in self._interface.images)
        if (is_server(source) or spec.flow is not None) and not named:
            raise DelaybenchError(
                f"The policy '{source}' reads `agent_pos`, and `environment_state` or `pixels` by camera name, and "
                f"{self.task} lays its observation out otherwise. Give a function that passes it on in that form."
            )
        if spec.obs == "pixels" and not self._interface.images:
            raise DelaybenchError(f"{self.task} observes no images. Give the keyword that turns them on, with --env.")
        spec = replace(spec, joints=()) if self._space else spec  # which name its actions, and not our positions
        return replace(spec, obs=spec.obs or ("pixels" if self._interface.images else "state"))

    def robot(self, size: int, spec: PolicySpec, threads: int) -> "_SeededRobot":
        return self._robot(size)

    def own_observation(self, request: Request, row: int) -> Any:
        return own_observation(self._interface, request.observation, row)

    def runs_in_threads(self, spec: PolicySpec) -> bool:
        return False

    def conditions(self) -> dict[str, Any]:
        said = self._options.model_dump(mode="json", include={"keywords", "joints"})
        said |= {"score": self._options.score} if self._options.score else {}
        said |= {"actions": self._options.actions} if self.embodiment.layout else {}
        place = self._interface.place
        return {"task_digest": config.digest([self.task, said, self._interface.dt_s, place and place.in_words()])}

    def details(self) -> dict[str, Any]:
        return {"environment": {"id": self._given, "options": self._options.model_dump(mode="json")}}

    def code(self) -> Code:
        return code_behind(self._kind)

    def frames(self, episode: EpisodeId, trace: Trace) -> Iterator[np.ndarray]:
        """What it renders at each tick, when the trace's commands are sent again."""
        if not self._draws:
            raise DelaybenchError(f"{self.task} draws no frames.")
        robot, row = self._robot(1, render_mode="rgb_array"), np.zeros(1, int)
        try:
            robot.reset([episode])
            for command, state in zip(*(joint_columns(trace, side)[1] for side in ("action", "state")), strict=True):
                if not np.allclose(robot.read(row).state[0], state, rtol=1e-3, atol=1e-3):
                    raise DelaybenchError(f"{self.task} does not repeat the episode from its seed and commands.")
                yield np.asarray(robot.envs[0].render())
                robot.send(row, command[None])
        finally:
            robot.close()

    def _robot(self, size: int, **keywords: Any) -> "_SeededRobot":
        options: dict[str, Any] = {"state": self._options.state, "rate_hz": self._options.rate_hz}
        made = [self._make(max_episode_steps=self.max_ticks, **keywords) for _ in range(size)]
        envs: list[gymnasium.Env[Any, Any]]
        if space := self._space:  # the arm lags behind positions
            aged = [PositionEnv(CameraDelay(env, self.profile, **options), space, self._interface) for env in made]
            envs = [MechanicalDelay(env, self.profile, rate_hz=self._options.rate_hz) for env in aged]
        else:
            envs = [CameraDelay(MechanicalDelay(env, self.profile, **options), self.profile, **options) for env in made]
        interface = Interface(envs[0], None, self._options.rate_hz) if space else self._interface
        robot = _SeededRobot(envs, interface, self.embodiment.joints)
        robot.fixed_prompt, robot.score_key = self._prompt, self._options.score
        return robot

    def _make(self, **keywords: Any) -> gymnasium.Env[Any, Any]:
        """The module that registers it is the one before a colon, or else the one that its namespace names."""
        module, namespace = self._given.rpartition(":")[0], self.task.rpartition("/")[0]
        try:
            if not module and self.task not in gymnasium.registry and namespace:
                module = namespace if importlib.util.find_spec(namespace) else ""
            if module:
                import_object(module, Path.cwd())
            return gymnasium.make(self.task, **{"disable_env_checker": True, **self._options.keywords, **keywords})
        except gymnasium.error.UnregisteredEnv as error:
            raise DelaybenchError(
                f"{error} Install its package, or name the module that registers it: --task module:{self.task}"
            ) from None
        except Exception as error:
            raise DelaybenchError(f"{self._given} could not be made: {type(error).__name__}: {error}") from None


class _SeededRobot(EnvRobot):
    def reset(self, episodes: Sequence[EpisodeId]) -> None:
        for row, episode in enumerate(episodes):
            self.begin(row, *self.envs[row].reset(seed=episode.key("scene") % 2**31))
