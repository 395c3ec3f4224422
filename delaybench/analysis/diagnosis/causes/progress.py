"""An arm that gets nowhere, which no measure of jerk would notice."""

import numpy as np

from delaybench.analysis.diagnosis.finding import Diagnosis, duration, places
from delaybench.analysis.diagnosis.motion import Motion
from delaybench.analysis.diagnosis.thresholds import THRESHOLDS
from delaybench.analysis.diagnosis.track import norm
from delaybench.analysis.logs.log import Log
from delaybench.control.plan import HELD
from delaybench.experiment.outcomes import SUCCESS


def rests(log: Log) -> bool:
    return all(np.nanmax(v) - np.nanmin(v) < THRESHOLDS.rest_range for v in log.joints("action").values())


def stuck(motion: Motion) -> Diagnosis | None:
    """Episodes that end with a long stay near one pose, and not with success."""
    log, rows, stays_s = motion.log, [], []
    for span, outcome in zip(log.spans(), log.outcomes or [""] * len(log.starts), strict=True):
        at = np.arange(span.start, span.stop, max(round(0.1 / log.dt_s), 1))
        poses = np.array([column[at] for column in motion.rows.columns]).T
        at, poses = (each[~np.isnan(poses).any(axis=1) & (motion.chunk[at] != HELD)] for each in (at, poses))
        if outcome == SUCCESS or len(at) < 20:
            continue
        # For each second, a high quantile: a stroke to and fro is motion, and one jump is none.
        away = np.quantile(norm(poses - np.median(poses[-50:], axis=0))[len(at) % 10 :].reshape(-1, 10), 0.7, axis=1)
        far = np.flatnonzero(away > max(THRESHOLDS.stuck_reach * away.max(), THRESHOLDS.small_range))
        first = at[min(len(at) % 10 + 10 * (far.max(initial=-1) + 1), len(at) - 1)]
        stay_s = (at[-1] - first) * log.dt_s
        if stay_s >= max(THRESHOLDS.stuck_s, THRESHOLDS.stuck_share * (span.stop - span.start) * log.dt_s):
            rows.append(first)
            stays_s.append(stay_s)
    if not rows or rests(log):
        return None
    how_many = f" in {len(rows)} of {len(log.starts)} episodes" * (len(log.starts) > 1)
    return Diagnosis(
        cause="stuck",
        title="The arm gets nowhere",
        size=f"for {duration(max(stays_s))}",
        evidence=f"For up to the last {duration(max(stays_s))}{how_many}, commands are sent but stay near one pose.",
        advice=(
            "If the task was not done by then, the policy is stuck, as at a pose where the demonstrations rest. "
            "Execute more of each chunk, give the policy a history, or cut the rests out of the demonstrations."
        ),
        figures={"count": len(rows), "longest_s": max(stays_s)},
        where=places(log, np.array(rows), np.array(stays_s)),
    )
