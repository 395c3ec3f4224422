"""Whether a reflex helps, by episodes that it has not learnt from."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from delaybench.analysis.metrics import score_trace
from delaybench.analysis.statistics import Estimate, paired_success_interval, reduction
from delaybench.bench.experiment import Resolved
from delaybench.bench.simulated import SimulatedExperiment
from delaybench.bench.wording.scale import JERK
from delaybench.errors import DelaybenchError
from delaybench.learning.student import Course, gaps
from delaybench.progress import Progress

LEAST_EPISODES = 8
_HELD_OUT = 4  # one episode in this many
_BATCH = 50  # episodes

Change = dict[str, Any]  # `without` and `with` the reflex, and the `interval` of the difference


@dataclass(frozen=True, kw_only=True)
class Verdict:
    out: str
    episodes: int
    answers: int
    sees: tuple[str, ...]  # the names of its cameras and vectors
    gap_closed: float  # the share of the distance from the plan to a fresh answer
    gap_closed_interval: tuple[float, float]
    trials: int = 0  # in a simulator, of the policy with and without it
    success: Change | None = None
    jerk: Change | None = None
    helps: bool | None = None  # None where neither is clear. By success if there were trials, and else by the gap


def held_out(course: Course, out: str) -> Verdict:
    lessons, names = course.lessons, np.unique(course.lessons.episodes)
    if len(names) < LEAST_EPISODES:
        raise DelaybenchError(
            f"There are only {len(names)} episodes to learn from; give {LEAST_EPISODES} or more. "
            "A runtime begins a new one at each reset()."
        )
    names, unseen = names[::_HELD_OUT], np.isin(lessons.episodes, names[::_HELD_OUT])
    seeing = gaps(course.fit(lessons[~unseen]), lessons[unseen])
    without = np.linalg.norm(lessons.wanted[unseen], axis=2).mean(axis=1)
    by_episode = names[:, None] == lessons.episodes[unseen]
    closed = reduction(Estimate.mean(by_episode @ seeing), Estimate.mean(by_episode @ without))
    interval = (closed.low, closed.high) if closed else (0.0, 0.0)
    return Verdict(
        out=out,
        episodes=len(set(lessons.episodes)),
        answers=len(unseen),
        sees=(*course.eye.colours, *course.eye.vectors),
        gap_closed=closed.value if closed else 0.0,
        gap_closed_interval=interval,
        helps=_sign(interval),
    )


def tried(verdict: Verdict, plain: Resolved, corrected: Resolved, trials: int, threads: int) -> Verdict:
    episodes = replace(plain.options, split="validation", episodes=trials).episode_ids()
    progress = Progress("try", 2 * trials, "episodes")
    sides: list[np.ndarray] = []
    for resolved in (corrected, plain):
        experiment = SimulatedExperiment(resolved, threads)
        rows = []
        for first in range(0, trials, _BATCH):
            rows += [score_trace(trace, experiment.dt_s) for trace in experiment.run(episodes[first:][:_BATCH])]
            progress.update(len(sides) * trials + len(rows))
        sides.append(np.array([[row["success"], row[JERK]] for row in rows], float))
    (won, jerks), (won_before, jerks_before) = (side.T for side in sides)
    jerk = {"without": float(np.nanmean(jerks_before)), "with": float(np.nanmean(jerks))}
    if np.isnan(won).any():  # an environment need not say what a success is
        return replace(verdict, trials=trials, jerk=jerk)
    interval = paired_success_interval(won, won_before)
    success = {"without": won_before.mean(), "with": won.mean(), "interval": interval}
    return replace(verdict, trials=trials, success=success, jerk=jerk, helps=_sign(interval))


def _sign(interval: tuple[float, float]) -> bool | None:
    return True if interval[0] > 0 else False if interval[1] < 0 else None
