"""A robot as a value: all that code which serves any robot may know of one."""

import math
from dataclasses import dataclass, replace

import numpy as np

from delaybench.control.channels import Layout
from delaybench.control.names import is_gripper
from delaybench.control.policy import PolicySpec
from delaybench.errors import DelaybenchError, choices

RATE_TOLERANCE = 0.02  # by which a policy's rate may differ from the robot's, as a recorded rate does


class UnitsError(DelaybenchError):
    """A policy's commands are in other units than the robot's."""


@dataclass(frozen=True, kw_only=True)
class Range:
    """Each array is (joints,), in the commands' units."""

    low: np.ndarray
    high: np.ndarray
    overshoot: np.ndarray  # a command farther outside than this is in other units
    units: str  # in words


@dataclass(frozen=True, kw_only=True)
class Embodiment:
    dt_s: float
    joints: tuple[str, ...]
    cameras: tuple[str, ...] = ()
    range: Range | None = None
    max_speed: tuple[float, ...] | None = None  # for each joint, in the commands' units a second
    layout: Layout | None = None  # where the joints' names do not say it all
    converted: bool = False  # whether the joints are converted from other actions

    @property
    def is_arm(self) -> np.ndarray:
        """(joints,) false for grippers."""
        return np.array([not is_gripper(name) for name in self.joints])

    def fill_spec(self, spec: PolicySpec, source: str) -> PolicySpec:
        """`spec` with this robot's rate, joints and cameras where it names none. Refuses one for another robot."""
        name = f"The policy '{source}'"
        if spec.joints and tuple(spec.joints) != self.joints:
            raise DelaybenchError(
                f"{name} drives the joints {', '.join(spec.joints)}; the robot has {', '.join(self.joints)}, "
                "in that order."
            )
        if spec.dt_s and not math.isclose(spec.dt_s, self.dt_s, rel_tol=RATE_TOLERANCE):
            raise DelaybenchError(f"{name} is for {1 / spec.dt_s:.4g} Hz; the robot runs at {1 / self.dt_s:.4g} Hz.")
        cameras = self.cameras if spec.cameras is None else spec.cameras
        for camera in cameras if spec.obs == "pixels" else ():
            if camera not in self.cameras:
                raise DelaybenchError(
                    f"{name} cannot run: there is no camera '{camera}'. {choices(camera, self.cameras)}"
                )
        return replace(spec, dt_s=self.dt_s, joints=self.joints, cameras=cameras)

    def check_units(self, commands: np.ndarray) -> None:
        """Refuse (..., joints) `commands` that cannot be this robot's positions."""
        if (own := self.range) is None:
            return
        outside = np.argwhere(np.maximum(own.low - commands, commands - own.high) > own.overshoot)
        if len(outside):
            joint = outside[0, -1]
            raise UnitsError(
                f"it commands {commands[tuple(outside[0])]:.3g} for {self.joints[joint]}, whose range is "
                f"{own.low[joint]:.3g} to {own.high[joint]:.3g}. It must give absolute positions in {own.units}."
            )
