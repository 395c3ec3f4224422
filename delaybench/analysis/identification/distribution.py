"""Measured durations, as a profile's weighted discrete distribution."""

import numpy as np

from delaybench.delays.quantity import Discrete, Quantity

# Bins narrow towards the slow tail, which is what empties a queue of commands.
_EDGES = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])


def discrete(samples_ms: np.ndarray) -> Quantity:
    """Few distinct values are kept as they are. Many are binned by quantile, which keeps their mean."""
    samples_ms = np.sort(samples_ms)
    values, counts = np.unique(samples_ms.round(1), return_counts=True)
    if len(values) > len(_EDGES) + 1:
        # A gap wider than the rest of the spread also ends a bin, so that two modes are not averaged.
        gaps = np.flatnonzero(np.diff(samples_ms) > 0.25 * np.ptp(samples_ms)) + 1
        bins = np.split(samples_ms, np.union1d((_EDGES * len(samples_ms)).astype(int), gaps))
        means, sizes = zip(*((round(part.mean(), 1), len(part)) for part in bins if len(part)), strict=True)
        values, where = np.unique(means, return_inverse=True)
        counts = np.bincount(where, sizes)
    if len(values) == 1:
        return float(values[0])
    weights = [float(f"{weight:.4g}") for weight in counts / counts.sum()]
    return Discrete(values=tuple(values.tolist()), weights=tuple(weights))


def summary(samples_ms: np.ndarray) -> dict[str, float]:
    figures = (*np.percentile(samples_ms, [5, 50, 95]), samples_ms.max())
    names = ("p5_ms", "p50_ms", "p95_ms", "max_ms")
    return {name: round(float(value), 2) for name, value in zip(names, figures, strict=True)}
