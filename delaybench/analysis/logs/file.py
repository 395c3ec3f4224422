"""What every format gives: the names and kinds of its columns, and a way to read some of them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from delaybench.analysis.logs.log import Columns
from delaybench.errors import DelaybenchError

MAX_VALUES = 300_000_000  # rows × columns read: 90 hours of 14 joints at 30 Hz
RUNTIME_LOG_VERSION = 1

# What one row holds, going by the first rows. A vector is read as (rows, n), and a matrix as an array or None.
Kind = Literal["whole", "number", "vector", "matrix", "text"]


@dataclass(frozen=True, kw_only=True)
class File:
    kinds: dict[str, Kind]  # of every column, by its own name
    read: Callable[[Mapping[str, str]], Columns]  # takes own name → standard name; gives own name → values
    is_trace: bool = False
    joints: tuple[str, ...] = ()  # names that the file gives to the entries of its vectors
    grippers: tuple[int, ...] = ()  # among those entries
    rate_hz: float | None = None
    time_unit: str | None = None


def kind_of_numbers(values: np.ndarray) -> Kind:
    head = values[:4096].astype(float)
    return "whole" if (np.isnan(head) | (head == np.round(head))).all() else "number"


def require_size(values: int, source: object) -> None:
    if values > MAX_VALUES:
        raise DelaybenchError(
            f"{source}: over the limit of {MAX_VALUES:,} values (rows × joints). Give a part of the recording."
        )


def require_runtime_version(version: object, source: object) -> None:
    if not isinstance(version, int) or version > RUNTIME_LOG_VERSION:
        raise DelaybenchError(f"{source}: runtime log format {version} is newer than this delaybench; upgrade.")


def gather(batches: Iterable[tuple[int, Columns]], source: object) -> Columns:
    """Batches of (rows, columns), end to end. Rows of a batch that lacks a column are NaN or None in it."""
    parts: dict[str, list[tuple[int, np.ndarray]]] = {}
    rows = size = 0
    for length, columns in batches:
        for name, values in columns.items():
            parts.setdefault(name, []).append((rows, values))
            size += values.size
        rows += length
        require_size(size, source)
    return {name: _place(parts.pop(name), rows, f"{source}: column '{name}'") for name in list(parts)}


def _place(parts: list[tuple[int, np.ndarray]], rows: int, where: str) -> np.ndarray:
    if len(parts) == 1 and len(parts[0][1]) == rows:
        return parts[0][1]
    # A batch in which nothing is known does not show the column's type or width.
    parts = [part for part in parts if part[1].dtype.kind != "f" or not np.isnan(part[1]).all()] or parts[:1]
    first = parts[0][1]
    is_plain = all(values.dtype.kind in "fiub" for _, values in parts)
    whole = np.full((rows, *first.shape[1:]), np.nan if is_plain else None)
    for start, values in parts:
        if values.shape[1:] != first.shape[1:]:
            raise DelaybenchError(
                f"{where}: rows near {start + 1} have {values[0].size} values where others have {first[0].size}. "
                "Give every row the same joints."
            )
        whole[start : start + len(values)] = values
    return whole
