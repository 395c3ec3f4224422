"""Names and limits of the bimanual Trossen rig, shared by the simulated and the real one."""

import numpy as np

RATE_HZ = 30
DT_S = 1 / RATE_HZ

# The lag that the simulated follower shows in a tick log when none is injected.
LAG_FLOOR_MS = 35.0

SIDES = ("left", "right")
JOINTS = tuple(f"{side}_{joint}" for side in SIDES for joint in (*(f"joint_{i}" for i in range(6)), "gripper"))
CAMERAS = ("cam_high", "cam_low", "cam_left_wrist", "cam_right_wrist")

# rad for arm joints; m of one finger's travel for grippers.
GRIPPER_OPEN_M = 0.04
JOINT_LOW = np.tile([-np.pi, 0, 0, -np.pi / 2, -np.pi / 2, -np.pi, 0], 2)
JOINT_HIGH = np.tile([np.pi, np.pi, 2.356, np.pi / 2, np.pi / 2, np.pi, GRIPPER_OPEN_M], 2)
FAR_OUTSIDE = np.tile([0.5] * 6 + [0.04], 2)  # beyond a joint's range: no overshoot, but other units
STAGING_POSE = np.tile([0, np.pi / 3, np.pi / 6, np.pi / 5, 0, 0, 0], 2)


def other_units(commands: np.ndarray) -> str | None:
    """If (..., 14) `commands` cannot be this rig's positions, what to say of the policy that gave them."""
    outside = np.argwhere(np.maximum(JOINT_LOW - commands, commands - JOINT_HIGH) > FAR_OUTSIDE)
    if not len(outside):
        return None
    joint = outside[0, -1]
    return (
        f"commands {commands[tuple(outside[0])]:.3g} for {JOINTS[joint]}, whose range is {JOINT_LOW[joint]:.3g} to "
        f"{JOINT_HIGH[joint]:.3g}. It must give absolute positions in rad and m, not degrees or normalised values."
    )


def is_arm_joint(name: str) -> bool:
    """Whether a joint of any robot counts in the metrics: grippers do not."""
    return "gripper" not in name.lower() and "carriage" not in name.lower()


IS_ARM = np.array([is_arm_joint(name) for name in JOINTS])
