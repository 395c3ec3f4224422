"""Parameters, policies and messages for the ROS node's tests. Nothing here needs ROS."""

import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

JOINTS = ["shoulder", "elbow", "gripper"]
POSE = [0.5, -0.3, 0.02]
GOAL = [0.9, -0.6, 0.04]
SPEED = 0.4  # of `drift`, at the shoulder
PARAMETERS = {
    "policy": "ros2.stand_ins:reach",
    "rate_hz": 20,
    "control_hz": 50,
    "joints": JOINTS,
    "low": -50.0,
    "high": 50.0,
    "max_speed": 1.0,
    "controllers.arm.type": "forward_position",
}
VELOCITIES = {
    "policy": "ros2.stand_ins:drift_velocities",
    "actions": "velocities state=0",
    "grippers": [""],
    "controllers.arm.type": "forward_velocity",
}
AHEAD_S = np.arange(40)[:, None] / 20


def reach(observation):
    """To `GOAL`, at 0.5 a second."""
    state = observation["state"]
    return state + np.clip(GOAL - state, -0.5 * AHEAD_S, 0.5 * AHEAD_S)


def drift(observation):
    """For ever. It raises while there is a file named `fault`."""
    if Path("fault").exists():
        raise ValueError("the model broke")
    return observation["state"] + AHEAD_S * [SPEED, 0, 0]


def drift_velocities(observation):
    return np.diff(drift(observation), axis=0) * 20


def drive(_observation):
    """A velocity for the first joint, and positions for the others."""
    return np.tile([SPEED, *POSE[1:]], (40, 1))


def hang(_observation):
    Path("asked").touch()
    time.sleep(60)


def _header(stamp_s):
    return SimpleNamespace(stamp=SimpleNamespace(sec=int(stamp_s), nanosec=round(stamp_s % 1 * 1e9)))


def joint_state(positions, stamp_s=0):
    return SimpleNamespace(header=_header(stamp_s), name=list(positions), position=list(positions.values()))


def image(encoding, rows, width, *, padding=0, big=False, stamp_s=0):
    data = b"".join(bytes(row) + b"\xee" * padding for row in rows)
    sizes = {"height": len(rows), "width": width, "step": len(data) // len(rows)}
    return SimpleNamespace(header=_header(stamp_s), encoding=encoding, data=data, is_bigendian=big, **sizes)
