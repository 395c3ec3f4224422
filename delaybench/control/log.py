"""The runtime's log, written off the control thread. docs/reference/formats.md defines it."""

import atexit
import csv
import json
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from delaybench.control.channels import Layout
from delaybench.control.status import Status
from delaybench.errors import DelaybenchError

VERSION = 1
_FLUSH_S = 0.2
_MAX_WAITING = 4000  # lines: twenty seconds of a fast loop
_TICK = ("episode", "timestamp", "chunk", "entry")

logger = logging.getLogger("delaybench")


class LogWriter:
    """A disk that fails or falls behind costs lines of the log, and never a tick."""

    def __init__(self, file: IO[str], name: str, *, may_wait: bool) -> None:
        """With `may_wait`, as in simulated time, the caller waits for the disk instead."""
        self._file, self.name = file, name
        self._table = csv.writer(file) if name.lower().endswith(".csv") else None
        self._status = self._header = ""  # for the next row of a table
        self._reply: list[Any] = []  # for the next row of a table
        self._waiting: deque[tuple[Any, ...]] = deque()
        self._may_wait, self._lost, self._broken = may_wait, 0, False
        self._closing, self._writing = threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._run, name="delaybench log", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def add_header(self, layout: Layout, size: int, **facts: Any) -> None:
        grippers = None if layout.grippers is None else layout.indices("grippers", size)
        facts |= {"channels": size, "joints": layout.joints, "grippers": grippers}
        facts |= {key: layout.indices(key, size) for key in ("quaternions", "relative", "integrated")}
        self._add((self._write_header, size, facts))

    def add_status(self, episode: int, time_s: float, status: Status) -> None:
        self._add((self._write_status, episode, time_s, status))

    def add_tick(
        self, episode: int, time_s: float, label: tuple[int, int], action: np.ndarray, state: np.ndarray
    ) -> None:
        """The arrays must not change afterwards."""
        self._add((self._write_tick, (episode, time_s, *label), action, state))

    def add_chunk(self, episode: int, number: int, request_s: float, latency_s: float, commands: np.ndarray) -> None:
        self._add((self._write_chunk, episode, number, request_s, latency_s, commands))

    def close(self) -> None:
        atexit.unregister(self.close)
        self._closing.set()
        self._thread.join()
        if self._lost:
            logger.warning("%d lines of %s were lost, as it did not keep up.", self._lost, self.name)

    def _add(self, line: tuple[Any, ...]) -> None:
        if len(self._waiting) >= _MAX_WAITING:
            if not self._may_wait:
                self._lost += 1
                return
            self._drain()
        self._waiting.append(line)

    def _run(self) -> None:
        while not self._closing.wait(_FLUSH_S):
            self._drain()
        self._drain(close=True)

    def _drain(self, close: bool = False) -> None:
        with self._writing:
            try:
                for _ in range(len(self._waiting)):
                    write, *values = self._waiting.popleft()
                    if not self._broken:
                        write(*values)
                    if not self._may_wait:
                        time.sleep(0)  # lets the control thread have the interpreter at once
                self._file.close() if close else self._file.flush()
            except Exception as error:
                if not self._broken:
                    logger.warning("Writing %s stops here: %s. The robot goes on.", self.name, error)
                self._broken = True

    def _write_header(self, size: int, facts: dict[str, Any]) -> None:
        if self._table is None:
            return self._write_json({"type": "header", "delaybench_log": VERSION, **facts})
        self._header = json.dumps(facts)
        names: Sequence[str] = facts["joints"] or [f"joint_{i}" for i in range(size)]
        columns = [f"{kind}.{name}" for kind in ("action", "state") for name in names]
        self._table.writerow(
            ["delaybench_log", *_TICK, *columns, "latency_ms", "request_s", "reply", "status", "header"]
        )

    def _write_tick(self, facts: tuple[Any, ...], action: np.ndarray, state: np.ndarray) -> None:
        if self._table is None:
            measured = [value if value - value == 0 else None for value in state.tolist()]  # JSON has no NaN
            line = {"type": "tick", **dict(zip(_TICK, facts, strict=True)), "action": action.tolist()}
            return self._write_json(line | {"state": measured})
        events = [*(self._reply or [""] * 3), self._status, self._header]
        self._table.writerow([VERSION, *facts, *action.tolist(), *state.tolist(), *events])
        self._reply, self._status, self._header = [], "", ""

    def _write_status(self, episode: int, time_s: float, status: Status) -> None:
        told = vars(status) | {"deviation": np.nan_to_num(status.deviation).tolist()}
        del told["velocity"]  # the ticks give it
        if self._table is None:
            return self._write_json({"type": "status", "episode": episode, "timestamp": time_s, "status": told})
        self._status = json.dumps(told)

    def _write_chunk(self, episode: int, number: int, request_s: float, latency_s: float, chunk: np.ndarray) -> None:
        if self._table is None:
            times = {"request_s": request_s, "arrival_s": request_s + latency_s, "latency_ms": 1000 * latency_s}
            line = {"type": "chunk", "episode": episode, "chunk": number, **times, "commands": chunk.tolist()}
            return self._write_json(line)
        self._reply = [1000 * latency_s, request_s, json.dumps(chunk.tolist())]

    def _write_json(self, line: dict[str, Any]) -> None:
        self._file.write(json.dumps(line, separators=(",", ":")) + "\n")


def open_log(path: str | Path, *, may_wait: bool) -> LogWriter:
    if not isinstance(path, str | os.PathLike):
        raise DelaybenchError(f"log is {path!r}; give a folder or a file.")
    path = _file_at(Path(path).expanduser(), is_folder=str(path).endswith(("/", os.sep)))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return LogWriter(path.open("x", encoding="utf-8", newline=""), str(path), may_wait=may_wait)
    except FileExistsError:
        raise DelaybenchError(f"log: {path} exists already. Give a new file, or a folder.") from None
    except OSError as error:
        raise DelaybenchError(f"log: {path} cannot be written: {error.strerror}.") from None


def name_for_now() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{time.time_ns() // 1000 % 10**6:06d}"


def _file_at(path: Path, *, is_folder: bool) -> Path:
    if is_folder or path.is_dir() or not path.suffix:
        return path / f"{name_for_now()}.jsonl"
    if path.suffix.lower() not in (".jsonl", ".csv"):
        raise DelaybenchError(f"log: {path} must end in .jsonl or .csv, or be a folder, which may end in /.")
    return path
