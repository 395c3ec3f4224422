"""What the user has said of the robot, resolved against its first state. The core sees only positions."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from delaybench.control import groups
from delaybench.control.channels import Channels, Layout
from delaybench.control.dict_state import DictState, keyed_groups
from delaybench.control.limits import Limits
from delaybench.control.screening import require_plausible
from delaybench.control.space import ActionSpace, sized
from delaybench.errors import DelaybenchError

_ADDED_TWICE = (
    "The state is added to the channels that are relative or offsets. GR00T's server has already done that, so with "
    "it the robot would be sent to twice its pose. There, leave relative out, and call the actions positions."
)


class Description:
    # From the first state on.
    limits: Limits  # of the positions
    grippers: np.ndarray  # (joints,) bool
    loose: np.ndarray  # (joints,) bool: the positions that the state does not tell, as they are sums or unmeasured

    def __init__(self, actions: Any, layout: Layout, limits: Sequence[ArrayLike | None], dt_s: float) -> None:
        """`limits` are those of `Limits.of`. They and the `layout` are of a command's channels."""
        self._groups: list[groups.Group] | dict[Any, list[groups.Group]]
        if isinstance(actions, Mapping):
            self._groups = {key: groups.parse(text, f"actions[{key!r}]") for key, text in actions.items()}
            every = [group for own in self._groups.values() for group in own]
        else:
            every = self._groups = groups.parse("positions" if actions is None else actions)
        self.gives_positions = not any(group.integrated for group in every)
        self.plain = all(group.plain for group in every)  # whether rows, states and commands are the positions
        self.layout = layout
        self.limited = any(limit is not None for limit in limits)
        self.size = 0  # of a position
        self.space: ActionSpace | None = None  # unless it is `plain`
        # Where they are dictionaries.
        self.dict_state: DictState | None = None
        self.dict_chunk: DictState | None = None
        self._dict_command: DictState | None = None
        self._given_limits = limits
        self._dt_s = dt_s
        self._state = np.zeros(0)  # the last one
        self._finite_state = self._state  # each channel's last reading that did not drop out
        self._sent: np.ndarray | None = None  # the last position
        self._rate = np.zeros(0)  # of the positions, a tick

    @property
    def actions(self) -> int:
        """In a row of a chunk."""
        return self.space.actions if self.space else self.size

    def position_of(self, state: Any) -> np.ndarray:
        """(joints,) a copy of what the measured `state` tells, with NaN for the rest."""
        if type(state) is np.ndarray and self.size and state.shape == self._state.shape and state.dtype == float:
            self._state = state.copy()
        elif self.size:
            self._state = self._packed(state)
        else:
            self._resolve(state)
        if not self.space:
            return self._state
        self._finite_state = np.where(np.isfinite(self._state), self._state, self._finite_state)
        return self.space.position_of(self._state, self._sent)

    def command_of(self, position: np.ndarray, before: np.ndarray, ticks: float) -> Any:
        """What the robot takes, in the state's form, to go to (joints,) `position` from that of `ticks` `before`."""
        if self.space:
            self._sent = position
            change = position - before
            if ticks > 0:  # two steps may fall on one instant of the path
                fastest = self.limits.max_speed * self._dt_s
                self._rate = np.minimum(np.maximum(change / ticks, -fastest), fastest)
            command = self.space.command_of(position, change, self._rate, self._finite_state)
        else:
            command = position.copy()
        return self._dict_command.unpack(command) if self._dict_command else command

    def _packed(self, state: Any) -> np.ndarray:
        if self.dict_state and isinstance(state, Mapping):
            return self.dict_state.pack(state)
        if state is None and not self.plain:
            state = ()
        try:
            measured = np.array(state.detach().cpu().numpy() if hasattr(state, "detach") else state, float)
        except (TypeError, ValueError):
            raise DelaybenchError(f"The state must be an array of positions, not a {type(state).__name__}.") from None
        if (
            measured.ndim != 1
            or (self.plain and not len(measured))
            or (self.size and len(measured) != len(self._state))
        ):
            wanted = len(self._state) if self.size else "joints"
            raise DelaybenchError(f"The state has shape {measured.shape}; give ({wanted},) positions.")
        return measured

    def _resolve(self, state: Any) -> None:
        own = self._groups
        if isinstance(own, dict):
            own, self.dict_state, self.dict_chunk, self._dict_command = keyed_groups(
                own, {} if state is None else state
            )
        elif isinstance(state, Mapping):
            self.dict_state = self.dict_chunk = self._dict_command = DictState(state)
        self._state = self._finite_state = self._packed(state)
        layout = self._dict_command.described(self.layout) if self._dict_command else self.layout
        if self.dict_state and (layout.relative or any(group.kind == "offsets" for group in own)):
            logging.getLogger("delaybench").warning(_ADDED_TWICE)
        if own[0].size is None:
            own = sized(own, len(self._state), layout.indices("grippers", len(self._state)))
        space = ActionSpace(own, len(self._state), self._dt_s)
        if (
            self.dict_chunk
            and self._dict_command
            and (space.actions, space.commands) != (self.dict_chunk.size, self._dict_command.size)
        ):
            raise DelaybenchError(
                "actions: they are not laid out as the state's keys. Give a dictionary with a text for each key."
            )
        layout = space.layout_of(layout)
        limits = space.limits_of(Limits.of(space.commands, *self._given_limits))
        space.require_rotations(self._state)
        pose = space.position_of(self._state)
        if not (np.isfinite(pose) | space.unmeasured).all():
            raise DelaybenchError(
                "The first state holds NaN, infinity or a rotation of zeros, so there is no pose to hold."
            )
        channels = Channels(layout, np.nan_to_num(pose), self._dt_s)
        require_plausible(layout, channels, np.nan_to_num(pose))
        self.limits = limits.wrapped(channels.turns).without_range(space.integrated)
        self.layout = replace(layout, bounds=(limits.low, limits.high))
        self.grippers = channels.grippers
        self.loose = space.integrated | space.unmeasured
        self.space = None if self.plain else space
        self._rate = np.zeros(space.size)
        self.size = space.size
