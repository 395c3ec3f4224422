"""TrayFill: put the food that the prompt names into a tray that passes on a belt."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from delaybench.config import Settings
from delaybench.errors import DelaybenchError
from delaybench.experiment.outcomes import SUCCESS
from delaybench.rig import GRIPPER_OPEN_M, SIDES
from delaybench.seeding import EpisodeId
from delaybench.sim.world import World
from delaybench.tasks.belt import BELT_Z_M, Belt, BeltParameters
from delaybench.tasks.expert import Expert, Move, tool_pose
from delaybench.tasks.task import TABLE_Z_M, Span, Start, Streak, Task, start_joints, upright_pose

FOODS = ("tomato", "broccoli", "plum")
HALF_SIDE_M = 0.015
TRAY_INSIDE_M = (0.03, 0.045)  # how far from the tray's centre the centre of a food inside it can be


class TrayFillExpert(Expert):
    def script(self) -> dict[str, tuple[list[Move], list[Move]]]:
        food_m = self.task.foods_m(self.rows)[self.rows, self.task.wanted[self.rows]]
        tray_m = self.world.pose("tray", self.rows)[:, :3]
        pitch = 1.25 + self.vary("pitch", [0.05])
        take = self.track("food", tool_pose(food_m + np.array([0, 0.002, -0.006]), 0, pitch), 1.6)
        above = take + np.array([0, -0.01, 0.08, 0, 0, 0]) + self.vary("aim", [0.02, 0.02, 0.015, 0.1, 0.1, 0])
        place = self.track("tray", tool_pose(tray_m + np.array([0, 0, 0.04]), 0, pitch), 3.7)
        place += self.stray(3.7, left=0.4)
        over = place + np.array([0, 0, 0.05, 0, 0, 0]) + self.vary("approach", [0.035, 0.015, 0.01, 0, 0, 0])
        tool: list[Move] = [
            (0.0, 1.25, above),
            (0.75, 0.9, take),
            (1.85, 0.7, take + np.array([0, 0, 0.09, 0, 0, 0])),
            (2.0, 1.0, over),
            (2.6, 0.8, place),
            (3.55, 0.9, np.array([0.03, -0.13, 0.17, 0, 1.25, 0])),
        ]
        return {"right": (tool, [(0.0, 0.8, GRIPPER_OPEN_M), (1.45, 0.5, 0.0), (3.15, 0.5, GRIPPER_OPEN_M)])}


class TrayFill(Task):
    class Parameters(Settings):
        slots_x_m: tuple[float, float, float]
        item_dx_m: Span
        item_y_m: Span
        tray_x_m: Span
        rest_s: float = Field(gt=0)
        belt: BeltParameters

    touches: ClassVar = {f"{side}/{food}": (food, f"{side}_base") for side in SIDES for food in FOODS}
    expert = TrayFillExpert

    def __init__(self, parameters: Parameters, world: World) -> None:
        super().__init__(parameters, world)
        self.wanted = np.zeros(world.size, int)
        self._belt = Belt(parameters.belt, world)
        self._right, self._wrong, self._lost = (Streak(world.size, parameters.rest_s) for _ in range(3))

    def reset(self, row: int, episode: EpisodeId) -> Start:
        self._belt.reset(row, episode)
        self._right.ticks[row] = self._wrong.ticks[row] = self._lost.ticks[row] = 0
        rng, p = episode.generator("scene"), self.parameters
        poses = {
            food: upright_pose(x_m + rng.uniform(*p.item_dx_m), rng.uniform(*p.item_y_m), TABLE_Z_M + HALF_SIDE_M)
            for food, x_m in zip(FOODS, rng.permutation(p.slots_x_m), strict=True)
        }
        poses["tray"] = upright_pose(rng.uniform(*p.tray_x_m), *self.world.model.body("tray").pos[1:])
        self.wanted[row] = rng.integers(len(FOODS))
        return Start(start_joints(rng), poses, f"put the {FOODS[self.wanted[row]]} in the tray")

    def obey(self, row: int, prompt: str) -> None:
        named = [i for i, food in enumerate(FOODS) if food in prompt.lower()]
        if len(named) != 1:
            raise DelaybenchError(f"TrayFill cannot judge the prompt '{prompt}'. Name one of: {', '.join(FOODS)}.")
        self.wanted[row] = named[0]

    def drive(self, rows: np.ndarray) -> None:
        self._belt.drive(rows)

    def foods_m(self, rows: np.ndarray) -> np.ndarray:
        """(rows, foods, 3)."""
        return np.stack([self.world.pose(food, rows)[:, :3] for food in FOODS], axis=1)

    def judge(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        world, foods_m, tray_m = self.world, self.foods_m(rows), self.world.pose("tray", rows)[:, None, :3]
        held = np.any([[world.touching(f"{side}/{food}", rows) for food in FOODS] for side in SIDES], axis=0).T
        offset_m = foods_m - tray_m
        on_floor = (offset_m[..., 2] > 0) & (offset_m[..., 2] < 1.5 * HALF_SIDE_M)
        inside = ~held & on_floor & (np.abs(offset_m[..., :2]) < TRAY_INSIDE_M).all(axis=2)
        wanted = np.arange(len(FOODS)) == self.wanted[rows, None]
        on_belt = ~held & ~inside & (np.abs(foods_m[..., 2] - BELT_Z_M - HALF_SIDE_M) < 0.002)
        return {
            "wrong_item": self._wrong.lasted(rows, (inside & ~wanted).any(axis=1)),
            "missed": self._lost.lasted(rows, on_belt.any(axis=1)) | (tray_m[:, 0, 2] < TABLE_Z_M),
            SUCCESS: self._right.lasted(rows, (inside == wanted).all(axis=1)),
        }
