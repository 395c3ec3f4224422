"""Groups results that met the same episodes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from delaybench import config
from delaybench.analysis.discontinuity import SEAM_METRICS
from delaybench.analysis.metrics import Row
from delaybench.bench.storage import Result

BASELINES = ("sync", "naive")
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
class Group:
    title: str
    results: list[Result]
    labels: list[str]
    summaries: list[Row]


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
