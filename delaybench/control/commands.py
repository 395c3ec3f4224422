"""What each channel of a command is, for an adapter that must match it to what a robot takes."""

from dataclasses import replace
from typing import NamedTuple

from delaybench.control import groups
from delaybench.control.channels import Layout
from delaybench.control.names import is_gripper
from delaybench.control.rotations import WIDTHS
from delaybench.control.space import sized
from delaybench.errors import DelaybenchError


class CommandChannel(NamedTuple):
    kind: str  # what `step` returns for it: "positions", "velocities" or "deltas"
    gripper: bool  # by its group, by `grippers`, or by its name
    group: groups.Group  # an index as its `state` is this channel's own


def command_channels(actions: str | None, layout: Layout) -> list[CommandChannel]:
    """One for each of the `layout`'s joints. It needs no state."""
    joints = list(layout.joints or ())
    grippers = layout.indices("grippers", len(joints))
    named = [index for index, name in enumerate(joints) if is_gripper(name) and layout.grippers is None]
    described = groups.parse("positions" if actions is None else actions)
    found: list[CommandChannel] = []
    for group in sized(described, len(joints), grippers) if described[0].size is None else described:
        width = (group.size or 0) + WIDTHS.get(group.command_rotation or "", 0)
        for offset in range(0 if group.kind == "unused" else width):
            listed = len(found) in grippers + named
            own = replace(group, state=group.state + offset) if isinstance(group.state, int) else group
            kind = group.kind if group.integrated else "positions"
            found.append(CommandChannel(kind, group.kind == "gripper" or (listed and not group.integrated), own))
    if len(found) != len(joints):
        raise DelaybenchError(
            f"actions: '{actions}' makes commands of {len(found)} numbers, but the robot takes {len(joints)}. "
            f"Describe each of {', '.join(joints)}."
        )
    return found
