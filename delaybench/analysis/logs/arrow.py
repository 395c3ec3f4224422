"""Arrow columns as arrays: numbers, text, lists, lists written as text, and records of named values."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import from_json

from delaybench.analysis.logs.file import File, Kind, gather, kind_of_numbers
from delaybench.analysis.logs.log import Columns
from delaybench.errors import DelaybenchError

BATCH_ROWS = 8192
LIST_TEXT = r"^\s*(array\(|tensor\()?[\[(]"  # as Python, numpy and torch print a list
_WRAPPING = r"(np\.\w+|array|tensor)\(|(dtype|device|grad_fn)=[^,)]*|[\[\](),;]"


def open_batches(
    schema: pa.Schema, batches: Callable[[list[str], int], Iterable[pa.RecordBatch]], source: object
) -> File:
    """`batches` takes the names of the schema's fields that are wanted, and the rows in a batch."""
    kinds: dict[str, Kind] = {}
    field_of = {}
    fields = [field.name for field in schema if not _holds_bytes(field.type)]  # such as images
    head = next(iter(batches(fields, 1024)), None) or pa.RecordBatch.from_pylist([], schema)
    for field in fields:
        for name, column in expand(field, head[field]).items():
            kinds[name], field_of[name] = kind_of(column), field

    def convert(chosen: Mapping[str, str]) -> Iterator[tuple[int, Columns]]:
        wanted, done = list(dict.fromkeys(field_of[name] for name in chosen)), 0
        for batch in batches(wanted, BATCH_ROWS):
            columns = {name: column for field in wanted for name, column in expand(field, batch[field]).items()}
            yield len(batch), to_arrays(columns, chosen, source, done)
            done += len(batch)

    return File(kinds=kinds, read=lambda chosen: gather(convert(chosen), source))


def from_python(values: Any) -> pa.Array:
    """Values of mixed types become text, so that they are refused only if the column is used."""
    try:
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array([None if v is None else str(v.tolist() if hasattr(v, "tolist") else v) for v in values])
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def expand(name: str, column: pa.Array) -> dict[str, pa.Array]:
    """A record, or a list of names and values, becomes a column `name.key` for each of its keys."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_struct(column.type):  # its list of "values" or "data" stands for the record itself
        names = [
            name if f.name in ("values", "data") and is_vector(f.type) else f"{name}.{f.name}" for f in column.type
        ]
        return {key: leaf for pair in zip(names, column.flatten(), strict=True) for key, leaf in expand(*pair).items()}
    if is_vector(column.type) and pa.types.is_struct(entry := column.type.value_type):
        fields = {field.name.lower(): i for i, field in enumerate(entry)}
        if {"name", "value"} <= set(fields):
            entries = column.flatten().flatten()
            names = entries[fields["name"]].dictionary_encode()
            row = np.repeat(np.arange(len(column)), pc.list_value_length(column).fill_null(0))
            index = np.full((len(names.dictionary) + 1, len(column)), -1)  # the last takes entries with no name
            index[names.indices.fill_null(-1), row] = np.arange(len(row))
            return {
                f"{name}.{key}": entries[fields["value"]].take(pa.array(at, mask=at < 0))
                for key, at in zip(names.dictionary.to_pylist(), index, strict=False)
            }
    return {name: column}


def is_vector(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def kind_of(column: pa.Array) -> Kind:
    if is_vector(column.type):
        return "matrix" if is_vector(column.type.value_type) else "vector"
    if _is_text(column.type):
        head = column.filter(pc.not_equal(column, ""))[:1]
        if pc.any(pc.match_substring_regex(head, LIST_TEXT)).as_py():
            return "matrix" if pc.match_substring_regex(head, LIST_TEXT + r"\s*\[")[0].as_py() else "vector"
    elif pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        return "whole"
    elif pa.types.is_floating(column.type):
        return kind_of_numbers(column.to_numpy(zero_copy_only=False))
    return "text"


def to_arrays(columns: Mapping[str, pa.Array], names: Iterable[str], source: object, rows_before: int) -> Columns:
    return {n: to_array(columns[n], f"{source}: column '{n}'", rows_before) for n in names if n in columns}


def to_array(column: pa.Array, where: str, rows_before: int = 0) -> np.ndarray:
    """(rows,), or (rows, n) floats where it holds lists. A null number becomes NaN, and a time seconds."""
    kind = kind_of(column)
    if kind == "matrix":
        return _matrices(column, where, rows_before)
    if kind == "vector":
        return _vectors(_split(column) if _is_text(column.type) else column, where, rows_before)
    if _is_text(column.type):
        words = pc.utf8_trim_whitespace(column).fill_null("").dictionary_encode()
        if words.dictionary.to_pylist()[:2] == [""]:
            return np.full(len(column), np.nan)
        return words.dictionary.to_numpy(zero_copy_only=False)[words.indices]  # equal words share their memory
    if pa.types.is_null(column.type) or pa.types.is_boolean(column.type):
        column = column.cast(pa.float64())
    return column.to_numpy(zero_copy_only=False)


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _holds_bytes(kind: pa.DataType) -> bool:
    parts = (kind.field(i).type for i in range(kind.num_fields))
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or any(map(_holds_bytes, parts))


def _split(cells: pa.Array) -> pa.Array:
    """Lists of words, from lists written as text."""
    if pc.any(pc.match_substring_regex(cells, r"[();]")).as_py():
        cells = pc.replace_substring_regex(cells, _WRAPPING, " ")
    cells = pc.utf8_trim(pc.replace_substring(cells, ",", " "), "[] \t\r\n")
    for missing in ("None", "null"):
        cells = pc.replace_substring(cells, missing, "nan")
    return pc.ascii_split_whitespace(pc.if_else(pc.equal(cells, ""), None, cells))


def _vectors(column: pa.Array, where: str, rows_before: int) -> np.ndarray:
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    width = int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
    if len(odd := np.flatnonzero((lengths != width) & (lengths != 0))):
        raise DelaybenchError(
            f"{where}: row {rows_before + odd[0] + 1} has {lengths[odd[0]]} values where others have {width}. "
            "Give every row the same joints."
        )
    try:
        values = pc.list_flatten(column).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowException as error:
        raise DelaybenchError(f"{where}: must hold one list of numbers a row ({error}).") from None
    rows = np.full((len(column), width), np.nan)
    rows[lengths > 0] = values.reshape(-1, max(width, 1))[:, :width]
    return rows


def _matrices(column: pa.Array, where: str, rows_before: int) -> np.ndarray:
    matrices = np.full(len(column), None)
    for row, cell in enumerate(column.to_pylist()):
        if cell:
            matrices[row] = as_matrix(cell, f"{where}, row {rows_before + row + 1}")
    return matrices


def as_matrix(cell: Any, where: str) -> np.ndarray:
    try:
        return np.array(from_json(cell) if isinstance(cell, str) else cell, float)
    except (TypeError, ValueError):
        raise DelaybenchError(f"{where}: must hold lists of numbers of one length, as JSON.") from None
