"""Named arrays: npz and npy files, which are never unpickled, and tables in memory."""

import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyarrow as pa

from delaybench.analysis.logs import arrow
from delaybench.analysis.logs.file import MAX_VALUES, RATES, File, Kind, kind_of_numbers, require_size
from delaybench.analysis.logs.log import Columns
from delaybench.errors import DelaybenchError

_STATE = re.compile(r"(states?|obs|observations?|qpos)([._/]|$)", re.IGNORECASE)
_TIME = re.compile(r"[._/](t|ts|times?|timestamps?)(_\w?s)?$", re.IGNORECASE)
_JOINT_NAMES = ("joint_names", "joints", "names")


def open_npz(path: Path) -> list[File]:
    arrays: dict[str, np.ndarray | None] = {}
    with _readable(path), ZipFile(path) as archive:
        for member in archive.infolist():
            name, arrays[member.filename.removesuffix(".npy")] = member.filename.removesuffix(".npy"), None
            with archive.open(member) as file:
                is_first_format = np.lib.format.read_magic(file) == (1, 0)
                header = np.lib.format.read_array_header_1_0 if is_first_format else np.lib.format.read_array_header_2_0
                shape, _, dtype = header(file)
                if (
                    not dtype.hasobject
                    and (len(shape) <= 3 or shape[1:-2] == (1,))
                    and np.prod(shape, dtype=float) <= MAX_VALUES
                ):
                    file.seek(0)
                    arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
    if len(arrays) == 1 and "arr_0" in arrays:
        arrays = {"action": arrays["arr_0"]}
    return _open_arrays(arrays, path)


def open_npy(paths: Mapping[str, Path], source: Path) -> list[File]:
    """One table, from the file of each column."""
    arrays: dict[str, np.ndarray | None] = {}
    for name, path in paths.items():
        with _readable(path):
            values = np.lib.format.open_memmap(path, "r")
        require_size(values.size * len(values.dtype.names or [0]), path)
        arrays |= {field: values[field] for field in values.dtype.names} if values.dtype.names else {name: values}
    return _open_arrays(arrays, source)


def open_chunks(paths: Sequence[Path]) -> File:
    """From a file for each call."""
    chunks = [open_npy({"action": path}, path)[0].read({"action": "action"})["action"] for path in paths]
    return _open_arrays({"action": np.fromiter(map(np.array, chunks), object)}, paths[0].parent)[0]


def open_memory(table: Any, source: Path) -> list[File]:
    """A pandas or Arrow table, a dict of arrays, or an array of commands."""
    if isinstance(table, np.ndarray):
        table = {name: table[name] for name in table.dtype.names} if table.dtype.names else {"action": table}
    elif hasattr(table, "reset_index") and hasattr(table, "columns"):
        if table.columns.has_duplicates:
            name = table.columns[table.columns.duplicated()][0]
            raise DelaybenchError(f"{source}: has two columns named '{name}'. Remove one.")
        index, names = table.index, table.index.names if table.index.dtype.kind not in "mM" else ["timestamp"]
        table = {name: index.get_level_values(i) for i, name in enumerate(names) if name} | dict(table.items())
    if isinstance(table, Mapping):
        return _open_arrays(dict(_leaves(table, source)), source)
    if not hasattr(table, "__arrow_c_stream__"):
        raise DelaybenchError(
            f"A {type(table).__name__} is not a log. Give a path, a pandas or Arrow table, or a dict of arrays."
        )
    whole = pa.table(table)
    return [arrow.open_batches(whole.schema, lambda fields, size: whole.select(fields).to_batches(size), source)]


def _leaves(table: Mapping[Any, Any], source: Path, prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for key, values in table.items():
        name = prefix + (".".join(filter(None, map(str, key))) if isinstance(key, tuple) else str(key))
        if isinstance(values, Mapping):
            yield from _leaves(values, source, f"{name}.")
        elif np.isscalar(values) or (hasattr(values, "shape") and str(getattr(values, "dtype", ""))[:3] in _PLAIN):
            yield name, np.array(values)
        elif hasattr(values, "detach"):
            yield name, values.detach().cpu().double().numpy().copy()
        elif hasattr(values, "__len__"):
            columns = arrow.expand(name, arrow.from_python(values))
            for own in columns:
                yield own, arrow.to_array(columns[own], f"{source}: column '{own}'").copy()


_PLAIN = ("flo", "int", "uin")  # how the names of numpy's types of numbers begin


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, EOFError, BadZipFile, zlib.error, NotImplementedError, TokenError) as error:
        raise DelaybenchError(
            f"{path}: not a readable file of plain arrays ({error}) Pickled objects are never loaded, because "
            "they can run code. Save arrays of numbers: np.savez(path, timestamp=t, action=commands)."
        ) from None


def _open_arrays(arrays: dict[str, np.ndarray | None], source: Path) -> list[File]:
    """A file, or two if the states have timestamps of their own. None stands for an array that is not loaded."""
    rate_hz, joints = None, ()
    for name, values in list(arrays.items()):
        if values is None:
            continue
        if name.lower() in (*RATES, "dt") and values.size == 1 and values.dtype.kind in "fiu" and values.item() > 0:
            rate_hz = float(values.item() if name.lower() in RATES else 1 / values.item())
        elif name.lower() in _JOINT_NAMES and values.ndim == 1 and values.dtype.kind in "USO":
            joints = tuple(values.astype(str).tolist())
        elif name.lower() == "episode_ends" and values.ndim == 1 and values.dtype.kind in "iu":
            if not (len(values) and (np.diff(values.astype(float), prepend=0) > 0).all() and values[-1] <= MAX_VALUES):
                raise DelaybenchError(f"{source}: '{name}' must rise, giving the row after each episode's last.")
            arrays.setdefault("episode", np.repeat(np.arange(len(values)), np.diff(values.astype(int), prepend=0)))
        elif values.ndim:
            continue
        del arrays[name]
    states = [name for name in arrays if _STATE.match(name)]
    groups = [list(arrays)]
    if any(_TIME.search(name) for name in states) and len(states) < len(arrays):
        groups = [[name for name in arrays if name not in states], states]
    return [
        File(kinds=_kinds(arrays, names), read=partial(_read, arrays, source), joints=joints, rate_hz=rate_hz)
        for names in groups
    ]


def _kinds(arrays: Mapping[str, np.ndarray | None], names: Sequence[str]) -> dict[str, Kind]:
    kinds: dict[str, Kind] = {}
    for name in names:
        values = arrays[name]
        if values is None or values.ndim > 1:
            kinds[name] = "matrix" if values is not None and values.ndim > 2 else "vector"
        elif values.dtype.kind in "fiub":
            kinds[name] = kind_of_numbers(values)
        else:
            kinds[name] = "matrix" if any(isinstance(cell, np.ndarray) for cell in values[:4096]) else "text"
    return kinds


def _read(arrays: dict[str, np.ndarray | None], source: Path, chosen: Mapping[str, str]) -> Columns:
    columns = {}
    for name in chosen:
        if (values := arrays.pop(name)) is None:
            raise DelaybenchError(
                f"{source}: '{name}' holds pickled objects, which are never loaded because they can run code, or is "
                "too large. Save it as an array of numbers, with a row per tick."
            )
        columns[name] = values.astype(str) if values.dtype.kind == "S" else values
    return columns
