"""The jerk regression check: pinned episodes against a stored baseline."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from delaybench import config, content, files
from delaybench.analysis.discontinuity import SEAM_METRICS
from delaybench.analysis.metrics import METRICS_VERSION, Row, score_trace, summarise
from delaybench.bench.evaluation import MAX_EPISODES, Evaluation
from delaybench.bench.evaluator import Evaluator
from delaybench.config import Settings
from delaybench.control.policy import Policy
from delaybench.errors import DelaybenchError
from delaybench.remote.options import RemoteOptions
from delaybench.rig import DT_S

BUILT_IN = content.ROOT / "benchmarks" / "regression.json"
JERK_METRICS = (*SEAM_METRICS, "command_rms_jerk", "measured_rms_jerk")
_ROUNDING = 1e-6  # lets a baseline of exactly zero pass


class Tolerances(Settings):
    """Wide enough for the rounding that differs between machines, and grows through contacts."""

    success_drop: float = Field(default=0.1, ge=0)  # of the success rate
    jerk_rise: float = Field(default=0.2, ge=0)  # as a share of the stored value


class Case(Settings):
    task: str
    policy: str
    method: str = "naive"
    delays: str = "trossen"
    episodes: int = Field(default=50, ge=1, le=MAX_EPISODES)
    seed: int = 0
    execution_horizon: int | None = None
    horizon: int | None = None
    obs: str | None = None
    task_digest: str = ""
    scores: dict[str, float | None] = Field(default_factory=dict)


class Baseline(Settings):
    version: Literal[1] = 1
    metrics_version: int = METRICS_VERSION
    tolerances: Tolerances = Tolerances()
    cases: tuple[Case, ...] = Field(min_length=1)


@dataclass(frozen=True)
class Finding:
    case: str
    metric: str
    baseline: float | None
    measured: float | None
    limit: float | None
    passed: bool


def read_baseline(path: Path) -> Baseline:
    if not path.is_file():
        raise DelaybenchError(
            f"There is no baseline {path}. Store one with --update, --policy and --task, "
            "or check the shipped weights with --baseline reference."
        )
    try:
        return config.parse(Baseline, json.loads(path.read_bytes()), path)
    except ValueError as error:
        raise DelaybenchError(f"{path}: not valid JSON: {error}. Mend that line.") from None


def write_baseline(path: Path, baseline: Baseline) -> None:
    files.write_json(path, baseline.model_dump(mode="json"))


def choose(baseline: Baseline, given: dict[str, Any], *, update: bool) -> dict[int, Case]:
    """The cases that a user's options mean, by their place in the baseline, with those options applied.

    Task, method and delays pick cases. With `update`, a choice that matches none is a new case.
    """

    def differs(case: Case, keys: set[str]) -> bool:
        return any(str(getattr(case, key)).lower() != str(given[key]).lower() for key in keys & given.keys())

    cases = {i: case for i, case in enumerate(baseline.cases) if not differs(case, {"task", "method", "delays"})}
    if update and not cases:
        return {len(baseline.cases): config.parse(Case, given, "options for a new case")}
    if not update and (not cases or any(differs(case, given.keys() - {"policy"}) for case in cases.values())):
        raise DelaybenchError("The baseline pins no such case. Leave out the options, or pin it with --update.")
    return {i: config.parse(Case, case.model_dump() | given, "options") for i, case in cases.items()}


def measure(
    case: Case, *, threads: int = 1, remote: RemoteOptions | None = None, policy: Policy | None = None
) -> tuple[Case, Row]:
    """The case with the scores that it gets now, and their full summary."""
    evaluation = Evaluation(**case.model_dump(exclude={"task_digest", "scores"}), remote=remote)
    evaluator = Evaluator(evaluation, policy, threads)
    batches = (evaluation.episode_ids(part.start, part.stop) for part in evaluator.batches())
    summary = summarise([score_trace(trace, DT_S) for batch in batches for trace in evaluator.run(batch)])
    scores = {name: summary[name] for name in ("success_rate", *JERK_METRICS)}
    scores["error_rate"] = sum(summary["errors"].values()) / case.episodes
    return case.model_copy(update={"scores": scores, "task_digest": evaluator.task.digest()}), summary


def compare(stored: Case, measured: Case, tolerances: Tolerances) -> list[Finding]:
    """A metric that the baseline has, and that can no longer be measured, fails."""
    if stored.task_digest != measured.task_digest:
        raise DelaybenchError(f"The task {stored.task} has changed since the baseline was stored. Run with --update.")
    findings = []
    for metric, now in measured.scores.items():
        before = stored.scores.get(metric)
        if before is None:
            limit, passed = None, True
        elif metric == "success_rate":
            limit = max(before - tolerances.success_drop, 0)
            passed = now is not None and now >= limit - _ROUNDING
        else:
            limit = before * (1 + tolerances.jerk_rise)
            passed = now is not None and now <= limit + _ROUNDING
        findings.append(Finding(f"{stored.task} {stored.method}", metric, before, now, limit, passed))
    return findings
