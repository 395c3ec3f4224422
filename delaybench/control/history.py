"""The observations of the last few ticks, for a policy that looks back."""

from collections import deque

import numpy as np

from delaybench.control.policy import Observation, map_arrays, without_prompt


class History:
    """One robot's, with no batch."""

    def __init__(self, ticks: int) -> None:
        self._seen: deque[Observation] = deque(maxlen=ticks)
        self._ticks = ticks

    def append(self, observation: Observation) -> None:
        """It is copied, as a camera may reuse its buffer."""
        self._seen.append(map_arrays(np.array, without_prompt(observation)))

    def clear(self) -> None:
        self._seen.clear()

    def before(self, present: Observation) -> Observation:
        """Arrays of (ticks, ...), oldest first. An episode's first observation stands for the ticks before it."""
        seen = list(self._seen) or [without_prompt(present)]
        padding = [seen[0]] * (self._ticks - len(seen))
        return map_arrays(lambda *arrays: np.stack(arrays), *padding, *seen)
