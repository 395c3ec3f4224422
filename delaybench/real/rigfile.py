"""The rig file: addresses, cameras, `goal_time`, limits and poses. No address has a default."""

import re
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator

from delaybench import config, content
from delaybench.config import Settings
from delaybench.errors import DelaybenchError
from delaybench.rig import JOINT_HIGH, JOINT_LOW, JOINTS, SIDES, STAGING_POSE

TEMPLATE = content.ROOT / "hardware" / "rigs" / "template.toml"
ARM_JOINTS = len(JOINTS) // len(SIDES)
MAX_CAMERAS = 4
_ROUNDING = 0.005  # rad by which a typed limit, such as 3.142, may pass the arm's own
_VERSION_1_SPEEDS = {"max_speed_rad_s": 3.0, "max_gripper_speed_m_s": 0.2}

Pose = Annotated[tuple[float, ...], Field(min_length=ARM_JOINTS, max_length=ARM_JOINTS)]


class ArmSettings(Settings):
    address: IPv4Address
    staging_pose: Pose = tuple(STAGING_POSE[:ARM_JOINTS].tolist())
    low: Pose = tuple(JOINT_LOW[:ARM_JOINTS].tolist())
    high: Pose = tuple(JOINT_HIGH[:ARM_JOINTS].tolist())

    @field_validator("address", mode="before")
    @classmethod
    def _one_host(cls, given: Any) -> IPv4Address:
        try:
            address = IPv4Address(str(given).strip())
        except ValueError:
            raise ValueError(f"{given!r} is no IPv4 address; give that of this arm's controller") from None
        if address.is_unspecified or address.is_multicast or address.is_reserved:
            raise ValueError(f"{address} is not one host; give the address of this arm's controller")
        return address

    @model_validator(mode="after")
    def _within_the_arm(self) -> Self:
        for i, (low, pose, high) in enumerate(zip(self.low, self.staging_pose, self.high, strict=True)):
            own = f"the arm's own range, {JOINT_LOW[i]:.4g} to {JOINT_HIGH[i]:.4g}"
            if not JOINT_LOW[i] - _ROUNDING <= low <= high <= JOINT_HIGH[i] + _ROUNDING:
                raise ValueError(
                    f"low and high give joint {i} the range {low:g} to {high:g}; keep it in {own} "
                    "(rad, and m for the gripper)"
                )
            if not low <= pose <= high:
                raise ValueError(
                    f"staging_pose puts joint {i} at {pose:g}; keep it within {low:.4g} to {high:.4g} "
                    "(rad, and m for the gripper)"
                )
        return self


class CameraSettings(Settings):
    serial: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    recording: Path | None = None  # a .db3 file that is replayed in place of a camera
    width: int = Field(default=640, gt=0, le=4096)
    height: int = Field(default=480, gt=0, le=4096)
    fps: int = Field(default=30, ge=15, le=300)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.serial) == bool(self.recording):
            raise ValueError("give its serial (`rs-enumerate-devices -s` lists them), or remove the camera")
        return self


class Motion(Settings):
    goal_time_s: float = 0.1
    # The controller faults at 2π rad/s and 0.25 m/s, with no tolerance.
    max_speed_rad_s: float = Field(default=0.5, gt=0, le=6)
    max_gripper_speed_m_s: float = Field(default=0.05, gt=0, le=0.24)
    move_speed_rad_s: float = Field(default=0.5, ge=0.05, le=1.5)  # peak, of staging and parking
    park: bool = True  # at the end of a run that nothing stopped

    @field_validator("goal_time_s")
    @classmethod
    def _linear_or_step(cls, seconds: float) -> float:
        # Under one tick the driver's slope passes the speed limit; over 0.2 s each tick starts a quintic.
        if seconds != 0 and not 0.033 <= seconds <= 0.2:
            raise ValueError(f"is {seconds:g}; give 0.033 to 0.2 seconds, or 0 for no interpolation")
        return seconds


class Timeouts(Settings):
    connect_s: float = Field(default=3.0, ge=0.1, le=60)
    arm_silence_s: float = Field(default=0.15, ge=0.05, le=2)
    camera_silence_s: float = Field(default=0.15, ge=0.1, le=2)
    loop_stall_s: float = Field(default=1.0, ge=0.1, le=10)
    reply_s: float = Field(default=2.0, gt=0, le=60)
    first_reply_s: float = Field(default=300.0, gt=0, le=3600)  # also bounds the loading of a policy


class RigFile(Settings):
    version: Literal[1, 2] = 1
    description: str = ""
    left: ArmSettings
    right: ArmSettings
    cameras: dict[str, CameraSettings] = Field(default_factory=dict, max_length=MAX_CAMERAS)
    motion: Motion = Field(default=Motion(), validate_default=True)
    timeouts: Timeouts = Timeouts()

    @field_validator("motion")
    @classmethod
    def _speeds_of_its_version(cls, motion: Motion, info: ValidationInfo) -> Motion:
        if info.data.get("version") != 1:
            return motion
        return motion.model_copy(update=_VERSION_1_SPEEDS | motion.model_dump(exclude_unset=True))

    @field_validator("cameras")
    @classmethod
    def _plain_names(cls, cameras: dict[str, CameraSettings]) -> dict[str, CameraSettings]:
        for name in cameras:
            if not re.fullmatch(r"\w+", name):
                raise ValueError(f"'{name}' is no camera name; use letters, digits and _")
        return cameras

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if self.left.address == self.right.address:
            raise ValueError("left.address and right.address are the same; give each arm its own")
        serials = [camera.serial for camera in self.cameras.values() if camera.serial]
        if len(set(serials)) < len(serials):
            raise ValueError("cameras: two have the same serial; give each its own")
        if len(serials) < len(self.cameras) and not self.simulated:
            raise ValueError("cameras: a recording would steer real arms by a scene that is not there; give serials")
        return self

    @property
    def arms(self) -> dict[str, ArmSettings]:
        return {"left": self.left, "right": self.right}

    @property
    def simulated(self) -> bool:
        """Whether both controllers are on this computer, which no physical one is."""
        return all(arm.address.is_loopback for arm in self.arms.values())

    def both(self, key: str) -> np.ndarray:
        """(joints,): `staging_pose`, `low` or `high` of the left arm, then of the right."""
        return np.concatenate([getattr(arm, key) for arm in self.arms.values()])

    def per_joint(self, arm: float, gripper: float) -> np.ndarray:
        return np.tile([arm] * (ARM_JOINTS - 1) + [gripper], len(SIDES))


def load_rig(path: Path) -> RigFile:
    """Recordings are found beside the file."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise DelaybenchError(f"{path}: no such rig file. `delaybench robot init {path}` writes one to fill in.")
    rig = config.load(RigFile, path)
    cameras = {
        name: camera.model_copy(update={"recording": camera.recording and path.parent / camera.recording})
        for name, camera in rig.cameras.items()
    }
    return rig.model_copy(update={"cameras": cameras})
