"""Groups results that met the same episodes, and compares each method with both baselines."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from delaybench import config
from delaybench.analysis.discontinuity import SEAM_METRICS
from delaybench.analysis.metrics import Row
from delaybench.analysis.statistics import Reduction, mcnemar_p, paired_reduction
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
    if not marks:
        return Comparison(method, baseline, reductions, None, None)
    ours, others = zip(*marks, strict=True)
    return Comparison(method, baseline, reductions, (sum(ours) - sum(others)) / len(marks), mcnemar_p(ours, others))


def group_results(results: Sequence[Result]) -> list[Group]:
    grouped: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        shared = config.digest(result.manifest.conditions.model_dump(mode="json", include=_SHARED))
        grouped.setdefault((result.title(), shared), []).append(result)
    groups = []
    for (title, _), members in grouped.items():
        members.sort(key=lambda r: (*BASELINES, r.manifest.conditions.method).index(r.manifest.conditions.method))
        groups.append(Group(title, members, _labels(members), [member.summary() for member in members]))
    return groups


def _labels(results: Sequence[Result]) -> list[str]:
    """The method's name, and where that is not enough, the folder too."""
    methods = [result.manifest.conditions.method for result in results]
    counts = Counter(methods)
    return [m if counts[m] == 1 else f"{m} ({r.folder})" for m, r in zip(methods, results, strict=True)]
