"""An episode's metrics, and their summary over episodes. docs/reference/metrics.md defines each."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from delaybench.analysis.discontinuity import SEAM_METRICS, SPLICE_METRICS, seam_masks, seam_measures, splice_peaks
from delaybench.analysis.logs.roles import is_arm_joint
from delaybench.analysis.real_time import on_even_clock
from delaybench.analysis.smoothness import Positions, joint_speed, rms_jerk, sparc
from delaybench.analysis.statistics import wilson_interval
from delaybench.analysis.trace import Trace, joint_columns
from delaybench.control.plan import HELD
from delaybench.experiment.outcomes import SUCCESS, UNMARKED

METRICS_VERSION = 1
LATE_MS = 5.0  # a real tick that begins later than this counts as late
FIDELITY, DEPARTURE = FIDELITY_METRICS = "fidelity", "worst_departure"  # which the loop has measured on whole chunks

Row = dict[str, Any]  # fit for JSON; None where a value does not exist

_SUMMED = (
    "ticks",
    "boundaries",
    "requests",
    "late_replies",
    "unused_replies",
    "position_clamps",
    "speed_clamps",
    "late_ticks",
)
_WORST = tuple(f"{name}_worst" for name in SEAM_METRICS)
_AVERAGED = (
    *SEAM_METRICS,
    *(f"{name}_floor" for name in SEAM_METRICS),
    *SPLICE_METRICS,
    "jump_along_travel",
    *FIDELITY_METRICS,
    "command_rms_jerk",
    "command_sparc",
    "measured_rms_jerk",
    "measured_sparc",
    "held_time_s",
    "time_to_success_s",
    "score",
    "best_reward",
    "total_reward",
)


def arm_positions(trace: Mapping[str, np.ndarray], prefix: str) -> np.ndarray:
    """(ticks, arm joints) of the `action` or `state` columns."""
    names, values = joint_columns(trace, prefix)
    return values[:, np.array([is_arm_joint(name) for name in names], bool)]


def _arrays(trace: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return trace["chunk"], arm_positions(trace, "action"), arm_positions(trace, "state")


def score_positions(
    chunk: np.ndarray, commands: Positions, states: Positions, dt_s: float, *, splices: bool = False
) -> Row:
    """The metrics of one episode, with `splices` also over whole splices.

    `commands` and `states` are (ticks, arm joints), and either may have no joints.
    """
    measures = seam_measures(commands, dt_s)
    at_boundary, inside = seam_masks(chunk)
    row: Row = {"ticks": len(chunk), "boundaries": int(at_boundary.sum())}
    for name in SEAM_METRICS:
        row[name] = _mean(measures[name][at_boundary])
        row[f"{name}_floor"] = _mean(measures[name][inside])
        row[f"{name}_worst"] = max(measures[name][at_boundary].tolist(), default=None)
    row["jump_along_travel"] = _mean(measures["jump_along_travel"][at_boundary])
    if splices:
        row |= {name: _mean(peaks) for name, peaks in splice_peaks(measures, at_boundary, dt_s).items()}
    del measures
    return row | _score_over_time(chunk, commands, states, dt_s)


def _score_over_time(chunk: np.ndarray, commands: Positions, states: Positions, dt_s: float) -> Row:
    """The metrics that take the rows to be `dt_s` apart throughout the episode."""
    row: Row = {}
    for source, positions in (("command", commands), ("measured", states)):
        row[f"{source}_rms_jerk"] = rms_jerk(positions, dt_s) if positions.size else None
        row[f"{source}_sparc"] = sparc(joint_speed(positions, dt_s), dt_s)
    row["held_time_s"] = float((chunk == HELD).sum() * dt_s)
    return row


def score_trace(trace: Trace, dt_s: float) -> Row:
    """The outcome and metrics of one episode that the control loop recorded."""
    outcome, chunk = str(trace["outcome"][0]), trace["chunk"]
    answered = np.flatnonzero(np.isfinite(trace["arrival_tick"]))
    waited, prefix = trace["arrival_tick"][answered] - answered, trace["prefix_length"][answered]
    # Reply n is chunk n + 1. One whose turn had not come when the episode ended is not counted as unused.
    had_turn = answered + np.maximum(waited, prefix) < len(chunk)
    unused = had_turn & ~np.isin(np.arange(len(answered)) + 1, chunk)
    real = "late_ms" in trace
    even = on_even_clock(trace, dt_s) if real else trace
    return {
        "episode": int(trace["episode"][0]),
        "success": None if outcome == UNMARKED else outcome == SUCCESS,
        "outcome": outcome,
        "error": str(trace["error"][0]) or None,
        "time_to_success_s": len(even["chunk"]) * dt_s if outcome == SUCCESS else None,
        **(_rewards(trace["reward"]) if "reward" in trace else {}),
        **({"score": float(trace["score"].max())} if "score" in trace else {}),
        **score_positions(*_arrays(trace), dt_s, splices=True),
        **{name: _mean(trace[name][:1][np.isfinite(trace[name][:1])]) for name in FIDELITY_METRICS if name in trace},
        "requests": int(np.isfinite(trace["request_s"]).sum()),
        "late_replies": int(((prefix > 0) & (waited > prefix)).sum()),
        "unused_replies": int(unused.sum()),
        **(_score_over_time(*_arrays(even), dt_s) | _rig_counts(trace) if real else {}),
    }


def _rewards(rewards: np.ndarray) -> Row:
    """Of someone else's environment. A reward that is not finite is left out."""
    finite = rewards[np.isfinite(rewards)]
    return {"best_reward": max(finite.tolist(), default=None), "total_reward": float(finite.sum())}


def _rig_counts(trace: Trace) -> Row:
    """Of an episode on real arms. Clamps count one for each joint at each tick."""
    return {
        "position_clamps": int(trace["position_clamps"].sum()),
        "speed_clamps": int(trace["speed_clamps"].sum()),
        "late_ticks": int((trace["late_ms"] > LATE_MS).sum()),
    }


def roughness(episodes: Sequence[Mapping[str, np.ndarray]], dt_s: float) -> Row:
    """The floors of episodes that have no seams, such as demonstrations, given their `action.*` columns."""
    measures = [seam_measures(arm_positions(episode, "action"), dt_s) for episode in episodes]
    return {f"{name}_floor": _mean([m[name].mean() for m in measures if len(m[name])]) for name in SEAM_METRICS}


def summarise(rows: Sequence[Row]) -> Row:
    """Average each metric over the episodes that have it. Success is summarised where the rows hold it."""
    summary: Row = {"episodes": len(rows)}
    if rows and "success" in rows[0]:
        marks = [row["success"] for row in rows if row["success"] is not None]
        summary |= {
            "successes": sum(marks),
            "success_rate": _mean(marks),
            "success_interval": list(wilson_interval(sum(marks), len(marks))) if marks else None,
            "outcomes": dict(Counter(row["outcome"] for row in rows).most_common()),
            "errors": dict(Counter(row["error"] for row in rows if row["error"]).most_common()),
        }
    for names, reduce in ((_AVERAGED, _mean), (_WORST, max), (_SUMMED, sum)):
        for name in (name for name in names if rows and name in rows[0]):
            values = [row[name] for row in rows if row[name] is not None]
            summary[name] = reduce(values) if values else None
    return summary


def _mean(values: Any) -> float | None:
    return float(np.mean(values)) if len(values) else None
