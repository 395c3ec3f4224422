"""The statistics that LeRobot normalises with, in its own layout."""

from typing import Any

import numpy as np

QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}


def of_values(values: np.ndarray) -> dict[str, Any]:
    """Of (frames,) or (frames, n): a list of n for each statistic."""
    values = values.reshape(len(values), -1).astype(float)
    table = {"min": values.min(0), "max": values.max(0), "mean": values.mean(0), "std": values.std(0)}
    table |= dict(zip(QUANTILES, np.quantile(values, list(QUANTILES.values()), axis=0), strict=True))
    return {name: column.tolist() for name, column in table.items()} | {"count": [len(values)]}


def histogram(images: np.ndarray) -> np.ndarray:
    """(3, 256) how often each level occurs in each channel. Those of episodes add up to the dataset's."""
    counts = np.zeros((3, 256), np.int64)
    for image in images:
        counts += [np.bincount(image[..., channel].ravel(), minlength=256) for channel in range(3)]
    return counts


def of_histogram(counts: np.ndarray, frames: int) -> dict[str, Any]:
    """Of images, from 0 to 1: (3, 1, 1) for each statistic."""
    levels, shares = np.arange(256) / 255, counts / counts.sum(axis=1, keepdims=True)
    mean = shares @ levels
    table = {
        "min": levels[(counts > 0).argmax(axis=1)],
        "max": levels[::-1][(counts[:, ::-1] > 0).argmax(axis=1)],
        "mean": mean,
        "std": np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1)),
    }
    table |= {name: levels[(shares.cumsum(axis=1) >= q).argmax(axis=1)] for name, q in QUANTILES.items()}
    return {name: column.reshape(3, 1, 1).tolist() for name, column in table.items()} | {"count": [frames]}
