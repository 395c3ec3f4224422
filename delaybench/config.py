"""Reads the TOML files that users write into validated, frozen settings."""

import hashlib
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from delaybench.errors import DelaybenchError, choices

if sys.version_info >= (3, 11):  # noqa: UP036 - the light install also runs on 3.10
    import tomllib
else:
    import tomli as tomllib

MAX_CONFIG_BYTES = 1_000_000


class Settings(BaseModel):
    """A table of settings. Keys may be in any letter case; unknown ones are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        known: dict[str, Any] = {}
        for key, value in table.items():
            name = key.lower().replace("-", "_")
            if name not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {choices(name, cls.model_fields)}")
            if name in known:
                raise ValueError(f"'{name}' is given twice; keep one")
            known[name] = value
        return known


S = TypeVar("S", bound=BaseModel)


def parse(kind: type[S], table: Any, source: str | Path) -> S:
    """Validate `table`; an error names `source` and each wrong key."""
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        raise DelaybenchError("\n".join(_explain(fault, source) for fault in error.errors())) from None


def _explain(fault: Mapping[str, Any], source: str | Path) -> str:
    # Tags of union members are written <so>, and are no part of the key.
    key = ".".join(str(part) for part in fault["loc"] if not str(part).startswith("<"))
    if fault["type"] == "missing":
        problem = "is missing; add it"
    elif fault["type"] == "value_error":
        problem = str(fault["ctx"]["error"])
    elif key == "version" and isinstance(fault["input"], int):
        problem = f"{fault['input']!r} is not a format version known here; upgrade delaybench"
    else:
        problem = f"{fault['msg']}, not {repr(fault['input'])[:60]}"
    return f"{source}: {key}: {problem}" if key else f"{source}: {problem}"


def load(kind: type[S], path: Path) -> S:
    """Read the TOML file at `path` as `kind`."""
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise DelaybenchError(f"{path}: over the 1 MB limit of a settings file. Is it the right file?")
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise DelaybenchError(f"{path}: cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise DelaybenchError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise DelaybenchError(f"{path}: not valid TOML: {error}. Fix that line.") from None
    if not table:
        raise DelaybenchError(f"{path}: holds no settings, as after a failed save. Restore it, or write version = 1.")
    return parse(kind, table, path)


def digest(value: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
