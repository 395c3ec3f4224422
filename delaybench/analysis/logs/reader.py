"""Reads a file, a folder or a table that users point at into a `Log`."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from delaybench.analysis.logs import actions, arrays, calls, channels, events, ordering, sources, streams, timeline
from delaybench.analysis.logs.columns import is_channel, require_mapped
from delaybench.analysis.logs.file import require_size
from delaybench.analysis.logs.log import Clock, Columns, Log, LogOptions, Reply, group
from delaybench.analysis.logs.sources import Located
from delaybench.analysis.logs.tables import Table, read_table
from delaybench.analysis.logs.timeline import Timed
from delaybench.control.channels import Layout
from delaybench.errors import DelaybenchError

Source = str | os.PathLike[str] | Any  # or a pandas or Arrow table, or a dict of arrays

_IN_MEMORY = Path("table")
_OPTIONAL = ("counter", "outcome", "latency_ms", *events.REPLY_COLUMNS)  # some files of a folder may lack these


def read_log(source: Source, options: LogOptions | None = None, *, needs: Sequence[str] = ()) -> Log:
    """Refuses a log with none of the columns, or groups of columns, in `needs`. See docs/reference/logs.md."""
    options = options or LogOptions()
    if options.fps is not None and not timeline.MIN_RATE_HZ <= options.fps <= timeline.MAX_RATE_HZ:
        raise DelaybenchError(f"--fps is {options.fps:g}; give the rows per second, from 1 to 2,500.")
    notes: list[str] = []
    is_path = isinstance(source, str | os.PathLike)
    path = Path(source).expanduser() if is_path else _IN_MEMORY
    located = sources.locate(path, notes) if is_path else Located([])
    tables = _read_tables(_tables(source, located, options, notes), path)
    if options.joints and any(map(len, tables)) and not any(table.takes_joints for table in tables):
        raise DelaybenchError(
            f"{path}: --joints names the entries of a list, and this log has no list of {len(options.joints)}. "
            "Leave it out. To rename a column, use --column."
        )
    tables = [calls.unroll(table, options, notes) if table.chunk_channels else table for table in tables]
    if tables and tables[0].chunk_channels:
        options = replace(options, time_unit=None)
    if located.dataset is None:
        tables = [part for table in tables for part in streams.separate(table)]
    tables, state_tables = _commands_and_states(tables, needs, path, notes)
    first, is_trace = tables[0], all(table.is_trace for table in tables)
    if located.dataset is not None:
        tables = [replace(first, path=path, columns=_join(tables), rate_hz=located.dataset.info.fps)]

    parts = [timeline.arrange(table, options, notes, is_dataset=located.dataset is not None) for table in tables]
    measured_parts = [
        streams.attach(part, timeline.arrange(table, _for_states(table, options), notes), path, notes)
        for part, table in zip(parts, state_tables, strict=False)
    ]
    timed = _join_timed(parts, tables)
    outcomes, replies = events.take_outcomes(timed, is_trace=is_trace), events.take_replies(timed)
    described, replies, layout = _as_positions(timed, replies, first, options, notes)
    _drop_empty_columns(timed.columns, notes)
    channels.match_states(timed.columns, notes)
    if not is_trace and (turns := channels.unwrap(timed, notes)):
        layout = replace(layout, wrapping={list(group(timed.columns, "action")).index(n): turns[n] for n in turns})
    grippers = [*first.grippers, *(layout.joints[int(i)] for i in layout.grippers or () if layout.joints)]
    roles = channels.assign_roles(timed, grippers, notes, by_name_only=is_trace)
    if options.actions:  # what is named a velocity is its sum by now
        roles |= {name: "joint" for name in layout.joints or () if roles.get(name) == "velocity"}
    joints = [name for name in roles if roles[name] == "joint"]
    if looks_like := None if options.actions or is_trace else first.looks_like or actions.guess_kind(timed, joints):
        notes.append(
            f"The measured joints do not go where the commands say, so those seem to be {looks_like}. Pass --actions "
            "with what they are, and their scale if they have one."
        )
    if first.is_numbered and "gripper" not in roles.values():
        notes.append("The joints have no names, and none moves like a gripper. Name them with --joints.")
    if located.dataset is not None:
        _note_missing_episodes(located, path, len(timed.starts), notes)

    rate_hz = options.fps or (first.rate_hz if timed.clock != "synthetic" else None)
    by_entries_hz = _rows_per_second(timed.columns) if first.runtime == {} and "chunk" in timed.columns else None
    log = Log(
        source=path,
        files=located.files,
        counters=_take_counters(timed.columns, [name for name in roles if roles[name] == "counter"]),
        columns=timed.columns,
        starts=timed.starts,
        episode_dt_s=timeline.episode_steps_s(timed),
        intended_dt_s=located.dt_s or (1 / rate_hz if rate_hz else None),
        clock=timed.clock,
        roles=roles,
        is_trace=is_trace,
        outcomes=outcomes,
        replies=replies,
        layout=layout,
        actions=described,
        looks_like=looks_like,
        chunk_dt_s=1 / chunk_hz if (chunk_hz := first.rate_hz or options.fps or by_entries_hz) else None,
        speed=(first.runtime or {}).get("speed", 1),
        is_unrolled=bool(first.chunk_channels),
        notes=list(dict.fromkeys(notes)),
    )
    pa.default_memory_pool().release_unused()
    return _with_measured(log, _join_timed(measured_parts, state_tables)) if state_tables else log


def _as_positions(
    timed: Timed, replies: list[Reply], table: Table, options: LogOptions, notes: list[str]
) -> tuple[Any, list[Reply], Layout]:
    """What the actions were; the replies as positions; and what the channels are now."""
    commands = group(timed.columns, "action")
    if (header := table.runtime) is not None or table.is_trace:
        notes += ["delaybench's own logs hold positions, so --actions was not applied."] * bool(options.actions)
        listed: dict[str, Any] = {
            key: (header or {}).get(key) or () for key in ("quaternions", "relative", "integrated")
        }
        return (header or {}).get("actions", options.actions), replies, Layout(**listed)
    if not (text := options.actions or actions.flipping_rotations(commands)):
        return None, replies, Layout(quaternions=actions.find_quaternions(commands))
    if not options.actions:
        notes.append(f"A rotation changes its sign while the pose goes on, so the actions were read as '{text}'.")
    try:
        return text, *actions.to_positions(timed, replies, table.described or actions.described(text, list(commands)))
    except DelaybenchError as error:
        raise DelaybenchError(f"{table.path}: {error}") from None


def _rows_per_second(columns: Columns) -> float | None:
    """Of a chunk, in a CSV log from a runtime that wrote no header."""
    within = (np.diff(columns["chunk"]) == 0) & (columns["chunk"][1:] >= 0)
    rows = np.diff(columns.get("counter.entry", columns["chunk"]))[within].sum()
    return float(rows / np.diff(columns["timestamp"])[within].sum()) if rows > 0 else None


def _for_states(states: Table, options: LogOptions) -> LogOptions:
    """--fps is the commands' rate, and holds for the states only if they have no timestamps."""
    return options if options.time_unit == "ignore" or not states.has("timestamp") else replace(options, fps=None)


def _tables(source: Source, located: Located, options: LogOptions, notes: list[str]) -> Iterator[Table]:
    if located.files and sources.is_bag(located.files[0]):
        from delaybench.analysis.logs.ros import read_bag

        for path in located.files:
            yield from read_bag(path, options.columns, options.joints, notes)
        return
    if located.files:
        files = sources.open_files(located.files, options, notes)
    else:
        files = ((_IN_MEMORY, file) for file in arrays.open_memory(source, _IN_MEMORY))
    names: dict[str, None] = {}
    for path, file in files:
        names |= dict.fromkeys(file.kinds)
        yield read_table(file, path, options, located.dataset, notes)
        pa.default_memory_pool().release_unused()
    require_mapped(list(names), options.columns, located.files[0] if located.files else _IN_MEMORY)


def _read_tables(tables: Iterable[Table], path: Path) -> list[Table]:
    """Without the rows that hold nothing."""
    parts, size = [], 0
    for table in tables:
        has_value = np.zeros(len(table), bool)
        for name, values in table.columns.items():
            if values.dtype.kind == "f" and not name.startswith("counter."):
                has_value |= ~np.isnan(values)
        has_value |= bool(table.chunk_channels)
        if not has_value.all():
            ordering.take(table.columns, has_value)
        size += len(table) * len(table.columns)
        require_size(size, path)
        parts.append(table)
    return parts


def _commands_and_states(
    tables: list[Table], needs: Sequence[str], path: Path, notes: list[str]
) -> tuple[list[Table], list[Table]]:
    """The tables that give the rows; and, if the states are apart, a table of states for each."""
    states = [table for table in tables if streams.holds_only_states(table)]
    commands = [table for table in tables if table.has("action") and not table.has("state")]
    if states and commands:
        if len(states) != len(commands):
            raise DelaybenchError(
                f"{path}: holds {len(commands)} files of commands and {len(states)} of states, such as "
                f"{commands[0].path.name} and {states[0].path.name}. Give one of each for every recording."
            )
        others = [table.path.name for table in tables if not any(table is used for used in commands + states)]
        notes += [f"{name} holds neither commands nor states alone, and was not read." for name in others]
        tables = commands
    for table in tables:
        if needs and not table.groups & set(needs):
            names = ", ".join(name[:40] for name in table.own_names[:12]) + ", …" * (len(table.own_names) > 12)
            raise DelaybenchError(
                f"{table.path}: has no action.<joint> columns; it has {names or 'none'}. Add a header with those "
                "names, or map yours, such as --column 'action.*=cmd_*' --column 'state.*=pos_*'."
            )
    states = states if commands else []
    short = [table for table in tables + states if len(table) < 2]
    if short and (states or len(short) == len(tables)):
        raise DelaybenchError(f"{short[0].path}: holds {len(short[0])} rows of data. Give a log with a row per tick.")
    notes += [f"{table.path.name} holds {len(table)} rows of data, and was left out." for table in short]
    return [table for table in tables if len(table) >= 2], states


def _join(tables: Sequence[Table]) -> Columns:
    """The rows of all tables, end to end. Empties them, one column at a time."""
    if len(tables) == 1:
        return tables[0].columns
    spellings = [{name.lower(): name for name in table.columns} for table in tables]
    for table, spelling in zip(tables, spellings, strict=True):
        odd = sorted(name for name in set(spelling) ^ set(spellings[0]) if name.partition(".")[0] not in _OPTIONAL)
        if odd := [name for name in odd if name != "frame" or "timestamp" not in spelling]:
            raise DelaybenchError(
                f"{table.path}: its columns differ from those of {tables[0].path.name} in '{odd[0]}'. Give one "
                "file, or a folder of logs of one robot."
            )
    lengths, columns = [len(table) for table in tables], {}
    for key in dict.fromkeys(key for spelling in spellings for key in spelling):
        blank = None if key in ("outcome", "reply") else np.nan
        columns[next(spelling[key] for spelling in spellings if key in spelling)] = np.concatenate(
            [
                table.columns.pop(spelling[key]) if key in spelling else np.full(length, blank)
                for table, spelling, length in zip(tables, spellings, lengths, strict=True)
            ]
        )
    return columns


def _join_timed(parts: list[Timed], tables: Sequence[Table]) -> Timed:
    offsets = np.cumsum([0, *map(len, parts)])
    starts = np.concatenate([part.starts + offset for part, offset in zip(parts, offsets, strict=False)])
    clocks = {part.clock for part in parts}
    clock: Clock = "measured" if len(clocks) > 1 else clocks.pop()
    columns = _join([replace(table, columns=part.columns) for part, table in zip(parts, tables, strict=True)])
    return Timed(columns=columns, starts=starts, clock=clock)


def _drop_empty_columns(columns: Columns, notes: list[str]) -> None:
    for name in [name for name, values in columns.items() if np.isnan(values).all()]:
        del columns[name]
        if is_channel(name) or name == "chunk":
            notes.append(f"The column {name} is empty, and was left out.")


def _take_counters(columns: Columns, among_channels: Sequence[str]) -> Columns:
    counters = {name: columns.pop(f"counter.{name}") for name in group(columns, "counter")}
    counters |= {f"action.{name}": columns[f"action.{name}"] for name in among_channels if f"action.{name}" in columns}
    return {name: v for name, v in counters.items() if np.nanmax(v) > np.nanmin(v) and not np.nansum(v % 1)}


def _with_measured(log: Log, states: Timed) -> Log:
    channels.spell_like(states.columns, log.group("action"))
    measured = Log(
        source=log.source,
        files=log.files,
        columns={name: values for name, values in states.columns.items() if name in log.columns},
        starts=states.starts,
        episode_dt_s=timeline.episode_steps_s(states),
        intended_dt_s=None,
        clock=states.clock,
        roles=log.roles,
    )
    note = f"Commands at {1 / log.dt_s:.4g} Hz and states at {1 / measured.dt_s:.4g} Hz were matched by their times."
    return replace(log, measured=measured, notes=[*log.notes, note])


def _note_missing_episodes(located: Located, path: Path, found: int, notes: list[str]) -> None:
    assert located.dataset is not None
    listed = located.dataset.info.total_episodes
    if listed is not None and found < listed and path == located.dataset.root:
        notes.append(f"meta/info.json lists {listed} episodes, but the data holds {found}.")
