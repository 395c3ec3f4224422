"""The blinded order of a series: each round runs every entrant once, shuffled."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from delaybench import files
from delaybench.errors import DelaybenchError

ORDER_FILE = "trials.json"


class TrialOrder(BaseModel):
    version: Literal[1] = 1
    rounds: list[list[str]]  # names of result folders, in running order


def draw(names: Sequence[str], rounds: int, generator: random.Random) -> TrialOrder:
    return TrialOrder(rounds=[generator.sample(names, len(names)) for _ in range(rounds)])


def load_or_draw(folder: Path, names: Sequence[str], rounds: int) -> TrialOrder:
    """A new order comes from the system's entropy, not from --seed, so that the operator cannot learn it."""
    path = folder / ORDER_FILE
    if not path.exists():
        if any(folder.glob("[!.]*")):
            raise DelaybenchError(f"{folder} holds other files. Give an empty or new folder as --out.")
        return draw(names, rounds, random.SystemRandom())
    try:
        order = TrialOrder.model_validate_json(path.read_bytes())
    except ValidationError:
        raise DelaybenchError(f"{path} is damaged or too new. Restore it, or give another --out.") from None
    if [sorted(round_) for round_ in order.rounds] != [sorted(names)] * rounds:
        known = ", ".join(sorted({name for round_ in order.rounds for name in round_}))
        raise DelaybenchError(
            f"{folder} holds a series of {len(order.rounds)} episodes each of {known}. "
            "Ask for the same to go on with it, or give another --out."
        )
    return order


def save(folder: Path, order: TrialOrder) -> None:
    files.write_json(folder / ORDER_FILE, order.model_dump())
