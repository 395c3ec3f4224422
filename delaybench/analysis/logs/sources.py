"""Finds the files of what users point at, and opens each by its extension."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, PositiveFloat

from delaybench import config
from delaybench.analysis.logs import arrays, columns, delimited, jsonl, lerobot, parquet
from delaybench.analysis.logs.file import File
from delaybench.analysis.logs.log import LogOptions
from delaybench.errors import DelaybenchError

# A folder is read in the first of these formats that it holds. A file with any other extension is CSV.
_FORMATS = {
    "parquet": (".parquet", ".pq"),
    "hdf5": (".hdf5", ".h5"),
    "csv": (".csv", ".tsv"),
    "jsonl": (".jsonl", ".ndjson"),
    "npz": (".npz",),
    "npy": (".npy",),
    "bag": (".mcap", ".db3", ".bag"),
    "json": (".json",),
}
_BAG_INDEX = "metadata.yaml"
_TRACES, _MANIFEST = "traces", "manifest.json"  # in an evaluation's folder


class _Conditions(BaseModel):
    dt_s: PositiveFloat


class _Manifest(BaseModel):
    conditions: _Conditions


@dataclass(frozen=True)
class Located:
    files: list[Path]
    dataset: lerobot.Dataset | None = None
    dt_s: float | None = None  # of an evaluation


def locate(path: Path, notes: list[str]) -> Located:
    if not path.exists():
        raise DelaybenchError(f"{path}: no such file or folder. Give a log, a dataset or a result folder.")
    if root := lerobot.find_root(path):
        dataset = lerobot.open_dataset(root)
        if files := [file for file in dataset.files if file.absolute().is_relative_to(path.absolute())]:
            return Located(files, dataset)
    if (path / _TRACES).is_dir():
        path = path / _TRACES
    files = _files_in(path, notes) if path.is_dir() and _format(path) != "bag" else [path]
    folder = files[0].absolute().parent
    if folder.name == _TRACES and (manifest := folder.parent / _MANIFEST).is_file():
        try:
            return Located(
                files, dt_s=config.parse(_Manifest, json.loads(manifest.read_bytes()), manifest).conditions.dt_s
            )
        except ValueError as error:
            raise DelaybenchError(f"{manifest}: not valid JSON ({error}). Restore it, or run eval again.") from None
    return Located(files)


def open_files(paths: list[Path], options: LogOptions, notes: list[str]) -> Iterator[tuple[Path, File]]:
    """A path gives two files where its commands and states have separate timestamps."""
    if _format(paths[0]) == "npy" and len(paths) > 2 and all(re.search(r"(?i)chunk\D?\d", path.stem) for path in paths):
        yield paths[0].parent, arrays.open_chunks(paths)
        return
    if _format(paths[0]) == "npy" and len(paths) > 1 and _are_columns(paths, options):
        folder = paths[0].parent
        yield from ((folder, file) for file in arrays.open_npy({path.stem: path for path in paths}, folder))
        return
    for path in paths:
        try:
            files = _open(path, options, notes)
        except OSError as error:
            raise DelaybenchError(f"{path}: could not be read ({error.strerror or error}).") from None
        yield from ((path, file) for file in files)


def is_bag(path: Path) -> bool:
    return _format(path) == "bag"


def _open(path: Path, options: LogOptions, notes: list[str]) -> list[File]:
    match _format(path):
        case "parquet":
            return [parquet.open_parquet(path)]
        case "hdf5":
            from delaybench.analysis.logs.aloha import open_hdf5

            return [open_hdf5(path)]
        case "jsonl" | "json":
            return [jsonl.open_jsonl(path, lambda kinds: columns.select(kinds, options.columns, path.stem), notes)]
        case "npz":
            return arrays.open_npz(path)
        case "npy":
            return arrays.open_npy({columns.group_named_by(path.stem) or "action": path}, path)

    def count_known(names: list[str]) -> int:
        return len(columns.select(dict.fromkeys(names, "number"), options.columns)) if names else 0

    return [delimited.open_csv(path, count_known, notes)]


def _are_columns(paths: list[Path], options: LogOptions) -> bool:
    """Whether the files are named like the columns of one table, such as actions.npy and timestamps.npy."""
    return "action" in columns.select({path.stem: "vector" for path in paths}, options.columns).values()


def _format(path: Path) -> str | None:
    if path.is_dir():
        return "bag" if (path / _BAG_INDEX).is_file() and any(map(is_bag, path.glob("*.*"))) else None
    return next((name for name, suffixes in _FORMATS.items() if path.suffix.lower() in suffixes), None)


def _files_in(folder: Path, notes: list[str]) -> list[Path]:
    for pattern in ("[!.]*", "data/*/[!.]*"):  # the second: a LeRobot dataset that has lost its meta/
        found = {path: _format(path) for path in sorted(folder.glob(pattern), key=lambda path: (len(str(path)), path))}
        groups = [[path for path in found if found[path] == name] for name in _FORMATS]
        if files := next(filter(None, groups), None):
            if (others := sum(map(len, groups[:-1])) - len(files)) > 0:  # a .json beside logs is their metadata
                notes.append(f"Only the {found[files[0]]} files were read; {others} of other kinds were not.")
            return files
    raise DelaybenchError(
        f"{folder}: holds no log (CSV, parquet, JSON lines, npz, npy, HDF5 or a ROS bag), and is neither a LeRobot "
        "dataset nor the folder of one evaluation. Give one of those."
    )
