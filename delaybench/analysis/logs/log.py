"""A log once it is read, and what users can say about their files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np

Columns = dict[str, np.ndarray]  # standard name → (rows,)
TimeUnit = Literal["s", "ms", "us", "ns", "ignore"]

# measured: from a clock. regular: timestamps that lie exactly on a grid, as in a simulation.
# synthetic: the row's number over the rate.
Clock = Literal["measured", "regular", "synthetic"]


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    columns: Mapping[str, str] = field(default_factory=dict)  # standard name → the file's; may hold a *
    joints: tuple[str, ...] = ()  # names for the entries of vector columns
    fps: float | None = None
    time_unit: TimeUnit | None = None


@dataclass(frozen=True, kw_only=True)
class Log:
    """Rows in order of episode, then time. A value that is missing or not finite is NaN."""

    source: Path
    files: list[Path]
    columns: Columns  # `timestamp` is always there, in s
    starts: np.ndarray  # (episodes,) the first row of each
    dt_s: float  # the usual time between rows
    intended_dt_s: float | None  # from --fps or an evaluation's manifest
    clock: Clock
    is_trace: bool  # written by delaybench's own loop, so that no row is missing
    notes: list[str]  # what was mended or left out

    def __len__(self) -> int:
        return len(self.columns["timestamp"])

    def group(self, prefix: str) -> Columns:
        """The `action`, `state` or `capture` columns, by joint or camera."""
        start = f"{prefix}."
        return {name.removeprefix(start): v for name, v in self.columns.items() if name.startswith(start)}

    def spans(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise([*self.starts, len(self)])]


def runs(keep: np.ndarray, cut_before: np.ndarray) -> list[slice]:
    """The stretches where `keep` holds, split before each row that `cut_before` marks."""
    joined = keep[1:] & keep[:-1] & ~cut_before[1:]
    starts = np.flatnonzero(keep & ~np.r_[False, joined])
    stops = np.flatnonzero(keep & ~np.r_[joined, False]) + 1
    return [slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True)]
