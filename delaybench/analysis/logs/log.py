"""A log once it is read, and what users can say about their files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, pairwise
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, cast, get_args

import numpy as np

from delaybench.analysis.logs.columns import parse_mapping
from delaybench.analysis.logs.roles import Role
from delaybench.control.channels import Layout
from delaybench.errors import DelaybenchError, choices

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
    actions: str | None = None  # as `Runtime` takes them
    execution_horizon: int | None = None


def log_options(
    columns: Mapping[str, str] | Sequence[str] | None = None,
    joints: Sequence[str] | None = None,
    fps: float | None = None,
    time_unit: str | None = None,
    actions: str | None = None,
    execution_horizon: int | None = None,
) -> LogOptions:
    """Checked options, from Python's values or from the command line's text."""
    if execution_horizon is not None and not (
        isinstance(execution_horizon, Integral) and 0 < execution_horizon < 2**31
    ):
        raise DelaybenchError(
            f"The execution horizon is {execution_horizon!r}; give a whole number of ticks, 1 or more."
        )
    if isinstance(columns, Mapping):
        columns = [f"{standard}={own}" for standard, own in columns.items()]
    unit = time_unit and time_unit.lower().replace("µ", "u").replace("μ", "u")
    if unit and unit not in get_args(TimeUnit):
        raise DelaybenchError(f"--time-unit {unit}: unknown. {choices(unit, get_args(TimeUnit))}")
    return LogOptions(
        columns=parse_mapping([columns] if isinstance(columns, str) else columns or ()),
        joints=tuple(joints.replace(",", " ").split() if isinstance(joints, str) else () if joints is None else joints),
        fps=fps,
        time_unit=cast(TimeUnit | None, unit or None),
        actions=actions,
        execution_horizon=execution_horizon,
    )


@dataclass(frozen=True, kw_only=True)
class Reply:
    """One answer of the policy. A time that the log does not give is NaN."""

    episode: int  # an index into `Log.starts`
    request_s: float  # on the clock of the episode's `timestamp`
    arrival_s: float
    commands: np.ndarray | None  # (H, channels), in the order of `Log.group("action")`


@dataclass(frozen=True, kw_only=True)
class Log:
    """Rows by episode, and within one as they were recorded. A value that is missing or not finite is NaN.

    Gaps in time are left as they are: whether one is a wait or lost rows is not decided here.
    """

    source: Path
    files: list[Path]  # empty for a table in memory
    columns: Columns  # `timestamp` is always there, in s, and rises within an episode
    starts: np.ndarray  # (episodes,) the first row of each
    episode_dt_s: np.ndarray  # (episodes,) the usual time between rows; equal for episodes at one rate
    intended_dt_s: float | None  # from --fps, an evaluation's manifest or the runtime's header
    clock: Clock
    roles: dict[str, Role]  # of every name in the `action` and `state` groups
    is_trace: bool = False  # written by the benchmark's own loop, so that no row is missing
    counters: Columns = field(default_factory=dict)  # other columns of whole numbers, by their own names
    outcomes: list[str] | None = None  # of each episode: "success", "unmarked", or a word for a failure
    replies: list[Reply] = field(default_factory=list)
    measured: "Log | None" = None  # states on their own clock, where `columns` holds them interpolated
    layout: Layout = field(default_factory=Layout)  # of the `action` group, and of the chunks in `replies`
    actions: Any = None  # what the robot took, where `columns` holds the positions that were made of it
    looks_like: str | None = None  # "velocities" or "deltas", where nobody said so
    chunk_dt_s: float | None = None  # between a chunk's rows, where the file says so
    speed: float = 1.0  # at which the runtime played the chunks
    is_unrolled: bool = False  # whether the commands were not logged, but made from the chunks
    notes: list[str] = field(default_factory=list)  # what was repaired or left out

    def __len__(self) -> int:
        return len(self.columns["timestamp"])

    @cached_property
    def dt_s(self) -> float:
        """The usual time between rows, at the rate that most rows have."""
        steps_s, which = np.unique(self.episode_dt_s, return_inverse=True)
        return float(steps_s[np.bincount(which, np.diff([*self.starts, len(self)])).argmax()])

    @cached_property
    def whole_replies(self) -> dict[int, list[Reply]]:
        """By episode, those that hold a whole chunk of finite numbers."""
        found: dict[int, list[Reply]] = {}
        for reply in (each for each in self.replies if each.commands is not None and np.isfinite(each.commands).all()):
            found.setdefault(reply.episode, []).append(reply)
        return found

    @property
    def shows_fidelity(self) -> bool:
        return bool(self.whole_replies) and self.speed == 1 and not self.is_unrolled

    @property
    def has_robots_channels(self) -> bool:
        """Not where `actions` has turned a rotation into a quaternion or a sum."""
        return self.actions is None or not any(name.startswith("rotation_") for name in self.group("action"))

    def group(self, prefix: str) -> Columns:
        """The `action`, `state` or `capture` columns, by channel or camera."""
        return group(self.columns, prefix)

    def joints(self, prefix: str) -> Columns:
        """The `action` or `state` columns that are positions of arm joints."""
        return {name: values for name, values in self.group(prefix).items() if self.roles[name] == "joint"}

    def spans(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise([*self.starts, len(self)])]

    def by_rate(self) -> list["Log"]:
        """A log for each rate, the one with the most rows first."""
        steps_s = np.unique(self.episode_dt_s)
        if len(steps_s) == 1:
            return [self]
        return sorted((self._only(self.episode_dt_s == step_s) for step_s in steps_s), key=len, reverse=True)

    def _only(self, keep: np.ndarray) -> "Log":
        """The episodes that `keep` marks."""
        lengths, place = np.diff([*self.starts, len(self)]), np.cumsum(keep) - 1
        rows = np.repeat(keep, lengths)
        return replace(
            self,
            columns={name: values[rows] for name, values in self.columns.items()},
            counters={name: values[rows] for name, values in self.counters.items()},
            starts=np.cumsum(lengths[keep]) - lengths[keep],
            episode_dt_s=self.episode_dt_s[keep],
            outcomes=self.outcomes and list(compress(self.outcomes, keep)),
            replies=[replace(r, episode=int(place[r.episode])) for r in self.replies if keep[r.episode]],
            measured=self.measured and self.measured._only(keep),
        )


def group(columns: Columns, prefix: str) -> Columns:
    """The columns named `prefix.<name>`, by that name."""
    start = f"{prefix}."
    return {name.removeprefix(start): values for name, values in columns.items() if name.startswith(start)}


def runs(keep: np.ndarray, cut_before: np.ndarray) -> list[slice]:
    """The stretches where `keep` holds, split before each row that `cut_before` marks."""
    joined = keep[1:] & keep[:-1] & ~cut_before[1:]
    starts = np.flatnonzero(keep & ~np.r_[False, joined])
    stops = np.flatnonzero(keep & ~np.r_[joined, False]) + 1
    return [slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True)]
