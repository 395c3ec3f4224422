"""A log's metrics and diagnoses, and the comparison of two logs."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from delaybench.analysis.diagnosis.causes import Cause, Diagnosis, diagnose, untested
from delaybench.analysis.diagnosis.evidence import gather
from delaybench.analysis.diagnosis.pieces import Motion, prepare
from delaybench.analysis.diagnosis.scores import episode_rows, tick_s
from delaybench.analysis.discontinuity import SEAM_METRICS
from delaybench.analysis.logs.log import LogOptions
from delaybench.analysis.logs.reader import read_log
from delaybench.analysis.metrics import METRICS_VERSION, Row, summarise
from delaybench.analysis.statistics import RESAMPLES

SCORE_VERSION = 1
COMPARED = (*SEAM_METRICS, "command_rms_jerk", "measured_rms_jerk", "held_time_s", "time_to_success_s")
_MIN_EPISODES = 3  # in each log, for an interval


@dataclass(frozen=True)
class Scored:
    motion: Motion
    rows: list[Row]
    summary: Row
    diagnoses: list[Diagnosis]
    untested: list[Cause]
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        return {
            "version": SCORE_VERSION,
            "metrics_version": METRICS_VERSION,
            "source": str(self.motion.log.source),
            "fps": 1 / tick_s(self.motion),
            "joints": self.motion.joints,
            **self.summary,
            "diagnoses": [asdict(diagnosis) for diagnosis in self.diagnoses],
            "untested": self.untested,
            "notes": self.notes,
        }


def score_log(
    path: Path,
    options: LogOptions,
    execution_horizon: int | None = None,
    first_boundary: int | None = None,
) -> Scored:
    motion = prepare(read_log(path, options, needs=("action",)), execution_horizon, first_boundary)
    rows, evidence = episode_rows(motion, as_written=not options.columns), gather(motion)
    limits = untested(evidence)
    hidden = [cause for causes in limits.values() for cause in causes]
    return Scored(motion, rows, summarise(rows), diagnose(evidence), hidden, [*motion.notes, *limits])


def compare(first: Scored, second: Scored) -> dict[str, Any]:
    """For each metric, 1 − second / first: positive where the second log is lower."""
    metrics = {}
    for name in COMPARED:
        before, after = first.summary.get(name), second.summary.get(name)
        comparable = bool(before) and after is not None
        metrics[name] = {
            "first": before,
            "second": after,
            "reduction": 1 - second.summary[name] / first.summary[name] if comparable else None,
            "interval": _interval(first.rows, second.rows, name) if comparable else None,
        }
    causes = [[diagnosis.cause for diagnosis in scored.diagnoses] for scored in (first, second)]
    notes = []
    if {name.lower() for name in first.motion.joints} != {name.lower() for name in second.motion.joints}:
        notes.append("The logs have different joints, so their metrics are not comparable.")
    if not 0.95 < tick_s(first.motion) / tick_s(second.motion) < 1.05:
        notes.append("The logs have different rates, and every metric depends on the rate.")
    return {
        "metrics": metrics,
        "causes_gone": [cause for cause in causes[0] if cause not in causes[1] + second.untested],
        "causes_new": [cause for cause in causes[1] if cause not in causes[0] + first.untested],
        "notes": notes,
    }


def _interval(first: list[Row], second: list[Row], name: str) -> list[float] | None:
    """95%, by resampling each log's episodes on their own: two logs need not have met the same scenes."""
    from scipy.stats import bootstrap

    samples = [np.array([row[name] for row in rows if row[name] is not None]) for rows in (first, second)]
    if min(map(len, samples)) < _MIN_EPISODES:
        return None
    interval = bootstrap(
        samples,
        lambda before, after, axis: 1 - after.mean(axis) / np.maximum(before.mean(axis), 1e-12),
        n_resamples=RESAMPLES,
        batch=200,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return [float(interval.low), float(interval.high)]
