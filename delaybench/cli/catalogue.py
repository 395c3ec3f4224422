"""`delaybench list`."""

import tomllib
from pathlib import Path
from typing import Annotated

import typer

from delaybench import content
from delaybench.cli.output import JsonFlag, print_json, print_table
from delaybench.errors import DelaybenchError, choices
from delaybench.imports import added_classes

_CATALOGUES = {
    "tasks": content.TASKS,
    "methods": content.METHODS,
    "delays": content.PROFILES,
    "suites": content.SUITES,
    "checkpoints": content.CHECKPOINTS,
}


def list_content(
    kind: Annotated[str | None, typer.Argument(help=f"Only one of: {', '.join(_CATALOGUES)}.")] = None,
    json: JsonFlag = False,
) -> None:
    """List what is built in, and what each method needs: only chunks, the policy's sampler, or retraining."""
    from delaybench.methods.loading import method_needs

    if kind is not None and kind.lower() not in _CATALOGUES:
        raise DelaybenchError(f"There is no list of '{kind}'. {choices(kind, _CATALOGUES)}")
    listing = {
        title: {name: _describe(catalogue.find(name)) for name in catalogue.names()}
        for title, catalogue in _CATALOGUES.items()
        if kind is None or title == kind.lower()
    }
    needs = {name: method_needs(name) for name in listing.get("methods", ())}
    if needs:
        listing["methods"] |= {name: f"Added by another package: {where}" for name, where in added_classes().items()}
    if json:
        print_json(listing | ({"needs": needs} if needs else {}))
        return
    for title, entries in listing.items():
        if title == "methods":
            print_table([title, "needs", ""], ([name, needs.get(name, ""), text] for name, text in entries.items()))
        else:
            print_table([title, ""], entries.items())
        print()
    print(f"The files are under {content.ROOT}. Copy one, edit it, and give its path in place of its name.")


def _describe(path: Path) -> str:
    if path.suffix == ".toml":
        return str(tomllib.loads(path.read_text(encoding="utf-8"))["description"])
    from delaybench.learning.archive import CHECKPOINT

    return f"Reference weights for {CHECKPOINT.read_header(path)['record']['task']}"
