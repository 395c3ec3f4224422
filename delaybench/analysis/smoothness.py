"""Whole-episode smoothness, which a filter cannot improve by moving a seam off the boundary."""

import bisect
import functools
import math

import numpy as np

SPARC_CUTOFF_HZ = 10.0
SPARC_THRESHOLD = 0.05
SPARC_PADDING_DOUBLINGS = 4
_BLOCK = 8192  # ticks that are worked on at once, so that a long log needs little more memory than it fills


def in_blocks(positions: np.ndarray, window: int) -> list[np.ndarray]:
    """Views that overlap so that each run of `window` ticks is in exactly one."""
    starts = range(0, max(len(positions) - window + 1, 1), _BLOCK)
    return [positions[start : start + _BLOCK + window - 1] for start in starts]


def rms_jerk(positions: np.ndarray, dt_s: float) -> float | None:
    """Root mean square of the norm of the third difference of (ticks, joints) positions, over Δt³."""
    if len(positions) < 4:
        return None
    squares = [np.square(np.diff(block, 3, axis=0)).sum(axis=1) for block in in_blocks(positions, 4)]
    return float(np.sqrt(np.concatenate(squares).mean()) / dt_s**3)


def sparc(speed: np.ndarray, dt_s: float) -> float | None:
    """Spectral arc length (Balasubramanian et al., 2015) of a speed profile. Nearer zero is smoother."""
    if len(speed) < 3 or not speed.any():
        return None
    size = 2 ** (math.ceil(math.log2(len(speed))) + SPARC_PADDING_DOUBLINGS)
    bins = _bins_to_cutoff(size, dt_s)
    magnitude = np.abs(np.fft.rfft(speed, size)[:bins]) if len(speed) <= _BLOCK else _long_spectrum(speed, size, bins)
    magnitude /= magnitude.max()
    above = np.flatnonzero(magnitude >= SPARC_THRESHOLD)
    change = np.diff(magnitude[above[0] : above[-1] + 1])
    return -float(np.hypot(1 / len(change), change, out=change).sum()) if len(change) else None


@functools.lru_cache(maxsize=64)
def _bins_to_cutoff(size: int, dt_s: float) -> int:
    return bisect.bisect_right(range(size // 2 + 1), SPARC_CUTOFF_HZ, key=lambda i: i * (1.0 / (size * dt_s)))


def _long_spectrum(speed: np.ndarray, size: int, bins: int) -> np.ndarray:
    """The padded spectrum as far as it can reach the threshold, from transforms that are not padded.

    Bin 16q + r of the padded transform is bin q of the plain one of the speed, shifted down by r sixteenths of a bin.
    """
    pad = 2**SPARC_PADDING_DOUBLINGS
    coarse = np.abs(np.fft.rfft(speed, 2 * size // pad))[: 2 * bins // pad + 2]
    reach = np.flatnonzero(coarse >= SPARC_THRESHOLD / 2 * coarse[0])[-1] // 2 + 8
    del coarse
    magnitude = np.empty((min(reach, bins // pad + 1), pad))
    shifted, turn = speed.astype(complex), np.exp(-2j * np.pi / size * np.arange(len(speed)))
    for shift in range(pad // 2 + 1):
        spectrum = np.fft.fft(shifted, size // pad)
        magnitude[:, shift] = np.abs(spectrum[: len(magnitude)])
        if 0 < shift < pad // 2:  # the spectrum of a real signal is symmetric
            magnitude[:, pad - shift] = np.abs(spectrum[: -len(magnitude) - 1 : -1])
        shifted *= turn
        del spectrum
    return magnitude.ravel()[:bins]


def joint_speed(positions: np.ndarray, dt_s: float) -> np.ndarray:
    return np.concatenate([np.linalg.norm(np.diff(block, axis=0), axis=1) for block in in_blocks(positions, 2)]) / dt_s
