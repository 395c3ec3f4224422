"""Discontinuity of the commands where chunks meet."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from delaybench.analysis.smoothness import in_blocks
from delaybench.control.plan import HELD

SEAM_METRICS = ("velocity_discontinuity", "acceleration_discontinuity", "position_jump")
_BEFORE, _WINDOW = 3, 6  # the measures at tick b read a[b−3] to a[b+2]


def seam_measures(commands: np.ndarray, dt_s: float) -> dict[str, np.ndarray]:
    """Each measure at the ticks b = 3 … len − 3 of (ticks, joints) commands a.

    velocity_discontinuity      ‖(a[b+1] − a[b]) − (a[b−1] − a[b−2])‖ / Δt
    acceleration_discontinuity  ‖(a[b+2] − 2a[b+1] + a[b]) − (a[b−1] − 2a[b−2] + a[b−3])‖ / Δt²
    position_jump               ‖(a[b] − a[b−1]) − ½((a[b+1] − a[b]) + (a[b−1] − a[b−2]))‖
    jump_along_travel           that jump's signed part along the direction of travel; negative steps back
    """
    blocks = [_measures(block, dt_s) for block in in_blocks(commands, _WINDOW)]
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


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
