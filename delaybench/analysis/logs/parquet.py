"""Parquet columns as arrays."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from delaybench.analysis.logs import arrow
from delaybench.analysis.logs.file import File, require_size
from delaybench.analysis.trace import TRACE_VERSION
from delaybench.errors import DelaybenchError


@contextmanager
def opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        # As text, a path must be UTF-8. The small buffer keeps a large row group out of memory.
        with pa.OSFile(bytes(path)) as source, pq.ParquetFile(source, buffer_size=1 << 18, pre_buffer=False) as file:
            yield file
    except MemoryError:
        raise
    except (OSError, pa.ArrowException) as error:
        raise DelaybenchError(
            f"{path}: not a readable parquet file ({str(error).strip()}) It may be truncated, still being "
            "written, or a Git LFS pointer. Copy or download it again."
        ) from None


def open_parquet(path: Path) -> File:
    with opened(path) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
    version = (schema.metadata or {}).get(b"delaybench.trace")
    if version is not None and int(version) > TRACE_VERSION:
        raise DelaybenchError(f"{path}: trace format {int(version)} is newer than this delaybench; upgrade.")
    require_size(rows, path)

    def batches(fields: list[str], size: int) -> Iterator[pa.RecordBatch]:
        with opened(path) as file:
            yield from file.iter_batches(size, columns=fields, use_threads=False)

    is_trace = version is not None
    return replace(arrow.open_batches(schema, batches, path), is_trace=is_trace, time_unit="s" if is_trace else None)


def read_columns(path: Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Each column as (rows,), or as (rows, n) floats where it holds lists. A null number becomes NaN."""
    with opened(path) as file:
        if missing := [name for name in names if name not in file.schema_arrow.names]:
            raise DelaybenchError(f"{path}: has no column '{missing[0]}'. Restore the file, or leave it out.")
        table = file.read(list(names))
    return arrow.to_arrays({name: table[name].combine_chunks() for name in names}, names, path, 0)
