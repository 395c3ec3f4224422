"""How replies arrive: the only thing, beside the robot, that differs between simulation and hardware."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from delaybench.control.policy import Request


@dataclass(frozen=True, kw_only=True)
class Reply:
    row: int
    chunk: np.ndarray | str  # (H, joints), or why there is none
    latency_ms: float


class Replies(Protocol):
    """Carries requests to a policy. A row has at most one in flight."""

    def first(self, rows: np.ndarray, request: Request) -> list[Reply]:
        """Wait for the first chunks, before the clock starts."""

    def submit(self, rows: np.ndarray, ticks: np.ndarray, request: Request) -> None: ...

    def runnable(self, rows: np.ndarray) -> np.ndarray:
        """Those of the live `rows` that may finish their tick now: at least one. On hardware, all."""

    def arrived(self, rows: np.ndarray, ticks: np.ndarray) -> list[Reply]:
        """The replies for `rows` that are usable at their `ticks`, each given once. Never waits."""
