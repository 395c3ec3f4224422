"""The splice of `smooth`: the path with the least jerk that goes on from the commands sent and keeps near the chunk.

For each joint it minimises ‖x − chunk‖² + λ‖Δ³x‖², with the last three commands held fixed. So position, velocity
and acceleration are continuous where chunks meet, and noise inside a chunk goes. The future is known, so nothing is
delayed. λ stands for a cut-off frequency, which rises for a joint whose real motion is faster than that.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from delaybench.control.easing import minimum_jerk
from delaybench.control.parts import Arrival, Splice, setting

_PAST = 3
_CUTOFF_STEPS = np.array([0.75, 1, 1.5, 2.25, 3.4, 5])  # those that a joint may have. The first is for a change of plan
_LEAST_CYCLES = 0.5  # of the cut-off in a chunk: a slower path would follow the noise in its curvature
_HIGHEST = 0.3  # of the rate
_MEMORY_S = 2.0  # of the chunks' spectrum
_ROUNDING = 1e-20  # of a chunk's power: less than that is not motion
_MOST_OVERSHOOT = 0.2  # of the range that the chunks have covered
_COMPARED_S, _DOUBT = 0.5, 0.2  # of the old plan, and of its mean square gap from the new chunk


@dataclass(frozen=True)
class _Bank:
    """The solution for chunks of H entries, at each of K cut-offs."""

    analysis: np.ndarray  # (H, H) a chunk → its modes, from slow to fast
    synthesis: np.ndarray  # (3 + H, H) and back, with three ticks before it
    gains: np.ndarray  # (H, K) of each mode
    returns: np.ndarray  # (3, H, K) how a gap at each of the last three commands dies away
    measures: np.ndarray  # (K + 1, H) modes' powers → the motion that each cut-off loses, and all motion


@functools.lru_cache(maxsize=16)
def _bank(horizon: int, lowest: float) -> _Bank:
    """`lowest` is in cycles a tick."""
    stiffness = (2 * np.sin(np.pi * np.minimum(lowest * _CUTOFF_STEPS, _HIGHEST))) ** -6  # λ
    _, singular, modes = np.linalg.svd(np.diff(np.eye(horizon), 3, axis=0))
    roughness, modes = np.r_[np.zeros(3), singular[::-1] ** 2], modes[::-1].copy()
    modes[:3] = np.linalg.qr(np.vander(np.linspace(-1, 1, horizon), 3, increasing=True))[0].T
    gains = 1 / (1 + roughness[:, None] * stiffness)
    before = np.array([[10.0, -15, 6], [6, -8, 3], [3, -3, 1]]) @ modes.T[:3]  # on the parabola through the first three

    # Noise, steps and spikes all fall off with frequency no faster than 1/f². Only what exceeds that is motion.
    fast = np.arange(horizon) >= 0.6 * horizon
    shape = np.r_[np.zeros(3), roughness[3:] ** (-1 / 3)]
    lost = np.square(1 - gains.T)
    lost -= np.outer(lost @ shape, fast / shape[fast].sum())
    moved = np.arange(horizon) > 0
    returns = np.stack([_returns(horizon, own) for own in stiffness], axis=2)
    return _Bank(modes, np.vstack([before, modes.T]), gains, returns, np.vstack([lost, moved]))


def _returns(ticks: int, stiffness: float) -> np.ndarray:
    """(3, ticks). Without a chunk to follow, x = λΔ⁶x, whose three decaying solutions are powers of `roots`."""
    halves = 1 + stiffness ** (-1 / 3) * np.exp(2j * np.pi * np.arange(3) / 3) / 2
    roots = halves - np.sqrt(halves**2 - 1)
    powers = np.where(np.abs(roots) < 1, roots, 1 / roots)[:, None] ** np.arange(_PAST + ticks)
    return np.linalg.solve(powers[:, :_PAST], powers[:, _PAST:]).real


@functools.lru_cache(maxsize=256)
def _fading(ticks: int) -> np.ndarray:
    """(ticks, 1) from 1 to nearly 0."""
    return 1 - minimum_jerk(np.arange(ticks)[:, None] / ticks)


@dataclass(kw_only=True)
class Smooth(Splice):
    cutoff_hz: float = setting(1.4, low=0.05)  # the usual one
    tolerance: float = setting(0.1, high=1)  # the share of a joint's motion that it may lose, beyond noise
    old_weight: float = setting(0.3, high=1)  # of the old plan at first, which damps chunks that take turns to disagree

    watches = True

    def reset(self) -> None:
        self._motion: np.ndarray | float = 0.0
        self._tick = 0
        self._lowest = self._highest = self.plan.commands(-1, 1)[0].copy()  # of the starting pose and every chunk

    def join(self, arrival: Arrival) -> np.ndarray:
        context, chunk, skipped = self.context, arrival.chunk, arrival.start - arrival.origin
        count, horizon = len(arrival.coming), max(context.horizon, _PAST + 1)
        bank = _bank(horizon, max(self.cutoff_hz * context.dt_s, _LEAST_CYCLES / horizon))
        if len(chunk) < horizon:  # go on at the last speed, so that one bank serves every length
            step = chunk[-1] - chunk[max(len(chunk) - 2, 0)]
            chunk = np.vstack([chunk, chunk[-1] + np.arange(1, horizon - len(chunk) + 1)[:, None] * step])
        # Counted from the last command, so that a joint which rests stays where it is to the last bit.
        past = self.plan.commands(arrival.start - _PAST, _PAST)
        chunk = chunk - past[-1]
        overlap = min(self.plan.remaining(arrival.start), count)
        gaps = self.plan.commands(arrival.start, overlap) - past[-1] - chunk[skipped : skipped + overlap]
        cutoffs = self._cutoffs(bank, bank.analysis @ chunk, gaps[: context.ticks(_COMPARED_S)], arrival.start)
        if context.agreement.is_multimodal:  # the mean of two choices is neither
            cutoffs = np.maximum(cutoffs - 2, 0)
        elif overlap:
            shift = self.old_weight * _fading(overlap) * gaps
            chunk[skipped : skipped + overlap] += shift
            chunk[:skipped] += shift[0]
        modes = bank.analysis @ chunk
        path = bank.synthesis[skipped : _PAST + skipped + count] @ (modes * bank.gains[:, cutoffs])
        gaps = past - past[-1] - path[:_PAST]
        joined = past[-1] + path[_PAST:] + (bank.returns[:, :count, cutoffs] * gaps[:, None]).sum(axis=0)
        return context.channels.with_grippers(self._fenced(joined, arrival.chunk), arrival.coming, past[-1])

    def _fenced(self, joined: np.ndarray, chunk: np.ndarray) -> np.ndarray:
        """A step near the end of a short chunk can be carried on as a speed. This bounds how far."""
        self._lowest = np.minimum(self._lowest, chunk.min(axis=0))
        self._highest = np.maximum(self._highest, chunk.max(axis=0))
        margin = _MOST_OVERSHOOT * (self._highest - self._lowest)
        return np.minimum(np.maximum(joined, self._lowest - margin), self._highest + margin)

    def _cutoffs(self, bank: _Bank, modes: np.ndarray, gaps: np.ndarray, tick: int) -> np.ndarray:
        """(joints,) for each the lowest that keeps its motion, given its (n, joints) `gaps` from the old plan."""
        kept, self._tick = math.exp((self._tick - tick) * self.context.dt_s / _MEMORY_S), tick
        powers = np.square(modes)
        measured = bank.measures @ powers
        # Detail that is finer than the policy agrees with itself is not worth keeping.
        doubt = _DOUBT * len(modes) / max(len(gaps), 1) * np.einsum("ij,ij->j", gaps, gaps)
        measured[-1] = np.maximum(self.tolerance**2 * measured[-1], doubt) + _ROUNDING * powers[0]
        self._motion = motion = kept * self._motion + measured
        return 1 + (motion[1:-2] > motion[-1]).sum(axis=0)
