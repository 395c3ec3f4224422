"""The follower's lag behind its commands: for each joint, and overall."""

from dataclasses import dataclass

import numpy as np

from delaybench.analysis.identification.grid import Grid, extent
from delaybench.analysis.identification.joint import JointLag, measure_joint, refusal, spacing_ticks
from delaybench.analysis.logs.log import Log
from delaybench.analysis.logs.roles import Role

_EQUALLY_SURE_MS = 5.0  # intervals narrower than this weigh about the same


@dataclass(frozen=True, kw_only=True)
class Mechanical:
    joints: dict[str, JointLag]
    joints_used: tuple[str, ...] = ()  # for the overall lag
    lag_ms: float | None = None
    interval_ms: tuple[float, float] | None = None
    dead_time_ms: float | None = None
    lowpass_ms: float | None = None
    reason: str | None = None  # why there is no overall lag
    notes: tuple[str, ...] = ()


def paired_joints(log: Log) -> dict[str, tuple[np.ndarray | None, np.ndarray | None]]:
    """Each channel's action and state columns."""
    return {name: (log.columns.get(f"action.{name}"), log.columns.get(f"state.{name}")) for name in log.roles}


def measure_lag(log: Log) -> Mechanical:
    if log.is_unrolled:
        return Mechanical(joints={}, reason="a lag needs the command and the state at every tick, and not at each call")
    if log.looks_like:
        return Mechanical(
            joints={}, reason=f"the commands seem to be {log.looks_like}; pass --actions {log.looks_like}"
        )
    grid, pairs = Grid(log, spacing_ticks(log.dt_s)), paired_joints(log)
    arm = [name for name in pairs if log.roles[name] == "joint"]
    widest = max((extent(values) for name, values in log.group("action").items() if name in arm), default=0.0)
    joints = {}
    for name, (action, state) in pairs.items():
        if (role := log.roles[name]) in ("velocity", "effort", "counter"):
            joints[name] = refusal("not_a_position", f"{'an' if role == 'effort' else 'a'} {role}, not a position")
        elif action is None or state is None:
            missing = "action" if action is None else "state"
            joints[name] = refusal("unmatched", f"the log has no {missing}.{name}; map it with --column")
        else:
            least_speed = (0.02 if name in arm else 0.002) * log.is_trace  # rad/s or m/s
            joints[name] = measure_joint(grid, action, state, widest if name in arm else 0.0, least_speed)
    is_scripted = log.is_trace and "first_latency_ms" not in log.columns  # a rig's excitation
    return _overall(joints, log.roles, closed_loop="chunk" in log.columns and not is_scripted)


def _overall(joints: dict[str, JointLag], roles: dict[str, Role], closed_loop: bool) -> Mechanical:
    """The median over arm joints, weighted by how sure each is. Other channels count only if no joint does."""
    measured = {name: joint for name, joint in joints.items() if joint.status == "measured"}
    if not measured:
        reason = "no joint could be measured" if joints else "no log of commands and states was given"
        return Mechanical(joints=joints, reason=reason)
    notes = []
    names = [name for name in measured if roles[name] == "joint"]
    if not names:
        names = list(measured)
        notes.append("Only grippers or fingers could be measured, and they often lag otherwise than the arm.")
    used = [measured[name] for name in names]
    if closed_loop:
        notes.append(
            "The commands come from a policy. If it reacts to the state, the lag can be biased; "
            "teleoperated or scripted motion is safer."
        )
    lags = np.array([joint.lag_ms for joint in used], float)
    lows, highs = np.array([joint.interval_ms for joint in used], float).T
    weights = 1 / ((highs - lows) / 2 + _EQUALLY_SURE_MS)
    lag_ms = _weighted_median(lags, weights)

    parts = np.array([(joint.dead_time_ms, joint.lowpass_ms) for joint in used], float)
    has_parts = ~np.isnan(parts[:, 0])
    dead_time_ms = lowpass_ms = None
    if weights[has_parts].sum() >= weights.sum() / 2:
        dead_time_ms, lowpass_ms = (_weighted_median(part, weights[has_parts]) for part in parts[has_parts].T)
    return Mechanical(
        joints=joints,
        joints_used=tuple(names),
        lag_ms=lag_ms,
        interval_ms=(min(_weighted_median(lows, weights), lag_ms), max(_weighted_median(highs, weights), lag_ms)),
        dead_time_ms=dead_time_ms,
        lowpass_ms=lowpass_ms,
        notes=tuple(notes),
    )


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    """Interpolated between neighbours, so that a small change of weight cannot make it jump."""
    order = np.argsort(values)
    centres = np.cumsum(weights[order]) - weights[order] / 2
    return round(float(np.interp(weights.sum() / 2, centres, values[order])), 2)
