"""Takes out of a fit what bends it without being lag. Each step acts only where the data calls for it."""

import numpy as np

from delaybench.analysis.identification import shift
from delaybench.analysis.identification.grid import Grid, extent, shifted
from delaybench.analysis.identification.shift import Shift
from delaybench.analysis.identification.split import liveliest

CLEAN = 0.005  # a fit that leaves less of the state's variance than this
_MIN_MOVING_TICKS = 30


def without_openings(
    action: np.ndarray, state: np.ndarray, fit: Shift, grid: Grid, notes: list[str]
) -> tuple[Shift, np.ndarray]:
    """Leave out the ticks in which a follower that starts far from its leader is still catching up."""
    left_out, kept = 0, state
    for _ in range(3):  # the first fit is bent by the very ticks that are looked for
        error = np.abs(state - fit.predict(action))
        usual = np.nanquantile(error, 0.8)
        openings = []
        for stretch in grid.stretches:
            ticks = stretch.start + np.flatnonzero(~np.isnan(error[stretch][: round(5 / grid.dt_s)]))
            if len(ticks) and error[ticks[0]] > max(5 * usual, 0.03 * extent(state[stretch])):
                openings.append(ticks[: np.argmax(error[ticks] <= usual)])
        if sum(map(len, openings)) in (0, left_out):
            break
        trial = state.copy()
        trial[np.concatenate(openings)] = np.nan
        if (refit := shift.descend(action, trial, round(fit.ticks))) is None:
            break
        fit, kept, left_out = refit, trial, sum(map(len, openings))
    if left_out * grid.dt_s >= 0.2:
        notes.append(f"{left_out * grid.dt_s:.1f} s in which it caught up at an episode's start were left out")
    return fit, kept


def without_stalls(
    action: np.ndarray, state: np.ndarray, fit: Shift, dt_s: float, notes: list[str]
) -> tuple[Shift, np.ndarray]:
    """Leave out the ticks in which it stands against an object or a limit, if they are what spoils the fit."""
    if fit.unexplained < CLEAN:
        return fit, state
    stride = max(round(0.07 / dt_s), 1)
    change = np.minimum(np.abs(state - shifted(state, stride)), np.abs(state - shifted(state, -stride)))
    moving = np.where(change > 0.15 * np.nanquantile(change, 0.98), state, np.nan)
    refit = shift.descend(action, moving, round(fit.ticks)) if np.isfinite(moving).sum() >= _MIN_MOVING_TICKS else None
    if refit is None or refit.unexplained > 0.05 * fit.unexplained:
        return fit, state
    error = np.abs(state - refit.predict(action))
    stalled = np.isnan(moving) & (error > 4 * np.sqrt(np.nanmean(np.square(error + 0 * moving))))
    if stalled.any():
        notes.append(f"{stalled.sum() * dt_s:.1f} s in which it stood against an object or a limit were left out")
    return refit, np.where(stalled, np.nan, state)


def without_blur(action: np.ndarray, state: np.ndarray, fit: Shift) -> tuple[Shift, np.ndarray]:
    """The fit against the command as smoothed by the follower, and that command.

    Smoothing that reaches equally far back and ahead is no lag, but it bends a plain fit in two ways. Short
    episodes that start at rest and end in motion read short. And commands with jumps draw the fit to half a
    tick, where interpolation smooths them most.
    """
    if fit.unexplained < 1e-6:
        return fit, action
    reaches = np.unique(np.linspace(0, max(fit.ticks - 1, 2), 8).round().astype(int))
    part, its_state = liveliest(action, state)  # enough to learn the smoothing from
    taps = np.array([_moving_average(part, reach) for reach in reaches])
    plain = found = shift.refine(part, its_state, round(fit.ticks))
    if plain is None or found is None:
        return fit, action
    for _ in range(4):
        terms = np.array([*(shifted(tap, found.ticks) for tap in taps), its_state])
        terms = terms[:, ~np.isnan(terms.sum(axis=0))]
        if terms.shape[1] < max(0.5 * np.isfinite(its_state + part).sum(), _MIN_MOVING_TICKS):
            return fit, action
        terms -= terms.mean(axis=1, keepdims=True)
        products = np.einsum("it,jt->ij", terms, terms)
        weights = np.linalg.lstsq(products[:-1, :-1], products[-1, :-1])[0]
        refit = shift.refine(np.einsum("i,it->t", weights, taps), its_state, round(found.ticks))
        if refit is None or refit.unexplained > 0.5 * plain.unexplained:
            return fit, action
        found, moved = refit, abs(refit.ticks - found.ticks)
        if moved < 0.01:
            break
    smoothed = np.zeros(len(action))
    for weight, reach in zip(weights, reaches, strict=True):
        smoothed += weight * _moving_average(action, reach)
    whole = shift.refine(smoothed, state, round(found.ticks))
    return (whole, smoothed) if whole is not None and whole.unexplained < fit.unexplained else (fit, action)


def _moving_average(series: np.ndarray, reach: int) -> np.ndarray:
    """Over `reach` ticks to either side; NaN if any of them is."""
    width, unknown, centre = 2 * reach + 1, np.isnan(series), np.nanmean(series)
    sums, holes = (np.r_[0, np.cumsum(part)] for part in (np.where(unknown, 0, series - centre), unknown))
    means = np.where(holes[width:] > holes[:-width], np.nan, (sums[width:] - sums[:-width]) / width + centre)
    return np.pad(means, reach, constant_values=np.nan)
