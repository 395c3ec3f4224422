"""Atomic writes."""

import hashlib
import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from delaybench.errors import DelaybenchError


@contextmanager
def atomic(path: Path, *, keep_suffix: bool = False) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has finished without error.

    The file gets the mode of the one that it replaces, or else the umask's, however the block wrote it.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.partial{path.suffix if keep_suffix else ''}")
    try:
        scratch.touch()
        mode = stat.S_IMODE((path if path.exists() else scratch).stat().st_mode)
        scratch.unlink()
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        with suppress(PermissionError):  # some mounted file systems have no modes
            scratch.chmod(mode)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def remove_scratch(folder: Path) -> None:
    """Remove what a killed writer left below `folder`, which nothing may be writing to."""
    for pattern in (".*.partial", ".tmp??????"):  # the second is safetensors' own
        for path in folder.rglob(pattern):
            path.unlink()


def require_ours(path: Path, mark: str, kind: str) -> None:
    """Refuse to replace a file that does not have `mark` near its start."""
    if path.exists():
        with path.open("rb") as file:
            if mark.encode() not in file.read(1000):
                raise DelaybenchError(f"{path} exists and is not a delaybench {kind}. Give another --out.")


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")  # it may quote a Latin-1 file name


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def fresh_folder(prefix: str) -> Path:
    return Path("runs") / f"{prefix}-{datetime.now():%Y%m%d-%H%M%S-%f}"
