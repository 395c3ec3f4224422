"""CSV, as programs and spreadsheets save it."""

import csv
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from delaybench.errors import DelaybenchError

_HEAD_BYTES, _HEAD_LINES = 1 << 20, 100  # the header lies within these
_MISSING = pa.array(["", "na", "n/a", "#n/a", "null", "none", "<na>"])
_COMMA_NUMBER = re.compile(r"[-−+]?\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[-−+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Header:
    names: list[str]
    separator: str
    end: int  # the byte after it
    decimal_comma: bool


def find_header(path: Path, count_known: Callable[[list[str]], int]) -> Header:
    """The line and separator that give the most known names; titles and comments above it are passed over."""
    with path.open("rb") as file:
        raw = file.read(_HEAD_BYTES)
    raw_lines = raw.splitlines(keepends=True)[: -1 if len(raw) == _HEAD_BYTES else None][:_HEAD_LINES]
    try:
        lines = [line.decode("utf-8-sig").strip("\r\n") for line in raw_lines]
        tables = {
            mark: [next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for line in lines]
            for mark in ",;\t|"
        }
    except (UnicodeDecodeError, csv.Error):
        raise DelaybenchError(
            f"{path}: neither UTF-8 text, parquet nor HDF5. Save the log as 'CSV UTF-8', "
            "or give an evaluation's folder or a LeRobot dataset."
        ) from None
    if not any(line.strip() for line in lines):
        raise DelaybenchError(f"{path}: the file is empty. Export the log again.")
    for rows in tables.values():
        for row in filter(None, rows):
            row[0] = row[0].removeprefix("#").strip()  # numpy writes its header as a comment
    mark, line = max(
        ((mark, line) for mark in tables for line in range(len(lines))),
        key=lambda at: (len(row := tables[at[0]][at[1]]) > 1, count_known(row), len(row)),
    )
    cells = [cell.strip() for row in tables[mark][line + 1 :] for cell in row]
    comma = any(_COMMA_NUMBER.fullmatch(cell) and not _MAYBE_THOUSANDS.fullmatch(cell) for cell in cells)
    return Header(tables[mark][line], mark, sum(map(len, raw_lines[: line + 1])), comma)


def read_columns(
    path: Path, header: Header, names: Sequence[str], labels: Sequence[str], notes: list[str]
) -> dict[str, np.ndarray]:
    """Each column as floats, NaN where empty. Those in `labels` are text if they hold no numbers."""
    ragged: list[arrow_csv.InvalidRow] = []

    def on_ragged(row: arrow_csv.InvalidRow) -> str:
        if row.text.strip(f' \t`"{header.separator}') and not row.text.startswith("#"):
            ragged.append(row)
        return "error" if len(ragged) > 1 else "skip"

    keys = {name: str(header.names.index(name)) for name in names}
    parts: dict[str, list[np.ndarray]] = {name: [] for name in names}
    is_text: dict[str, bool] = {}
    done = 0
    try:
        with pa.OSFile(bytes(path)) as file:
            file.seek(header.end)
            for batch in arrow_csv.open_csv(
                file,
                arrow_csv.ReadOptions(column_names=list(map(str, range(len(header.names)))), use_threads=False),
                arrow_csv.ParseOptions(delimiter=header.separator, invalid_row_handler=on_ragged),
                arrow_csv.ConvertOptions(
                    include_columns=list(keys.values()), column_types=dict.fromkeys(keys.values(), pa.string())
                ),
            ):
                for name, key in keys.items():
                    if name not in is_text:
                        is_text[name] = name in labels and _holds_text(batch[key], header)
                    if is_text[name]:
                        parts[name].append(pc.utf8_trim_whitespace(batch[key]).to_numpy(zero_copy_only=False))
                    else:
                        parts[name].append(_numbers(batch[key], header, f"{path}: column '{name}'", done))
                done += len(batch)
    except pa.ArrowException as error:
        if not ragged and "Empty CSV" not in str(error):
            raise DelaybenchError(f"{path}: not readable as CSV: {error}. Save it as 'CSV UTF-8'.") from None
    if ragged:
        row = ragged[0]
        if len(ragged) > 1 or row.actual_columns > row.expected_columns or not _ends_with(path, row.text):
            raise DelaybenchError(
                f"{path}: row {row.number} below the header has {row.actual_columns} fields where the header "
                f"has {row.expected_columns}: '{row.text[:60]}'. Mend or remove that row."
            )
        notes.append(f"The last line of {path.name} is truncated, and was left out.")
    return {name: np.concatenate(parts.pop(name) or [np.zeros(0)]) for name in names}


def _ends_with(path: Path, text: str) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _HEAD_BYTES, 0))
        return file.read().rstrip().endswith(text.rstrip().encode())


def _tidy(cells: pa.Array, header: Header) -> pa.Array:
    cells = pc.replace_substring(pc.utf8_trim(cells, ' \t"\u00a0'), "−", "-")
    if header.decimal_comma:
        cells = pc.replace_substring(cells, ",", ".")
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), _MISSING), "nan", cells)


def _is_number(cells: pa.Array) -> np.ndarray:
    pattern = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
    return pc.match_substring_regex(cells, pattern, ignore_case=True).to_numpy(zero_copy_only=False)


def _holds_text(cells: pa.Array, header: Header) -> bool:
    return bool(len(cells) and _is_number(_tidy(cells, header)).mean() < 0.5)


def _numbers(cells: pa.Array, header: Header, where: str, rows_before: int) -> np.ndarray:
    try:
        return cells.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        tidy = _tidy(cells, header)
    if len(bad := np.flatnonzero(~_is_number(tidy))):
        raise DelaybenchError(
            f"{where}, row {rows_before + bad[0] + 1} below the header: '{cells[bad[0]].as_py()[:40]}' is not "
            "a plain number. Write it like -1234.5, leave the cell empty, or remove the row."
        )
    return tidy.cast(pa.float64()).to_numpy()
