"""Which code made a stored file, so that it is never reused after that code has changed."""

import ast
import contextlib
import functools
import importlib.util
import inspect
import json
import secrets
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from delaybench import config, files
from delaybench.errors import DelaybenchError

Code = dict[str, str]  # a module's name, or that of another source → its digest

_PACKAGE = Path(__file__).parent
_read_while_loaded: dict[Path, tuple[object, str, set[str]]] = {}  # with the spec of its module


class StaleError(DelaybenchError):
    """A stored file has the settings that are asked for, but other code made it."""


def code_behind(*objects: Any, folders: tuple[str, ...] = ("",)) -> Code:
    """Of delaybench, or of these `folders` in it, and of the modules that define these objects and their classes.

    Their imports are followed too, into any module or package that is not installed.
    """
    waiting = set()
    for thing in (thing for thing in objects if thing is not None):
        kind = thing if inspect.isclass(thing) else type(thing)
        modules = filter(None, map(inspect.getmodule, (thing, *kind.__mro__)))
        waiting |= {(own.__name__, Path(getattr(own, "__file__", None) or "")) for own in modules}
    code = {"delaybench": package_digest(folders)}
    while waiting:
        name, path = waiting.pop()
        if name in code or name.startswith("delaybench."):
            continue
        if path.is_file():
            code[name], imported = _read(name, path)
            if not _is_installed(path):
                waiting |= {source for top in {name.partition(".")[0], *imported} for source in _own_sources(top)}
        elif name == "__main__":  # typed at a prompt: it cannot be read, so it never counts as the same
            code[name] = secrets.token_hex(8)
    return code


@functools.cache
def package_digest(folders: tuple[str, ...] = ("",)) -> str:
    paths = (path for folder in folders for path in (_PACKAGE / folder).rglob("*.py"))
    code = (path for path in paths if "_content" not in path.relative_to(_PACKAGE).parts)
    return config.digest(sorted(map(files.file_digest, code)))


def _read(name: str, path: Path) -> tuple[str, set[str]]:
    """A file's digest, and the top-level names that it imports.

    A loaded module is read once, as a later edit does not change what this process runs. A reload makes a new spec.
    """
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if spec is None or path not in _read_while_loaded or _read_while_loaded[path][0] is not spec:
        names = []
        with contextlib.suppress(SyntaxError, ValueError):  # compiled, or no file that could run
            for node in ast.walk(ast.parse(path.read_bytes())):
                names += [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
                names += [node.module or ""] if isinstance(node, ast.ImportFrom) and not node.level else []
        _read_while_loaded[path] = spec, files.file_digest(path), {name.partition(".")[0] for name in names}
    return _read_while_loaded[path][1:]


def _own_sources(name: str) -> Iterator[tuple[str, Path]]:
    """The modules of a user's top-level module or package, found without running them."""
    try:
        spec = None if name == "delaybench" else importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return
    if spec and spec.has_location and not _is_installed(Path(str(spec.origin))):
        yield name, Path(str(spec.origin))
    for folder in map(Path, (spec and spec.submodule_search_locations) or ()):
        for path in () if _is_installed(folder) else folder.rglob("*.py"):
            yield ".".join([name, *path.relative_to(folder).with_suffix("").parts]).removesuffix(".__init__"), path


def _is_installed(path: Path) -> bool:
    in_site = {"site-packages", "dist-packages"} & set(path.parts)
    return bool(in_site) or path.is_relative_to(sysconfig.get_path("stdlib"))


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
