"""Reads a file or folder that users point at into a `Log`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from delaybench.analysis.logs import lerobot, tables, timeline
from delaybench.analysis.logs.log import Clock, Columns, Log, LogOptions
from delaybench.analysis.logs.roles import role_by_name
from delaybench.analysis.logs.tables import Table
from delaybench.bench import storage
from delaybench.errors import DelaybenchError

_MAX_MAGNITUDE = 1e30  # beyond it lie sentinels, and squares that overflow


@dataclass(frozen=True)
class _Source:
    files: list[Path]
    dataset: lerobot.Dataset | None = None
    dt_s: float | None = None  # of an evaluation


def read_log(path: Path, options: LogOptions | None = None, *, needs: Sequence[str] = ()) -> Log:
    """A CSV, parquet or HDF5 file, a folder of them, a LeRobot dataset or an evaluation's folder.

    Refuses a log that has none of the columns, or groups of columns, in `needs`.
    """
    options, path = options or LogOptions(), path.expanduser()
    if options.fps is not None and not timeline.MIN_RATE_HZ <= options.fps <= timeline.MAX_RATE_HZ:
        raise DelaybenchError(f"--fps is {options.fps:g}; give the rows per second, from 1 to 2,500.")
    notes: list[str] = []
    source = _locate(path, notes)
    parts, size = [], 0
    for file in source.files:
        parts.append(tables.read_table(file, options, source.dataset, notes))
        size += sum(map(len, parts[-1].columns.values()))
        tables.require_size(size, path)
        _require_columns(parts[-1], needs, file)
    time_unit, is_trace = parts[0].time_unit, all(part.is_trace for part in parts)
    shares_episodes = source.dataset is not None
    columns, episode = _join(parts, source.files, shares_episodes, notes)
    if len(episode) < 2:
        raise DelaybenchError(f"{path}: holds {len(episode)} rows of data. Give a log with a row per tick.")
    if source.dataset is not None:
        _note_missing_episodes(source.dataset, path, len(np.unique(episode)), notes)
    log = _arrange(path, columns, episode, options, source, "s" if is_trace else time_unit, notes)
    return replace(log, is_trace=is_trace, notes=list(dict.fromkeys(notes)))


def _locate(path: Path, notes: list[str]) -> _Source:
    if not path.exists():
        raise DelaybenchError(f"{path}: no such file or folder. Give a log, a dataset or a result folder.")
    if root := lerobot.find_root(path):
        dataset = lerobot.open_dataset(root)
        if files := [file for file in dataset.files if file.absolute().is_relative_to(path.absolute())]:
            return _Source(files, dataset)
    if (path / storage.TRACES).is_dir():
        path = path / storage.TRACES
    files = _files_in(path, notes) if path.is_dir() else [path]
    folder = files[0].absolute().parent
    if folder.name == storage.TRACES and (folder.parent / storage.MANIFEST).is_file():
        return _Source(files, dt_s=storage.read_manifest(folder.parent).conditions.dt_s)
    return _Source(files)


def _files_in(folder: Path, notes: list[str]) -> list[Path]:
    kinds = (tables.PARQUET_SUFFIXES, tables.HDF5_SUFFIXES, tables.CSV_SUFFIXES)
    for pattern in ("[!.]*", "data/*/[!.]*"):  # the second: a LeRobot dataset that has lost its meta/
        found = sorted(folder.glob(pattern), key=lambda path: (len(str(path)), path))
        groups = [[path for path in found if path.suffix.lower() in kind] for kind in kinds]
        if files := next(filter(None, groups), None):
            if others := sum(map(len, groups)) - len(files):
                notes.append(f"Only the {files[0].suffix} files were read; {others} of other kinds were not.")
            return files
    raise DelaybenchError(
        f"{folder}: holds no CSV, parquet or HDF5 file, and is neither a LeRobot dataset nor the folder of one "
        "evaluation. Give one of those."
    )


def _require_columns(table: Table, needs: Sequence[str], path: Path) -> None:
    if needs and not any(name.partition(".")[0] in needs for name in table.columns):
        names = ", ".join(name[:40] for name in table.own_names[:12]) + ", …" * (len(table.own_names) > 12)
        raise DelaybenchError(
            f"{path}: has no action.<joint> columns; it has {names or 'none'}. Add a header with those names, "
            "or map yours, such as --column 'action.*=cmd_*' --column 'state.*=pos_*'."
        )


def _join(parts: list[Table], files: list[Path], shares_episodes: bool, notes: list[str]) -> tuple[Columns, np.ndarray]:
    """All rows that hold anything, and a number for each row's episode. Empties `parts`."""
    spelling = {name.lower(): name for name in parts[0].columns}
    for part, file in zip(parts, files, strict=True):
        if odd := sorted(set(spelling) ^ {name.lower() for name in part.columns}):
            raise DelaybenchError(
                f"{file}: its columns differ from those of {files[0].name} in '{odd[0]}'. Give one file, or a "
                "folder of logs of one robot."
            )
        for name in list(part.columns):
            part.columns[spelling[name.lower()]] = part.columns.pop(name)
    lengths = [len(next(iter(part.columns.values()), ())) for part in parts]
    file_number = np.repeat(np.arange(len(parts)), lengths)
    columns = {name: np.concatenate([part.columns.pop(name) for part in parts]) for name in spelling.values()}

    has_value = np.zeros(len(file_number), bool)
    for name, values in columns.items():
        if name in ("episode", "chunk"):
            columns[name] = values = _label_numbers(values)
        if values.dtype.kind == "f":
            values[~(np.abs(values) < _MAX_MAGNITUDE)] = np.nan
            has_value |= ~np.isnan(values)
    if not has_value.all():
        columns, file_number = {name: v[has_value] for name, v in columns.items()}, file_number[has_value]
    for name in [name for name, v in columns.items() if len(v) and v.dtype.kind == "f" and np.isnan(v).all()]:
        del columns[name]
        if "latency" not in name:
            notes.append(f"The column {name} is empty, and was left out.")

    label = columns.pop("episode", np.zeros(len(file_number)))
    if (unknown := np.isnan(label)).any():
        notes.append(f"{unknown.sum()} rows name no episode; each was put in that of the row above.")
        last_known = np.maximum.accumulate(np.where(unknown, np.argmin(unknown), np.arange(len(label))))
        label = label[last_known]
    label = np.unique(label, return_inverse=True)[1]
    return columns, label if shares_episodes else file_number * (label.max(initial=0) + 1) + label


def _label_numbers(values: np.ndarray) -> np.ndarray:
    """Floats for labels of any kind. Text is numbered in order of appearance; "-1" stays a held tick."""
    if values.dtype.kind in "fiub":
        return values.astype(float)
    known: dict[object, float] = {None: math.nan, "": math.nan, "-1": -1.0}
    return np.array([known.setdefault(value, len(known)) for value in values], float)


def _note_missing_episodes(dataset: lerobot.Dataset, path: Path, found: int, notes: list[str]) -> None:
    listed = dataset.info.total_episodes
    if listed is not None and found < listed and path == dataset.root:
        notes.append(f"meta/info.json lists {listed} episodes, but the data holds {found}.")


def _arrange(
    path: Path,
    columns: Columns,
    episode: np.ndarray,
    options: LogOptions,
    source: _Source,
    time_unit: str | None,
    notes: list[str],
) -> Log:
    """Order the rows, and give each a timestamp in seconds."""
    time_unit = options.time_unit or time_unit
    fps = options.fps or (source.dataset.info.fps if source.dataset else None)
    if time_unit == "ignore" or (source.dataset is not None and _counts_frames(columns)):
        columns.pop("timestamp", None)
    key = "timestamp" if "timestamp" in columns else "frame"
    if key == "frame" and fps is None:
        raise DelaybenchError(
            f"{path}: has no timestamps. Pass --fps with the rate of its rows (ALOHA records at 50), or name "
            "the column with --column timestamp=NAME."
        )
    if key not in columns:
        columns[key] = np.empty(len(episode))
        columns[key][np.argsort(episode, kind="stable")] = np.arange(len(episode))
    _blank_untimed_rows(columns, key, notes)
    rows, episode = timeline.order_rows(columns, episode, key, path, notes)
    for name in columns:
        columns[name] = columns[name][rows]
    within = np.diff(episode) == 0
    steps = np.diff(columns[key])[within]
    if not (steps > 0).any():
        raise DelaybenchError(f"{path}: no episode has two rows. Check the episode and {key} columns.")

    clock: Clock = "synthetic"
    if key == "frame":
        assert fps is not None
        dt_s = 1 / fps
        columns["timestamp"] = columns["frame"] / timeline.usual_step(steps) * dt_s
    else:
        step, time = timeline.usual_step(steps), columns["timestamp"]
        if time_unit in timeline.SECONDS_PER:
            scale = timeline.SECONDS_PER[time_unit]
        elif step == 1 and fps is not None and (steps % 1 == 0).all():
            scale = 1 / fps  # a count of rows
        else:
            scale = timeline.seconds_per_unit(step, float(time[0]), fps, path)
        if scale != 1 and time_unit is None:
            notes.append(f"Timestamps are {step:.6g} apart, and were read in units of {scale:g} s.")
        columns["timestamp"], dt_s = time * scale, step * scale
        if not timeline.MIN_RATE_HZ <= 1 / dt_s <= timeline.MAX_RATE_HZ:
            raise DelaybenchError(
                f"{path}: its timestamps give {1 / dt_s:.3g} rows a second; 1 to 2,500 are read. "
                "If that is wrong, pass --time-unit."
            )
        clock = "regular" if timeline.is_regular(columns["timestamp"], steps * scale, dt_s) else "measured"
        if clock == "regular" and abs(1 / dt_s - round(1 / dt_s)) < 1e-5 / dt_s:
            dt_s = 1 / round(1 / dt_s)
    starts = np.flatnonzero(np.r_[True, ~within])
    channels = [name.partition(".")[2] for name in columns if name.startswith(("action.", "state."))]
    return Log(
        source=path,
        files=source.files,
        columns=columns,
        starts=starts,
        episode_dt_s=np.full(len(starts), dt_s),
        roles={name: role_by_name(name) for name in channels},
        intended_dt_s=source.dt_s or (1 / options.fps if options.fps else None),
        clock=clock,
        notes=notes,
    )


def _counts_frames(columns: Columns) -> bool:
    """Whether the timestamps are only the frame index over a rate, as LeRobot computes them."""
    if "timestamp" not in columns or "frame" not in columns:
        return False
    time, frame = columns["timestamp"], columns["frame"]
    last = np.nanargmax(frame)
    return bool(np.allclose(time * frame[last], frame * time[last], rtol=1e-5, atol=1e-5 * frame[last]))


def _blank_untimed_rows(columns: Columns, key: str, notes: list[str]) -> None:
    """A row with no time stays in its place, with no values, so that its neighbours are not joined."""
    untimed = np.isnan(columns[key])
    if untimed.any():
        notes.append(f"{untimed.sum()} rows have no {key}; their values were left out.")
        known = np.flatnonzero(~untimed)
        time = np.interp(np.flatnonzero(untimed), known, columns[key][known])
        for values in (values for values in columns.values() if values.dtype.kind == "f"):
            values[untimed] = np.nan
        columns[key][untimed] = time
