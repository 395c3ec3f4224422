"""The scripted leader: overlapping minimum-jerk moves towards goals that follow the scene."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from delaybench.control.easing import minimum_jerk
from delaybench.rig import DT_S, JOINT_HIGH, JOINT_LOW, SIDES
from delaybench.seeding import EpisodeId
from delaybench.tasks import kinematics

# (start, duration, goal): times in s at the usual pace; the goal is for the whole batch.
Move = tuple[float, float, ArrayLike]

_STRAY_HZ = np.array([0.45, 0.7, 1.05])
_STRAY_AXES = np.array([1, 0.5, 0.2])  # belts run along x


class Tracker:
    """A smooth estimate of where something is about to be, as a person's eye would give. It can look away."""

    _POSITION_GAIN, _VELOCITY_GAIN, _SMOOTHING = 0.4, 0.08, 0.4
    _LEAD_TICKS = 2 * (1 - _SMOOTHING) / _SMOOTHING + 2  # makes up for the smoothing, and the follower's lag

    def __init__(self, first: np.ndarray) -> None:
        self._position, self._velocity = first.copy(), np.zeros_like(first)
        self._smooth = [first.copy(), first.copy()]

    def update(self, seen: np.ndarray, attention: np.ndarray) -> np.ndarray:
        """With (batch, 1) `attention` at 0 the estimate coasts, so that a held object is not chased."""
        self._position += self._velocity
        surprise = attention * (seen - self._position)
        self._position += self._POSITION_GAIN * surprise
        self._velocity += self._VELOCITY_GAIN * surprise
        estimate = self._position + self._LEAD_TICKS * self._velocity
        for stage in self._smooth:
            stage += self._SMOOTHING * (estimate - stage)
            estimate = stage
        return estimate.copy()


class Expert(ABC):
    """Leads every row of a freshly reset task. It sees the true scene, which no policy does."""

    pace_spread = 0.12  # each episode is up to this share faster or slower
    stray_m = 0.0  # the scale of `stray`, set by whoever records

    def __init__(self, task: Any, episodes: Sequence[EpisodeId]) -> None:
        self.task = task
        self.world, self.rows = task.world, np.arange(len(episodes))
        self._episodes = episodes
        self._draws: dict[str, np.ndarray] = {}
        self._trackers: dict[str, Tracker] = {}
        joints = self.world.joints(self.rows).reshape(-1, 2, 7)
        self.home = {side: kinematics.forward(side, joints[:, i, :6]) for i, side in enumerate(SIDES)}
        self._ticks = 0

    @abstractmethod
    def script(self) -> dict[str, tuple[list[Move], list[Move]]]:
        """Called at every tick: side → the moves of its tool pose, and of its gripper. Others stay at home."""

    def command(self) -> np.ndarray:
        """(batch, 14) the next tick's commands."""
        script, arms = self.script(), []
        for side in SIDES:
            tool, gripper = script.get(side, ([], []))
            arms += [kinematics.inverse(side, self.blend(self.home[side], tool))]
            arms += [self.blend(np.zeros((len(self.rows), 1)), gripper)]
        self._ticks += 1
        return np.clip(np.hstack(arms), JOINT_LOW, JOINT_HIGH)

    def time_s(self) -> np.ndarray:
        """(batch, 1) the script's time, at each episode's own pace."""
        return self._ticks * DT_S * (1 + self.vary("pace", [self.pace_spread]))

    def progress(self, start_s: float, duration_s: float) -> np.ndarray:
        """(batch, 1) rises from 0 to 1 with minimum jerk over that span of the script's time."""
        return minimum_jerk((self.time_s() - start_s) / duration_s)

    def vary(self, name: str, spread: Sequence[float]) -> np.ndarray:
        """(batch, len(spread)) uniform within ±spread, and the same at every tick of an episode."""
        if name not in self._draws:
            draws = [e.generator(f"expert/{name}").uniform(-1, 1, len(spread)) for e in self._episodes]
            self._draws[name] = np.array(draws) * spread
        return self._draws[name]

    def track(self, name: str, seen: np.ndarray, until_s: float) -> np.ndarray:
        """Follow the (batch, n) quantity `seen`, and look away from `until_s` on."""
        if name not in self._trackers:
            self._trackers[name] = Tracker(seen)
        return self._trackers[name].update(seen, 1 - self.progress(until_s - 0.2, 0.2))

    def stray(self, until_s: float, left: float) -> np.ndarray:
        """(batch, 6) how far the hand is off a moving target. It wanders, and shrinks to the share `left` by `until_s`.

        A leader that is never off its target shows no policy how to get back to it.
        """
        phases = self.vary("stray/phase", [np.pi] * 9).reshape(-1, 3, 3)
        rates_hz = _STRAY_HZ * (1 + self.vary("stray/rate", [0.25] * 9).reshape(-1, 3, 3))
        wander = np.sin(2 * np.pi * rates_hz * self._ticks * DT_S + phases).sum(axis=2) / np.sqrt(1.5)
        scale_m = self.stray_m * (1 - (1 - left) * self.progress(until_s - 0.9, 0.6))
        return tool_pose(scale_m * _STRAY_AXES * wander, 0, 0)

    def blend(self, value: np.ndarray, moves: list[Move]) -> np.ndarray:
        """Where `value` has got to by now, as each move in turn draws it towards its goal."""
        for start_s, duration_s, goal in moves:
            value = value + self.progress(start_s, duration_s) * (np.asarray(goal) - value)
        return value


def tool_pose(position_m: np.ndarray, yaw_rad: np.ndarray | float, pitch_rad: np.ndarray | float) -> np.ndarray:
    """(batch, 6) from (batch, 3) positions, and angles that are numbers or (batch, 1)."""
    zero = np.zeros((len(position_m), 1))
    return np.hstack([position_m, zero + yaw_rad, zero + pitch_rad, zero])


def heading(pose: np.ndarray) -> np.ndarray:
    """(batch, 1) the yaw of (batch, 7) object poses."""
    w, x, y, z = pose[:, 3:].T
    return np.arctan2(2 * (w * z + x * y), 1 - 2 * (y**2 + z**2))[:, None]
