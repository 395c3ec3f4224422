"""Which code made a stored file, so that it is never reused after that code has changed."""

import ast
import functools
import hashlib
import importlib.util
import json
import secrets
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from delaybench import files
from delaybench.errors import DelaybenchError

Code = dict[str, str]  # a module's name, or that of another source → its digest


class StaleError(DelaybenchError):
    """A stored file has the settings that are asked for, but other code made it."""


class _Source(NamedTuple):
    digest: str
    imports: list[tuple[str, str]]  # (module, a name taken from it or "")


def code_behind(*objects: Any, without: tuple[str, ...] = ()) -> Code:
    """The modules that define these classes, functions or instances, and all that those import in turn.

    Imports are read from the source, so those inside functions count too. They are not followed into the standard
    library, into other installed packages, or into the packages named in `without`.
    """
    waiting = [name for thing in objects if thing is not None for name in _defining_modules(thing)]
    own = {"delaybench", *(_defining_modules(thing)[0].partition(".")[0] for thing in objects)}
    code: Code = {}
    while waiting:
        name = waiting.pop()
        package, path = name.partition(".")[0], _find(name)
        if name in code or (package in sys.stdlib_module_names and not _shadows(path)):
            continue
        if path is None:
            if name == "__main__":  # typed at a prompt: it cannot be read, so it never counts as the same
                code[name] = secrets.token_hex(8)
        elif package in own or not {"site-packages", "dist-packages"} & set(path.parts):
            source = _read(name, path)
            code[name] = source.digest
            for module, member in source.imports:
                imported = f"{module}.{member}" if member and _find(f"{module}.{member}") else module
                if not f"{imported}.".startswith(tuple(f"{left_out}." for left_out in without)):
                    waiting.append(imported)
    return dict(sorted(code.items()))


def require_same_code(out: Path, stored: Code, present: Code) -> None:
    if stored == present:
        return
    changed = [name for name in stored | present if stored.get(name) != present.get(name)]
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


def _defining_modules(thing: Any) -> list[str]:
    if isinstance(thing, ModuleType):
        return [thing.__name__]
    kind = thing if isinstance(thing, type) else type(thing)
    return [getattr(thing, "__module__", None) or kind.__module__, *(base.__module__ for base in kind.__mro__)]


@functools.cache
def _shadows(path: Path | None) -> bool:
    """Whether a module with a name from the standard library, such as `test`, is a user's own."""
    return path is not None and not path.is_relative_to(Path(ast.__file__).parent)


def _find(name: str) -> Path | None:
    """A module's source file, found without running any of it."""
    if (loaded := sys.modules.get(name)) is not None:
        return _loaded_source(getattr(loaded, "__file__", None) or "")
    if (parent := sys.modules.get(name.rpartition(".")[0])) and not hasattr(parent, "__path__"):
        return None  # a name inside a module
    package, *parts = name.split(".")
    try:
        spec = importlib.util.find_spec(package)
    except (ImportError, ValueError):
        spec = None
    if spec and parts:
        stems = [Path(folder, *parts) for folder in spec.submodule_search_locations or ()]
        return _first_source(place for stem in stems for place in (stem / "__init__.py", stem.with_suffix(".py")))
    return _first_source([Path(spec.origin)] if spec and spec.origin else [])


def _first_source(places: Iterable[Path]) -> Path | None:
    return next((place for place in places if place.suffix == ".py" and place.is_file()), None)


@functools.cache
def _loaded_source(file: str) -> Path | None:
    return _first_source([Path(file)])


_read_while_loaded: dict[Path, tuple[object, _Source]] = {}


def _read(name: str, path: Path) -> _Source:
    """A loaded module is read once: a later edit of its file does not change what this process runs."""
    spec = getattr(sys.modules.get(name), "__spec__", None)  # reloading makes a new one
    version = spec or path.stat().st_mtime_ns
    known, source = _read_while_loaded.get(path, (None, None))
    if source is None or (known is not version if spec else known != version):
        source = _parse(name if path.stem == "__init__" else name.rpartition(".")[0], path.read_bytes())
        _read_while_loaded[path] = version, source
    return source


def _parse(package: str, text: bytes) -> _Source:
    """Comments, docstrings and layout are left out of the digest."""
    imports: list[tuple[str, str]] = []
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return _Source(hashlib.sha256(text).hexdigest()[:16], imports)
    for node in _statements([tree]):
        if isinstance(node, ast.Import):
            imports += [(name, "") for alias in node.names for name in (alias.name, alias.name.partition(".")[0])]
        elif isinstance(node, ast.ImportFrom):
            parents = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            if module := ".".join(filter(None, [*parents, node.module])):
                imports += [(module, alias.name) for alias in node.names]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
    return _Source(hashlib.sha256(ast.unparse(tree).encode()).hexdigest()[:16], imports)


def _statements(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """These and those nested in them, less what only a type checker runs."""
    for node in nodes:
        if not (isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")):
            yield node
            for block in ("body", "handlers", "cases", "orelse", "finalbody"):
                yield from _statements(getattr(node, block, ()))
