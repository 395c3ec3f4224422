"""What a channel of commands or states is, going by its name."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

from delaybench.control.names import GRIPPER, words_of

Role = Literal["joint", "gripper", "finger", "counter", "velocity", "effort"]

_PLURALS: dict[Role, str] = {
    "gripper": "grippers",
    "finger": "fingers",
    "counter": "counters",
    "velocity": "velocities",
    "effort": "efforts",
}
# Matched against the name's words, joined by spaces. The first that matches holds.
_PATTERNS: dict[Role, str] = {
    "velocity": r"\b(q?vel|velocity|velocities|speed|dq|qd|qdot|v[xyz]|acc|accel|acceleration)\b",
    "effort": r"\b(eff|efforts?|torques?|tau|force|load)\b|\bcurrent$",
    "counter": r"\b(idx|counter|count|seq|qsize|queue|timestamps?|timestep|latency|age|ms)\b"
    r"|^(index|id|step|tick|t|time|frame|chunk|size|len|length|horizon)( index| id| size| step| in chunk| s)?$",
    "gripper": GRIPPER,
    "finger": r"finger|thumb|pinky|\b(index|middle|ring|little|knuckle|mcp|pip|dip|(ff|mf|rf|lf|th)j)\b"
    r"|\bhand( joint| j)? \d+\b",
}
_PARTS_OF_AN_ARM = (
    r"\b(waist|base|shoulder|elbow|forearm|wrist|rotation|pan|tilt|lift|hip|knee|ankle|roll|pitch|yaw|[xyz])\b"
)


@lru_cache(maxsize=4096)
def role_by_name(name: str) -> Role:
    """A channel is an arm's joint unless its name says otherwise."""
    return next((role for role, pattern in _PATTERNS.items() if re.search(pattern, words_of(name))), "joint")


def names_a_part_of_an_arm(name: str) -> bool:
    return bool(re.search(_PARTS_OF_AN_ARM, words_of(name)))


def names_a_joint(name: str) -> bool:
    """Whether the name alone says that its column is a channel of a robot."""
    is_numbered = re.search(r"\b(joint|motor|axis)\b|\b[jqa] \d+\b", words_of(name))
    return bool(is_numbered) or names_a_part_of_an_arm(name) or role_by_name(name) == "gripper"


def is_arm_joint(name: str) -> bool:
    """Whether a channel of that name counts in the metrics."""
    return role_by_name(name) == "joint"


def describe_roles(roles: Mapping[str, Role]) -> str:
    """Such as "Joints: elbow, wrist. Left out as grippers: hand."."""

    def named(role: Role) -> str:
        return ", ".join(name for name in roles if roles[name] == role)

    others = [f"Left out as {plural}: {named(role)}." for role, plural in _PLURALS.items() if named(role)]
    return " ".join([f"Joints: {named('joint') or 'none'}.", *others])
