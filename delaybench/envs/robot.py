"""Gymnasium environments as the control loop's robot, one in each row."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import gymnasium
import numpy as np

from delaybench.control.method import Method
from delaybench.control.policy import Observation, map_arrays
from delaybench.envs.interface import USUAL_STATE, Interface
from delaybench.errors import DelaybenchError, choices
from delaybench.experiment.outcomes import SUCCESS, TIMEOUT, UNMARKED
from delaybench.experiment.robot import Reading, Sent

FAILURE = "failure"
WHOLE = "observation"  # a request's key for an observation whose joint positions are not its `agent_pos`


class EnvRobot:
    """It commands through `step`, so that every wrapper sees every tick.

    Traces gain a `reward` column and, with a `score_key`, a `score` column from that key of `info`.
    """

    def __init__(
        self, envs: Sequence[gymnasium.Env[Any, Any]], interface: Interface, joints: Sequence[str] | None = None
    ) -> None:
        self.envs, self.interface = envs, interface
        self.joints = tuple(joints or interface.joint_names)
        self.cameras: tuple[str, ...] = ()
        self.observations: list[Any] = [None] * len(envs)
        self.infos: list[dict[str, Any]] = [{}] * len(envs)
        self.stops_at_success = True
        self.fixed_prompt: str | None = None
        self.score_key: str | None = None
        self.terminated, self._succeeded = np.zeros((2, len(envs)), bool)
        self._ticks, self._state = np.zeros(len(envs), int), np.zeros((len(envs), interface.joints))
        self.earned = np.zeros(len(envs))  # the rewards so far
        self._ended: dict[int, str] = {}

    def begin(self, row: int, observation: Any, info: dict[str, Any]) -> None:
        """Take what the row's `reset` returned."""
        self._ticks[row], self.terminated[row], self._succeeded[row] = 0, False, False
        self._ended.pop(row, None)
        self._note(row, observation, info)
        # A method allows for old frames by showing the policy an old state, which needs a place in the observation.
        if self.interface.place and "camera_age_s" in info:
            self.cameras = tuple(f"camera_{i}" for i in range(len(info["camera_age_s"])))

    def prompt(self, row: int) -> str:
        if self.fixed_prompt is not None:
            return self.fixed_prompt
        return str(self.infos[row].get("prompt") or getattr(self.envs[row].unwrapped, "task_description", ""))

    def read(self, rows: np.ndarray) -> Reading:
        time_s, listed = self._ticks[rows] * self.interface.dt_s, rows.tolist()
        capture_s = np.empty((len(rows), 0))
        if self.cameras:
            capture_s = time_s[:, None] - [self.infos[row]["camera_age_s"] for row in listed]
        ended = {row: self._ended[row] for row in listed if row in self._ended}
        return Reading(time_s=time_s, state=self._state[rows], capture_s=capture_s, ended=ended)

    def observe(self, rows: np.ndarray) -> Observation:
        batch = map_arrays(lambda *arrays: np.array(arrays), *(self.observations[row] for row in rows))
        return {**(batch if is_usual(self.interface) else {WHOLE: batch}), USUAL_STATE: self._state[rows]}

    def send(self, rows: np.ndarray, commands: np.ndarray) -> Sent:
        space = self.interface.actions
        commands = np.minimum(np.maximum(commands, space.low), space.high)
        extra = {"reward": self._step(rows, commands.astype(space.dtype))}
        if self.score_key:
            extra["score"] = np.array([_score(self.infos[row], self.score_key) for row in rows.tolist()])
        return Sent(commands=commands, extra=extra)

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _step(self, rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Returns (rows,) rewards."""
        rewards = np.zeros(len(rows))
        for i, row in enumerate(rows.tolist()):
            observation, rewards[i], terminated, truncated, info = self.envs[row].step(actions[i])
            self._note(row, observation, info)
            self._ticks[row] += 1
            self.earned[row] += rewards[i]
            success = info.get("is_success", info.get("success"))
            if success:
                self._succeeded[row] = True
            if terminated or truncated or (success and self.stops_at_success):
                failure = UNMARKED if success is None else FAILURE if terminated else TIMEOUT
                self._ended[row], self.terminated[row] = SUCCESS if self._succeeded[row] else failure, terminated
        return rewards

    def _note(self, row: int, observation: Any, info: dict[str, Any]) -> None:
        self.observations[row], self.infos[row] = observation, info
        self._state[row] = self.interface.state(self.envs[row], observation)


def _score(info: dict[str, Any], key: str) -> float:
    if key not in info:
        raise DelaybenchError(f"score: the environment's info has no '{key}'. {choices(key, info)}")
    if not (isinstance(value := info[key], Real | np.bool_) and 0 <= float(value) < np.inf):
        raise DelaybenchError(f"score: info['{key}'] is {value!r}. Name a number from 0 up, of which more is better.")
    return float(value)


def require_place(interface: Interface, method: Method) -> None:
    if method.schedule.send == "future-state" and not interface.place:
        raise DelaybenchError(
            f"The method '{method.name}' replaces the joint positions in the observation, which must hold them as "
            "they are. Give their key or entries as state."
        )


def own_observation(interface: Interface, asked: Observation, row: int) -> Any:
    """A request's `row` as the environment gave it, but with the joint positions that the method chose to show."""
    observation = map_arrays(lambda array: array[row], asked)
    state = observation[USUAL_STATE]
    if not is_usual(interface):
        observation = observation[WHOLE]
    return interface.place.written(observation, state) if interface.place else observation


def is_usual(interface: Interface) -> bool:
    """Whether the observation is laid out as a request's is."""
    return bool(interface.place and interface.place.whole and interface.place.keys == (USUAL_STATE,))
