"""An ALOHA or ACT episode in HDF5. It has no timestamps, rate or joint names."""

from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np

from delaybench.errors import DelaybenchError

DEFAULT_COLUMNS = {"state": "observations/qpos"}


def shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """The shape of each numeric dataset that could be a column or a vector of them."""
    found = {}

    def visit(name: str, item: object) -> None:
        if isinstance(item, h5py.Dataset) and item.ndim in (1, 2) and item.dtype.kind in "fiu":
            found[name] = item.shape

    try:
        with h5py.File(path, "r", locking=False) as file:
            file.visititems(visit)
    except (OSError, RuntimeError) as error:
        raise _unreadable(path, error) from None
    return found


def read_columns(path: Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            columns = {name: file[name][()].astype(float) for name in names}
    except OSError as error:
        raise _unreadable(path, error) from None
    if len({len(values) for values in columns.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(values)}" for name, values in columns.items())
        raise DelaybenchError(f"{path}: the rows differ in number ({lengths}). Leave this episode out.")
    return columns


def _unreadable(path: Path, error: Exception) -> DelaybenchError:
    return DelaybenchError(f"{path}: not a readable HDF5 file ({error}). It may be truncated; copy it again.")
