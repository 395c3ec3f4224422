"""The least-squares fit of state(t) = gain × action(t − lag) + offset, with a linearly interpolated shift.

Series are (ticks,) on a regular grid, with NaN where unknown. Lags are in ticks.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, special

from delaybench.analysis.identification.grid import shifted

_BLOCK = 1 << 13  # correlating block by block keeps the cost linear, and in the cache
_MIN_OVERLAP = 0.25  # of the pairs at lag 0; longer lags are not searched


@dataclass(frozen=True)
class Shift:
    ticks: float
    gain: float
    offset: float
    unexplained: float  # the share of the state's variance that is left: 1 − R²

    def predict(self, action: np.ndarray) -> np.ndarray:
        return self.gain * shifted(action, self.ticks) + self.offset


def correlations(action: np.ndarray, state: np.ndarray, reach: int) -> np.ndarray:
    """Pearson's r of state(t) and action(t − k) for k = −reach … reach; NaN where too few pairs are known."""
    size = fft.next_fast_len(min(max(_BLOCK, 8 * reach), len(state) + 2 * reach), real=True)
    block = size - 2 * reach
    count = -(-len(state) // block)

    def spectra(series: np.ndarray, margin: int) -> list[np.ndarray]:
        known = ~np.isnan(series)
        centred = np.where(known, series - series[known].mean(), 0)
        padding = (margin, count * block - len(series) + margin)
        windows = (
            np.lib.stride_tricks.sliding_window_view(np.pad(power, padding), block + 2 * margin)[::block]
            for power in (known.astype(float), centred, centred**2)
        )
        return [fft.rfft(window, size) for window in windows]

    x, y = spectra(action, reach), spectra(state, 0)
    n, sx, sy, sxx, syy, sxy = (
        fft.irfft((x[i] * y[j].conj()).sum(axis=0), size)[2 * reach :: -1]
        for i, j in ((0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (1, 1))
    )
    n = np.where(n > max(_MIN_OVERLAP * n[reach], 2.5), n, np.nan)
    variances = (sxx - sx**2 / n) * (syy - sy**2 / n)
    # Where one side stands still, rounding is all that is left.
    return (sxy - sx * sy / n) / np.sqrt(np.where(variances > 1e-9 * variances[reach], variances, np.nan))


def refine(action: np.ndarray, state: np.ndarray, near: int, reach: int = 2) -> Shift | None:
    """The best shift within `reach` ticks of `near`, with every candidate judged on the same ticks."""
    taps = np.array([*(shifted(action, k) for k in range(near - reach, near + reach + 1)), state])
    taps = taps[:, ~np.isnan(taps.sum(axis=0))]
    if taps.shape[1] < 3:
        return None
    means = taps.mean(axis=1)
    taps -= means[:, None]
    products = np.einsum("it,jt->ij", taps, taps)
    own, next_, cross = np.diag(products)[:-1], np.diag(products, 1)[:-1], products[-1, :-1]
    if not (own > 0).all() or not products[-1, -1] > 0:
        return None
    # Between two taps, the best weights have the closed form of a regression on both.
    first = cross[:-1] * own[1:] - cross[1:] * next_
    second = cross[1:] * own[:-1] - cross[:-1] * next_
    total = first + second
    best_part = np.clip(np.divide(second, total, out=np.zeros_like(total), where=total != 0), 0, 1)
    part = np.array([best_part, np.zeros_like(total), np.ones_like(total)])
    covariance = (1 - part) * cross[:-1] + part * cross[1:]
    variance = (1 - part) ** 2 * own[:-1] + 2 * part * (1 - part) * next_ + part**2 * own[1:]
    explained = covariance**2 / np.maximum(variance, 1e-300) / products[-1, -1]
    at = np.unravel_index(np.argmax(explained), explained.shape)
    tap, gain = int(at[1]), float(covariance[at] / variance[at])
    offset = means[-1] - gain * ((1 - part[at]) * means[tap] + part[at] * means[tap + 1])
    return Shift(near - reach + tap + float(part[at]), gain, float(offset), max(1 - float(explained[at]), 0))


def descend(action: np.ndarray, state: np.ndarray, near: int, reach: int = 2, limit: int = 30) -> Shift | None:
    """`refine`, moved along for as long as the best shift lies at the end of its reach."""
    for _ in range(limit):
        fit = refine(action, state, near, reach)
        if fit is None or abs(fit.ticks - near) < reach:
            break
        near = round(fit.ticks)
    return fit


def half_width(action: np.ndarray, state: np.ndarray, fit: Shift, block: int) -> float:
    """Half the 95% interval of the lag, from a jackknife over up to 40 runs of at least `block` ticks.

    Residuals are far from independent (friction and load last for seconds), so whole runs are left out.
    """
    aligned = shifted(action, fit.ticks)
    slope = shifted(action, fit.ticks + 0.5) - shifted(action, fit.ticks - 0.5)
    known = ~np.isnan(slope + aligned + state)
    aligned, slope, state = aligned[known], slope[known], state[known]
    if len(state) < 12 or slope.std() <= 1e-4 * np.abs(slope).max():
        return np.inf  # on a steady ramp, a lag looks just like an offset
    residual = state - fit.gain * aligned - fit.offset
    terms = np.array([slope / slope.std(), (aligned - aligned.mean()) / aligned.std(), np.ones(len(state))])
    count = int(np.clip(len(state) // block, 6, 40))
    pieces = np.array_split(np.vstack([terms, residual]), count, axis=1)
    products = np.array([np.einsum("it,jt->ij", piece, piece) for piece in pieces])
    total, weights = products.sum(axis=0), products[:, 0, 0]
    others, scale = total - products, abs(fit.gain) * slope.std()
    if np.linalg.cond(total[:3, :3]) > 1e10:
        return np.inf
    if weights.max() > 0.95 * weights.sum() or (np.linalg.cond(others[:, :3, :3]) > 1e12).any():
        # One run holds all the motion, as in a step response: the textbook interval, for AR(1) residuals.
        moving = np.abs(slope) > 0.05 * np.abs(slope).max()
        memory = np.clip((residual[1:] * residual[:-1]).sum() / max(total[3, 3], 1e-300), 0, 0.99)
        noise = max(np.mean(residual**2), np.mean(residual[moving] ** 2))
        inflation = min((1 + memory) / (1 - memory), moving.sum())
        return float(2 * np.sqrt(noise * inflation * np.linalg.inv(total[:3, :3])[0, 0]) / scale)
    lags = np.linalg.solve(others[:, :3, :3], others[:, :3, 3:])[:, 0, 0] / scale
    freedom = max(weights.sum() ** 2 / (weights**2).sum() - 1, 2)  # runs count as far as the joint moves
    return float(special.stdtrit(freedom, 0.975) * np.sqrt((count - 1) * lags.var()))


def velocity_correlation(action: np.ndarray, state: np.ndarray, fit: Shift, stride: int) -> float:
    """Pearson's r of the aligned command's and the state's change over `stride` ticks."""
    predicted = fit.predict(action)
    changes = np.array([predicted[stride:] - predicted[:-stride], state[stride:] - state[:-stride]])
    changes = changes[:, ~np.isnan(changes.sum(axis=0))]
    if changes.shape[1] < 3 or not changes.std(axis=1).all():
        return 0.0
    return float(np.corrcoef(changes)[0, 1])
