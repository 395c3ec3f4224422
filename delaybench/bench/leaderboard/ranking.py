"""Ranks entries on the same episodes: by score, and statistical ties by the RMS jerk of the measured joints.

The score is the success rate, unless the task is an environment that gives a score of its own.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from delaybench.analysis.discontinuity import SEAM_METRICS, SPLICE_METRICS
from delaybench.analysis.statistics import (
    Estimate,
    change_interval,
    holm,
    reduction,
    success_interval,
    success_p,
)
from delaybench.bench.leaderboard.entry import NUMBERS, SCORE, Cell
from delaybench.bench.wording.scale import JERK
from delaybench.experiment.outcomes import DIVERGED, POLICY_ERROR

REDUCED = (*SEAM_METRICS, JERK)
_AVERAGED = (*SEAM_METRICS, *SPLICE_METRICS, *(f"{name}_floor" for name in SEAM_METRICS), "held_time_s")


class Scored(ABC):
    """Episodes that can be ranked against those of another method on the same scenes."""

    def __init__(self, name: str, key: str, *, trials: int, scenes: int) -> None:
        """`key` is the measure that they are scored by."""
        self.name, self.trials, self.scenes = name, trials, scenes
        self.successes, self.by_success = self._totals("success")[0], key == "success"
        self.success, self.jerk = self.mean("success"), self.mean(JERK)  # an environment may mark no success
        score = self.mean(key)
        assert score is not None
        self.score = score

    def mean(self, name: str) -> Estimate | None:
        """Over the episodes that have a value."""
        return Estimate.ratio(*self._totals(name))

    def p_against(self, other: "Scored") -> float:
        """For equal scores."""
        change = self.score - other.score
        return success_p(change, self.successes - other.successes) if self.by_success else change.p_of_zero()

    def scored(self) -> dict[str, Any]:
        interval = success_interval(self.score, self.trials, self.scenes) if self.by_success else self.score.interval()
        return {SCORE: self.score.value, f"{SCORE}_interval": interval}

    def figures(self) -> dict[str, Any]:
        jerk = self.jerk
        return {**self.scored(), JERK: jerk and jerk.value, f"{JERK}_interval": jerk and jerk.positive_interval()}

    @abstractmethod
    def _totals(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The sum and the number of a measure's values for each scene, both (tasks, training seeds, scenes)."""


class Sample(Scored):
    """An entry's episodes under some conditions."""

    def __init__(self, name: str, cells: Sequence[Cell]) -> None:
        """Each task of `cells` must have as many training seeds."""
        self._cells = cells
        # By task, then by training seed, then by the seed of their scenes.
        groups: dict[tuple[str, int], dict[int, list[np.ndarray]]] = {}
        for cell in sorted(cells, key=lambda cell: (cell.place[0], cell.training_seed or 0, cell.place)):
            by_scenes = groups.setdefault((cell.place[0], cell.training_seed or 0), {})
            by_scenes.setdefault(cell.manifest.conditions.seed, []).append(cell.numbers)
        repeats = [np.array(alike) for by_scenes in groups.values() for alike in by_scenes.values()]
        tasks = len({task for task, _ in groups})
        shape = (len(NUMBERS), tasks, len(groups) // tasks, -1)
        self._sums = np.hstack([np.nansum(each, axis=0) for each in repeats]).reshape(shape)
        self._counts = np.hstack([(~np.isnan(each)).sum(axis=0) for each in repeats]).reshape(shape)
        scenes = sum({(cell.place[0], cell.manifest.conditions.seed): len(cell.table) for cell in cells}.values())
        key = SCORE if cells[0].score_name else "success"
        super().__init__(name, key, trials=sum(len(cell.table) for cell in cells), scenes=scenes)

    def figures(self) -> dict[str, Any]:
        ticks, won, requests, outcomes = (
            np.concatenate([cell.columns[name] for cell in self._cells])
            for name in ("ticks", "success", "requests", "outcome")
        )
        time_s = ticks * self._cells[0].manifest.conditions.dt_s
        return {
            **super().figures(),
            "success_rate": self.success and self.success.value,
            "success_interval": self.success and success_interval(self.success, self.trials, self.scenes),
            "errors": int(np.isin(outcomes, (POLICY_ERROR, DIVERGED)).sum()),
            "time_to_success_s": time_s[won > 0].mean() if (won > 0).any() else None,
            **{name: (mean := self.mean(name)) and mean.value for name in _AVERAGED},
            "calls_per_s": requests.sum() / time_s.sum(),
            "inference_cost_per_s": self._cells[0].recipe.latency_factor * requests.sum() / time_s.sum(),
        }

    def _totals(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self._sums[NUMBERS.index(name)], self._counts[NUMBERS.index(name)]


def standings(samples: Sequence[Scored]) -> list[dict[str, Any]]:
    """Best first. Entries of one `tie` cannot be told apart in score from the best of them."""
    count = len(samples)
    score = np.array([sample.score.value for sample in samples])
    jerk = np.array([sample.jerk.value if sample.jerk else math.inf for sample in samples])
    p = np.ones((count, count))
    for i, j in itertools.combinations(range(count), 2):
        p[i, j] = p[j, i] = samples[i].p_against(samples[j])
    tie = _ties(score, jerk, p)
    keys = list(zip(tie, jerk, -score, strict=True))
    lines = []
    for i in sorted(range(count), key=keys.__getitem__):
        others = np.delete(np.arange(count), i)
        apart = score[others[holm(p[i, others])]]
        beaten = (score >= score[i]) & (jerk <= jerk[i]) & ((score > score[i]) | (jerk < jerk[i]))
        line = {
            "entry": samples[i].name,
            "rank": 1 + int(sum(key < keys[i] for key in keys)),
            "tie": int(tie[i]),
            "rank_by_success": [1 + int((apart > score[i]).sum()), count - int((apart < score[i]).sum())],
            "pareto": bool(score[i] > 0 and not beaten.any()),
        }
        lines.append(line | samples[i].figures())
    return lines


def _ties(score: np.ndarray, jerk: np.ndarray, p: np.ndarray) -> np.ndarray:
    """Each entry's tie, from 1. A tie ends at the first entry that is clearly worse than its leader."""
    left, tie = np.lexsort((jerk, -score)), np.zeros(len(score), int)
    while len(left):
        leader, rest = left[0], left[1:]
        # A still arm is smoothest of all, so one that never succeeds ties with none that does.
        worse = (holm(p[leader, rest]) | (score[rest] == 0)) & (score[rest] < score[leader])
        members = score[left] > max(score[rest[worse]], default=-math.inf)
        tie[left[members]], left = tie.max() + 1, left[~members]
    return tie


def contrast(method: Scored, against: Scored) -> dict[str, Any]:
    """The change in score, and the share by which each measure is lower. Not corrected for their number."""
    change = method.score - against.score
    interval = change_interval(change) if method.by_success else change.interval()
    line: dict[str, Any] = {}
    for key, value in (("change", change.value), ("change_interval", interval), ("p", method.p_against(against))):
        line |= {f"score_{key}": value, f"success_{key}": value if method.by_success else None}
    for name in REDUCED:
        ours, theirs = method.mean(name), against.mean(name)
        line[f"{name}_reduction"] = line[f"{name}_reduction_interval"] = None
        if ours and theirs and (found := reduction(ours, theirs)):
            line[f"{name}_reduction"], line[f"{name}_reduction_interval"] = found.value, [found.low, found.high]
    return line
