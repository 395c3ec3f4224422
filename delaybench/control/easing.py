"""Smooth curves: from 0 to 1, and through a row of commands."""

from typing import Any

import numpy as np


def minimum_jerk(x: Any) -> Any:
    """Rises from 0 to 1 as the array or tensor `x` does, at rest at both ends, and is flat outside."""
    x = x.clip(0, 1)
    return x**3 * (10 - 15 * x + 6 * x**2)


def cubic_weights(x: Any) -> tuple[Any, Any, Any, Any]:
    """Of the samples at −1, 0, 1 and 2, for the cubic through them at `x`."""
    before, after, last = x + 1, x - 1, x - 2
    return -x * after * last / 6, before * after * last / 2, -before * x * last / 2, before * x * after / 6


def interpolated(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(m, joints): (n, joints) `rows` read at (m,) fractional `places`, by cubics. Beyond their ends they hold."""
    places = np.clip(places, 0, len(rows) - 1)
    nearest = places.round().astype(int)
    if np.abs(places - nearest).max() < 1e-9:
        return rows[nearest]
    if len(rows) < 4:
        return rows[0] + np.maximum(1 - np.abs(places[:, None] - np.arange(len(rows))), 0) @ (rows - rows[0])
    second = places.astype(int).clip(1, len(rows) - 3)
    around = rows[second + np.arange(-1, 3)[:, None]] - rows[second]
    return rows[second] + np.einsum("ki,kij->ij", np.array(cubic_weights(places - second)), around)


def blurred(rows: np.ndarray, half: int, *, slopes_on: bool = False) -> np.ndarray:
    """(n, joints) `rows` under a Hann window of `half` rows on either side. Their ends hold, or their `slopes_on`."""
    kernel = np.hanning(2 * half + 3)[1:-1]
    places = np.arange(-half, len(rows) + half)
    padded = rows.take(places, axis=0, mode="clip")
    if slopes_on:
        padded = 2 * padded - rows.take(2 * places.clip(0, len(rows) - 1) - places, axis=0, mode="clip")
    windows = np.lib.stride_tricks.sliding_window_view(padded - rows[0], len(kernel), axis=0)
    return rows[0] + windows @ (kernel / kernel.sum())


def advanced(rows: np.ndarray, part: float) -> np.ndarray:
    """(n − 1, joints): (n, joints) `rows`, read `part` of a row further on."""
    if len(rows) < 4:
        return rows[:-1] + part * np.diff(rows, axis=0)
    padded = np.vstack([3 * (rows[0] - rows[1]) + rows[2], rows, 3 * (rows[-1] - rows[-2]) + rows[-3]])
    a, b, c, d = cubic_weights(part)
    return a * padded[:-3] + b * padded[1:-2] + c * padded[2:-1] + d * padded[3:]


def lowest_point(values: list[float]) -> float:
    """The fractional index of the least of three or more `values`, by the parabola through its neighbours.

    Of dips that are about as deep, as periodic motion gives, it is the first.
    """
    enough = min(values) + 0.03 * (max(values) - min(values))
    best = next(index for index, value in enumerate(values) if value <= enough)
    while best + 1 < len(values) and values[best + 1] < values[best]:
        best += 1
    middle = min(max(best, 1), len(values) - 2)
    before, at, after = values[middle - 1 : middle + 2]
    vertex = middle + (before - after) / (2 * bend) if (bend := before - 2 * at + after) > 0 else best
    return min(max(vertex, best - 1, 0), best + 1)
