"""What the user says of the actions: a preset, or a text that describes each group of channels in turn.

    "deltas:3 scale=0.05, deltas rotation=rotvec scale=0.5, gripper state=none"

docs/reference/actions.md defines it.
"""

import math
import re
from dataclasses import dataclass
from typing import Any

from delaybench.control.rotations import WIDTHS
from delaybench.errors import DelaybenchError, choices

PRESETS = {
    "aloha": "positions:6, gripper, positions:6, gripper",
    "droid": "deltas:7 anchor=measured scale=0.2 clip=1 state=0, gripper",
    "libero": "deltas:3 anchor=measured scale=0.05 clip=1 state=0, "
    "deltas rotation=rotvec anchor=measured scale=0.5 clip=1, gripper state=none",
    "metaworld": "deltas:3 scale=0.01 clip=1 state=0, gripper state=none",
    "umi": "offsets:3 rotation=6d-rows frame=tool state_rotation=rotvec, gripper",
}
# Each kind, with the settings that it takes.
_SETTINGS = {
    "positions": ("rotation", "state", "state_rotation"),
    "offsets": ("rotation", "frame", "state", "state_rotation"),
    "velocities": ("scale", "clip", "state"),
    "deltas": ("rotation", "anchor", "scale", "clip", "state"),
    "gripper": ("state",),
    "unused": (),
}
_WORDS = {"rotation": WIDTHS, "state_rotation": WIDTHS, "frame": ("world", "tool"), "anchor": ("target", "measured")}
_MOST_CHANNELS = 10_000


@dataclass(frozen=True, kw_only=True)
class Group:
    """`size` channels, and then those of any `rotation`."""

    kind: str
    size: int | None = None  # None for as many as the state has
    rotation: str | None = None
    frame: str = "world"
    anchor: str = "target"  # what a delta is added to
    scale: float = 1.0  # the robot's units in one of the action
    clip: float = math.inf  # the largest action that the robot takes
    state: int | str = "same"  # where the state has its positions: from an index on, as the command does, or "none"
    state_rotation: str | None = None

    @property
    def integrated(self) -> bool:
        """Whether its actions add up to positions."""
        return self.kind in ("velocities", "deltas")

    @property
    def plain(self) -> bool:
        """Whether its rows, its state and its commands are all the same positions."""
        return self.kind in ("positions", "gripper") and not self.rotation and self.state == "same"

    @property
    def command_rotation(self) -> str | None:
        """An offset is sent as the pose that it leads to, which is written as the state is."""
        return self.state_rotation if self.kind == "offsets" else self.rotation


def parse(text: Any, name: str = "actions") -> list[Group]:
    """`name` is for messages."""
    if not (isinstance(text, str) and text.strip(" ,\n")):
        raise DelaybenchError(f'{name} is {text!r}. Give a text such as "positions" or "velocities:7, gripper".')
    text = re.sub(r"\s*([:=])\s*", r"\1", PRESETS.get(text.strip().lower(), text))
    try:
        groups = [_group(*words.split()) for words in text.split(",") if words.strip()]
        if len(groups) > 1 and (unsized := [group.kind for group in groups if group.size is None]):
            raise DelaybenchError(f"say how many channels are {unsized[0]}, as in '{unsized[0]}:3'.")
    except DelaybenchError as error:
        raise DelaybenchError(f"{name}: {error}") from None
    return groups


def _group(head: str, *pairs: str) -> Group:
    kind, sized, size = head.lower().partition(":")
    if kind in PRESETS:
        raise DelaybenchError(f"the preset '{kind}' stands alone. To add to it, write it out: {PRESETS[kind]}")
    if kind not in _SETTINGS:
        raise DelaybenchError(f"'{kind}' is no kind of action, nor a preset. {choices(kind, _SETTINGS | PRESETS)}")
    if sized and not (size.isdecimal() and 0 < int(size) <= _MOST_CHANNELS):
        raise DelaybenchError(f"in '{head}', give the number of channels after the colon.")
    given: dict[str, Any] = {}
    for key, _, value in (pair.partition("=") for pair in pairs):
        if (key := key.lower()) not in _SETTINGS[kind] or key in given:
            settings = ", ".join(_SETTINGS[kind]) or "none"
            raise DelaybenchError(
                f"'{key}' is given twice, or is no setting of {kind} ({settings}). Put a comma between groups."
            )
        given[key] = _value(key, value)
    usual_size = 0 if "rotation" in given else 1 if kind == "gripper" else None
    usual: dict[str, Any] = {
        "state_rotation": given.get("rotation"),
        "state": "none" if kind in ("velocities", "deltas") else "same",
    }
    group = Group(kind=kind, size=int(size) if sized else usual_size, **usual | given)
    if group.state_rotation and not group.rotation:
        raise DelaybenchError("state_rotation needs the rotation of the actions too.")
    if group.frame == "tool" and not (group.rotation and group.size in (0, 3)):
        raise DelaybenchError("frame=tool needs a whole pose, such as 'offsets:3 rotation=rotvec frame=tool'.")
    if kind == "offsets" and group.state == "none":
        raise DelaybenchError("offsets are added to the state, so they cannot have state=none.")
    if group.integrated and group.rotation and group.size and "scale" in given:
        raise DelaybenchError("give the rotation of deltas a group of its own, with its own scale.")
    if WIDTHS.get(group.rotation or "", 3) > 3 and given.keys() & {"scale", "clip"}:
        raise DelaybenchError(f"a rotation as {group.rotation} takes no scale or clip.")
    return group


def _value(key: str, value: str) -> Any:
    if key in _WORDS:
        # Among an Euler layout's axes, capitals mean moving ones.
        value = value[:6].lower() + value[6:] if value.lower().startswith("euler-") else value.lower()
        if value not in _WORDS[key]:
            raise DelaybenchError(f"{key} cannot be '{value}'. {choices(value, _WORDS[key])}")
        return value
    if key == "state":
        if not (value.isdecimal() or value.lower() == "none"):
            raise DelaybenchError(
                f"state is '{value}'. Give the index in the state at which the group begins, or none."
            )
        return int(value) if value.isdecimal() else "none"
    try:
        if 0 < float(value) < math.inf:
            return float(value)
    except ValueError:
        pass
    raise DelaybenchError(f"{key} is '{value}'. Give a number above 0.")
