"""Intervals at 95%. Episodes, never boundaries, are the unit that is resampled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

RESAMPLES = 2000
Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Reduction:
    """1 − method / baseline, as a share: positive where the method's value is lower."""

    value: float
    low: float
    high: float
    pairs: int


def wilson_interval(successes: float, trials: float) -> tuple[float, float]:
    """The counts may be effective ones, and so not whole."""
    centre = (successes + Z**2 / 2) / (trials + Z**2)
    half = Z * math.sqrt(successes * max(trials - successes, 0) / trials + Z**2 / 4) / (trials + Z**2)
    return centre - half if successes else 0.0, centre + half if successes < trials else 1.0


def paired_reduction(method: Sequence[float | None], baseline: Sequence[float | None]) -> Reduction | None:
    """The reduction of the mean, with a paired percentile bootstrap over episodes that have both values."""
    from scipy.stats import bootstrap

    pairs = np.array([pair for pair in zip(method, baseline, strict=True) if None not in pair], float)
    if len(pairs) < 2 or not pairs[:, 1].any():
        return None

    def reduction(ours: np.ndarray, theirs: np.ndarray, axis: int = -1) -> np.ndarray:
        return 1 - ours.mean(axis) / np.maximum(theirs.mean(axis), 1e-12)

    interval = bootstrap(
        tuple(pairs.T),
        reduction,
        paired=True,
        n_resamples=RESAMPLES,
        batch=200,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return Reduction(float(reduction(*pairs.T)), float(interval.low), float(interval.high), len(pairs))


def mcnemar_p(first: Sequence[bool], second: Sequence[bool]) -> float:
    """The exact two-sided p-value that two methods succeed equally often on the same episodes."""
    from scipy.stats import binomtest

    differing = [a for a, b in zip(first, second, strict=True) if a != b]
    return float(binomtest(sum(differing), len(differing)).pvalue) if differing else 1.0
