"""The regression check: pinned episodes against a stored baseline."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from delaybench import config, content, files
from delaybench.analysis.metrics import FIDELITY, METRICS_VERSION, Row, score_trace, summarise
from delaybench.analysis.trace import Trace
from delaybench.bench.check_scores import (
    ARM_SPEED,
    GRIPPER_JERK,
    INFERENCE,
    JERK_METRICS,
    ByJoint,
    means,
    motion_scores,
    time_policy,
)
from delaybench.bench.evaluation import MAX_EPISODES, Evaluation
from delaybench.bench.policies import checkpoint_path
from delaybench.bench.resolve import resolve
from delaybench.bench.simulated import SimulatedExperiment
from delaybench.bench.testbeds import TROSSEN
from delaybench.bench.watch import require_answers
from delaybench.config import Settings
from delaybench.control.policy import Policy
from delaybench.envs.options import EnvOptions
from delaybench.errors import DelaybenchError
from delaybench.methods.loading import method_trained_for
from delaybench.pages.tables import number
from delaybench.pages.words import less_or_more
from delaybench.remote.options import RemoteOptions

BUILT_IN = content.ROOT / "benchmarks" / "regression.json"
COLUMNS = ("case", "metric", "baseline", "now", "limit", "")
REWARD = "best_reward"
_ROUNDING = 1e-6  # lets a baseline of exactly zero pass
_STILL_RAD_S = 1e-3  # an arm that is slower stands still, and cannot be said to slow down


class Tolerances(Settings):
    """Wide enough for the rounding that differs between machines, and grows through contacts."""

    success_drop: float = Field(default=0.1, ge=0)  # of the success rate
    fidelity_drop: float = Field(default=0.1, ge=0)  # of the share of the agreed motion that is delivered
    jerk_rise: float = Field(default=0.2, ge=0)  # as a share of the stored value, as are the others
    reward_drop: float = Field(default=0.2, ge=0)  # of the best reward, in someone else's environment
    speed_drop: float = Field(default=0.3, ge=0)  # of the arms' mean speed
    inference_rise: float = Field(default=0.5, ge=0)  # of the time for one request, which may rise by a tick more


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
    env: EnvOptions | None = None
    dt_s: float = Field(default=TROSSEN.dt_s, gt=0)
    task_digest: str = ""
    rules_version: int = 1  # under which the scores were stored
    scores: dict[str, float | None] = Field(default_factory=dict)
    joints: ByJoint = Field(default_factory=dict)  # to say where a score has changed
    yardstick_ms: float | None = Field(default=None, gt=0)  # how slow the machine was; see `time_policy`

    @property
    def label(self) -> str:
        return ", ".join(Path(name).name for name in (self.task, self.policy, self.method, self.delays))


class Baseline(Settings):
    version: Literal[1, 2] = 2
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
    joint: str | None = None  # of a failure: the one that changed most, with its own two values
    joint_baseline: float | None = None
    joint_measured: float | None = None

    def cells(self) -> list[str]:
        verdict = "WORSE" if not self.passed else "not stored" if self.baseline is None else "ok"
        return [self.case, self.metric, *map(number, (self.baseline, self.measured, self.limit)), verdict]

    def in_words(self) -> str:
        if self.measured is None:
            return f"{self.metric} can no longer be measured."
        words = f"{self.metric} went {_change(self.baseline, self.measured)}; the limit is {number(self.limit)}."
        if self.joint and self.joint_baseline is None:
            return f"{words} It is largest at {self.joint}."
        if self.joint and self.joint_measured is not None:
            return f"{words} It changed most at {self.joint}, {_change(self.joint_baseline, self.joint_measured)}."
        return words


def _change(before: float | None, now: float) -> str:
    share = f" ({less_or_more(1 - now / before)})" if before and before > _ROUNDING else ""
    return f"from {number(before)} to {number(now)}{share}"


@dataclass(frozen=True)
class Measurement:
    case: Case  # with the scores that it gets now
    errors: dict[str, int]  # message → episodes
    worst: dict[tuple[str, str], tuple[float, Trace]]  # (metric, joint) → how bad its worst episode is, and that one


def read_baseline(path: Path) -> Baseline:
    if not path.is_file():
        raise DelaybenchError(
            f"There is no baseline {path}. Store one with --update, --policy and --task, "
            "or check the shipped weights with --baseline reference."
        )
    try:
        return config.parse(Baseline, json.loads(path.read_bytes()), path)
    except ValueError as error:
        raise DelaybenchError(f"{path}: not valid JSON: {error}. Fix that line.") from None


def write_baseline(path: Path, baseline: Baseline) -> None:
    files.write_json(path, baseline.model_dump(mode="json"))


def choose(cases: tuple[Case, ...], given: dict[str, Any], *, update: bool) -> dict[int, Case]:
    """The cases that a user's options mean, by their place in the baseline, with those options applied.

    Task, method and delays pick cases. With `update`, a choice that matches none is a new case.
    """

    def matching(wanted: dict[str, Any], *keys: str) -> dict[int, Case]:
        asked = {key: str(wanted[key]).lower() for key in keys if key in wanted}
        return {i: c for i, c in enumerate(cases) if all(str(getattr(c, k)).lower() == v for k, v in asked.items())}

    picked = matching(given, "task", "method", "delays")
    if not update and (not picked or picked != matching(given, *given.keys() - {"policy"})):
        raise DelaybenchError("The baseline pins no such case. Leave out the options, or pin it with --update.")
    if update and "policy" in given:
        if same := matching(given, "task", "method", "delays", "policy"):
            picked = same
        elif "task" in given:
            given = {"method": method_trained_for(checkpoint_path(given["policy"]))} | given
            picked = matching(given, "task", "method", "delays")
        if len(policies := sorted({case.policy for case in picked.values()})) > 1:
            raise DelaybenchError(
                f"These cases pin several policies ({', '.join(policies)}), and --policy would replace them all. "
                "Choose among them with --task, --method and --delays."
            )
        for case in [] if same else picked.values():
            logging.getLogger(__name__).info("%s: %s takes the place of its policy.", case.label, given["policy"])
    if not picked:
        return {len(cases): config.parse(Case, given, "options for a new case")}
    return {i: config.parse(Case, case.model_dump() | given, "options") for i, case in picked.items()}


def measure(
    case: Case, *, threads: int = 1, remote: RemoteOptions | None = None, policy: Policy | None = None
) -> Measurement:
    pinned = case.model_dump(
        exclude={"env", "dt_s", "task_digest", "rules_version", "scores", "joints", "yardstick_ms"}
    )
    experiment = SimulatedExperiment(resolve(Evaluation(**pinned, env=case.env, remote=remote), policy), threads)
    rows: list[Row] = []
    motions, worst = [], dict[tuple[str, str], tuple[float, Trace]]()
    for part in experiment.batches():
        for trace in experiment.run(experiment.options.episode_ids(part.start, part.stop)):
            rows.append(score_trace(trace, experiment.dt_s))
            motions.append(motion_scores(trace, experiment.dt_s))
            for metric, values in motions[-1][1].items():
                for joint, value in values.items():
                    own = (-value if metric == ARM_SPEED else value, trace)
                    worst[metric, joint] = max(worst.get((metric, joint), own), own, key=lambda pair: pair[0])
        require_answers(case.policy, rows)
    summary, whole = summarise(rows), means(overall for overall, _ in motions)
    scores = {name: summary[name] for name in ("success_rate", REWARD, FIDELITY, *JERK_METRICS) if name in summary}
    scores |= {name: whole.get(name) for name in (GRIPPER_JERK, ARM_SPEED)}
    scores["error_rate"] = sum(summary["errors"].values()) / case.episodes
    assert experiment.watched.answered is not None
    scores[INFERENCE], yardstick_ms = time_policy(experiment.watched, experiment.watched.answered)
    metrics = dict.fromkeys(metric for metric, _ in worst)
    joints = {metric: means(by_joint.get(metric, {}) for _, by_joint in motions) for metric in metrics}
    now = {
        "scores": scores,
        "dt_s": experiment.dt_s,
        "rules_version": experiment.rules.version,
        "joints": joints,
        "yardstick_ms": yardstick_ms,
        "task_digest": experiment.testbed.conditions().get("task_digest"),
    }
    return Measurement(case.model_copy(update=now), summary["errors"], worst)


def compare(stored: Case, measured: Case, tolerances: Tolerances) -> list[Finding]:
    """A metric that the baseline has, and that can no longer be measured, fails."""
    if stored.task_digest != measured.task_digest:
        raise DelaybenchError(f"The task {stored.task} has changed since the baseline was stored. Run with --update.")
    findings = []
    for metric, now in measured.scores.items():
        before = stored.scores.get(metric)
        limit = None if before is None else _limit(metric, before, stored, measured, tolerances)
        sign = -1 if metric in ("success_rate", REWARD, FIDELITY, ARM_SPEED) else 1  # of a change for the worse
        passed = limit is None or (now is not None and sign * (now - limit) <= _ROUNDING)
        old, new = stored.joints.get(metric, {}), {} if passed else measured.joints.get(metric, {})
        joint = max(((sign * (value - old.get(name, 0)), name) for name, value in new.items()), default=(0, ""))[1]
        where = (joint or None, old.get(joint), new.get(joint))
        findings.append(Finding(stored.label, metric, before, now, limit, passed, *where))
    if stored.rules_version != measured.rules_version and (worse := [f for f in findings if not f.passed]):
        raise DelaybenchError(
            f"{stored.label}: {worse[0].in_words()} This may be no regression: an earlier delaybench stored the "
            "baseline, and the rules of simulation have changed since. "
            "Run `delaybench check --update` with the policy that you trust, and check against that."
        )
    return findings


def _limit(metric: str, before: float, stored: Case, measured: Case, tolerances: Tolerances) -> float:
    if metric == "success_rate":
        return max(before - tolerances.success_drop, 0)
    if metric == FIDELITY:
        return max(before - tolerances.fidelity_drop, 0)
    if metric == REWARD:
        return before - tolerances.reward_drop * abs(before)
    if metric == ARM_SPEED:
        return max(before * (1 - tolerances.speed_drop) - _STILL_RAD_S, 0)
    if metric == INFERENCE:
        # A faster machine tightens nothing, since a server or a GPU gains nothing from it.
        slower = max((measured.yardstick_ms or 0) / (stored.yardstick_ms or float("inf")), 1)
        return slower * (before * (1 + tolerances.inference_rise) + 1000 * measured.dt_s)
    return before * (1 + tolerances.jerk_rise)
