"""Finds the joints of a LeRobot dataset by name, and brings the rig's to radians and metres."""

import logging
from dataclasses import dataclass

import numpy as np

from delaybench.analysis.logs.lerobot import INFO, Dataset, is_position, rig_joint
from delaybench.errors import DelaybenchError
from delaybench.experiment.embodiment import Embodiment

_RIG_TYPES = ("trossen_ai", "widowxai", "delaybench")  # parts of a `robot_type`

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class JointColumns:
    """Where each joint lies in the action and the state vector."""

    names: tuple[str, ...]
    action: list[int]
    state: list[int]


def plugin_names(joints: tuple[str, ...]) -> list[str]:
    """The rig's joints as Trossen's LeRobot plugin names them, so that a policy trained on ours fits its robot."""
    return [f"{name.replace('gripper', 'left_carriage_joint')}.pos" for name in joints]


def find_joints(dataset: Dataset, action_key: str, state_key: str, rig: Embodiment) -> JointColumns:
    """The rig's joints in the rig's order; for another robot, its commanded positions under its own names."""
    is_rig = _is_rig(dataset, action_key)
    action, state = _columns(dataset, action_key, is_rig, rig), _columns(dataset, state_key, is_rig, rig)
    names = rig.joints if is_rig else tuple(name for name in action if is_position(name))
    for key, columns in (action_key, action), (state_key, state):
        if missing := [name for name in names if name not in columns]:
            raise DelaybenchError(
                f"{dataset.root / INFO}: '{key}' has no position of {', '.join(missing)}; its names are "
                f"{', '.join(columns)}. Joints are matched by name: fix its 'names' if they are wrong."
            )
    if not names:
        raise DelaybenchError(f"{dataset.root / INFO}: '{action_key}' holds no joint positions to learn from.")
    if unused := [name for name in action if name not in names]:
        logger.warning("The policy will not command %s.", ", ".join(unused))
    columns_of = [action[name] for name in names], [state[name] for name in names]
    if not is_rig:
        if set(names) == set(rig.joints):  # everything downstream tells robots apart by their joints' names
            names = tuple(f"{dataset.info.robot_type}_{name}" for name in names)
        logger.warning(
            "The joints %s are not the rig's. The checkpoint can be served to that robot, but will not run "
            "on the rig or in its simulator.",
            ", ".join(names),
        )
    return JointColumns(names, *columns_of)


def unit_factors(dataset: Dataset, action: np.ndarray, state: np.ndarray, rig: Embodiment) -> np.ndarray:
    """(14,) what turns the rig's recorded values into rad and m.

    Converting a dataset to v3.0 may lose the mark of the newer units, so the values must agree with the metadata.
    """
    assert rig.range
    # Past these, values cannot be radians and metres. A leader may go somewhat beyond the follower's range.
    plausible = np.where(rig.is_arm, 2 * np.pi, 2 * rig.range.high)
    # Trossen's fork of LeRobot, before May 2025: degrees, and the gripper's metres times 10,000.
    old_units = np.where(rig.is_arm, np.pi / 180, 1e-4)
    peaks = {"action": np.abs(action).max(axis=0), "state": np.abs(state).max(axis=0)}
    info = dataset.info
    unmarked = (info.robot_type or "").startswith("trossen_ai") and not info.trossen_subversion
    is_old = unmarked and all((peak > plausible)[rig.is_arm].any() for peak in peaks.values())
    factors = old_units if is_old else np.ones(len(rig.joints))
    for kind, peak in peaks.items():
        if (beyond := peak * factors > plausible).any():
            joint = int(beyond.argmax())
            raise DelaybenchError(
                f"{dataset.root}: the {kind} of {rig.joints[joint]} reaches {peak[joint]:g}, which cannot be "
                f"{'radians' if rig.is_arm[joint] else 'metres of a finger'}"
                f"{', even read in the old Trossen units' if is_old else ''}. Convert the dataset to rad and m."
            )
    if is_old:
        logger.warning("%s is in Trossen's old units (degrees, gripper × 10,000); converting.", dataset.root)
    return factors


def _is_rig(dataset: Dataset, action_key: str) -> bool:
    """Other two-armed robots number their joints as the rig does, so it takes a mark of Trossen's too."""
    names = {name.lower() for name in dataset.joints(action_key) or ()}
    if not {"left_joint_0", "right_joint_0"} <= names:
        return False
    robot_type = (dataset.info.robot_type or "unknown").lower()
    if "left_left_carriage_joint" in names or any(mark in robot_type for mark in _RIG_TYPES):
        return True
    if robot_type == "unknown":
        raise DelaybenchError(
            f"{dataset.root / INFO}: has no 'robot_type', and its joints could be the Trossen rig's or another "
            "robot's. Set it to 'trossen_ai_stationary' for the rig, or else to your robot's name."
        )
    return False


def _columns(dataset: Dataset, key: str, is_rig: bool, rig: Embodiment) -> dict[str, int]:
    names = dataset.joints(key)
    if names is None:
        raise DelaybenchError(
            f"{dataset.root / INFO}: '{key}' does not name each of its values, and their order is never "
            f"guessed. List them under its 'names'; the rig's are {', '.join(rig.joints)}."
        )
    columns = {rig_joint(name.lower()) if is_rig else name.lower(): column for column, name in enumerate(names)}
    if len(columns) < len(names):
        raise DelaybenchError(f"{dataset.root / INFO}: '{key}' names a joint twice. Fix its 'names'.")
    return columns
