"""What every format gives: the names and kinds of its columns, and a way to read some of them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from delaybench.analysis.logs.log import Columns
from delaybench.control.log import VERSION as LOG_VERSION
from delaybench.errors import DelaybenchError

MAX_VALUES = 300_000_000  # rows × columns read: 90 hours of 14 joints at 30 Hz
RATES = ("fps", "rate_hz", "hz", "control_hz", "control_rate_hz")  # the keys under which a file may give its rate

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
    runtime: Mapping[str, Any] | None = None  # the header, if the runtime wrote the file


def kind_of_numbers(values: np.ndarray) -> Kind:
    head = values[:4096].astype(float)
    return "whole" if (np.isnan(head) | (head == np.round(head))).all() else "number"


def require_size(values: int, source: object) -> None:
    if values > MAX_VALUES:
        raise DelaybenchError(
            f"{source}: over the limit of {MAX_VALUES:,} values (rows × joints). Give a part of the recording."
        )


def require_runtime_version(version: object, source: object) -> None:
    if not isinstance(version, int | float):
        raise DelaybenchError(f"{source}: delaybench_log is {version!r}. It must be the format's version, such as 1.")
    if version > LOG_VERSION:
        raise DelaybenchError(f"{source}: runtime log format {version} is newer than this delaybench; upgrade.")


def gather(batches: Iterable[tuple[int, Columns]], source: object) -> Columns:
    """Batches of (rows, columns), end to end. Rows of a batch that lacks a column are NaN or None in it.

    The columns grow in place, so that the table is never in memory twice.
    """
    whole: Columns = {}
    filled: dict[str, int] = {}
    rows = size = 0
    for length, columns in batches:
        for name, values in columns.items():
            size += sum(map(np.size, values)) if values.dtype.kind == "O" else values.size
            # A batch in which nothing is known does not show the column's type or width.
            if values.dtype.kind == "f" and np.isnan(values).all():
                whole.setdefault(name, np.zeros(0))
                continue
            if name not in filled:
                kind = values.dtype if values.dtype.kind in "mMO" else float
                whole[name], filled[name] = np.zeros((0, *values.shape[1:]), kind), 0
            if values.shape[1:] != whole[name].shape[1:]:
                raise DelaybenchError(
                    f"{source}: column '{name}': rows near {rows + 1} have {values[0].size} values where others have "
                    f"{whole[name][0].size}. Give every row the same joints."
                )
            if values.dtype.kind == "O":
                whole[name] = whole[name].astype(object, copy=False)
            if len(whole[name]) < rows + length:
                _resize(whole[name], rows + length + rows // 8)
            whole[name][filled[name] : rows] = None  # NaN among numbers
            whole[name][rows : rows + length], filled[name] = values, rows + length
        rows += length
        require_size(size, source)
    for name, values in whole.items():
        _resize(values, rows)
        values[filled.get(name, 0) :] = None
    return whole


def _resize(values: np.ndarray, rows: int) -> None:
    values.resize((rows, *values.shape[1:]), refcheck=False)
