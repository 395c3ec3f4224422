"""ConveyorPick: take a cube off a belt whose speed changes unforeseeably, and put it in a bowl."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from delaybench.experiment.outcomes import SUCCESS
from delaybench.rig import GRIPPER_OPEN_M
from delaybench.seeding import EpisodeId
from delaybench.sim.world import World
from delaybench.tasks.belt import BELT_Z_M, Belt, BeltParameters
from delaybench.tasks.expert import Expert, Move, heading, tool_pose
from delaybench.tasks.task import TABLE_Z_M, ItemParameters, Start, Streak, Task, gripper_touches, grips

HALF_SIDE_M = 0.015
BOWL_RADIUS_M = 0.05


class ConveyorPickExpert(Expert):
    def script(self) -> dict[str, tuple[list[Move], list[Move]]]:
        cube = self.world.pose("item", self.rows)
        pitch = 1.2 + self.vary("pitch", [0.06])
        take = self.track("cube", tool_pose(cube[:, :3] + np.array([0, 0.002, -0.007]), heading(cube), pitch), 1.85)
        take += self.stray(1.85, left=0.15)
        above = take + np.array([0, -0.015, 0.08, 0, 0, 0]) + self.vary("aim", [0.035, 0.02, 0.015, 0.15, 0.1, 0])
        over_bowl = self.task.bowl_m + np.array([0, 0, 0.075]) + self.vary("drop", [0.012, 0.012, 0.01])
        release = tool_pose(over_bowl, -0.7, 1.3)
        tool: list[Move] = [
            (0.0, 1.3, above),
            (0.8, 0.95, take),
            (1.95, 0.8, take + np.array([0, 0, 0.11, 0, 0, 0]) + self.vary("lift", [0, 0.02, 0.02, 0, 0, 0])),
            (2.15, 1.35, release),
            (3.6, 1.2, release + np.array([0, 0, 0.06, 0, 0, 0])),
        ]
        return {"right": (tool, [(0.0, 0.8, GRIPPER_OPEN_M), (1.55, 0.5, 0.0), (3.3, 0.5, GRIPPER_OPEN_M)])}


class ConveyorPick(Task):
    class Parameters(ItemParameters):
        rest_s: float = Field(gt=0)
        belt: BeltParameters

    touches: ClassVar = gripper_touches("right", "item") | gripper_touches("left", "item")
    expert = ConveyorPickExpert

    def __init__(self, parameters: Parameters, world: World) -> None:
        super().__init__(parameters, world)
        self.bowl_m = world.model.body("bowl").pos.copy()
        self._belt = Belt(parameters.belt, world)
        self._picked = np.zeros(world.size, bool)
        self._resting = Streak(world.size, parameters.rest_s)

    def reset(self, row: int, episode: EpisodeId) -> Start:
        self._belt.reset(row, episode)
        self._picked[row], self._resting.ticks[row] = False, 0
        return self.parameters.start(episode, BELT_Z_M + HALF_SIDE_M)

    def drive(self, rows: np.ndarray) -> None:
        self._belt.drive(rows)

    def judge(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        world = self.world
        cube_m = world.pose("item", rows)[:, :3]
        gripped = grips(world, "right", "item", rows) | grips(world, "left", "item", rows)
        self._picked[rows] |= gripped & (cube_m[:, 2] > BELT_Z_M + 2 * HALF_SIDE_M)
        free = ~world.touching("right/item", rows) & ~world.touching("left/item", rows)
        down = free & (cube_m[:, 2] < TABLE_Z_M + 2 * HALF_SIDE_M)  # lower than it stands on the belt
        from_bowl_m = np.linalg.norm(cube_m[:, :2] - self.bowl_m[:2], axis=1)
        in_bowl, beside_bowl = from_bowl_m < BOWL_RADIUS_M, from_bowl_m > BOWL_RADIUS_M + HALF_SIDE_M
        return {
            "dropped": down & beside_bowl & self._picked[rows],
            "missed": down & beside_bowl,
            SUCCESS: self._resting.lasted(rows, self._picked[rows] & down & in_bowl),
        }
