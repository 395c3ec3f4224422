"""A named cause of jerk, with its evidence and where to look."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from delaybench.analysis.logs.log import Log

Cause = Literal[
    "pauses",
    "stalls",
    "step_back",
    "step_forward",
    "chunks_disagree",
    "first_chunk_jump",
    "spikes",
    "held_commands",
    "slow_loop",
    "uneven_intervals",
    "noise_inside_chunks",
    "wobble",
    "ringing",
    "gripper_chatter",
    "stuck",
    "motion_lost",
    "not_from_chunks",
    "unexplained",
]
_SHOWN_PLACES = 5


@dataclass(frozen=True, kw_only=True)
class Place:
    episode: int  # counted from 0, in the log's order
    time_s: float  # from the episode's first row
    joint: str | None


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    cause: Cause
    title: str
    size: str  # a few words, for the verdict
    evidence: str
    advice: str
    figures: dict[str, float]
    where: list[Place]  # the worst few, the worst first
    weight: float = 2.0  # for the order: the jerk that it adds, where 1 can be felt; or a plain fault's


def places(log: Log, rows: np.ndarray, sizes: np.ndarray, joints: list[str] | None = None) -> list[Place]:
    """The worst of `rows`. `sizes` is (rows,), or (rows, joints) to name the joint that is hit hardest."""
    total = sizes if joints is None else np.linalg.norm(sizes, axis=1)
    time_s, found = log.columns["timestamp"], []
    for i in np.argsort(-total, kind="stable")[:_SHOWN_PLACES]:
        episode = int(np.searchsorted(log.starts, rows[i], side="right")) - 1
        joint = None if joints is None else joints[np.abs(sizes[i]).argmax()]
        since_s = round(float(time_s[rows[i]] - time_s[log.starts[episode]]), 3)
        found.append(Place(episode=episode, time_s=since_s, joint=joint))
    return found


def row_at(log: Log, episode: int, time_s: float) -> int:
    """The row of a place, whose time was rounded."""
    span = log.spans()[episode]
    times_s = log.columns["timestamp"][span]
    return int(span.start + np.abs(times_s - times_s[0] - time_s).argmin())


def duration(seconds: float) -> str:
    return (
        f"{1000 * seconds:.0f} ms" if seconds < 0.9995 else f"{seconds:.3g} s" if seconds < 999 else f"{seconds:,.0f} s"
    )


def times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
