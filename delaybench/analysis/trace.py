"""The trace: a table with a row per tick, from which every score is computed."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from delaybench.errors import DelaybenchError
from delaybench.experiment.recorder import Trace as Trace
from delaybench.files import atomic

TRACE_VERSION = 1
_VERSION_KEY = b"delaybench.trace"


def joint_columns(trace: Mapping[str, np.ndarray], prefix: str) -> tuple[list[str], np.ndarray]:
    """The names after `prefix.`, and those columns as (ticks, names)."""
    names = [column.removeprefix(f"{prefix}.") for column in trace if column.startswith(f"{prefix}.")]
    values = np.array([trace[f"{prefix}.{name}"] for name in names])
    return names, values.reshape(len(names), len(next(iter(trace.values())))).T


def write_traces(path: Path, traces: Sequence[Trace]) -> None:
    """Write episodes with the same columns as one parquet file."""
    table = pa.table({column: np.concatenate([trace[column] for trace in traces]) for column in traces[0]})
    table = table.replace_schema_metadata({_VERSION_KEY: str(TRACE_VERSION)})
    with atomic(path) as scratch, pa.OSFile(bytes(scratch), "wb") as file:  # as text, a path must be UTF-8
        pq.write_table(table, file, use_dictionary=["outcome", "error"], write_statistics=False)


def read_traces(path: Path) -> list[Trace]:
    """The episodes of a file that `write_traces` wrote."""
    try:
        with pa.OSFile(bytes(path)) as file:
            table = pq.ParquetFile(file).read()
    except (OSError, pa.ArrowException) as error:
        raise DelaybenchError(f"{path}: not a readable trace: {error}") from None
    version = (table.schema.metadata or {}).get(_VERSION_KEY)
    if version is None:
        raise DelaybenchError(f"{path}: not a trace. Give a file from the traces folder of an evaluation.")
    if int(version) > TRACE_VERSION:
        raise DelaybenchError(f"{path}: trace format {int(version)} is newer than this delaybench; upgrade.")
    starts = np.flatnonzero(np.diff(table["episode"].to_numpy())) + 1
    columns = {name: np.split(table[name].to_numpy(), starts) for name in table.column_names}
    return [{name: parts[i] for name, parts in columns.items()} for i in range(len(starts) + 1)]
