"""TrayCarry: both arms carry a tray on which a slim carton stands loose, so that a jerk topples it."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from delaybench.config import Settings
from delaybench.experiment.outcomes import SUCCESS
from delaybench.rig import GRIPPER_OPEN_M
from delaybench.seeding import EpisodeId
from delaybench.sim.world import World
from delaybench.tasks.expert import Expert, Move, heading, tool_pose
from delaybench.tasks.task import Span, Start, Streak, Task, gripper_touches, grips, start_joints, upright_pose

HANDLE_M = 0.12  # from the tray's centre to where it is held
ALOFT_Z_M = 0.07
MARK_RADIUS_M = 0.04
UPRIGHT_RAD, TOPPLED_RAD = 0.15, 0.6


class TrayCarryExpert(Expert):
    pace_spread = 0.3

    def script(self) -> dict[str, tuple[list[Move], list[Move]]]:
        tray = self.world.pose("tray", self.rows)
        # Both hands follow one pose of the tray, (x, y, z, yaw), so that they do not pull against each other.
        seen = self.track("tray", np.hstack([tray[:, :3], heading(tray)]), 1.6)
        goal = np.array([*self.task.mark_m[:2], 0.12, 0]) + self.vary("goal", [0.01, 0.01, 0.015, 0.04])
        lifted = seen + np.array([0, 0, 0.08, 0])
        detour = (lifted + goal) / 2 + self.vary("detour", [0.03, 0.05, 0.03, 0.1])
        carried = self.blend(seen, [(2.0, 1.0, lifted), (2.2, 1.3, detour), (2.6, 1.7, goal)])
        script = {}
        for side, sign in (("left", 1), ("right", -1)):
            yaw = carried[:, 3:]
            handle_m = np.hstack([-sign * HANDLE_M * np.sin(yaw), sign * HANDLE_M * np.cos(yaw), 0 * yaw + 0.011])
            hold = tool_pose(carried[:, :3] + handle_m, yaw, 0.9 + self.vary(f"{side} pitch", [0.05]))
            aim = self.vary(f"{side} aim", [0.015, 0.015, 0.015, 0.08, 0.08, 0])
            tool: list[Move] = [(0.0, 1.25, hold + np.array([0, sign * 0.03, 0.08, 0, 0, 0]) + aim), (0.75, 0.9, hold)]
            gripper: list[Move] = [(0.0, 0.8, GRIPPER_OPEN_M), (1.5, 0.55, 0.0)]
            script[side] = (tool, gripper)
        return script


class TrayCarry(Task):
    class Parameters(Settings):
        tray_x_m: Span
        tray_y_m: Span
        tray_yaw_rad: Span
        carton_offset_m: Span
        hold_s: float = Field(gt=0)

    touches: ClassVar = gripper_touches("left", "tray") | gripper_touches("right", "tray")
    expert = TrayCarryExpert

    def __init__(self, parameters: Parameters, world: World) -> None:
        super().__init__(parameters, world)
        self.mark_m = world.model.geom("mark").pos.copy()
        self._held = Streak(world.size, parameters.hold_s)

    def reset(self, row: int, episode: EpisodeId) -> Start:
        self._held.ticks[row] = 0
        rng, p, body = episode.generator("scene"), self.parameters, self.world.model.body
        x_m, y_m, yaw_rad = (rng.uniform(*span) for span in (p.tray_x_m, p.tray_y_m, p.tray_yaw_rad))
        dx_m, dy_m = (rng.uniform(*p.carton_offset_m) for _ in range(2))
        poses = {
            "tray": upright_pose(x_m, y_m, body("tray").pos[2], yaw_rad),
            "carton": upright_pose(x_m + dx_m, y_m + dy_m, body("carton").pos[2]),
        }
        return Start(start_joints(rng), poses)

    def judge(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        world = self.world
        tray_m, carton = world.pose("tray", rows)[:, :3], world.pose("carton", rows)
        tilt_rad = 2 * np.arcsin(np.minimum(np.hypot(carton[:, 4], carton[:, 5]), 1))
        over_mark = np.linalg.norm(tray_m[:, :2] - self.mark_m[:2], axis=1) < MARK_RADIUS_M
        carried = (tray_m[:, 2] > ALOFT_Z_M) & grips(world, "left", "tray", rows) & grips(world, "right", "tray", rows)
        standing = (tilt_rad < UPRIGHT_RAD) & (carton[:, 2] > tray_m[:, 2] + 0.05)
        return {"toppled": tilt_rad > TOPPLED_RAD, SUCCESS: self._held.lasted(rows, over_mark & carried & standing)}
