"""Names and limits of the bimanual Trossen rig, shared by the simulated and the real one."""

import numpy as np

from delaybench.experiment.embodiment import Embodiment, Range

RATE_HZ = 30
DT_S = 1 / RATE_HZ

SIDES = ("left", "right")
JOINTS = tuple(f"{side}_{joint}" for side in SIDES for joint in (*(f"joint_{i}" for i in range(6)), "gripper"))
CAMERAS = ("cam_high", "cam_low", "cam_left_wrist", "cam_right_wrist")

# rad for arm joints; m of one finger's travel for grippers.
GRIPPER_OPEN_M = 0.04
JOINT_LOW = np.tile([-np.pi, 0, 0, -np.pi / 2, -np.pi / 2, -np.pi, 0], 2)
JOINT_HIGH = np.tile([np.pi, np.pi, 2.356, np.pi / 2, np.pi / 2, np.pi, GRIPPER_OPEN_M], 2)
STAGING_POSE = np.tile([0, np.pi / 3, np.pi / 6, np.pi / 5, 0, 0, 0], 2)
MAX_SPEED_RAD_S, MAX_GRIPPER_SPEED_M_S = 3.0, 0.2  # of commands, at full speed

TROSSEN = Embodiment(
    dt_s=DT_S,
    joints=JOINTS,
    cameras=CAMERAS,
    range=Range(
        low=JOINT_LOW,
        high=JOINT_HIGH,
        overshoot=np.tile([0.5] * 6 + [0.04], 2),
        units="rad and m, not degrees or normalised values",
    ),
    max_speed=((MAX_SPEED_RAD_S,) * 6 + (MAX_GRIPPER_SPEED_M_S,)) * 2,
)
IS_ARM = TROSSEN.is_arm
