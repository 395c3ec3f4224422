"""Discontinuity of the commands where chunks meet."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from delaybench.analysis.smoothness import Positions, in_blocks
from delaybench.control.plan import HELD

SEAM_METRICS = ("velocity_discontinuity", "acceleration_discontinuity", "position_jump")
SPLICE_METRICS = ("splice_velocity_discontinuity", "splice_acceleration_discontinuity")
SPLICE_S = 0.5  # after a boundary, which covers the longest built-in fade
_BEFORE, _WINDOW = 3, 6  # the measures at tick b read a[b−3] to a[b+2]


def seam_measures(commands: Positions, dt_s: float) -> dict[str, np.ndarray]:
    """Each measure at the ticks b = 3 … len − 3 of (ticks, joints) commands a.

    velocity_discontinuity      ‖(a[b+1] − a[b]) − (a[b−1] − a[b−2])‖ / Δt
    acceleration_discontinuity  ‖(a[b+2] − 2a[b+1] + a[b]) − (a[b−1] − 2a[b−2] + a[b−3])‖ / Δt²
    position_jump               ‖(a[b] − a[b−1]) − ½((a[b+1] − a[b]) + (a[b−1] − a[b−2]))‖
    jump_along_travel           that jump's signed part along the direction of travel; negative steps back
    """
    whole: dict[str, np.ndarray] = {}
    start = 0
    for block in in_blocks(commands, _WINDOW):
        for name, values in _measures(block, dt_s).items():
            if not start:
                whole[name] = np.empty(max(len(commands) - _WINDOW + 1, 0), values.dtype)
            whole[name][start : start + len(values)] = values
        start += len(values)
    return whole


def _measures(commands: np.ndarray, dt_s: float) -> dict[str, np.ndarray]:
    steps = np.diff(commands, axis=0)
    count = max(len(commands) - _WINDOW + 1, 0)
    earlier, before, across, after, later = (steps[i : i + count] for i in range(_WINDOW - 1))
    travel = (before + after) / 2
    jump = across - travel
    speed = np.linalg.norm(travel, axis=1)
    return {
        "velocity_discontinuity": np.linalg.norm(after - before, axis=1) / dt_s,
        "acceleration_discontinuity": np.linalg.norm((later - after) - (before - earlier), axis=1) / dt_s**2,
        "position_jump": np.linalg.norm(jump, axis=1),
        "jump_along_travel": (jump * travel).sum(axis=1) / np.where(speed > 0, speed, np.inf),
    }


def seam_masks(chunk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the same ticks as `seam_measures`: which are boundaries, and which have all six in one chunk."""
    if len(chunk) < _WINDOW:
        return np.zeros(0, bool), np.zeros(0, bool)
    windows = sliding_window_view(chunk, _WINDOW)
    present = windows[:, _BEFORE]
    return present != windows[:, _BEFORE - 1], (windows == present[:, None]).all(axis=1) & (present != HELD)


def boundary_ticks(chunk: np.ndarray) -> np.ndarray:
    """The ticks of the boundaries that count."""
    return np.flatnonzero(seam_masks(chunk)[0]) + _BEFORE


def splice_peaks(measures: dict[str, np.ndarray], at_boundary: np.ndarray, dt_s: float) -> dict[str, np.ndarray]:
    """For each boundary b, the largest velocity and acceleration discontinuity of `seam_measures` in the whole splice.

    That is at the ticks from b − 2, the first that reads a[b], to `SPLICE_S` after b, or until the next splice.
    """
    boundaries = np.flatnonzero(at_boundary)
    starts = (boundaries - (_WINDOW - _BEFORE - 1)).clip(0)
    stops = np.minimum(boundaries + round(SPLICE_S / dt_s), np.append(starts[1:] - 1, len(at_boundary)))
    spans = list(zip(starts.tolist(), (np.maximum(stops, boundaries) + 1).tolist(), strict=True))
    return {
        name: np.array([measures[name.removeprefix("splice_")][start:stop].max() for start, stop in spans])
        for name in SPLICE_METRICS
    }
