"""`delaybench list`."""

import tomllib
from pathlib import Path

from delaybench import content
from delaybench.cli.output import JsonFlag, print_json, print_table
from delaybench.imports import added_classes

_CATALOGUES = {
    "tasks": content.TASKS,
    "methods": content.METHODS,
    "delays": content.PROFILES,
    "suites": content.SUITES,
    "checkpoints": content.CHECKPOINTS,
}


def list_content(json: JsonFlag = False) -> None:
    """List what is built in."""
    listing = {
        kind: {name: _describe(catalogue.find(name)) for name in catalogue.names()}
        for kind, catalogue in _CATALOGUES.items()
    }
    listing["methods"] |= {
        name: f"Added by another package: {reference}" for name, reference in added_classes().items()
    }
    if json:
        print_json(listing)
        return
    for kind, entries in listing.items():
        print_table([kind, ""], entries.items())
        print()
    print(f"The files are under {content.ROOT}. Copy one, edit it, and give its path in place of its name.")


def _describe(path: Path) -> str:
    if path.suffix == ".toml":
        return str(tomllib.loads(path.read_text(encoding="utf-8"))["description"])
    from delaybench.learning.archive import CHECKPOINT

    return f"Reference weights for {CHECKPOINT.read_header(path)['record']['task']}"
