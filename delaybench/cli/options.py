"""Options that several commands share."""

import re
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from delaybench.errors import DelaybenchError
from delaybench.seeding import MAX_SEED
from delaybench.workers import available_cores

TaskOption = Annotated[str, typer.Option(help="A built-in task (see `delaybench list`), or a task file.")]
PolicyOption = Annotated[str, typer.Option(help="A checkpoint, ws://host:port, or module:factory.")]
MethodOption = Annotated[str, typer.Option(help="A built-in method, or a recipe file.")]
DelaysOption = Annotated[str, typer.Option(help="A built-in delay profile, or a profile file.")]
SeedOption = Annotated[int, typer.Option(min=0, max=MAX_SEED)]
WorkersOption = Annotated[int, typer.Option(min=1, max=1024, help="Cores to use. Results do not depend on it.")]
ExecutionHorizonOption = Annotated[int | None, typer.Option(help="s, the ticks between requests (45).")]
HorizonOption = Annotated[int | None, typer.Option(help="H, the length of your policy's chunks (50).")]
ObsOption = Annotated[str | None, typer.Option(help="state or pixels, for a policy that does not say (state).")]

CORES = available_cores()


def fresh_folder(prefix: str) -> Path:
    return Path("runs") / f"{prefix}-{datetime.now():%Y%m%d-%H%M%S-%f}"


def parse_image_size(text: str) -> tuple[int, int]:
    """'224' or '480x640' as (height, width)."""
    match = re.fullmatch(r"\s*(\d{1,6})\s*(?:[xX×,]\s*(\d{1,6})\s*)?", text)
    if not match:
        raise DelaybenchError(f"'{text}' is no image size. Give HEIGHTxWIDTH, such as 224x224 or 480x640.")
    return int(match[1]), int(match[2] or match[1])
