"""Finds built-in content. A path is accepted wherever a built-in name is."""

from dataclasses import dataclass
from pathlib import Path

from delaybench.errors import DelaybenchError, choices

_PACKAGE = Path(__file__).parent
# A wheel holds the content folders in `_content`; a checkout holds them beside the package.
ROOT = _PACKAGE / "_content" if (_PACKAGE / "_content").is_dir() else _PACKAGE.parent


@dataclass(frozen=True)
class Catalogue:
    """One kind of built-in file."""

    noun: str
    folder: str
    suffix: str = ".toml"

    def names(self) -> list[str]:
        return sorted(path.stem for path in (ROOT / self.folder).glob(f"*{self.suffix}"))

    def holds(self, path: Path) -> bool:
        return path.resolve().parent == (ROOT / self.folder).resolve()

    def find(self, name_or_path: str | Path, beside: Path = Path()) -> Path:
        """The built-in file of that name (in any letter case), else the file at that path from `beside`."""
        for name in self.names():
            if name.lower() == str(name_or_path).lower():
                return ROOT / self.folder / f"{name}{self.suffix}"
        path = beside / Path(name_or_path).expanduser()
        if not path.is_file():
            raise DelaybenchError(
                f"'{name_or_path}' is neither a built-in {self.noun} nor a file. "
                f"{choices(str(name_or_path), self.names())} Or give the path of a {self.suffix} file."
            )
        return path


TASKS = Catalogue("task", "envs")
METHODS = Catalogue("method", "policies")
CHECKPOINTS = Catalogue("checkpoint", "policies/reference", ".safetensors")
PROFILES = Catalogue("delay profile", "hardware/profiles")
SUITES = Catalogue("suite", "benchmarks/suites")
