"""Where `identify`, `score` and `replay` write. They replace no file unless told to, and never one of their inputs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from delaybench.errors import DelaybenchError


@dataclass(frozen=True)
class Outputs:
    profile: Path
    figure: Path
    recording: Path  # of a rig


def new_folder(parent: Path, source: Path | str) -> Path:
    """`parent/<source's name>`, numbered if that is taken."""
    name = re.sub(r"[^\w-]+", "-", Path(source).resolve().stem)[:60].strip("-") or "log"
    folders = (parent / (name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(folder for folder in folders if not folder.exists())


def plan_outputs(out: Path, inputs: Sequence[Path], *, records: bool, force: bool) -> Outputs:
    """`out` is the profile's own path if it ends in .toml, else a folder."""
    out = out.expanduser()
    if out.suffix.lower() == ".toml":
        outputs = Outputs(out, out.with_suffix(".png"), out.with_suffix(".parquet"))
    else:
        outputs = Outputs(out / "profile.toml", out / "alignment.png", out / "recording.parquet")
    for path in (outputs.profile, outputs.figure, *[outputs.recording] * records):
        require_free(path, inputs, force)
    return outputs


def plan_page(out: Path | None, command: str, inputs: Sequence[Path], *, wanted: bool, force: bool) -> Path | None:
    if not wanted:
        if out:
            raise DelaybenchError("--out places the report, and --no-report writes none. Give one of them.")
        return None
    out = (out or new_folder(Path("runs", command), inputs[0])).expanduser()
    require_free(page := out if out.suffix.lower() in (".html", ".htm") else out / "report.html", inputs, force)
    return page


def require_free(path: Path, inputs: Sequence[Path], force: bool) -> None:
    if path.parent.is_file():
        raise DelaybenchError(f"--out {path.parent} is a file. Give a folder, or a path ending in {path.suffix}.")
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise DelaybenchError(f"{path} is an input of this command. Give another --out.")
    if path.exists() and not force:
        raise DelaybenchError(f"{path} exists. Give another --out, or --force to replace it.")
