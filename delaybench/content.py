"""Finds built-in content. A path is accepted wherever a built-in name is."""

import difflib
import functools
from dataclasses import dataclass
from pathlib import Path

from delaybench.errors import DelaybenchError, choices

_PACKAGE = Path(__file__).parent
# A wheel holds the content folders in `_content`; a checkout holds them beside the package.
ROOT = _PACKAGE / "_content" if (_PACKAGE / "_content").is_dir() else _PACKAGE.parent
_RETIRED = "retired"  # holds what is no longer listed, but is still named in files that users stored
TUNED, PLUS = "-tuned", "+"  # after a method's name: with the search's settings, and with smooth's parts besides


def family_of(method: str) -> str:
    return method.removesuffix(TUNED).removesuffix(PLUS)


@dataclass(frozen=True)
class Catalogue:
    """One kind of built-in file."""

    noun: str
    folder: str
    suffix: str = ".toml"
    # Folders below `folder`. A file there goes by FOLDER/NAME, and by NAME unless an earlier folder has that too.
    variants: tuple[str, ...] = ()

    def names(self) -> list[str]:
        """Those that are listed."""
        return [path.stem for path in self._files()]

    def holds(self, path: Path) -> bool:
        return path.resolve().parent == (ROOT / self.folder).resolve()

    def own_names(self) -> dict[str, Path]:
        """The names, in lower case, that no user's file or package can take: those listed now, or once."""
        return {path.stem.lower(): path for path in [*self._files(_RETIRED), *self._files()]}

    def all_names(self) -> dict[str, Path]:
        """Every name, in lower case. A file's shortest name comes before its other one."""
        named = self.own_names()
        for folder in self.variants:
            for path in self._files(folder):
                named.setdefault(path.stem.lower(), path)
                named[f"{folder}/{path.stem}".lower()] = path
        return named

    def find(self, name_or_path: str | Path, beside: Path = Path()) -> Path:
        """The built-in file of that name (in any letter case), else the file at that path from `beside`.

        A variant's name counts only where there is no such file.
        """
        name = str(name_or_path).lower()
        path = beside / Path(name_or_path).expanduser()
        if own := self.own_names().get(name):
            return own
        if path.is_file():
            return path
        if self.holds(path) and (retired := path.parent / _RETIRED / path.name).is_file():
            return retired
        if variant := self.all_names().get(name):
            return variant
        variants = difflib.get_close_matches(name, self.all_names().keys() - self.own_names().keys(), n=1)
        raise DelaybenchError(
            f"'{name_or_path}' is neither a built-in {self.noun} nor a file. "
            f"{choices(str(name_or_path), self.names() + variants)} Or give the path of a {self.suffix} file."
        )

    def _files(self, below: str = "") -> list[Path]:
        return _listing(ROOT / self.folder / below, self.suffix)


@functools.cache
def _listing(folder: Path, suffix: str) -> list[Path]:
    return sorted(folder.glob(f"*{suffix}"), key=lambda path: path.stem)


TASKS = Catalogue("task", "envs")
METHODS = Catalogue("method", "policies", variants=("tuned", "lerobot", "ablation", "speed"))
CHECKPOINTS = Catalogue("checkpoint", "policies/reference", ".safetensors")
PROFILES = Catalogue("delay profile", "hardware/profiles")
SUITES = Catalogue("suite", "benchmarks/suites")
