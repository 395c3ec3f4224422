"""The limits of a LeRobot robot's joints: those that it knows, tightened by those that its user gives."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from lerobot.motors.motors_bus import MotorNormMode, SerialMotorsBus

from delaybench.adapters.lerobot.actions import VELOCITY
from delaybench.control.limits import KEYS
from delaybench.control.names import is_gripper
from delaybench.errors import DelaybenchError, choices

Given = float | list[float] | dict[str, float] | None  # for all joints, for each, or by name, with "others"

NO_LIMIT = {"low": -math.inf, "high": math.inf} | dict.fromkeys(KEYS, math.inf)
_NORMALISED = {MotorNormMode.RANGE_M100_100: (-100.0, 100.0), MotorNormMode.RANGE_0_100: (0.0, 100.0)}


def limits_of(robot: Any, joints: Sequence[str], fps: float, **given: Given) -> dict[str, np.ndarray]:
    """Those of `Runtime`'s limits that bound anything, each (joints,). `given` has the same keys."""
    limits = {key: _per_joint(key, given.get(key), joints) for key in NO_LIMIT}
    arms = {f"{side}_": getattr(robot, f"{side}_arm") for side in ("left", "right") if hasattr(robot, f"{side}_arm")}
    for prefix, arm in (arms or {"": robot}).items():
        for place, joint in enumerate(joints):
            is_motor = joint.startswith(prefix) and not joint.endswith(VELOCITY)
            for key, value in _known(arm, joint.removeprefix(prefix), fps) if is_motor else ():
                limits[key][place] = (max if key == "low" else min)(limits[key][place], value)
    for joint, low, high, max_speed, *_ in zip(joints, *limits.values(), strict=True):
        if not (low <= high and max_speed > 0):
            raise DelaybenchError(
                f"With the robot's own limits, '{joint}' would go from {low:g} to {high:g} at a speed of "
                f"{max_speed:g}. Mend --strategy.low, --strategy.high or --strategy.max_speed."
            )
    return {key: values for key, values in limits.items() if (values != NO_LIMIT[key]).any()}


def _per_joint(key: str, given: Given, joints: Sequence[str]) -> np.ndarray:
    if isinstance(given, dict):
        named = {name.removesuffix(".pos"): value for name, value in given.items()}
        if unknown := sorted(named.keys() - {*joints, "others"}):
            raise DelaybenchError(f"--strategy.{key}: there is no joint '{unknown[0]}'. {choices(unknown[0], joints)}")
        others = _per_joint(key, named.get("others"), joints)
        return np.array([named.get(joint, other) for joint, other in zip(joints, others, strict=True)], float)
    if isinstance(given, list) and len(given) != len(joints):
        raise DelaybenchError(f"--strategy.{key}: give one number, or one for each of {', '.join(joints)}.")
    values = np.full(len(joints), NO_LIMIT[key] if given is None else given, float)
    if key not in KEYS and not isinstance(given, list):  # a base's place is not measured, so it has no range
        values[[joint.endswith(VELOCITY) for joint in joints]] = NO_LIMIT[key]
    return values


def _known(arm: Any, motor: str, fps: float) -> Iterator[tuple[str, float]]:
    """Each limit that one arm has for a motor, in the units of its actions."""
    config = getattr(arm, "config", None)
    for ends in (getattr(config, "joint_limits", None) or {}).get(motor), _calibrated(getattr(arm, "bus", None), motor):
        if ends:
            yield from zip(("low", "high"), ends, strict=True)
    if is_gripper(motor):  # the robot ramps it by itself, and a limit here would make the arm wait for that
        return
    step = getattr(config, "max_relative_target", None)  # the arm cuts any longer step of a tick
    if step := step.get(motor) if isinstance(step, dict) else step:
        yield "max_speed", step * fps
    if speed_deg_s := getattr(config, "max_joint_speed_deg_s", None):
        yield "max_speed", speed_deg_s if arm.config.use_degrees else math.radians(speed_deg_s)


def _calibrated(bus: Any, motor: str) -> tuple[float, float] | None:
    """A servo's range. One that was calibrated for a whole turn may go on turning."""
    if not (isinstance(bus, SerialMotorsBus) and motor in bus.motors and motor in bus.calibration):
        return None
    servo, calibration = bus.motors[motor], bus.calibration[motor]
    turns = (calibration.range_max - calibration.range_min) / (bus.resolution(servo.model) - 1)
    return _NORMALISED.get(servo.norm_mode, (-180 * turns, 180 * turns) if turns < 1 else None)
