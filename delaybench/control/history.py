"""The observations of the policy's last few ticks, for a policy that looks back."""

from collections import deque
from typing import Any


class History:
    """One robot's. What it is given must not change afterwards."""

    def __init__(self, ticks: int) -> None:
        self.ticks = ticks
        self._seen: deque[Any] = deque(maxlen=ticks)

    def append(self, observation: Any) -> None:
        self._seen.append(observation)

    def before(self, present: Any) -> list[Any]:
        """Oldest first. An episode's first observation stands for the ticks before it."""
        seen = list(self._seen) or [present]
        return [seen[0]] * (self.ticks - len(seen)) + seen
