"""Whole-episode smoothness, which a filter cannot improve by moving a seam off the boundary."""

import functools
import math

import numpy as np

SPARC_CUTOFF_HZ = 10.0
SPARC_THRESHOLD = 0.05
SPARC_PADDING_DOUBLINGS = 4


def rms_jerk(positions: np.ndarray, dt_s: float) -> float | None:
    """Root mean square of the norm of the third difference of (ticks, joints) positions, over Δt³."""
    if len(positions) < 4:
        return None
    return float(np.sqrt(np.square(np.diff(positions, 3, axis=0)).sum(axis=1).mean()) / dt_s**3)


def sparc(speed: np.ndarray, dt_s: float) -> float | None:
    """Spectral arc length (Balasubramanian et al., 2015) of a speed profile. Nearer zero is smoother."""
    if len(speed) < 3 or not speed.any():
        return None
    size = 2 ** (math.ceil(math.log2(len(speed))) + SPARC_PADDING_DOUBLINGS)
    magnitude = np.abs(np.fft.rfft(speed, size))
    magnitude = magnitude[: _bins_to_cutoff(size, dt_s)] / magnitude.max()
    above = np.flatnonzero(magnitude >= SPARC_THRESHOLD)
    change = np.diff(magnitude[above[0] : above[-1] + 1])
    return -float(np.hypot(1 / len(change), change).sum()) if len(change) else None


@functools.cache
def _bins_to_cutoff(size: int, dt_s: float) -> int:
    return int((np.fft.rfftfreq(size, dt_s) <= SPARC_CUTOFF_HZ).sum())


def joint_speed(positions: np.ndarray, dt_s: float) -> np.ndarray:
    return np.linalg.norm(np.diff(positions, axis=0), axis=1) / dt_s
