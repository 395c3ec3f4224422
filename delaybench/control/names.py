"""What a joint's name says of it."""

import functools
import re

# Matched against `words_of` a name.
GRIPPER = (
    r"gripper|(left|right) carriage|\b(jaw|claw|grip|grasp|suction|vacuum)s?\b|\b(hand|finger)( pos| joint| open)?$"
)
_POSE = r"\b(pose|[xyz]|roll|pitch|yaw|rot|rotation|rotvec|quat|orientation)\b"  # of a gripper, and not its opening
_ARM_PART = rf"\b(base|waist|shoulder|elbow|forearm|wrist|rail|lift|torso|pan|tilt)\b|{_POSE}"
_VELOCITY = r"\b((q|lin|ang)?vel|velocity|velocities|speed|rpm|base twist|navigate|deltas?|v[xyz])\b"


def words_of(name: str) -> str:
    """Such as "left wrist 2", of "leftWrist_2"."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)).lower()


def is_arm_part(name: str) -> bool:
    return bool(re.search(_ARM_PART, words_of(name)))


def is_velocity(name: str) -> bool:
    """Or a delta."""
    return bool(re.search(_VELOCITY, words_of(name)))


@functools.lru_cache(maxsize=1024)
def is_gripper(name: str) -> bool:
    return bool(re.search(GRIPPER, words_of(name))) and not re.search(_POSE, words_of(name))
