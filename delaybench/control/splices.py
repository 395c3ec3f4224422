"""The plain splices: old plan + new chunk → plan."""

from dataclasses import dataclass

import numpy as np

from delaybench.control.easing import minimum_jerk
from delaybench.control.parts import Arrival, Splice, setting


class Switch(Splice):
    """Jumps to the new chunk: on arrival, or after the prefix where there is one."""

    def join(self, arrival: Arrival) -> np.ndarray:
        channels = self.context.channels
        if not (channels.integrates and (skipped := arrival.start - arrival.origin)):
            return arrival.coming
        # Velocities and deltas are sent as they are, with no jump to make up for those that were skipped.
        return arrival.coming + channels.integrated * (self.plan.at(arrival.start - 1) - arrival.chunk[skipped - 1])


@dataclass(kw_only=True)
class Blend(Splice):
    """Mixes old and new in a fixed ratio, as far as they overlap or for `window_s`."""

    old_weight: float = setting(0.3, high=1)
    window_s: float | None = setting(None)
    grippers: bool = True  # whether they are mixed too

    def join(self, arrival: Arrival) -> np.ndarray:
        coming = arrival.coming.copy()
        overlap = min(self.plan.remaining(arrival.start), len(coming))
        if self.window_s is not None:
            overlap = min(overlap, self.context.ticks(self.window_s))
        weights = self.old_weight * (self.grippers | ~self.context.channels.grippers)
        coming[:overlap] += weights * (self.plan.commands(arrival.start, overlap) - coming[:overlap])
        return coming


@dataclass(kw_only=True)
class Fade(Splice):
    """Cross-fades from the old plan over `fade_s`."""

    fade_s: float = setting(0.47)
    shape: str = setting("minimum-jerk", among=("minimum-jerk", "linear"))

    def join(self, arrival: Arrival) -> np.ndarray:
        coming = arrival.coming.copy()
        ticks = min(self.context.ticks(self.fade_s), len(coming)) if arrival.number else 0
        along = np.arange(1, ticks + 1)[:, None] / (ticks + 1)
        old_share = 1 - (along if self.shape == "linear" else minimum_jerk(along))
        coming[:ticks] += old_share * (self.plan.commands(arrival.start, ticks) - coming[:ticks])
        return coming


def ensemble_weights(covered: np.ndarray, decay: float) -> np.ndarray:
    """For (predictions, ticks) `covered`, oldest first: weights ∝ exp(−decay·i) over those that cover each tick."""
    weights = covered * np.exp(-decay * (covered.cumsum(axis=0) - 1).clip(0))
    return weights / weights.sum(axis=0)


@dataclass(kw_only=True)
class Ensemble(Splice):
    """ACT's temporal ensembling (arXiv:2304.13705): averages every chunk's prediction for a tick."""

    decay: float = setting(0.01, low=-1, high=1)  # ACT's m

    def reset(self) -> None:
        self._arrivals: list[Arrival] = []

    def join(self, arrival: Arrival) -> np.ndarray:
        self._arrivals = [old for old in self._arrivals if old.origin + len(old.chunk) > arrival.start] + [arrival]
        predictions = np.zeros((len(self._arrivals), *arrival.coming.shape))
        covered = np.zeros(predictions.shape[:2], bool)
        for row, old in enumerate(self._arrivals):
            rest = old.chunk[max(arrival.start - old.origin, 0) :][: covered.shape[1]]
            predictions[row, : len(rest)], covered[row, : len(rest)] = rest, True
        return (ensemble_weights(covered, self.decay)[:, :, None] * predictions).sum(axis=0)
