"""The change from one log to another."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from delaybench.analysis.diagnosis.score import Score
from delaybench.analysis.discontinuity import SEAM_METRICS
from delaybench.analysis.metrics import Row
from delaybench.analysis.statistics import unpaired_reduction_interval

COMPARED = (*SEAM_METRICS, "command_rms_jerk", "measured_rms_jerk", "held_time_s", "time_to_success_s")
_MIN_EPISODES = 3  # in each log, for an interval


def compare(first: Score, second: Score) -> dict[str, Any]:
    """For each metric, 1 − second / first: positive where the second log is lower."""
    metrics = {}
    for name in COMPARED:
        before, after = first.metrics.get(name), second.metrics.get(name)
        comparable = bool(before) and after is not None
        metrics[name] = {
            "first": before,
            "second": after,
            "reduction": 1 - second.metrics[name] / first.metrics[name] if comparable else None,
            "interval": _interval(first.episodes, second.episodes, name) if comparable else None,
        }
    return {
        "metrics": metrics,
        "causes_gone": [cause for cause in first.causes if cause not in second.causes + second.untested],
        "causes_new": [cause for cause in second.causes if cause not in first.causes + first.untested],
        "notes": differences(first, second),
    }


def differences(first: Score, second: Score | Mapping[str, Any]) -> list[str]:
    """Why the metrics of two logs cannot be compared. The second may be stored JSON."""
    notes = []
    if {name.lower() for name in first["joints"]} != {name.lower() for name in second["joints"]}:
        notes.append("The logs have different joints, so their metrics are not comparable.")
    if not 0.95 < first["fps"] / second["fps"] < 1.05:
        notes.append("The logs have different rates, and every metric depends on the rate.")
    return notes


def _interval(first: list[Row], second: list[Row], name: str) -> list[float] | None:
    """Unpaired, as two logs need not have met the same scenes."""
    samples = [np.array([row[name] for row in rows if row[name] is not None]) for rows in (first, second)]
    if min(map(len, samples)) < _MIN_EPISODES:
        return None
    interval = unpaired_reduction_interval(samples[1], samples[0])
    return list(interval) if interval else None
