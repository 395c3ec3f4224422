"""The observations of the last few ticks, for a policy that looks back."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from delaybench.control.policy import Observation, map_arrays


class History:
    def __init__(self, ticks: int) -> None:
        self._seen: deque[Observation] = deque(maxlen=ticks)
        self._ticks = ticks

    def note(self, observation: Observation) -> None:
        """One robot's, with no batch. It is copied, as a camera may reuse its buffer."""
        self._seen.append(map_arrays(np.array, observation))

    def clear(self) -> None:
        self._seen.clear()

    def before(self, present: Observation) -> Observation:
        """Arrays of (ticks, ...), oldest first. An episode's first observation stands for the ticks before it."""
        seen = list(self._seen) or [present]
        return stacked([*[seen[0]] * (self._ticks - len(seen)), *seen])


def stacked(observations: Sequence[Observation]) -> Observation:
    return map_arrays(lambda *arrays: np.stack(arrays), *observations)


def row_of(batch: Observation, row: int) -> Observation:
    return map_arrays(lambda array: array[row], batch)
