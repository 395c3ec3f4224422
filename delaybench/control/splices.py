"""The plain splices: old plan + new chunk → plan."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from delaybench.control.easing import minimum_jerk
from delaybench.control.parts import Arrival, Splice, setting


class RowSplice(Splice):
    """Joins the policy's own rows: velocities and deltas as they are, and not their sums."""

    @abstractmethod
    def mix(self, arrival: Arrival) -> np.ndarray:
        """As `join`, for such rows."""

    def join(self, arrival: Arrival) -> np.ndarray:
        channels = self.context.channels
        if not channels.integrates:
            return self.mix(arrival)
        last = self.plan.at(arrival.start - 1)
        rows = self.mix(replace(arrival, chunk=self._rows(np.vstack([last, arrival.chunk]))))
        return np.where(channels.integrated, last + rows.cumsum(axis=0), rows)

    def planned(self, start: int, count: int) -> np.ndarray:
        """(count, joints) the old plan as such rows."""
        return self._rows(self.plan.commands(start - 1, count + 1))

    def _rows(self, positions: np.ndarray) -> np.ndarray:
        return positions[1:] - self.context.channels.integrated * positions[:-1]


class Switch(RowSplice):
    """Jumps to the new chunk: on arrival, or after the prefix where there is one."""

    def mix(self, arrival: Arrival) -> np.ndarray:
        return arrival.coming


@dataclass(kw_only=True)
class Blend(RowSplice):
    """Mixes old and new in a fixed ratio, as far as they overlap or for `window_s`."""

    old_weight: float = setting(0.3, high=1)
    window_s: float | None = setting(None)
    grippers: bool = True  # whether they are mixed too

    def mix(self, arrival: Arrival) -> np.ndarray:
        coming = arrival.coming.copy()
        overlap = min(self.plan.remaining(arrival.start), len(coming))
        if self.window_s is not None:
            overlap = min(overlap, self.context.ticks(self.window_s))
        weights = self.old_weight * (self.grippers | ~self.context.channels.grippers)
        coming[:overlap] += weights * (self.planned(arrival.start, overlap) - coming[:overlap])
        return coming


@dataclass(kw_only=True)
class Fade(RowSplice):
    """Cross-fades from the old plan over `fade_s`."""

    fade_s: float = setting(0.47)
    shape: str = setting("minimum-jerk", among=("minimum-jerk", "linear"))

    def mix(self, arrival: Arrival) -> np.ndarray:
        coming = arrival.coming.copy()
        ticks = min(self.context.ticks(self.fade_s), len(coming)) if arrival.number else 0
        along = np.arange(1, ticks + 1)[:, None] / (ticks + 1)
        old_share = 1 - (along if self.shape == "linear" else minimum_jerk(along))
        coming[:ticks] += old_share * (self.planned(arrival.start, ticks) - coming[:ticks])
        return coming


def ensemble_weights(covered: np.ndarray, decay: float) -> np.ndarray:
    """For (predictions, ticks) `covered`, oldest first: weights ∝ exp(−decay·i) over those that cover each tick."""
    weights = covered * np.exp(-decay * (covered.cumsum(axis=0) - 1).clip(0))
    return weights / weights.sum(axis=0)


@dataclass(kw_only=True)
class Ensemble(RowSplice):
    """ACT's temporal ensembling (arXiv:2304.13705): averages every chunk's prediction for a tick."""

    decay: float = setting(0.01, low=-1, high=1)  # ACT's m

    def reset(self) -> None:
        self._arrivals: list[Arrival] = []

    def mix(self, arrival: Arrival) -> np.ndarray:
        self._arrivals = [old for old in self._arrivals if old.origin + len(old.chunk) > arrival.start] + [arrival]
        predictions = np.zeros((len(self._arrivals), *arrival.coming.shape))
        covered = np.zeros(predictions.shape[:2], bool)
        for row, old in enumerate(self._arrivals):
            rest = old.chunk[max(arrival.start - old.origin, 0) :][: covered.shape[1]]
            predictions[row, : len(rest)], covered[row, : len(rest)] = rest, True
        return (ensemble_weights(covered, self.decay)[:, :, None] * predictions).sum(axis=0)
