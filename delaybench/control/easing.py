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


def resampling(places: np.ndarray, length: int) -> np.ndarray:
    """(places, length): reads `length` samples at fractional `places` among them, by cubics, or fewer by lines."""
    matrix, rows = np.zeros((len(places), length)), np.arange(len(places))[:, None]
    if length < 4:
        return np.maximum(1 - np.abs(places[:, None] - np.arange(length)), 0)
    second = places.astype(int).clip(1, length - 3)
    matrix[rows, second[:, None] + np.arange(-1, 3)] = np.transpose(cubic_weights(places - second))
    return matrix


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
