"""What the user has said of the robot, resolved against its first state."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from delaybench.control.channels import Channels, Layout
from delaybench.control.dict_state import DictState
from delaybench.control.limits import Limits
from delaybench.control.screening import require_plausible
from delaybench.errors import DelaybenchError


class Description:
    limits: Limits  # these two from the first state on
    grippers: np.ndarray  # (joints,) bool

    def __init__(self, layout: Layout, limits: Sequence[ArrayLike | None]) -> None:
        """`limits` are those of `Limits.of`."""
        self.layout = layout
        self.dict_state: DictState | None = None
        self.size = 0
        self.limited = any(limit is not None for limit in limits)
        self._given_limits = limits

    def packed(self, state: Any) -> np.ndarray:
        """A (joints,) copy of the measured `state`."""
        if type(state) is np.ndarray and state.shape == (self.size or -1,) and state.dtype == float:
            return state.copy()
        if isinstance(state, Mapping):
            if not self.size:
                self.dict_state = DictState(state)
            if self.dict_state:
                return self.dict_state.pack(state)
        try:
            measured = np.array(state.detach().cpu().numpy() if hasattr(state, "detach") else state, float)
        except (TypeError, ValueError):
            raise DelaybenchError(f"The state must be an array of positions, not a {type(state).__name__}.") from None
        if measured.ndim != 1 or not len(measured) or (self.size and len(measured) != self.size):
            raise DelaybenchError(f"The state has shape {measured.shape}; give ({self.size or 'joints'},) positions.")
        return measured

    def unpacked(self, command: np.ndarray) -> Any:
        """A copy of the (joints,) `command` in the state's form."""
        return self.dict_state.unpack(command.copy()) if self.dict_state else command.copy()

    def resolve(self, pose: np.ndarray, dt_s: float) -> None:
        layout = self.dict_state.described(self.layout) if self.dict_state else self.layout
        channels = Channels(layout, pose, dt_s)
        require_plausible(layout, channels, pose)
        limits = Limits.of(len(pose), *self._given_limits)
        self.limits = limits.wrapped(channels.turns)
        self.layout = replace(layout, bounds=(limits.low, limits.high))
        self.grippers = channels.grippers
        self.size = len(pose)
