"""How replies arrive: the only thing, beside the robot, that differs between simulation and hardware."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from delaybench.control.policy import Request
from delaybench.errors import PolicyError


@dataclass(frozen=True, kw_only=True)
class Reply:
    row: int
    chunk: np.ndarray | PolicyError  # (H, joints), or why there is none
    latency_ms: float


class Replies(Protocol):
    """Carries requests to a policy. Each is a batch of one, and a row has at most one in flight."""

    def first(self, requests: dict[int, Request]) -> list[Reply]:
        """Wait for each row's first chunk, before the clock starts."""

    def submit(self, row: int, tick: int, request: Request) -> None: ...

    def runnable(self, rows: np.ndarray) -> np.ndarray:
        """Those of the live `rows` that may finish their tick now: at least one. On hardware, all."""

    def arrived(self, rows: np.ndarray, ticks: np.ndarray) -> list[Reply]:
        """The replies for `rows` that are usable at their `ticks`, each given once. Never waits."""
