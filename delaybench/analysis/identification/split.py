"""Splits a lag into dead time and a first-order low-pass, and tells friction from both."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_banded

from delaybench.analysis.identification.grid import shifted
from delaybench.analysis.identification.shift import Shift, descend

_MAX_TICKS = 10_000  # of the liveliest part of a long log; more adds nothing to the split
_SHARES = np.linspace(0, 1.2, 13)  # time constants tried, over the lag; least squares reads a low-pass short
_AS_GOOD = 1.15  # a fit that leaves no more than this times the best one's error cannot be ruled out
_ROUNDING = 1e-7  # of the state's variance


@dataclass(frozen=True)
class Split:
    dead_ticks: float
    lowpass_ticks: float  # the time constant


def liveliest(action: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if len(action) <= _MAX_TICKS:
        return action, state
    travel = np.cumsum(np.nan_to_num(np.abs(np.diff(action, prepend=action[0])) + 0 * state))
    start = int(np.argmax(travel[_MAX_TICKS:] - travel[:-_MAX_TICKS]))
    return action[start : start + _MAX_TICKS], state[start : start + _MAX_TICKS]


def lowpass(series: np.ndarray, ticks: float) -> np.ndarray:
    """A first-order lag's exact response to the straight lines between samples; it starts at rest."""
    if ticks <= 0:
        return series
    pole = np.exp(-1 / ticks)
    fed = np.convolve(series - series[0], [1 - ticks * (1 - pole), ticks * (1 - pole) - pole])[:-1]
    # y[k] − pole·y[k−1] = fed[k]. scipy.signal would do this too, but takes a second to import.
    return solve_banded((1, 0), np.outer([1, -pole], np.ones(len(fed))), fed) + series[0]


def split_lag(action: np.ndarray, state: np.ndarray, fit: Shift, stretches_apart: int) -> Split | None:
    """None where time constants far apart fit about equally well. Stretches lie that many NaNs apart."""
    action, state = liveliest(action, state)
    known = np.flatnonzero(~np.isnan(action))
    if len(known) < 10 or fit.ticks <= 0:
        return None
    # Before a stretch, the filter is fed its first command. Its memory of that guess must fade.
    filled = action[known[np.minimum(np.searchsorted(known, np.arange(len(action))), len(known) - 1)]]
    memory = min(round(3 * fit.ticks) + 2, stretches_apart)
    state = state + 0 * shifted(action, memory) + 0 * shifted(action, -2)

    def attempt(share: float) -> tuple[float, float]:
        constant = share * fit.ticks
        found = descend(lowpass(filled, constant), state, round(fit.ticks - constant), limit=4)
        return (np.inf, 0.0) if found is None else (found.unexplained + _ROUNDING, found.ticks)

    errors = np.array([attempt(share)[0] for share in _SHARES])
    plausible = _SHARES[errors <= _AS_GOOD * errors.min()]
    if not np.isfinite(errors.min()) or np.ptp(plausible) > 0.45:
        return None
    finer = np.maximum(_SHARES[np.argmin(errors)] + np.linspace(-0.08, 0.08, 9), 0)
    (_, dead_ticks), share = min((attempt(share), share) for share in finer)
    return Split(max(dead_ticks, 0.0), float(share * fit.ticks))


def lag_without_friction(action: np.ndarray, state: np.ndarray, fit: Shift) -> float | None:
    """The lag, to first order, once the joint may also trail by a fixed distance in its direction of travel.

    None unless that explains much of what the plain fit leaves.
    """
    action, state = liveliest(action, state)
    slope = shifted(action, fit.ticks - 0.5) - shifted(action, fit.ticks + 0.5)
    known = ~np.isnan(slope + state)
    aligned, slope, state = shifted(action, fit.ticks)[known], slope[known], state[known]
    if len(state) < 10 or not slope.any():
        return None
    moving = np.abs(slope) > 0.1 * np.sqrt(np.mean(slope**2))
    direction = np.sign(slope)[np.maximum.accumulate(np.where(moving, np.arange(len(slope)), 0))]
    terms = np.array([slope, aligned - aligned.mean(), direction, np.ones(len(state))]).T
    weights = np.linalg.lstsq(terms, state)[0]
    if np.var(state - terms @ weights) > 0.7 * np.var(state - fit.gain * aligned) or weights[2] * fit.gain > 0:
        return None
    return float(fit.ticks - weights[0] / weights[1])
