"""What a user says of a Gymnasium environment that is given as a task. This module imports no Gymnasium."""

import re
from pathlib import Path

from pydantic import Field, JsonValue

from delaybench.config import Settings

_ID = re.compile(r"(?:[\w.]+:)?(?:[\w-]+/)?[\w.-]+-v\d+")


class EnvOptions(Settings):
    state: str | None = None  # the part of the observation that holds the joint positions
    actions: str | None = None  # as `Runtime` takes them; by default, positions
    rate_hz: float | None = Field(default=None, gt=0, le=5000)
    joints: tuple[str, ...] | None = None  # names; those of grippers are left out of the metrics
    keywords: dict[str, JsonValue] = Field(default_factory=dict)  # for `gymnasium.make`
    score: str | None = Field(default=None, min_length=1, max_length=40)  # a key of `info`, whose best value counts
    unit: str = Field(default="units", min_length=1, max_length=12)  # of the positions


def is_environment(task: str) -> bool:
    """Whether `task` is a Gymnasium id, such as gym_pusht/PushT-v0."""
    return bool(_ID.fullmatch(task)) and not Path(task).is_file()
