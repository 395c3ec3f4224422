"""Handover: the left arm picks up a bar and passes it to the right, which must hold it alone."""

from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy.spatial.transform import Rotation

from delaybench.experiment.outcomes import SUCCESS
from delaybench.rig import GRIPPER_OPEN_M, JOINTS
from delaybench.seeding import EpisodeId
from delaybench.sim.world import World
from delaybench.tasks.expert import Expert, Move, heading, tool_pose
from delaybench.tasks.task import TABLE_Z_M, ItemParameters, Start, Streak, Task, gripper_touches, grips

HALF_HEIGHT_M = 0.014
RELEASED_M = 0.017  # of a finger's travel; the bar takes 0.0125
LIFTED_Z_M = 0.09  # with its centre this high, no part of the bar can be on the table


class HandoverExpert(Expert):
    def script(self) -> dict[str, tuple[list[Move], list[Move]]]:
        bar = self.world.pose("item", self.rows)
        along = Rotation.from_quat(bar[:, 3:], scalar_first=True).apply([0, 1, 0])
        pitch = 0.95 + self.vary("pitch", [0.06])
        deeper = np.array([0, 0, -0.005])
        take = self.track("near end", tool_pose(bar[:, :3] + 0.03 * along + deeper, heading(bar), pitch), 1.75)
        receive = self.track("far end", tool_pose(bar[:, :3] - 0.035 * along + deeper, heading(bar), 0.75), 4.05)
        above = take + np.array([0, 0.02, 0.08, 0, 0, 0]) + self.vary("aim", [0.02, 0.02, 0.015, 0.1, 0.1, 0])
        meeting = tool_pose(np.array([-0.02, 0.035, 0.17]) + self.vary("meeting", [0.025, 0.015, 0.02]), 0, pitch)
        waiting = np.array([-0.02, -0.11, 0.23, 0, 0.75, 0]) + self.vary("waiting", [0.025, 0.015, 0.02, 0.1, 0, 0])
        left: list[Move] = [
            (0.0, 1.25, above),
            (0.75, 0.95, take),
            (1.95, 1.2, meeting),
            (4.5, 1.1, meeting + np.array([0, 0.08, 0.07, 0, 0, 0])),
        ]
        right: list[Move] = [
            (0.0, 3.2, waiting),
            (2.8, 1.15, receive),
            (4.6, 1.3, np.array([-0.02, -0.09, 0.18, 0, 0.75, 0])),
        ]
        return {
            "left": (left, [(0.0, 0.8, GRIPPER_OPEN_M), (1.55, 0.5, 0.0), (4.25, 0.5, GRIPPER_OPEN_M)]),
            "right": (right, [(1.8, 1.2, GRIPPER_OPEN_M), (3.8, 0.5, 0.0)]),
        }


class Handover(Task):
    class Parameters(ItemParameters):
        hold_s: float = Field(gt=0)

    touches: ClassVar = {**gripper_touches("left", "item"), **gripper_touches("right", "item")}
    expert = HandoverExpert

    def __init__(self, parameters: Parameters, world: World) -> None:
        super().__init__(parameters, world)
        self._lifted_by_left, self._released = np.zeros((2, world.size), bool)
        self._held_alone = Streak(world.size, parameters.hold_s)

    def reset(self, row: int, episode: EpisodeId) -> Start:
        self._lifted_by_left[row], self._held_alone.ticks[row] = False, 0
        return self.parameters.start(episode, TABLE_Z_M + HALF_HEIGHT_M)

    def judge(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        world = self.world
        height_m = world.pose("item", rows)[:, 2]
        aloft = height_m > LIFTED_Z_M
        left, right = world.touching("left/item", rows), world.touching("right/item", rows)
        self._lifted_by_left[rows] |= aloft & grips(world, "left", "item", rows)
        lifted = self._lifted_by_left[rows]
        received = lifted & aloft & grips(world, "right", "item", rows)
        # The left gripper must open: a bar that is wrenched out of it was not handed over.
        left_open = world.joints(rows)[:, JOINTS.index("left_gripper")] > RELEASED_M
        self._released[rows] = received & (self._released[rows] | left_open)
        return {
            "dropped": (lifted & ~aloft & ~left & ~right) | (height_m < 0),
            SUCCESS: self._held_alone.lasted(rows, self._released[rows] & ~left),
        }
