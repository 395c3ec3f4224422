"""What a LeRobot robot's actions are. A suffix declares a position or a velocity, and its user says the rest."""

from collections.abc import Sequence

from delaybench.control.commands import CommandChannel
from delaybench.errors import DelaybenchError

VELOCITY = ".vel"
_SAY = "Say what the actions are, as in --strategy.actions=libero: docs/reference/actions.md."


def actions_of(
    keys: Sequence[str], states: Sequence[str], given: str | None, control_mode: str = "position"
) -> tuple[str | None, list[int]]:
    """`Runtime`'s actions, and the places among the robot's `states` of the state that it gets.

    That state follows the actions' `keys` if it has them all. A simulator declares its `control_mode`.
    """
    if not keys:
        raise DelaybenchError(
            "This robot has no action that ends in .pos or .vel, and lerobot-rollout passes no other to a strategy."
        )
    lacking = [key for key in keys if key not in states]
    if given is None and control_mode != "position":
        raise DelaybenchError(f"This simulator's control mode is '{control_mode}'. {_SAY}")
    if given is not None:
        return given, list(range(len(states))) if lacking else [states.index(key) for key in keys]
    if unmeasured := [key for key in lacking if not key.endswith(VELOCITY)]:
        raise DelaybenchError(f"The robot's state has no '{unmeasured[0]}', so that may be no position. {_SAY}")
    if not any(key.endswith(VELOCITY) for key in keys):
        return None, [states.index(key) for key in keys]
    own = ("velocities:1" if key.endswith(VELOCITY) else f"positions:1 state={states.index(key)}" for key in keys)
    return ", ".join(own), list(range(len(states)))


def require_taken(
    keys: Sequence[str], states: Sequence[str], channels: Sequence[CommandChannel], control_mode: str = "position"
) -> None:
    """Refuse to send any of the `keys` another kind of command than it is declared to take."""
    if control_mode == "delta" and all(channel.kind == "positions" for channel in channels):
        raise DelaybenchError(f"This simulator takes deltas, and would be sent its pose as one. {_SAY}")
    for key, channel in zip(keys, channels, strict=True):
        absolute = control_mode != "delta" and (key.endswith(".pos") or key in states)
        takes = "velocities" if key.endswith(VELOCITY) else "positions" if absolute else channel.kind
        if channel.kind != takes:
            raise DelaybenchError(
                f"--strategy.actions: '{key}' takes {takes}, and would be sent {channel.kind} as if they were those. "
                f"Leave the option out, or call that action {takes}. If the policy gives {channel.kind}, its "
                f"postprocessor must turn them into {takes}."
            )
