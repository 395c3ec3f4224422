"""A method with its settings, as a user types it and as Python code."""

import ast
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from delaybench.control.method import CHUNK_METHODS, DEFAULT_METHOD, Method
from delaybench.control.options import load_method
from delaybench.errors import DelaybenchError, choices

_KEYWORDS = ("speed", "max_calls_hz")  # of `Runtime`; any other setting is one of a part


@dataclass(frozen=True)
class Choice:
    label: str
    method: Method
    keywords: dict[str, Any]
    imports: list[str]
    code: str | None  # of `method=`, unless that is the default


def parse(given: str | Method) -> Choice:
    """Such as "smooth cutoff_hz=2 speed=1.5"."""
    if not isinstance(given, str):
        method = load_method(given, None, None)[0]
        return Choice(method.name, method, {}, [], "method")
    name, *pairs = [given] if Path(given).is_file() else given.replace(",", " ").split() or [""]
    method, settings = load_method(name, None, None)[0], dict(_setting(given, pair) for pair in pairs)
    if method.requires() or method.schedule.sends_plan:
        raise DelaybenchError(
            f"--method {name}: needs the policy itself. Give one that needs only chunks, such as smooth."
        )
    owners = {own.name: kind for kind, part in method.parts().items() for own in fields(part) if own.init}
    changed: dict[str, Any] = {}
    for key in (key for key in settings if key not in _KEYWORDS):
        if key not in owners:
            raise DelaybenchError(
                f"--method {given}: {name} has no setting '{key}'. {choices(key, {*owners, *_KEYWORDS})}"
            )
        part = changed.get(owners[key], method.parts()[owners[key]])
        changed[owners[key]] = replace(part, **{key: settings[key]})
    method = method.changed(**changed)
    code = None if name.lower() == DEFAULT_METHOD else repr(name)
    parts = {} if not changed else changed if code is None else method.parts()
    if parts:
        written = {kind: _written(part) for kind, part in parts.items()}
        whole = ", ".join(f"{kind}={text}" for kind, text in written.items())
        code = f"[{', '.join(written.values())}]" if code is None else f"Method({whole}, brake_s={method.brake_s:g})"
    imports = [f"from {type(part).__module__} import {type(part).__name__}" for part in parts.values()]
    imports += ["from delaybench import Method"] * bool(parts and name.lower() != DEFAULT_METHOD)
    return Choice(" ".join([name, *pairs]), method, {k: settings[k] for k in _KEYWORDS if k in settings}, imports, code)


def every_method() -> list[Choice]:
    return list(map(parse, CHUNK_METHODS))


def _setting(given: str, pair: str) -> tuple[str, Any]:
    key, equals, value = pair.partition("=")
    if not equals:
        raise DelaybenchError(
            f"--method {given}: write each setting as in 'smooth cutoff_hz=2', and repeat --method for more."
        )
    try:
        return key.lower(), ast.literal_eval(value.capitalize())
    except (ValueError, SyntaxError):
        return key.lower(), value


def _written(part: Any) -> str:
    own = (each.name for each in fields(part) if each.init and getattr(part, each.name) != each.default)
    return f"{type(part).__name__}({', '.join(f'{name}={getattr(part, name)!r}' for name in own)})"
