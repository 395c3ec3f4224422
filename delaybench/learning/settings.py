"""What a method changes in training. It does not import torch."""

from typing import Annotated, Any, Literal

from pydantic import Field

from delaybench.config import Settings
from delaybench.delays.profile import Profile


class Training(Settings):
    """Methods with equal tables share one checkpoint."""

    prefix: bool = False  # give the first d actions clean, and take the loss on the rest
    no_prefix_share: float = Field(default=0.2, ge=0, le=1)  # of examples with d = 0, for first chunks
    # A fixed d, or "inference" for a d of that delay alone; in training and at run time.
    delay_ticks: Annotated[int, Field(ge=0)] | Literal["inference"] | None = None
    max_delay_ticks: int | None = Field(default=None, ge=1)  # draw d evenly up to this, not from the profile
    delays: str | Profile | None = None  # a profile to draw from, in place of the rig's own
    lag_injection: bool = False
    camera_perturbation: bool = False
    # Recordings hold the real lag and ages already, so the other examples show what a deployed policy meets.
    augmented_share: float = Field(default=0.5, ge=0, le=1)
    representation: Literal["increments", "positions"] = "increments"
    flow: str = ""  # the objective, if not the plain one; filled in from the recipe's
    options: dict[str, Any] = Field(default_factory=dict)  # that objective's
