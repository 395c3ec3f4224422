"""How much of the motion on which successive chunks agree is delivered. docs/reference/metrics.md defines it.

In each window, the *fine motion* of a path is what is left once its best cubic is taken out. For that of the newest
chunk n, the chunk before it p and the commands c, with p and c each at the shift in time that fits n best:

    agreed = ⟨p, n⟩ within 0 and ‖n‖²,  delivered = ⟨c, n⟩ within 0 and agreed,  fidelity = Σ delivered / Σ agreed

Where no earlier chunk reaches, all of n counts as agreed, so a method that asks seldom is excused nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_WINDOW_S = 2 / 3  # or half a chunk, if that is less
_LEAST_ROWS = 6  # of a window: two more than a cubic fits
_SAMPLES_HZ = 30
_APART_S = 0.2  # by which two chunks may time the same motion differently
_LATE_S = 0.1  # by which the commands may trail a chunk
_EARLY_S = 0.5  # or lead it, as they should on an arm that lags
_PLACES = 3
_ROUNDING = 1e-6  # of the largest position: finer motion is none


class Answer(NamedTuple):
    arrival: int  # the first tick that could use it
    origin: int  # the tick that its row 0 was asked for
    rows: np.ndarray  # (H, joints) positions


class Fidelity(NamedTuple):
    """Each is NaN where it cannot be told."""

    share: float = np.nan
    worst_departure: float = np.nan  # the farthest that the commands pass from a point on which chunks agree
    agreed: float = 0.0  # the energy of which `share` is a part, to pool stretches by
    worst_places: tuple[tuple[int, float], ...] = ()  # a tick and its departure, for a few that lie apart


def fidelity(answers: Sequence[Answer], commands: np.ndarray, dt_s: float) -> Fidelity:
    """Of one episode's (ticks, joints) `commands`, and its `answers` in the order of their arrival."""
    if not (answers and commands.size):
        return Fidelity()
    horizon = max(len(answer.rows) for answer in answers)
    window = max(min(round(_WINDOW_S / dt_s), horizon // 2), _LEAST_ROWS)
    stride = max(min(round(1 / (_SAMPLES_HZ * dt_s)), window // (2 * _LEAST_ROWS)), 1)
    apart, late, early = (max(round(span_s / dt_s / stride), 1) for span_s in (_APART_S, _LATE_S, _EARLY_S))
    starts = np.arange(len(commands) - window - late * stride, -1, -(window // 2))
    ticks = starts[:, None, None] + np.arange(0, window, stride)  # (windows, 1, samples)

    # The commands are one more path, which starts at tick 0.
    paths = [answer.rows for answer in answers] + [commands]
    origins = np.array([answer.origin for answer in answers] + [0])
    lengths = np.array([len(path) for path in paths])
    table = np.vstack([*paths, np.full(commands.shape[1], np.nan)])

    def read(path: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """(windows, shifts, samples, joints) of each window's `path`, with NaN beyond its ends."""
        path = path[:, None, None]
        rows = ticks + stride * shifts[:, None] - origins[path]
        inside = (path >= 0) & (rows >= 0) & (rows < lengths[path])
        return table[np.where(inside, (lengths.cumsum() - lengths)[path] + rows, -1)]

    newest = np.searchsorted([answer.arrival for answer in answers], starts, side="right") - 1
    asked = read(newest, np.zeros(1, int))
    before = read(newest - 1, np.arange(-apart, apart + 1))
    sent = read(np.full(len(starts), len(answers)), np.arange(-early, late + 1))

    fine = _fine(asked)
    energy = np.square(fine).sum(axis=(1, 2, 3))
    agreed = np.clip(np.fmin(_along(fine, _fine(before)), energy), 0, energy)
    delivered = np.clip(_along(fine, _fine(sent)), 0, agreed)
    departures = _distance(asked, sent) - np.nan_to_num(_distance(asked, before))
    total = np.nansum(agreed)
    moves = total > (_ROUNDING * np.abs(commands).max()) ** 2
    sizes, at = np.nan_to_num(departures).ravel(), ticks[:, 0, : departures.shape[1]].ravel()
    worst: list[tuple[int, float]] = []
    while len(worst) < _PLACES and sizes.max(initial=0) > 0:
        worst.append((int(at[sizes.argmax()]), float(sizes.max())))
        sizes = sizes * (np.abs(at - worst[-1][0]) > 2 * window)
    return Fidelity(
        share=float(np.nansum(delivered) / total) if moves else np.nan,
        worst_departure=float(np.fmax.reduce(np.maximum(departures, 0), axis=None, initial=np.nan)),
        agreed=float(total),
        worst_places=tuple(worst),
    )


def _fine(paths: np.ndarray) -> np.ndarray:
    """(..., samples, joints) less the best cubic of each."""
    cubics, _ = np.linalg.qr(np.vander(np.linspace(-1, 1, paths.shape[-2]), 4))
    return paths - cubics @ (cubics.T @ paths)


def _along(wanted: np.ndarray, shifted: np.ndarray) -> np.ndarray:
    """(windows,) the product of `wanted` with the most alike of the `shifted`, or NaN if none is whole."""
    products = (shifted * wanted).sum(axis=(2, 3))
    likeness = products / np.sqrt(np.square(shifted).sum(axis=(2, 3)) + 1e-300)
    return products[np.arange(len(products)), np.nan_to_num(likeness, nan=-np.inf).argmax(axis=1)]


def _distance(points: np.ndarray, shifted: np.ndarray) -> np.ndarray:
    """(windows, n) from the points in each window's first half to the line through their `shifted`."""
    half = (points.shape[2] + 1) // 2
    gaps = points[:, :, :half] - shifted[:, :-1, :half]
    steps = np.diff(shifted[:, :, :half], axis=1)
    along = np.clip((gaps * steps).sum(axis=3) / (np.square(steps).sum(axis=3) + 1e-300), 0, 1)
    return np.fmin.reduce(np.linalg.norm(gaps - along[..., None] * steps, axis=3), axis=1)
