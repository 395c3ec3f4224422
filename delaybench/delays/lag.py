"""Mechanical delay. As in Trossen's driver, each command starts a linear ramp to its goal:

    setpoint(t) = Σ_k (a[k] − a[k−1]) · clip((t − kΔt − dead_k) / (Δt + 2·lowpass), 0, 1)

With no dead time and no low-pass, the setpoint reaches a[k] a tick later. Both terms add their own length to the
lag of a tick log. A longer ramp is a moving average, whose delay is the same at every frequency, so the lag that is
read back does not depend on how the arm moves.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from delaybench import seeding
from delaybench.delays.ahead import Ahead
from delaybench.delays.profile import Mechanical
from delaybench.delays.quantity import max_ms, mean_ms, quantile_ms
from delaybench.seeding import EpisodeId


class Lag:
    """A row for each episode. It adds what the profile's lag has above `own_lag_ms`."""

    def __init__(self, mechanical: Mechanical, size: int, joints: int, dt_s: float, own_lag_ms: float) -> None:
        self._lag_ms, self._mean_lag_ms, self._dt_s = mechanical.lag_ms, mean_ms(mechanical.lag_ms), dt_s
        remainder_s = max(self._mean_lag_ms - own_lag_ms, 0) / 1000
        self._ramp_s = dt_s + 2 * mechanical.lowpass_share * remainder_s
        self._dead_s = (1 - mechanical.lowpass_share) * remainder_s
        # Dead time cannot be negative. Where a draw would be, all jitter shrinks, so that the mean holds.
        deepest_s = (self._mean_lag_ms - float(quantile_ms(self._lag_ms, 1e-9))) / 1000
        self._jitter_scale = min(1.0, self._dead_s / deepest_s) if deepest_s > 1e-9 else 1.0
        longest_s = self._dead_s + (max_ms(self._lag_ms) - self._mean_lag_ms) / 1000 + self._ramp_s
        under_way = math.ceil(longest_s / dt_s) + 1

        self._period_ticks = mechanical.jitter_period_s / dt_s
        self._keys, self._starts = np.zeros(size, np.uint64), Ahead(self._drawn_starts_s, (size,))
        self._goal = np.zeros((size, joints))
        self._moves = np.zeros((size, under_way, joints))  # a[k] − a[k−1], in a ring
        self._start_s = np.zeros((size, under_way))

    def reset(self, rows: np.ndarray, episodes: Sequence[EpisodeId], joints: np.ndarray) -> None:
        self._keys[rows] = seeding.stream_keys(episodes, "mechanical")
        self._goal[rows], self._moves[rows], self._start_s[rows] = joints, 0, -1.0
        self._starts.reset(rows)

    def command(self, rows: np.ndarray, ticks: np.ndarray, goal: np.ndarray) -> None:
        """Start the ramps to (rows, joints) `goal`."""
        slot = ticks % self._moves.shape[1]
        start_s = np.maximum(self._starts.at(rows, ticks), self._start_s[rows, slot - 1])  # none overtakes
        self._start_s[rows, slot], self._moves[rows, slot] = start_s, goal - self._goal[rows]
        self._goal[rows] = goal

    def done(self, rows: np.ndarray, times_s: np.ndarray) -> np.ndarray:
        """(rows, n, ramps): the share of each ramp that is done at the (rows, n) `times_s`."""
        shares = (times_s[:, :, None] - self._start_s[rows][:, None]) / self._ramp_s
        return np.minimum(np.maximum(shares, 0.0, out=shares), 1.0, out=shares)

    def setpoints(self, rows: np.ndarray, done: np.ndarray) -> np.ndarray:
        """(rows, n, joints)."""
        setpoints = (done - 1.0) @ self._moves[rows]
        setpoints += self._goal[rows][:, None]
        return setpoints

    def _drawn_starts_s(self, rows: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        lag_ms = quantile_ms(self._lag_ms, self._draws(self._keys[rows, None], ticks))
        return ticks * self._dt_s + self._dead_s + self._jitter_scale * (lag_ms - self._mean_lag_ms) / 1000

    def _draws(self, keys: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        """Uniform at every tick, and turning smoothly from one period's draw to the next."""
        if self._period_ticks <= 1:
            return seeding.uniform(keys, ticks)
        period, part = np.divmod(ticks / self._period_ticks, 1)
        last, coming = ndtri(seeding.uniform(keys, np.stack([period, period + 1])))
        turn = np.pi / 2 * part**2 * (3 - 2 * part)
        return ndtr(np.cos(turn) * last + np.sin(turn) * coming)
