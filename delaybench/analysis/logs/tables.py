"""One file of any format, as columns with standard names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from delaybench.analysis.logs import columns as naming
from delaybench.analysis.logs.file import File
from delaybench.analysis.logs.lerobot import Dataset, joint_name
from delaybench.analysis.logs.log import Columns, LogOptions
from delaybench.control.groups import Group
from delaybench.errors import DelaybenchError

UNMATCHED = "unmatched"  # the group of a state vector with no names, and another length than the commands'
_MAX_MAGNITUDE = 1e30  # beyond it lie sentinels, and squares that overflow


@dataclass(kw_only=True)
class Table:
    path: Path
    columns: Columns  # floats, but for `outcome` and `reply`. Other whole numbers are `counter.<own name>`
    own_names: list[str]  # every column of the file, used or not
    time_unit: str | None = None  # if the format, or the timestamp's name or type, gives it
    rate_hz: float | None = None  # if the file gives it
    is_trace: bool = False
    grippers: tuple[str, ...] = ()  # channels that the file says are grippers
    groups: frozenset[str] = frozenset()  # that its header names, even if it has no rows
    is_numbered: bool = False  # its channels have no names
    takes_joints: bool = False  # --joints names some of its channels
    runtime: Mapping[str, Any] | None = None  # the header, if the runtime wrote the file
    chunk_channels: list[str] = field(default_factory=list)  # where each row is a call, with its chunk as `reply`
    looks_like: str | None = None  # what such chunks seem to hold, if not positions
    described: list[Group] | None = None  # by --actions, where the rows are no longer the policy's own

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    @property
    def commands(self) -> list[str]:
        return self.chunk_channels or [name[7:] for name in self.columns if name.startswith("action.")]

    def has(self, group: str) -> bool:
        return any(name.partition(".")[0] == group for name in self.columns)


def read_table(file: File, path: Path, options: LogOptions, dataset: Dataset | None, notes: list[str]) -> Table:
    chosen = naming.select(file.kinds, options.columns, path.stem)
    naming.require_distinct(chosen, path)
    table = Table(path=path, columns={}, own_names=list(file.kinds), time_unit=file.time_unit, rate_hz=file.rate_hz)
    table.runtime, table.time_unit = file.runtime, table.time_unit if file.runtime is None else "s"
    table.is_trace, table.groups = file.is_trace, frozenset(name.partition(".")[0] for name in chosen.values())
    raw = _same_lengths(file.read(chosen), chosen, path) if chosen else {}
    for own in sorted(chosen, key=lambda own: chosen[own] == "state"):  # the commands' names come first
        name, values = chosen[own], raw.pop(own, np.zeros(0))
        where = f"{path}: column '{own}'"
        if name.startswith("action") and (chunks := _whole_chunks(values, where)) is not None:
            _add_chunks(table, chunks, name, own, options, file)
        elif name in ("action", "state") or (naming.is_channel(name) and any(map(np.ndim, values[:100]))):
            entries = _entries(values, where)
            group, names = _name_entries(table, name, own, entries.shape[1], options, file, dataset)
            table.takes_joints |= tuple(names) == options.joints
            if entries.shape[1] == 1 and name not in ("action", "state"):
                table.columns[joint_name(name)] = as_floats(entries[:, 0], where)
                continue
            table.columns |= {f"{group}.{joint}": as_floats(entries[:, i], where) for i, joint in enumerate(names)}
        elif name != "reply" and values.size != len(values):
            raise DelaybenchError(f"{where}: holds a list in each row, but {name} is one value. Map it with --column.")
        elif name == "timestamp":
            suffix = naming.UNIT_SUFFIX.search(own.strip())
            table.columns[name], is_date = _times(values, where)
            table.time_unit = "s" if is_date else suffix[1].lower() if suffix else table.time_unit
        else:
            table.columns[joint_name(name)] = _column(name, own, values, where)
    commands = table.commands
    table.grippers = tuple(commands[i] for i in file.grippers if -len(commands) <= i < len(commands))
    if not options.columns and any(name == f"action.{own.strip()}" for own, name in chosen.items()):
        others = ", ".join(own[:40] for own, kind in file.kinds.items() if kind == "number" and own not in chosen)
        notes.append(
            "The columns that are named after joints were read as commands."
            + f" These were not: {others}. Map any joint among them with --column." * bool(others)
        )
    return table


def _same_lengths(raw: Columns, chosen: Mapping[str, str], path: Path) -> Columns:
    """Arrays that were saved side by side need not have the same rows."""
    lengths = {own: len(values) for own, values in raw.items() if not chosen[own].startswith("counter.")}
    rows = next((lengths[own] for own in lengths if chosen[own].startswith("action")), max(lengths.values(), default=0))
    for own in list(raw):
        if chosen[own].startswith("state") and len(raw[own]) == rows + 1:
            raw[own] = raw[own][:-1]  # the state after the last command
        elif len(raw[own]) != rows and (own not in lengths or chosen[own] in ("outcome", "latency_ms", "reply")):
            raw[own] = np.full(rows, np.nan)
        elif len(raw[own]) != rows:
            listed = ", ".join(f"{name} has {length}" for name, length in lengths.items())
            raise DelaybenchError(f"{path}: the rows differ in number ({listed}). Give each a row per tick.")
    return raw


def _column(name: str, own: str, values: np.ndarray, where: str) -> np.ndarray:
    if name == "reply":
        if values.ndim == 1:
            return values if values.dtype.kind == "O" else np.full(len(values), None)
        return np.fromiter(values, object, len(values))
    values = values.ravel()
    if name == "outcome":
        return values.astype(object)
    if name in ("episode", "chunk") and values.dtype.kind not in "fiub":
        # Text is numbered in order of appearance; "-1" stays a held tick.
        known: dict[object, float] = {None: np.nan, "": np.nan, "-1": -1.0}
        return np.array([known.setdefault(value, len(known)) for value in values], float)
    if name.startswith("capture."):
        return _times(values, where)[0]
    if name.startswith("counter.") and values.dtype.kind not in "fiub":
        return np.full(len(values), np.nan)
    return as_floats(values, where) * 1000 if name == "latency_ms" and own.endswith("_s") else as_floats(values, where)


def _add_chunks(table: Table, chunks: np.ndarray, name: str, own: str, options: LogOptions, file: File) -> None:
    """Those of several keys, as GR00T gives them, are put side by side."""
    width = next(chunk.shape[1] for chunk in chunks if chunk is not None)
    names = _name_entries(table, name, own, width, options, file, None)[1]
    table.takes_joints |= tuple(names) == options.joints
    names = [f"{name}.{each}" for each in names] if width > 1 or name == "action" else [name]
    table.chunk_channels += [each.removeprefix("action.") for each in names]
    for call, (before, chunk) in enumerate(zip(table.columns.get("reply", ()), chunks, strict=False)):
        is_whole = before is not None and chunk is not None and len(before) == len(chunk)
        chunks[call] = np.hstack([before, chunk]) if is_whole else None
    table.columns["reply"] = chunks


def _whole_chunks(values: np.ndarray, where: str) -> np.ndarray | None:
    """(calls,) of (rows, channels) arrays or None, if that is what a column of commands holds."""
    first = next((cell for cell in values[:1000] if np.ndim(cell)), None)
    if first is None or first.size == first.shape[-1]:
        return None
    chunks = np.full(len(values), None)
    for call, cell in enumerate(values):
        if np.ndim(cell):
            chunks[call] = as_floats(cell.reshape(-1, cell.shape[-1]), where)
            if cell.shape[-1] != first.shape[-1] or cell.shape[-2:] != chunks[call].shape or len(chunks[call]) < 2:
                raise DelaybenchError(
                    f"{where}: call {call + 1} has the shape {cell.shape}, and the first {first.shape}. Give each "
                    "call one chunk of two or more rows, with the same channels."
                )
    return chunks


def _entries(values: np.ndarray, where: str) -> np.ndarray:
    """(rows, entries). A batch of one, (rows, 1, entries), counts too."""
    if values.dtype.kind == "O" and len({np.shape(cell) for cell in values[:1000]} - {()}) == 1:
        shape = next(cell.shape for cell in values if np.ndim(cell))
        values = np.array([cell if np.shape(cell) == shape else np.full(shape, np.nan) for cell in values])
    if values.ndim > 2 and values[0].size != values.shape[-1]:
        raise DelaybenchError(
            f"{where}: each row has the shape {values.shape[1:]}, where one list of positions "
            "is needed. Give only the newest, or map another column with --column."
        )
    return values.reshape(len(values), -1 if len(values) else 0)


def _name_entries(
    table: Table, group: str, own: str, count: int, options: LogOptions, file: File, dataset: Dataset | None
) -> tuple[str, Sequence[str]]:
    """The group to put a vector's entries in, and the name of each."""
    path, numbers = table.path, [f"joint_{i}" for i in range(count)]
    if group == "capture":
        return group, (dataset.joints(own) if dataset else None) or [f"camera_{i}" for i in range(count)]
    if group not in ("action", "state"):  # one of several vectors, such as action.left_arm
        if len(options.joints) == count:
            return group, options.joints
        return group, numbers
    names = options.joints or (dataset.joints(own) if dataset else None)
    if not names and len(file.joints) == count:
        names = [joint_name(name) for name in file.joints]
    commands = table.commands
    if group == "state" and commands and len(commands) != count and (not names or names is options.joints):
        return UNMATCHED, numbers
    if names and count and len(names) != count:
        giver, mend = ("--joints", "") if options.joints else ("meta/info.json", " Give --joints.")
        raise DelaybenchError(f"{path}: '{own}' has {count} entries, but {giver} names {len(names)}.{mend}")
    if names and len({name.lower() for name in names}) < count:
        raise DelaybenchError(f"{path}: two joints of '{own}' have one name. Give distinct ones as --joints.")
    table.is_numbered |= not names and count > 1 and group == "action"
    return group, (names or (commands if group == "state" and commands else numbers))[:count]


def as_floats(values: np.ndarray, where: str) -> np.ndarray:
    """A column with memory of its own, in which what is not a finite number is NaN."""
    try:
        values = np.require(values, float, ["C", "W", "OWNDATA", "E"])
    except (TypeError, ValueError) as error:
        raise DelaybenchError(f"{where} must hold numbers ({error}). Fix or remove it.") from None
    values[~(np.abs(values) < _MAX_MAGNITUDE)] = np.nan
    return values


def _times(values: np.ndarray, where: str) -> tuple[np.ndarray, bool]:
    """Numbers as they are; or seconds and True, from durations, ISO 8601 dates or times of day."""
    values = values.ravel()
    if values.dtype.kind in "fiu":
        return as_floats(values, where), False
    if values.dtype.kind in "mM":
        return (values - values.dtype.type(0, "s")) / np.timedelta64(1, "s"), True

    import pandas as pd

    times = pd.Series(values).replace("", None)
    first = times.dropna().head(1).astype(str)
    if first.str.fullmatch(r"[-+]?\d+\.?\d*").any():
        return as_floats(times.to_numpy(na_value=np.nan), where), False
    if first.str.fullmatch(r"(\d+ days? )?\d\d?:\d\d:\d\d(\.\d+)?").any():
        elapsed = pd.to_timedelta(times.astype(str), errors="coerce")
    else:
        elapsed = pd.to_datetime(times, format="ISO8601", utc=True, errors="coerce") - pd.Timestamp(0, tz="UTC")
    if len(bad := np.flatnonzero(elapsed.isna() & times.notna())):
        raise DelaybenchError(
            f"{where}, row {bad[0] + 1}: '{values[bad[0]]}' is neither a number nor an ISO 8601 "
            "time. Write seconds, like 12.5, or 2026-05-01T12:00:00.033."
        )
    return np.array(elapsed.dt.total_seconds(), float), True
