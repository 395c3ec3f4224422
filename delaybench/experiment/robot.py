"""The robot seam: a robot gives an observation and takes a command, once a tick.

A robot holds one episode in each of its rows: many in simulation, one on hardware. `rows` is always an
ascending integer array. Times are in seconds from the row's tick 0.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from delaybench.control.policy import Observation


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What is cheap to read at every tick."""

    time_s: np.ndarray  # (rows,)
    state: np.ndarray  # (rows, joints) measured positions
    capture_s: np.ndarray  # (rows, cameras) when each camera's newest frame was captured
    # Row → why its episode is over: "success", or the name of a failure.
    ended: Mapping[int, str] = field(default_factory=dict)
    # Further trace columns, each (rows,). Methods and policies never see them.
    extra: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Sent:
    commands: np.ndarray  # (rows, joints) as sent, after any safety limit
    extra: Mapping[str, np.ndarray] = field(default_factory=dict)  # further trace columns


class Robot(Protocol):
    joints: tuple[str, ...]
    cameras: tuple[str, ...]

    def prompt(self, row: int) -> str: ...

    def read(self, rows: np.ndarray) -> Reading:
        """Begin the next tick. A real robot waits for its deadline; its clock starts at the first call."""

    def observe(self, rows: np.ndarray) -> Observation:
        """What a policy sees at this tick. Also called once before the first `read`."""

    def send(self, rows: np.ndarray, commands: np.ndarray) -> Sent:
        """End the tick with (rows, joints) absolute commands."""
