"""The blinded order of a series: each round runs every entrant once, shuffled."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from delaybench import files
from delaybench.errors import DelaybenchError

SCHEDULE = "trials.json"


class Schedule(BaseModel):
    version: Literal[1] = 1
    rounds: list[list[str]]  # names of result folders, in running order


def draw(names: Sequence[str], rounds: int, generator: random.Random) -> Schedule:
    return Schedule(rounds=[generator.sample(names, len(names)) for _ in range(rounds)])


def load_or_draw(folder: Path, names: Sequence[str], rounds: int) -> Schedule:
    """A new order comes from the system's entropy, not from --seed, so that the operator cannot learn it."""
    path = folder / SCHEDULE
    if not path.exists():
        if any(folder.glob("[!.]*")):
            raise DelaybenchError(f"{folder} holds other files. Give an empty or new folder as --out.")
        return draw(names, rounds, random.SystemRandom())
    try:
        schedule = Schedule.model_validate_json(path.read_bytes())
    except ValidationError:
        raise DelaybenchError(f"{path} is damaged or too new. Restore it, or give another --out.") from None
    if [sorted(order) for order in schedule.rounds] != [sorted(names)] * rounds:
        known = ", ".join(sorted({name for order in schedule.rounds for name in order}))
        raise DelaybenchError(
            f"{folder} holds a series of {len(schedule.rounds)} episodes each of {known}. "
            "Ask for the same to go on with it, or give another --out."
        )
    return schedule


def save(folder: Path, schedule: Schedule) -> None:
    files.write_json(folder / SCHEDULE, schedule.model_dump())
