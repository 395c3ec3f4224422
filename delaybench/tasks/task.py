"""What every task provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import AfterValidator

from delaybench.config import Settings
from delaybench.rig import RATE_HZ, STAGING_POSE
from delaybench.seeding import EpisodeId
from delaybench.sim.world import World
from delaybench.tasks.expert import Expert

TABLE_Z_M = 0.02
START_SPREAD_RAD = 0.08


def _ordered(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError("give [low, high], with the lower first")
    return span


Span = Annotated[tuple[float, float], AfterValidator(_ordered)]


@dataclass(frozen=True)
class Start:
    joints: np.ndarray  # (14,)
    poses: Mapping[str, np.ndarray]  # free joint → (7,) position and quaternion
    prompt: str | None = None  # where it differs between episodes; else the task file's


class Task(ABC):
    """The logic of one task for a batch of worlds. Its objects' qpos is the `environment_state`."""

    Parameters: ClassVar[type[Settings]] = Settings  # validates the file's [parameters]
    touches: ClassVar[Mapping[str, tuple[str, str]]] = {}  # name → two bodies, for `World.touching`
    expert: ClassVar[type[Expert]]

    def __init__(self, parameters: Any, world: World) -> None:
        self.parameters, self.world = parameters, world

    @abstractmethod
    def reset(self, row: int, episode: EpisodeId) -> Start:
        """Draw an episode's start, and forget the row's past."""

    def obey(self, row: int, prompt: str) -> None:  # noqa: B027
        """After `reset`, where the user gives the prompt. A task whose goal is in its prompt takes the goal from it."""

    def drive(self, rows: np.ndarray) -> None:  # noqa: B027
        """Move the scene's own machinery, before each tick."""

    @abstractmethod
    def judge(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """After each tick: outcome → (rows,) whether it was reached. The first that holds ends the episode."""


class ItemParameters(Settings):
    """Of a task with one free object, on the joint `item`."""

    item_x_m: Span
    item_y_m: Span
    item_yaw_rad: Span

    def start(self, episode: EpisodeId, z_m: float) -> Start:
        """With the item upright, and its centre at that height."""
        rng = episode.generator("scene")
        x_m, y_m, yaw_rad = (rng.uniform(*span) for span in (self.item_x_m, self.item_y_m, self.item_yaw_rad))
        return Start(start_joints(rng), {"item": upright_pose(x_m, y_m, z_m, yaw_rad)})


class Streak:
    """Counts for how long a condition has held without a break."""

    def __init__(self, size: int, duration_s: float) -> None:
        self.ticks, self._needed = np.zeros(size, int), max(round(duration_s * RATE_HZ), 1)

    def lasted(self, rows: np.ndarray, holds: np.ndarray) -> np.ndarray:
        self.ticks[rows] = (self.ticks[rows] + 1) * holds
        return self.ticks[rows] >= self._needed


def start_joints(rng: np.random.Generator) -> np.ndarray:
    """The staging pose, with each arm joint a little off."""
    return STAGING_POSE + rng.uniform(-1, 1, 14) * np.tile([START_SPREAD_RAD] * 6 + [0], 2)


def upright_pose(x_m: float, y_m: float, z_m: float, yaw_rad: float = 0.0) -> np.ndarray:
    return np.array([x_m, y_m, z_m, np.cos(yaw_rad / 2), 0, 0, np.sin(yaw_rad / 2)])


def gripper_touches(side: str, body: str) -> dict[str, tuple[str, str]]:
    """The contacts that `grips` reads; `<side>/<body>` is any contact of that arm with the body."""
    fingers = {f"{side}_{finger}/{body}": (body, f"{side}_{finger}_finger") for finger in ("left", "right")}
    return {**fingers, f"{side}/{body}": (body, f"{side}_base")}


def grips(world: World, side: str, body: str, rows: np.ndarray) -> np.ndarray:
    """(rows,) whether both fingers of that arm touch the body."""
    return world.touching(f"{side}_left/{body}", rows) & world.touching(f"{side}_right/{body}", rows)
