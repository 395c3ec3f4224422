"""Ranks entries on the same episodes: by success, and statistical ties by the RMS jerk of the measured joints."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from delaybench.leaderboard.entry import Cell
from delaybench.leaderboard.estimates import Estimate, exponentiated, holm, success_interval, success_p
from delaybench.scoring.seams import SEAM_METRICS

JERK = "measured_rms_jerk"
REDUCED = (*SEAM_METRICS, JERK)
_AVERAGED = (*SEAM_METRICS, *(f"{name}_floor" for name in SEAM_METRICS), "held_time_s")


class Sample:
    """An entry's episodes under some conditions."""

    def __init__(self, name: str, cells: Sequence[Cell]) -> None:
        """`cells` fill a grid: each task has as many training seeds, and each of those as many conditions."""
        self.name, self._conditions = name, cells[0].manifest.conditions
        self._cells = sorted(cells, key=lambda cell: (cell.place[0], cell.training_seed or 0, cell.place))
        self._tasks = len({cell.place[0] for cell in cells})
        self._seeds = len({(cell.place[0], cell.training_seed) for cell in cells}) // self._tasks
        self.trials = self._conditions.episodes * len(cells)
        self.successes = self._column("success").sum(axis=2)
        success = self.mean("success")
        assert success is not None
        self.success, self.jerk = success, self.mean(JERK)

    def mean(self, name: str) -> Estimate | None:
        """Over the episodes that have a value."""
        values = self._column(name)
        return Estimate.ratio(np.nansum(values, axis=2), (~np.isnan(values)).sum(axis=2))

    def p_against(self, other: "Sample") -> float:
        return success_p(self.success - other.success, self.successes - other.successes)

    def figures(self) -> dict[str, Any]:
        dt_s, ticks, won = self._conditions.dt_s, self._column("ticks"), self._column("success") > 0
        calls_per_s = self._column("requests").sum() / (ticks.sum() * dt_s)
        return {
            "success_rate": self.success.value,
            "success_interval": success_interval(self.success, self.trials),
            "time_to_success_s": ticks[won].mean() * dt_s if won.any() else None,
            JERK: self.jerk and self.jerk.value,
            f"{JERK}_interval": self.jerk and self.jerk.positive_interval(),
            **{name: (mean := self.mean(name)) and mean.value for name in _AVERAGED},
            "inference_cost_per_s": calls_per_s * self._conditions.recipe.get("latency_factor", 1),
        }

    def _column(self, name: str) -> np.ndarray:
        """(tasks, training seeds, conditions, scenes)."""
        values = np.array([cell.columns[name] for cell in self._cells])
        return values.reshape(self._tasks, self._seeds, -1, values.shape[1])


def standings(samples: Sequence[Sample]) -> list[dict[str, Any]]:
    """Best first. Entries of one `tie` cannot be told apart in success from the most successful of them."""
    count = len(samples)
    success = np.array([sample.success.value for sample in samples])
    jerk = np.array([sample.jerk.value if sample.jerk else math.inf for sample in samples])
    p = np.ones((count, count))
    for i, j in itertools.combinations(range(count), 2):
        p[i, j] = p[j, i] = samples[i].p_against(samples[j])
    tie = _ties(success, jerk, p)
    keys = list(zip(tie, jerk, -success, strict=True))
    lines = []
    for i in sorted(range(count), key=keys.__getitem__):
        others = np.delete(np.arange(count), i)
        apart = success[others[holm(p[i, others])]]
        beaten = (success >= success[i]) & (jerk <= jerk[i]) & ((success > success[i]) | (jerk < jerk[i]))
        line = {
            "entry": samples[i].name,
            "rank": 1 + int(sum(key < keys[i] for key in keys)),
            "tie": int(tie[i]),
            "rank_by_success": [1 + int((apart > success[i]).sum()), count - int((apart < success[i]).sum())],
            "pareto": bool(success[i] > 0 and not beaten.any()),
        }
        lines.append(line | samples[i].figures())
    return lines


def _ties(success: np.ndarray, jerk: np.ndarray, p: np.ndarray) -> np.ndarray:
    """Each entry's tie, from 1. A tie ends at the first entry that is clearly worse than its leader."""
    left, tie = np.lexsort((jerk, -success)), np.zeros(len(success), int)
    while len(left):
        leader, rest = left[0], left[1:]
        # A still arm is smoothest of all, so one that never succeeds ties with none that does.
        worse = (holm(p[leader, rest]) | (success[rest] == 0)) & (success[rest] < success[leader])
        members = success[left] > max(success[rest[worse]], default=-1)
        tie[left[members]], left = tie.max() + 1, left[~members]
    return tie


def contrast(method: Sample, against: Sample) -> dict[str, Any]:
    """The change in success, and the share by which each measure is lower. Not corrected for their number."""
    change = method.success - against.success
    # Where few scenes differ, their spread says little: allow for three more, as when none is seen.
    margin = max(change.margin(), 3 / change.shares[:, 0].size if method.trials == change.shares.size else 0)
    line: dict[str, Any] = {
        "success_change": change.value,
        "success_change_interval": [max(change.value - margin, -1), min(change.value + margin, 1)],
        "success_p": method.p_against(against),
    }
    for name in REDUCED:
        ours, theirs = method.mean(name), against.mean(name)
        line[f"{name}_reduction"] = line[f"{name}_reduction_interval"] = None
        if ours and theirs and ours.value > 0 and theirs.value > 0:
            low, high = exponentiated(ours.log() - theirs.log())
            line[f"{name}_reduction"] = 1 - ours.value / theirs.value
            line[f"{name}_reduction_interval"] = [1 - high, 1 - low]
    return line
