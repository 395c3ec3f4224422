"""What a joint's name says of it."""

import re

# Matched against `words_of` a name.
GRIPPER = r"gripper|carriage|\b(jaw|claw|grip|grasp|suction|vacuum)s?\b|\b(hand|finger)( pos| joint| open)?$"


def words_of(name: str) -> str:
    """Such as "left wrist 2", of "leftWrist_2"."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)).lower()


def is_gripper(name: str) -> bool:
    return bool(re.search(GRIPPER, words_of(name)))
