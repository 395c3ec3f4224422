"""Which part of a command goes to which controller."""

import numpy as np

from delaybench.adapters.ros2.settings import ROBOT_KINDS, Settings
from delaybench.control.runtime import Runtime
from delaybench.errors import DelaybenchError

_ANY_POSITION = 0.5  # four of them make a quaternion


def plan_routes(settings: Settings) -> dict[str, list[int]]:
    """Each controller's channels, in its order. It also refuses now what `Runtime` would at its first step."""
    robot = {key: value for key, value in settings.runtime.items() if key in ROBOT_KINDS}
    joints = settings.joints
    with Runtime(lambda _: None, settings.runtime["rate_hz"], **robot) as trial:
        trial.stop()  # so that it asks no policy
        size = len(trial.step(None, np.full(len(joints), _ANY_POSITION)))
        gives_positions = getattr(trial, "gives_positions", True)
    routes = {}
    for controller in settings.controllers:
        key = f"controllers.{controller.name}"
        if controller.type == "trajectory" and not (gives_positions and size == len(joints)):
            raise DelaybenchError(
                f"{key}.type: a trajectory controller takes a position for each joint, which actions does not give. "
                "Use a forward controller."
            )
        if controller.joints and size != len(joints):
            raise DelaybenchError(
                f"{key}.joints: a command's {size} numbers cannot be matched with {len(joints)} joints. "
                "Leave it out, and give one controller."
            )
        routes[controller.name] = list(map(joints.index, controller.joints) if controller.joints else range(size))
    return routes
