"""Which code made a stored file, so that it is never reused after that code has changed."""

import functools
import inspect
import json
import re
import secrets
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from delaybench import config, files
from delaybench.errors import DelaybenchError

Code = dict[str, str]  # a module's name, or that of another source → its digest

_PACKAGE = Path(__file__).parent
_INSTALLED = {"site-packages", "dist-packages"}
_read: dict[ModuleType, tuple[object, str]] = {}  # its spec when it was read, and its digest


class StaleError(DelaybenchError):
    """A stored file has the settings that are asked for, but other code made it."""


def code_behind(*objects: Any, folders: tuple[str, ...] = ("",)) -> Code:
    """Of delaybench, or of these `folders` in it, and of the modules that define these objects and their classes."""
    names = set()
    for thing in (thing for thing in objects if thing is not None):
        kind = thing if inspect.isclass(thing) else type(thing)
        names |= {getattr(inspect.getmodule(defined), "__name__", "builtins") for defined in (thing, *kind.__mro__)}
    others = sorted(name for name in names if name.partition(".")[0] not in ("delaybench", "builtins"))
    return {"delaybench": package_digest(folders)} | {name: _loaded_digest(sys.modules[name]) for name in others}


@functools.cache
def package_digest(folders: tuple[str, ...] = ("",)) -> str:
    paths = (path for folder in folders for path in (_PACKAGE / folder).rglob("*.py"))
    return _digest(path for path in paths if "_content" not in path.relative_to(_PACKAGE).parts)


def _loaded_digest(module: ModuleType) -> str:
    """It is read once, as a later edit does not change what this process runs. A reload makes a new spec."""
    if not Path(getattr(module, "__file__", None) or "").is_file():  # at a prompt it never counts as the same
        return secrets.token_hex(8) if module.__name__ == "__main__" else ""
    if module not in _read or _read[module][0] is not module.__spec__:
        _read[module] = module.__spec__, _module_digest(module)
    return _read[module][1]


def _module_digest(module: ModuleType) -> str:
    """Of its file. For a user's own, also of its package, and of what lies beside it and is named in an import."""
    path = Path(str(module.__file__))
    found = [path]
    if _INSTALLED & set(path.parts) or path.is_relative_to(sysconfig.get_path("stdlib")):
        return _digest(found)
    root = path.parents[module.__name__.count(".") + (path.stem == "__init__")]
    for source in found:
        lines = re.findall(rb"^\s*(?:from|import)\b.*", source.read_bytes(), re.MULTILINE)
        names = {source.relative_to(root).parts[0], *re.findall(r"\w+", b" ".join(lines).decode(errors="replace"))}
        for name in names - {"delaybench"}:
            found += {*root.glob(f"{name}.py"), *root.glob(f"{name}/**/*.py")} - set(found)
    return _digest(found)


def _digest(paths: Iterable[Path]) -> str:
    return config.digest(sorted(map(files.file_digest, paths)))


def require_same_code(out: Path, stored: Code, present: Code) -> None:
    if stored == present:
        return
    changed = [name for name in present | stored if stored.get(name) != present.get(name)]
    cause = f"was made before a change to {', '.join(changed[:3])}{' and more' * (len(changed) > 3)}"
    raise StaleError(
        f"{out} {cause if stored else 'does not record the code that made it'}, so it is not reused. "
        "Give another --out, or delete it."
    )


def stamp_path(out: Path) -> Path:
    """Beside the file and not in it, so that equal weights keep an equal digest from one release to the next."""
    return out.with_name(f".{out.name}.code.json")


def stamp(out: Path, code: Code, *, begun: bool) -> None:
    """Record the code that is about to make `out`. If it has been `begun`, that code must be the same."""
    if not begun:
        files.write_json(stamp_path(out), {"version": 1, "code": code})
        return
    try:
        stored = dict(json.loads(stamp_path(out).read_bytes())["code"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        stored = {}
    require_same_code(out, stored, code)
