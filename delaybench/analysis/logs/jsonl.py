"""JSON: an object for each tick or call, with the events of delaybench's runtime or of physicalai between them."""

import codecs
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field
from pydantic_core import from_json

from delaybench import config
from delaybench.analysis.logs import arrow
from delaybench.analysis.logs.columns import is_channel
from delaybench.analysis.logs.file import RATES, File, Kind, gather, require_runtime_version
from delaybench.analysis.logs.log import Columns
from delaybench.errors import DelaybenchError

_BLOCK_BYTES = 1 << 21
_MAX_DOCUMENT_BYTES, _MAX_BYTES = 1_000_000_000, 20_000_000_000
_KEPT_BYTES = 100_000_000  # of the runtime's whole chunks; later ones are not even parsed
_REPLY_TYPES = ("chunk", "inference")  # the runtime's and physicalai's
_REPLY_KEYS: tuple[str, ...] = ("episode", "session_id", "request_s", "latency_ms")
_HEADER_KEYS = dict.fromkeys(RATES, "rate_hz") | {"joint_names": "joints"}

Record = dict[str, Any]


class _Header(BaseModel):
    rate_hz: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    joints: list[str] | None = None
    grippers: list[int] | None = None


def open_jsonl(path: Path, choose: Callable[[dict[str, Kind]], Mapping[str, str]], notes: list[str]) -> File:
    """Any line may bring a new key, so the file is read at once. `choose` says which columns to keep."""
    kinds: dict[str, Kind] = {}
    header: Record = {}

    def batches() -> Iterator[tuple[int, Columns]]:
        done = 0
        for records in _document(path, header) if path.suffix.lower() == ".json" else _blocks(path, notes):
            replies = _take_events(records, header, path, done)
            columns: dict[str, pa.Array] = {}
            for key in dict.fromkeys(key for record in records for key in record):
                columns |= arrow.expand(key, arrow.from_python([record.get(key) for record in records]))
            for name, column in columns.items():
                if name not in kinds and column.null_count < len(column):
                    kinds[name] = arrow.kind_of(column)
            arrays = arrow.to_arrays(columns, choose(kinds), path, done)
            if replies is not None:
                kinds["reply"], arrays["reply"] = "matrix", replies
            yield len(records), arrays
            done += len(records)

    columns = gather(batches(), path)
    if not kinds and not header:
        raise DelaybenchError(f"{path}: the file is empty. Export the log again.")
    require_runtime_version(header.get("delaybench_log", 0), path)
    given = config.parse(_Header, header, path)
    return File(
        kinds=kinds,
        read=lambda chosen: _fold_events({name: columns.pop(name) for name in chosen if name in columns}, chosen),
        joints=tuple(given.joints or ()),
        grippers=tuple(given.grippers or ()),
        rate_hz=given.rate_hz,
        runtime=header if "delaybench_log" in header else None,
    )


def _document(path: Path, header: Record) -> Iterator[list[Record]]:
    """A .json file that holds the same objects in its longest list. The rest of it is the `header`."""
    if path.stat().st_size > _MAX_DOCUMENT_BYTES:
        raise DelaybenchError(f"{path}: over the 1 GB limit of a .json log. Save it as JSON lines (.jsonl).")
    try:
        leaves = list(_leaves("", from_json(path.read_bytes().removeprefix(codecs.BOM_UTF8))))
        lists = [each for _, each in leaves if isinstance(each, list) and each and {*map(type, each)} == {dict}]
        if not lists:
            raise ValueError("it holds something else")
    except ValueError as error:
        raise DelaybenchError(
            f"{path}: holds no JSON list with an object for each tick or call ({error}). If it has an object on each "
            "line, name it .jsonl."
        ) from None
    header |= {_HEADER_KEYS[key]: value for key, value in leaves if key in _HEADER_KEYS}
    records = max(lists, key=len)
    yield from (records[start : start + 1024] for start in range(0, len(records), 1024))


def _leaves(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        yield from (leaf for pair in value.items() for leaf in _leaves(*pair))
    else:
        yield key, value


def _blocks(path: Path, notes: list[str]) -> Iterator[list[Record]]:
    number = kept = 0
    if path.stat().st_size > _MAX_BYTES:
        raise DelaybenchError(f"{path}: over the 20 GB limit of a log in JSON lines. Give a part of it.")
    with path.open("rb") as file:
        while lines := file.readlines(_BLOCK_BYTES):
            records: list[Record] = []
            for line in lines:
                number += 1
                if line.startswith(b'{"type":"chunk",') and (kept := kept + len(line)) > _KEPT_BYTES:
                    lines[len(records)] = line = line[: line.find(b',"commands":')] + b"}"
                try:
                    record = from_json(line.removeprefix(codecs.BOM_UTF8)) if line.strip() else {}
                    if not isinstance(record, dict):
                        raise ValueError("it is not an object")
                except ValueError as error:
                    if number == 1 or line is not lines[-1] or file.peek(1).strip() or "EOF" not in str(error):
                        raise DelaybenchError(
                            f"{path}: line {number} is not JSON ({str(error).partition(' at line')[0]}). Write one "
                            'object a line, in UTF-8, like {"timestamp": 0.033, "action": [0.1, 0.2]}.'
                        ) from None
                    notes.append(f"The last line of {path.name} is truncated, and was left out.")
                    break
                records.append(record)
            yield records
    if kept > _KEPT_BYTES:
        notes.append(f"Only the first {_KEPT_BYTES / kept:.0%} of the whole chunks in {path.name} were read.")


def _take_events(records: list[Record], header: Record, path: Path, lines_before: int) -> np.ndarray | None:
    """Rewrites events with standard keys, and returns the whole chunk on each line, if any line has one."""
    replies = None
    for line, record in enumerate(records):
        if (kind := record.get("type")) == "header" or (kind == "status" and "delaybench_log" in header):
            header |= record if kind == "header" else {}
            records[line] = {}
        elif kind in _REPLY_TYPES and not any(key.startswith("action") for key in record):
            chunk, latency_s = record.get("chunk"), record.get("latency_s")
            commands = chunk if isinstance(chunk, list) else record.get("commands")
            event = {key: record[key] for key in _REPLY_KEYS if key in record}
            event["arrival_s"] = record.get("arrival_s", record.get("timestamp"))
            if isinstance(latency_s, int | float):
                event["latency_ms"] = 1000 * latency_s
            if commands:
                replies = np.full(len(records), None) if replies is None else replies
                replies[line] = arrow.as_matrix(commands, f"{path}: line {lines_before + line + 1}")
            records[line] = event
        elif not line and not lines_before:
            header |= {_HEADER_KEYS[key]: value for key, value in _leaves("", record) if key in _HEADER_KEYS and value}
    return replies


def _fold_events(columns: Columns, chosen: Mapping[str, str]) -> Columns:
    """Drops the lines that hold no channel. A reply moves to the next tick, and an outcome to the one before."""
    channels = [_known(values) for name, values in columns.items() if is_channel(chosen[name])]
    is_tick = np.any(channels, axis=0)
    if not is_tick.any() or is_tick.all():
        return columns
    ticks, events = np.flatnonzero(is_tick), np.flatnonzero(~is_tick)
    after = np.searchsorted(ticks, events)
    before, after = ticks[np.maximum(after - 1, 0)], ticks[np.minimum(after, len(ticks) - 1)]
    for label in (values for name, values in columns.items() if chosen[name] == "episode" and values.ndim == 1):
        after = np.where(_known(label[events]) & (label[events] != label[after]), before, after)
    for name, values in columns.items():
        if chosen[name] in ("outcome", "latency_ms", "request_s", "arrival_s", "reply"):
            values, known = values.copy(), _known(values[events])
            values[(before if chosen[name] == "outcome" else after)[known]] = values[events[known]]
        columns[name] = values[ticks]
    return columns


def _known(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "O":
        return np.array([cell is not None and (not isinstance(cell, str) or cell != "") for cell in values], bool)
    return ~np.isnan(values.reshape(len(values), -1)).all(axis=1) if len(values) else np.zeros(0, bool)
