"""PegTap: a fine alignment and a short press, straight after a long approach. Too much force fails it."""

import numpy as np
from pydantic import Field

from delaybench.experiment.outcomes import SUCCESS
from delaybench.seeding import EpisodeId
from delaybench.tasks.expert import Expert, Move, heading, tool_pose
from delaybench.tasks.task import ItemParameters, Start, Task

BLOCK_Z_M = 0.03  # of its centre
TOP_M = 0.022  # above that: of the block, and of the peg before the tap
CLEAR_M = 0.02


class PegTapExpert(Expert):
    def script(self) -> dict[str, tuple[list[Move], list[Move]]]:
        block = self.world.pose("item", self.rows)
        top = tool_pose(block[:, :3] + np.array([0, 0, TOP_M]), heading(block), 1.45)
        up = np.array([0, 0, 1.0, 0, 0, 0])
        aim = self.vary("aim", [0.012, 0.012, 0.01, 0.05, 0.05, 0])
        tool: list[Move] = [
            (0.0, 1.2, top + 0.04 * up + aim),
            (0.7, 0.7, top + 0.008 * up + self.stray(1.5, left=0.1)),
            (1.3, 0.3, top - 0.0105 * up),
            (1.55, 0.55, top + 0.05 * up),
        ]
        return {"right": (tool, [])}


class PegTap(Task):
    class Parameters(ItemParameters):
        home_m: float = Field(gt=0)  # how far the peg must go in
        max_force_n: float = Field(gt=0)  # on the block

    expert = PegTapExpert

    def reset(self, row: int, episode: EpisodeId) -> Start:
        return self.parameters.start(episode, BLOCK_Z_M)

    def judge(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        world, p = self.world, self.parameters
        home = world.qpos[rows, world.model.joint("peg").qposadr[0]] >= p.home_m
        clear = world.sensed("tool", rows)[:, 2] > TOP_M + CLEAR_M
        return {"too_hard": world.sensed("force", rows)[:, 0] > p.max_force_n, SUCCESS: home & clear}
