"""One file of any format, as columns with standard names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from delaybench.analysis.logs import columns as naming
from delaybench.analysis.logs import delimited, parquet
from delaybench.analysis.logs.lerobot import Dataset, joint_name
from delaybench.analysis.logs.log import Columns, LogOptions
from delaybench.analysis.trace import TRACE_VERSION
from delaybench.errors import DelaybenchError
from delaybench.rig import JOINTS

MAX_VALUES = 300_000_000  # rows × columns read: 90 hours of 14 joints at 30 Hz
MAX_CSV_BYTES = 4_000_000_000

PARQUET_SUFFIXES, HDF5_SUFFIXES, CSV_SUFFIXES = (".parquet", ".pq"), (".hdf5", ".h5"), (".csv", ".tsv")


@dataclass(frozen=True)
class Table:
    columns: Columns
    own_names: list[str]  # every column of the file, used or not
    time_unit: str | None  # if the timestamp's name or type gives it
    is_trace: bool


@dataclass(frozen=True)
class _File:
    names: list[str]
    vectors: set[str]
    read: Callable[[Mapping[str, str]], Columns]  # takes own name → standard name
    is_trace: bool = False


def read_table(path: Path, options: LogOptions, dataset: Dataset | None, notes: list[str]) -> Table:
    mapping, joints = dict(options.columns), options.joints
    is_hdf5 = path.suffix.lower() in HDF5_SUFFIXES
    if is_hdf5:
        file = _open_hdf5(path, mapping)
    elif path.suffix.lower() in PARQUET_SUFFIXES:
        file = _open_parquet(path)
    else:
        file = _open_csv(path, mapping, notes)
    naming.require_mapped(file.names, mapping, path)
    chosen = naming.select(file.names, mapping, file.vectors)
    naming.require_distinct(file.names, chosen, path)

    columns: Columns = {}
    time_unit, unnamed = None, {}
    for own, values in (file.read(chosen) if chosen else {}).items():
        name = chosen[own]
        if name in ("action", "state") or (values.ndim == 2 and values.shape[1] > 1):
            entries = _as_floats(values, path, own).reshape(len(values), -1 if len(values) else 0).T
            names = _entry_names(path, own, len(entries), joints, dataset)
            if names is None:
                unnamed[name] = len(entries)
                is_aloha = is_hdf5 and len(entries) == len(JOINTS)
                names = JOINTS if is_aloha else [f"joint_{i}" for i in range(len(entries))]
            columns |= {f"{name}.{joint}": entry for joint, entry in zip(names, entries, strict=True)}
        elif name == "timestamp":
            suffix = naming.UNIT_SUFFIX.search(own.strip())
            time_unit = suffix[1].lower() if suffix else None
            if values.dtype.kind not in "fiu":
                values, time_unit = _parse_times(values, path, own), "s"
            columns[name] = values.ravel().astype(float)
        else:
            values = values.ravel()
            columns[joint_name(name)] = values if name in naming.LABELS else _as_floats(values, path, own)
    if {"action", "state"} <= set(unnamed) and unnamed["action"] != unnamed["state"]:
        notes.append(
            f"The action has {unnamed['action']} entries and the state {unnamed['state']}, with no names to "
            "match them by, so the state was left out. Keep the matching entries only."
        )
        columns = {name: values for name, values in columns.items() if not name.startswith("state.")}
    if any(count > 1 for count in unnamed.values()) and not (is_hdf5 and unnamed.get("action") == len(JOINTS)):
        notes.append("The joints have no names, so grippers count as arm joints. Name them with --joints.")
    return Table(columns, file.names, time_unit, file.is_trace)


def require_size(values: int, path: Path) -> None:
    if values > MAX_VALUES:
        raise DelaybenchError(
            f"{path}: over the limit of {MAX_VALUES:,} values (rows × joints). Give a part of the recording."
        )


def _open_parquet(path: Path) -> _File:
    with parquet.opened(path) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
    version = (schema.metadata or {}).get(b"delaybench.trace")
    if version is not None and int(version) > TRACE_VERSION:
        raise DelaybenchError(f"{path}: trace format {int(version)} is newer than this delaybench; upgrade.")

    def read(chosen: Mapping[str, str]) -> Columns:
        require_size(rows * len(chosen), path)
        return parquet.read_columns(path, list(chosen))

    return _File(schema.names, {f.name for f in schema if parquet.is_vector(f.type)}, read, version is not None)


def _open_hdf5(path: Path, mapping: dict[str, str]) -> _File:
    from delaybench.analysis.logs import aloha

    shapes = aloha.shapes(path)
    mapping.update({standard: own.lstrip("/") for standard, own in mapping.items()})
    mapping.update({key: own for key, own in aloha.DEFAULT_COLUMNS.items() if own in shapes} | mapping)

    def read(chosen: Mapping[str, str]) -> Columns:
        require_size(sum(int(np.prod(shapes[name])) for name in chosen), path)
        return aloha.read_columns(path, list(chosen))

    return _File(list(shapes), {name for name, shape in shapes.items() if len(shape) == 2}, read)


def _open_csv(path: Path, mapping: Mapping[str, str], notes: list[str]) -> _File:
    if path.stat().st_size > MAX_CSV_BYTES:
        raise DelaybenchError(f"{path}: over the 4 GB limit of a CSV log. Give a part, or save it as parquet.")
    header = delimited.find_header(path, lambda names: len(naming.select(names, mapping)))

    def read(chosen: Mapping[str, str]) -> Columns:
        labels = [own for own, name in chosen.items() if name in naming.LABELS]
        return delimited.read_columns(path, header, list(chosen), labels, notes)

    return _File(header.names, set(), read)


def _entry_names(
    path: Path, own: str, count: int, given: Sequence[str], dataset: Dataset | None
) -> Sequence[str] | None:
    if given and len(given) != count:
        raise DelaybenchError(f"{path}: '{own}' has {count} entries, but --joints names {len(given)}.")
    names = given or (dataset.joints(own) if dataset else None)
    if names and len(names) != count:
        raise DelaybenchError(
            f"{path}: '{own}' has {count} entries, but meta/info.json names {len(names)}. Give --joints."
        )
    if names and len({name.lower() for name in names}) < count:
        raise DelaybenchError(f"{path}: two joints of '{own}' have one name. Give distinct ones as --joints.")
    return names


def _as_floats(values: np.ndarray, path: Path, own: str) -> np.ndarray:
    try:
        return values.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise DelaybenchError(f"{path}: column '{own}' must hold numbers ({error}). Mend or remove it.") from None


def _parse_times(values: np.ndarray, path: Path, own: str) -> np.ndarray:
    """Seconds, from durations, ISO 8601 dates or times of day."""
    import pandas as pd

    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    times = pd.Series(values).replace("", None)
    if times.dropna().head(1).astype(str).str.fullmatch(r"\d\d?:\d\d:\d\d(\.\d+)?").any():
        elapsed = pd.to_timedelta(times.astype(str), errors="coerce")
    else:
        elapsed = pd.to_datetime(times, format="ISO8601", utc=True, errors="coerce") - pd.Timestamp(0, tz="UTC")
    if len(bad := np.flatnonzero(elapsed.isna() & times.notna())):
        raise DelaybenchError(
            f"{path}: column '{own}', row {bad[0] + 1}: '{values[bad[0]]}' is neither a number nor an ISO 8601 "
            "time. Write seconds, like 12.5, or 2026-05-01T12:00:00.033."
        )
    return elapsed.dt.total_seconds().to_numpy()
