"""One joint's lag, or the reason why it cannot be known."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from delaybench.analysis.identification import cleaning, shift, split
from delaybench.analysis.identification.grid import Grid, extent, shifted
from delaybench.analysis.identification.shift import Shift

MAX_LAG_S = 2.0
SEARCH_S = 2.2  # either way, so that 2 s is not at the edge and swapped columns are noticed
MIN_DURATION_S, MIN_ROWS = 1.5, 30

_MAX_UNEXPLAINED = 0.3
_MIN_VELOCITY_CORRELATION = 0.3  # in recordings of real arms, parked joints reach 0.23 and usable ones 0.4
_MIN_SENSOR_STEPS = 12
_MIN_RANGE_SHARE = 0.02  # of the widest-moving arm joint's
_COPIED_SHARE = 0.9
_BLOCK_S = 2.0
_LEAST_SPEED = 0.01  # for each second at its fastest, as a share of the joint's extent over all episodes

Status = Literal[
    "measured",
    "idle",
    "nearly_idle",
    "copied",
    "edge_of_window",
    "state_leads",
    "too_little_data",
    "poor_fit",
    "not_a_position",
    "unmatched",
]


@dataclass(frozen=True, kw_only=True)
class JointLag:
    """Unless the status is "measured", every number is None and `reason` says why."""

    lag_ms: float | None = None
    interval_ms: tuple[float, float] | None = None  # 95%
    dead_time_ms: float | None = None
    lowpass_ms: float | None = None  # the time constant of a first-order lag
    gain: float | None = None
    offset: float | None = None
    r_squared: float | None = None
    status: Status = "measured"
    reason: str | None = None
    notes: tuple[str, ...] = ()


def refusal(status: Status, reason: str) -> JointLag:
    return JointLag(status=status, reason=reason)


def search_ticks(dt_s: float) -> int:
    return int(np.ceil(SEARCH_S / dt_s)) + 1


def spacing_ticks(dt_s: float) -> int:
    return search_ticks(dt_s) + 4


def measure_joint(
    grid: Grid, logged_action: np.ndarray, logged_state: np.ndarray, widest: float, least_speed: float
) -> JointLag:
    """From the log's own (rows,) columns. `widest` is the largest extent among comparable joints.

    `least_speed`, for each second, is 0 unless the log's units are known.
    """
    action, state, dt_s = grid.resample(logged_action), grid.resample(logged_state), grid.dt_s
    rows = int((~np.isnan(action + state)).sum())
    if rows < max(MIN_ROWS, MIN_DURATION_S / dt_s):
        return refusal(
            "too_little_data",
            f"too little data: {rows * dt_s:.1f} s in {rows} usable rows, where {MIN_DURATION_S} s and "
            f"{MIN_ROWS} rows are the least",
        )
    if not np.nan_to_num(np.abs(np.diff(action)) > 1e-9 * np.abs(action[1:])).any():
        return refusal("idle", "idle: its command never changes")
    if reason := _copied(logged_action, logged_state):
        return refusal("copied", reason)
    if not extent(state):
        return refusal("idle", "idle: its state never changes, although its command does")
    # A dither can fit cleanly, and wrongly.
    if np.nanmax(np.abs(np.diff(state))) / dt_s < max(least_speed, _LEAST_SPEED * extent(state)):
        return refusal("nearly_idle", "nearly idle: it barely moves within any episode")

    small = _small_motion(logged_action, logged_state, widest)
    fit, edge, notes = _search(action, state, dt_s)
    if fit is not None and not edge:
        fit, state = cleaning.without_openings(action, state, fit, grid, notes)
        fit, state = cleaning.without_stalls(action, state, fit, dt_s, notes)
    if fit is None or (small and fit.unexplained > cleaning.CLEAN):  # a clean fit needs no wide motion
        return refusal("nearly_idle", f"nearly idle: {small or 'it moves too seldom'}")
    return _judge(action, state, fit, edge, dt_s, notes)


def _judge(action: np.ndarray, state: np.ndarray, fit: Shift, edge: int, dt_s: float, notes: list[str]) -> JointLag:
    """`edge` is the longest lag searched, in ticks, if the best fit lies there; else 0."""
    tick_ms = 1000 * dt_s
    if fit.unexplained > _MAX_UNEXPLAINED:
        return refusal(
            "poor_fit",
            f"poor fit: at best, the command explains {1 - fit.unexplained:.0%} of the state's variance"
            + (", and that at the edge of the search window" if edge else ""),
        )
    # Sensor noise hides the velocity of a slow joint from tick to tick; a close fit earns a longer look.
    stride = max(round((0.2 if fit.unexplained < 0.05 else 1 / 30) / dt_s), 1)
    if (agreement := shift.velocity_correlation(action, state, fit, stride)) < _MIN_VELOCITY_CORRELATION:
        return refusal("nearly_idle", f"nearly idle: its velocity hardly follows the command's (r = {agreement:.2f})")
    if agreement < min(4 / np.sqrt(np.isfinite(action + state).sum() / stride), 0.8):
        return refusal("too_little_data", "too little data to tell so loose a fit from chance")
    if edge or abs(fit.ticks) >= search_ticks(dt_s) - 1:
        return refusal(
            "edge_of_window",
            f"the best fit lies at the edge of the search window ({min(abs(edge * dt_s) or 9, MAX_LAG_S):.2g} s): "
            "the lag is longer, or the episodes are too short for it",
        )
    sharp, smoothed = cleaning.without_blur(action, state, fit)
    lag_ms = sharp.ticks * tick_ms
    half_ms = max(shift.half_width(smoothed, state, sharp, round(_BLOCK_S / dt_s)), 0.01) * tick_ms
    without_friction = split.lag_without_friction(action, state, fit)
    has_friction = without_friction is not None and (fit.ticks - without_friction) * tick_ms > max(20, lag_ms / 4)
    if half_ms > max(0.6 * abs(lag_ms), tick_ms):
        return refusal(
            "too_little_data",
            "too little data: its moves are too few or too slow to fix the lag"
            + (f" better than ±{half_ms:.0f} ms" if np.isfinite(half_ms) else "")
            + (", and friction passes for lag" if has_friction else ""),
        )
    if fit.unexplained < 1e-11 and min(abs(fit.ticks), abs(fit.ticks - 1)) < 1e-3:
        return refusal("copied", "the state is copied from the action, in other units")
    if lag_ms + half_ms < 0:
        return refusal("state_leads", f"the state leads the command by {-lag_ms:.0f} ms: are the columns swapped?")
    if has_friction:
        notes.append("it trails by a fixed distance, so friction or load passes for part of the lag")
    if fit.gain < 0:
        notes.append("the state's sign is opposite to the command's")
    parts = split.split_lag(action, state, fit, spacing_ticks(dt_s))
    return JointLag(
        lag_ms=round(max(lag_ms, 0), 2),
        interval_ms=(round(max(lag_ms - half_ms, 0), 2), round(lag_ms + half_ms, 2)),
        dead_time_ms=None if parts is None else round(parts.dead_ticks * tick_ms, 1),
        lowpass_ms=None if parts is None else round(parts.lowpass_ticks * tick_ms, 1),
        gain=fit.gain,
        offset=fit.offset,
        r_squared=round(1 - fit.unexplained, 6),
        notes=tuple(notes),
    )


def _copied(action: np.ndarray, state: np.ndarray) -> str | None:
    moves = np.abs(action - shifted(action, 1))
    tolerance = 3e-7 * np.abs(action)  # float32
    for rows, column in ((0, "state[t]"), (1, "state[t+1]"), (-1, "state[t−1]")):
        error = np.abs(action - shifted(state, -rows))
        telling = (moves > 10 * tolerance) & ~np.isnan(error)
        if telling.sum() >= 3 and (error <= tolerance)[telling].mean() >= _COPIED_SHARE:
            return f"the state is copied from the action, or the reverse: action[t] equals {column} exactly"
    return None


def _small_motion(action: np.ndarray, state: np.ndarray, widest: float) -> str | None:
    steps = np.abs(np.diff(state[~np.isnan(state)]))
    if (count := extent(state) / steps[steps > 0].min()) < _MIN_SENSOR_STEPS:
        return f"it spans only {count:.0f} steps of its sensor"
    if extent(action) < _MIN_RANGE_SHARE * widest:
        return f"it moves {extent(action) / widest:.1%} as far as the widest-moving joint"
    return None


def _search(action: np.ndarray, state: np.ndarray, dt_s: float) -> tuple[Shift | None, int, list[str]]:
    """The best fit in the window; the edge, if it lies there; and notes."""
    reach = search_ticks(dt_s)
    r = np.pad(np.abs(shift.correlations(action, state, reach)), 1, constant_values=np.nan)
    strength = np.nan_to_num(r, nan=-1)
    peaks = np.flatnonzero((strength[1:-1] > strength[:-2]) & (strength[1:-1] >= strength[2:])) + 1
    peaks = peaks[strength[peaks] > strength.max() - 0.05]
    nearest = peaks[np.argsort(np.abs(peaks - reach - 1))[:8]]
    found = []
    for peak in np.union1d(nearest, peaks[strength[peaks] == strength.max()]):
        near, at_edge = int(peak) - reach - 1, bool(np.isnan(r[peak - 1] + r[peak + 1]))
        if fit := (shift.refine if at_edge else shift.descend)(action, state, near, 1 if at_edge else 2):
            found.append((fit, (near or 1) if at_edge else 0))
    if not found:
        return None, 0, []
    # A motion that repeats fits equally well a period later, and with the opposite sign half a period later.
    least = min(fit.unexplained for fit, _ in found)
    ties = [pair for pair in found if pair[0].unexplained <= 1.5 * least + 1e-4]
    fit, edge = min(ties, key=lambda pair: (pair[0].gain < 0, abs(pair[0].ticks) * (3 if pair[0].ticks < 0 else 1)))
    others = [other.ticks for other, _ in ties if other.gain * fit.gain > 0 and other.ticks > fit.ticks + 4]
    note = f"the motion repeats, so {1000 * dt_s * min(others, default=0):.0f} ms fits as well; the shorter is given"
    return fit, edge, [note] if others else []
