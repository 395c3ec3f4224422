"""CSV, as programs and spreadsheets save it."""

import csv
import json
import re
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from delaybench.analysis.logs import arrow
from delaybench.analysis.logs.columns import may_be_text
from delaybench.analysis.logs.file import File, Kind, gather, kind_of_numbers, require_runtime_version
from delaybench.analysis.logs.log import Columns
from delaybench.errors import DelaybenchError

MAX_BYTES = 4_000_000_000

_HEAD_BYTES, _HEAD_LINES = 1 << 20, 100  # the header lies within these
_HEAD_CHARACTERS = 100_000  # of a line, which the csv module refuses beyond 131,072
_WORDS = ["true", "false", "", "na", "n/a", "#n/a", "null", "none", "<na>"]  # as Arrow's, they would import pandas
_WORDS_AS_NUMBERS = ["1", "0", *["nan"] * (len(_WORDS) - 2)]
_WORD = re.compile(r"^\W*[^\W\d]")
_COMMA_NUMBER = re.compile(r"[-−+]?\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[-−+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Header:
    names: list[str]
    separator: str
    end: int  # the byte after it
    decimal_comma: bool
    rows: list[list[str]]  # the first below it


def open_csv(path: Path, count_known: Callable[[list[str]], int], notes: list[str]) -> File:
    if path.stat().st_size > MAX_BYTES:
        raise DelaybenchError(f"{path}: over the 4 GB limit of a CSV log. Give a part, or save it as parquet.")
    header = _find_header(path, count_known)
    kinds: dict[str, Kind] = {}
    is_runtime = False
    for i, name in enumerate(header.names):
        cells = pa.array([row[i] for row in header.rows if len(row) == len(header.names)], pa.string())
        kind = _kind(cells, header)
        if name == "delaybench_log" and kind == "whole":
            require_runtime_version(int(np.nan_to_num(_numbers(cells, header)).max(initial=0)), path)
            is_runtime = True
        # A repeated name stays apart, so that it is refused if it is used.
        kinds[name + " " * header.names[:i].count(name)] = "matrix" if is_runtime and name == "reply" else kind
    told = [row[-1] for row in header.rows[:1] if is_runtime and header.names[-1] == "header" and row[-1:] != [""]]
    try:
        facts = dict(json.loads(told[0])) if told else {}
    except (TypeError, ValueError):
        raise DelaybenchError(f"{path}: the first row's header is not the JSON that the runtime wrote.") from None
    return File(
        kinds=kinds,
        read=lambda chosen: gather(_batches(path, header, kinds, chosen, notes), path),
        rate_hz=facts.get("rate_hz"),
        grippers=tuple(facts.get("grippers") or ()),
        runtime=facts if is_runtime else None,
    )


def _find_header(path: Path, count_known: Callable[[list[str]], int]) -> Header:
    """The line and separator that give the most known names; titles and comments above it are passed over."""
    with path.open("rb") as file:
        raw = file.read(_HEAD_BYTES)
    raw_lines = raw.splitlines(keepends=True)[: -1 if len(raw) == _HEAD_BYTES else None][:_HEAD_LINES]
    try:
        lines = [line.decode("utf-8-sig").strip("\r\n")[:_HEAD_CHARACTERS] for line in raw_lines]
        tables = {
            mark: [next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for line in lines]
            for mark in ",;\t|"
        }
    except (UnicodeDecodeError, csv.Error):
        raise DelaybenchError(
            f"{path}: not UTF-8 text. Save the log as 'CSV UTF-8', or give it the extension of its format: "
            ".parquet, .jsonl, .npz, .npy, .hdf5, .mcap or .db3."
        ) from None
    if not any(line.strip() for line in lines):
        raise DelaybenchError(f"{path}: the file is empty. Export the log again.")
    for rows in tables.values():
        for row in filter(None, rows):
            row[0] = row[0].removeprefix("#").strip()  # numpy writes its header as a comment

    def merit(row: list[str]) -> tuple[bool, int, int]:
        return len(row) > 1, count_known([cell for cell in row if _WORD.search(cell[:100])]), len(row)

    mark, line = max(
        ((mark, line) for mark in tables for line in range(len(lines))), key=lambda at: merit(tables[at[0]][at[1]])
    )
    try:  # a quoted list may run over several lines
        rows = list(csv.reader(lines[line + 1 :], delimiter=mark, skipinitialspace=True))
    except csv.Error:
        rows = tables[mark][line + 1 :]
    cells = [cell.strip() for row in rows for cell in row]
    comma = any(_COMMA_NUMBER.fullmatch(cell) and not _MAYBE_THOUSANDS.fullmatch(cell) for cell in cells)
    return Header(tables[mark][line], mark, sum(map(len, raw_lines[: line + 1])), comma, rows)


def _kind(cells: pa.Array, header: Header) -> Kind:
    if (kind := arrow.kind_of(cells)) != "text":
        return kind
    return "text" if _holds_text(cells, header) else kind_of_numbers(_numbers(cells, header))


def _batches(
    path: Path, header: Header, kinds: Mapping[str, Kind], chosen: Mapping[str, str], notes: list[str]
) -> Iterator[tuple[int, Columns]]:
    """Numbers as floats, NaN where empty. A label or a time is text if it holds no numbers."""
    ragged: list[arrow_csv.InvalidRow] = []

    def on_ragged(row: arrow_csv.InvalidRow) -> str:
        if row.text.strip(f' \t`"{header.separator}') and not row.text.startswith("#"):
            ragged.append(row)
        return "error" if len(ragged) > 1 else "skip"

    keys = {name: str(list(kinds).index(name)) for name in chosen}
    is_text = {name: True for name in chosen if kinds[name] in ("vector", "matrix") or chosen[name] == "outcome"}
    has_lists, done = bool({"vector", "matrix"} & set(kinds.values())), 0
    try:
        with pa.OSFile(bytes(path)) as file:
            file.seek(header.end)
            for batch in arrow_csv.open_csv(
                file,
                arrow_csv.ReadOptions(column_names=list(map(str, range(len(header.names)))), use_threads=False),
                arrow_csv.ParseOptions(
                    delimiter=header.separator, newlines_in_values=has_lists, invalid_row_handler=on_ragged
                ),
                arrow_csv.ConvertOptions(
                    include_columns=list(keys.values()), column_types=dict.fromkeys(keys.values(), pa.string())
                ),
            ):
                if has_lists and len(batch) and _ends_in_open_list(batch, path):
                    batch = batch[:-1]
                    notes.append(f"The last line of {path.name} is truncated, and was left out.")
                columns = {}
                for name, key in keys.items():
                    cells, where = batch[key], f"{path}: column '{name}'"
                    if name not in is_text and pc.max(pc.binary_length(cells)).as_py():
                        is_text[name] = may_be_text(chosen[name]) and _holds_text(cells, header)
                    if is_text.get(name):
                        columns[name] = arrow.to_array(cells, where, done)
                    else:
                        is_counter = chosen[name].startswith("counter.")
                        columns[name] = _numbers(cells, header, None if is_counter else where, done)
                yield len(batch), columns
                done += len(batch)
    except MemoryError:
        raise
    except pa.ArrowException as error:
        if not ragged and "Empty CSV" not in str(error):
            raise DelaybenchError(f"{path}: not readable as CSV: {error}. Save it as 'CSV UTF-8'.") from None
    finally:
        # One of Arrow's threads may be the last to hold the handler, and aborts the process if Python exits first.
        handler, deadline_s = weakref.ref(on_ragged), time.monotonic() + 1
        del on_ragged
        while handler() is not None and time.monotonic() < deadline_s:
            time.sleep(0.001)
    if ragged:
        row = ragged[0]
        if len(ragged) > 1 or row.actual_columns > row.expected_columns or not _ends_with(path, row.text):
            raise DelaybenchError(
                f"{path}: row {row.number} below the header has {row.actual_columns} fields where the header "
                f"has {row.expected_columns}: '{row.text[:60]}'. Fix or remove that row."
            )
        notes.append(f"The last line of {path.name} is truncated, and was left out.")


def _ends_in_open_list(batch: pa.RecordBatch, path: Path) -> bool:
    cell = batch.columns[-1][-1].as_py()
    return cell.count("[") > cell.count("]") and _ends_with(path, cell)


def _ends_with(path: Path, text: str) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _HEAD_BYTES, 0))
        return file.read().rstrip().endswith(text.rstrip().encode())


def _tidy(cells: pa.Array, header: Header) -> pa.Array:
    cells = pc.replace_substring(pc.utf8_trim(cells, ' \t"\u00a0'), "−", "-")
    if header.decimal_comma:
        cells = pc.replace_substring(cells, ",", ".")
    word = pc.index_in(pc.utf8_lower(cells), pa.array(_WORDS))
    return pc.coalesce(pa.array(_WORDS_AS_NUMBERS).take(word), cells)


def _is_number(cells: pa.Array) -> np.ndarray:
    pattern = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
    return pc.match_substring_regex(cells, pattern, ignore_case=True).to_numpy(zero_copy_only=False)


def _holds_text(cells: pa.Array, header: Header) -> bool:
    cells = _tidy(cells, header)
    cells = cells.filter(pc.not_equal(cells, "nan"))
    return bool(len(cells) and _is_number(cells).mean() < 0.5)


def _numbers(cells: pa.Array, header: Header, where: str | None = None, rows_before: int = 0) -> np.ndarray:
    """A cell that is no number is refused; or, with no `where` to name, it is NaN."""
    try:
        return cells.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        tidy = _tidy(cells, header)
    is_number = _is_number(tidy)
    if where and len(bad := np.flatnonzero(~is_number)):
        raise DelaybenchError(
            f"{where}, row {rows_before + bad[0] + 1} below the header: '{cells[bad[0]].as_py()[:40]}' is not "
            "a plain number. Write it like -1234.5, leave the cell empty, or remove the row."
        )
    return pc.if_else(is_number, tidy, "nan").cast(pa.float64()).to_numpy()
