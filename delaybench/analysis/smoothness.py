"""Whole-episode smoothness, which a filter cannot improve by moving a jump off the chunk boundary."""

import bisect
import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

SPARC_CUTOFF_HZ = 10.0
SPARC_THRESHOLD = 0.05
SPARC_PADDING_DOUBLINGS = 4
_BLOCK = 8192  # ticks that are worked on at once, so that a long log needs little more memory than it fills


@dataclass(frozen=True)
class SideBySide:
    """Stands for (ticks, joints) positions. Only the ticks that are asked for are copied out of the columns."""

    columns: Sequence[np.ndarray]

    def __len__(self) -> int:
        return len(self.columns[0])

    def __getitem__(self, ticks: slice) -> np.ndarray:
        return np.array([column[ticks] for column in self.columns]).T

    @property
    def size(self) -> int:
        return len(self) * len(self.columns)


Positions = np.ndarray | SideBySide


def in_blocks(positions: Positions, window: int) -> Iterator[np.ndarray]:
    """Blocks that overlap so that each run of `window` ticks is in exactly one."""
    starts = range(0, max(len(positions) - window + 1, 1), _BLOCK)
    return (positions[start : start + _BLOCK + window - 1] for start in starts)


def rms_jerk(positions: Positions, dt_s: float) -> float | None:
    """Root mean square of the norm of the third difference of (ticks, joints) positions, over Δt³."""
    if len(positions) < 4:
        return None
    squares = [np.square(np.diff(block, 3, axis=0)).sum(axis=1) for block in in_blocks(positions, 4)]
    return float(np.sqrt(np.concatenate(squares).mean()) / dt_s**3)


def sparc(speed: np.ndarray, dt_s: float) -> float | None:
    """Spectral arc length (Balasubramanian et al., 2015) of a speed profile. Nearer zero is smoother."""
    if len(speed) > _BLOCK:
        parts = [sparc(part, dt_s) for part in np.array_split(speed, math.ceil(len(speed) / _BLOCK))]
        return float(np.mean(known)) if (known := [each for each in parts if each is not None]) else None
    if len(speed) < 3 or not speed.any():
        return None
    size = 2 ** (math.ceil(math.log2(len(speed))) + SPARC_PADDING_DOUBLINGS)
    bins = _bins_to_cutoff(size, dt_s)
    magnitude = np.abs(np.fft.rfft(speed, size)[:bins])
    magnitude /= magnitude.max()
    above = np.flatnonzero(magnitude >= SPARC_THRESHOLD)
    change = np.diff(magnitude[above[0] : above[-1] + 1])
    return -float(np.hypot(1 / len(change), change, out=change).sum()) if len(change) else None


@functools.lru_cache(maxsize=64)
def _bins_to_cutoff(size: int, dt_s: float) -> int:
    return bisect.bisect_right(range(size // 2 + 1), SPARC_CUTOFF_HZ, key=lambda i: i * (1.0 / (size * dt_s)))


def joint_speed(positions: Positions, dt_s: float) -> np.ndarray:
    return np.concatenate([np.linalg.norm(np.diff(block, axis=0), axis=1) for block in in_blocks(positions, 2)]) / dt_s
