"""An ALOHA or ACT episode in HDF5. It has no timestamps, rate or joint names."""

from collections.abc import Mapping
from pathlib import Path

import h5py

from delaybench.analysis.logs.file import File, Kind, require_size
from delaybench.analysis.logs.log import Columns
from delaybench.errors import DelaybenchError

JOINTS = tuple(f"{side}_{j}" for side in ("left", "right") for j in (*(f"joint_{i}" for i in range(6)), "gripper"))


def open_hdf5(path: Path) -> File:
    kinds: dict[str, Kind] = {}
    widths = {}

    def visit(name: str, item: object) -> None:
        if isinstance(item, h5py.Dataset) and item.ndim in (1, 2) and item.dtype.kind in "fiu":
            kinds[name], widths[name] = "vector" if item.ndim == 2 else "number", item.shape[-1]

    def read(chosen: Mapping[str, str]) -> Columns:
        try:
            with h5py.File(path, "r", locking=False) as file:
                require_size(sum(file[name].size for name in chosen), path)
                return {name: file[name][()] for name in chosen}
        except OSError as error:
            raise _unreadable(path, error) from None

    try:
        with h5py.File(path, "r", locking=False) as file:
            file.visititems(visit)
    except (OSError, RuntimeError) as error:
        raise _unreadable(path, error) from None
    is_aloha = any(kind == "vector" and widths[name] == len(JOINTS) for name, kind in kinds.items())
    return File(kinds=kinds, read=read, joints=JOINTS if is_aloha else ())


def _unreadable(path: Path, error: Exception) -> DelaybenchError:
    return DelaybenchError(f"{path}: not a readable HDF5 file ({error}). It may be truncated; copy it again.")
