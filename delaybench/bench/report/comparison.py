"""Groups results that met the same episodes, and compares each method with both baselines."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from delaybench import config
from delaybench.analysis.discontinuity import SEAM_METRICS
from delaybench.analysis.metrics import Row
from delaybench.analysis.statistics import Difference, Reduction, mcnemar_p, paired_difference, paired_reduction
from delaybench.bench.storage import Result

BASELINES = ("sync", "naive")
# Chef Robotics, "Latency-Aware VLAs with System Identification" (2026), on real arms.
PUBLISHED_REDUCTIONS = {"velocity_discontinuity": 0.649, "acceleration_discontinuity": 0.308}
COMPARED = (*SEAM_METRICS, "measured_rms_jerk")
_SHARED = {
    "robot",
    "task",
    "task_digest",
    "profile",
    "latency",
    "rules",
    "obs",
    "prompt",
    "max_ticks",
    "seed",
    "split",
    "metrics_version",
}


@dataclass(frozen=True)
class Comparison:
    method: str
    baseline: str
    reductions: dict[str, Reduction | None]
    success_change: float | None
    success_p: float | None
    reward_change: Difference | None = None  # of the best reward


@dataclass(frozen=True)
class Group:
    title: str
    results: list[Result]
    labels: list[str]
    summaries: list[Row]

    def comparisons(self) -> list[Comparison]:
        """Every other method against each baseline; with baselines alone, those against the first."""
        named = list(zip(self.labels, self.results, strict=True))
        baselines = [(label, r) for label, r in named if r.manifest.conditions.method in BASELINES] or named[:1]
        if len(baselines) == len(named):
            baselines = named[:1]
        others = [(label, r) for label, r in named if label not in dict(baselines)]
        return [compare(label, r.rows, base, b.rows) for label, r in others for base, b in baselines]


def compare(method: str, rows: Sequence[Row], baseline: str, baseline_rows: Sequence[Row]) -> Comparison:
    """Paired on the episodes that both have."""
    theirs = {row["episode"]: row for row in baseline_rows}
    pairs = [(row, theirs[row["episode"]]) for row in rows if row["episode"] in theirs]
    reductions = {key: paired_reduction([a[key] for a, _ in pairs], [b[key] for _, b in pairs]) for key in COMPARED}
    marks = [(a["success"], b["success"]) for a, b in pairs if None not in (a["success"], b["success"])]
    reward = paired_difference([a.get("best_reward") for a, _ in pairs], [b.get("best_reward") for _, b in pairs])
    if not marks:
        return Comparison(method, baseline, reductions, None, None, reward)
    ours, others = zip(*marks, strict=True)
    change = (sum(ours) - sum(others)) / len(marks)
    return Comparison(method, baseline, reductions, change, mcnemar_p(ours, others), reward)


def group_results(results: Sequence[Result]) -> list[Group]:
    grouped: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        shared = config.digest(result.manifest.conditions.model_dump(mode="json", include=_SHARED))
        grouped.setdefault((result.title("any"), shared), []).append(result)
    groups = []
    for members in (members for alike in grouped.values() for members in _by_horizon(alike)):
        least, *others = sorted({member.execution_horizon for member in members})
        title = members[0].title(f"{least} to {others[-1]}" if others else "")
        members.sort(key=lambda r: (*BASELINES, r.manifest.conditions.method).index(r.manifest.conditions.method))
        groups.append(Group(title, members, _labels(members), [member.summary() for member in members]))
    return groups


def _by_horizon(results: list[Result]) -> list[list[Result]]:
    """Methods that each ran with an execution horizon of their own stay together. A sweep over it is split."""
    pairs = {(result.manifest.conditions.method, result.execution_horizon) for result in results}
    if len(pairs) == len(dict(pairs)):
        return [results]
    horizons = dict.fromkeys(result.execution_horizon for result in results)
    return [[result for result in results if result.execution_horizon == s] for s in horizons]


def _labels(results: Sequence[Result]) -> list[str]:
    """The method's name, and where that is not enough, the folder too."""
    methods = [result.manifest.conditions.method for result in results]
    counts = Counter(methods)
    return [m if counts[m] == 1 else f"{m} ({r.folder})" for m, r in zip(methods, results, strict=True)]
