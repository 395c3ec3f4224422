"""Scrub: quick, small strokes along a slow sweep. Each stain needs a whole stroke, and too much force fails it."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from delaybench.experiment.outcomes import SUCCESS
from delaybench.seeding import EpisodeId
from delaybench.sim.world import World
from delaybench.tasks.expert import Expert, Move, heading, tool_pose
from delaybench.tasks.task import ItemParameters, Start, Task

DISH_Z_M = 0.025  # of its centre
PAD_Z_M = 0.042  # of its top
STAINS, STAIN_M = 5, 0.036  # the length of each, along the dish
SWEEP_M_S = 2 * STAIN_M  # so two strokes to and fro a second
HALF_STROKE_M = 0.01


class ScrubExpert(Expert):
    pace_spread = 0.05

    def script(self) -> dict[str, tuple[list[Move], list[Move]]]:
        dish = self.world.pose("item", self.rows)
        yaw = heading(dish)
        swept_m = SWEEP_M_S * (self.time_s() - 1.5)
        along_m = swept_m - STAINS * STAIN_M / 2
        strokes = self.progress(1.25, 0.35) - self.progress(3.95, 0.35)
        across_m = HALF_STROKE_M * strokes * np.sin(2 * np.pi * swept_m / STAIN_M)
        offset_m = [along_m * np.cos(yaw) - across_m * np.sin(yaw), along_m * np.sin(yaw) + across_m * np.cos(yaw)]
        rub = tool_pose(np.hstack([dish[:, :2] + np.hstack(offset_m), 0 * yaw + PAD_Z_M - 0.004]), yaw, 1.45)
        rub += self.stray(1.5, left=0.1)
        above = rub + np.array([0, 0, 0.05, 0, 0, 0]) + self.vary("aim", [0.012, 0.012, 0.01, 0.05, 0.05, 0])
        away = tool_pose(dish[:, :3] + np.array([0.13, 0, 0.08]), yaw, 1.45)
        return {"right": ([(0.0, 1.1, above), (0.6, 0.8, rub), (4.0, 0.8, away)], [])}


class Scrub(Task):
    class Parameters(ItemParameters):
        stroke_m: float = Field(gt=0)  # across the dish, that a stain needs
        max_force_n: float = Field(gt=0)  # on the dish

    touches: ClassVar = {"right/pad": ("pad", "right_base")}
    expert = ScrubExpert

    def __init__(self, parameters: Parameters, world: World) -> None:
        super().__init__(parameters, world)
        self._rubbed_m = np.zeros((2, world.size, STAINS))  # the least and the most across the dish, on each stain

    def reset(self, row: int, episode: EpisodeId) -> Start:
        self._rubbed_m[:, row] = [[np.inf], [-np.inf]]
        return self.parameters.start(episode, DISH_Z_M)

    def judge(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        world, p = self.world, self.parameters
        along_m, across_m, _ = np.hsplit(world.sensed("tool", rows), 3)
        on_stain = np.floor(along_m / STAIN_M + STAINS / 2) == np.arange(STAINS)
        across_m = np.where(on_stain & world.touching("right/pad", rows)[:, None], across_m, np.nan)
        least, most = np.fmin(self._rubbed_m[0, rows], across_m), np.fmax(self._rubbed_m[1, rows], across_m)
        self._rubbed_m[:, rows] = least, most
        clean = (most - least >= p.stroke_m).all(axis=1)
        return {"too_hard": world.sensed("force", rows)[:, 0] > p.max_force_n, SUCCESS: clean}
