"""What the regression check measures: motion, for all joints and for each, and the time that the model takes."""

import time
from collections.abc import Iterable

import numpy as np

from delaybench.analysis.discontinuity import SEAM_METRICS, seam_masks, seam_measures
from delaybench.analysis.logs.roles import is_arm_joint
from delaybench.analysis.smoothness import joint_speed, rms_jerk
from delaybench.analysis.trace import Trace, joint_columns
from delaybench.control.policy import Policy, Request, as_chunks
from delaybench.experiment.requests import take

JERK_METRICS = (*SEAM_METRICS, "command_rms_jerk", "measured_rms_jerk")
GRIPPER_JERK, ARM_SPEED, INFERENCE = "gripper_rms_jerk", "arm_speed", "inference_ms"
_TIMED_CALLS, _MOST_TIMING_S, _YARDSTICK_S = 5, 3.0, (0.02, 0.3)

ByJoint = dict[str, dict[str, float]]  # metric → joint → value


def motion_scores(trace: Trace, dt_s: float) -> tuple[dict[str, float], ByJoint]:
    """Of one episode: the scores that an evaluation lacks, and every score for each joint alone."""
    (joints, commands), (_, states) = (joint_columns(trace, prefix) for prefix in ("action", "state"))
    is_arm = np.array([is_arm_joint(joint) for joint in joints])
    if rms_jerk(commands, dt_s) is None:
        return {}, {}
    at_boundary = seam_masks(trace["chunk"])[0]
    by_joint: ByJoint = {}
    for index, joint in enumerate(joints):
        command, state = commands[:, [index]], states[:, [index]]
        own = {"command_rms_jerk" if is_arm[index] else GRIPPER_JERK: rms_jerk(command, dt_s)}
        if is_arm[index]:
            own |= {"measured_rms_jerk": rms_jerk(state, dt_s), ARM_SPEED: joint_speed(state, dt_s).mean()}
            seams = seam_measures(command, dt_s)
            own |= {name: seams[name][at_boundary].mean() for name in SEAM_METRICS if at_boundary.any()}
        for metric, value in own.items():
            by_joint.setdefault(metric, {})[joint] = float(value or 0)
    overall = {GRIPPER_JERK: rms_jerk(commands[:, ~is_arm], dt_s) or 0.0} if not is_arm.all() else {}
    return overall | {ARM_SPEED: float(joint_speed(states[:, is_arm], dt_s).mean())}, by_joint


def means(tables: Iterable[dict[str, float]]) -> dict[str, float]:
    """Of each key, over the tables that have it."""
    values: dict[str, list[float]] = {}
    for table in tables:
        for key, value in table.items():
            values.setdefault(key, []).append(value)
    return {key: float(f"{np.mean(each):.4g}") for key, each in values.items()}


def time_policy(policy: Policy, request: Request) -> tuple[float, float]:
    """The least ms that one request takes, and that a fixed piece of arithmetic takes on the same machine.

    The arithmetic goes on for as long as a call, so that other load on the machine slows both alike.
    """
    calls_s: list[float] = []
    yardsticks_s, numbers = [], np.arange(20_000.0)
    while len(calls_s) < _TIMED_CALLS and sum(calls_s[1:]) < _MOST_TIMING_S:
        copy, start_s = take(request, [0]), time.perf_counter()
        as_chunks(policy.predict(copy))
        calls_s.append(time.perf_counter() - start_s)
        rounds, start_s = 0, time.perf_counter()
        while not rounds or time.perf_counter() - start_s < np.clip(calls_s[-1], *_YARDSTICK_S):
            sum(np.sqrt(numbers).tolist())
            rounds += 1
        yardsticks_s.append((time.perf_counter() - start_s) / rounds)
    return float(f"{1000 * min(calls_s):.4g}"), float(f"{1000 * min(yardsticks_s):.4g}")
