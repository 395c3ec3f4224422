"""Parquet columns as arrays."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from delaybench.errors import DelaybenchError


@contextmanager
def opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pa.OSFile(bytes(path)) as source, pq.ParquetFile(source) as file:  # as text, a path must be UTF-8
            yield file
    except (OSError, pa.ArrowException) as error:
        raise DelaybenchError(
            f"{path}: not a readable parquet file ({str(error).strip()}) It may be truncated, still being "
            "written, or a Git LFS pointer. Copy or download it again."
        ) from None


def is_vector(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def read_columns(path: Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Each column as (rows,), or as (rows, n) floats where it holds lists. A null number becomes NaN."""
    with opened(path) as file:
        if missing := [name for name in names if name not in file.schema_arrow.names]:
            raise DelaybenchError(f"{path}: has no column '{missing[0]}'. Restore the file, or leave it out.")
        table = file.read(list(names))
    return {name: _array(table[name], f"{path}: column '{name}'") for name in names}


def _array(column: pa.ChunkedArray, where: str) -> np.ndarray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if not is_vector(column.type):
        return column.to_numpy()
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    width = int(lengths.max(initial=0))
    if len(odd := np.flatnonzero((lengths != width) & (lengths != 0))):
        raise DelaybenchError(
            f"{where}: row {odd[0] + 1} has {lengths[odd[0]]} values where others have {width}. "
            "Give every row the same joints."
        )
    try:
        values = pc.list_flatten(column).cast(pa.float64(), safe=False).to_numpy()
    except pa.ArrowException:
        raise DelaybenchError(f"{where}: holds {column.type}; give one list of numbers a row.") from None
    rows = np.full((len(column), width), np.nan)
    rows[lengths > 0] = values.reshape(-1, max(width, 1))[:, :width]
    return rows
