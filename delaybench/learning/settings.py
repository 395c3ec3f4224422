"""What a method changes in training. It does not import torch."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_serializer

from delaybench.config import Settings
from delaybench.delays.profile import DelaysName, Profile

USUAL_LAG_S = 0.067  # what a policy that reads the arm's lag is told until that is measured
_BACKBONE_KEYS = ("ease_in_ticks", "carry_ticks")


class Training(Settings):
    """Methods with equal tables share one checkpoint."""

    prefix: bool = False  # give the first d actions clean, and take the loss on the rest
    no_prefix_share: float = Field(default=0.2, ge=0, le=1)  # of examples with d = 0, for first chunks
    # A fixed d, or "inference" for a d of that delay alone; in training and at run time.
    delay_ticks: Annotated[int, Field(ge=0)] | Literal["inference"] | None = None
    max_delay_ticks: int | None = Field(default=None, ge=1)  # draw d evenly up to this, not from the profile
    delays: DelaysName | Profile | None = None  # a profile to draw from, in place of the rig's own
    lag_injection: bool = False
    camera_perturbation: bool = False
    # Recordings hold the real lag and ages already, so the other examples show what a deployed policy meets.
    augmented_share: float = Field(default=0.5, ge=0, le=1)
    representation: Literal["increments", "positions"] = "increments"
    # How the MLP goes on from a prefix, in place of the budget's and the base's, which saw none; 0 for not at all.
    ease_in_ticks: float | None = Field(default=None, ge=0)
    carry_ticks: float | None = Field(default=None, ge=0)
    flow: str = ""  # the objective, if not the plain one; filled in from the recipe's
    options: dict[str, Any] = Field(default_factory=dict)  # that objective's

    def backbone_changes(self) -> dict[str, float]:
        return {key: value for key in _BACKBONE_KEYS if (value := getattr(self, key)) is not None}

    @model_serializer(mode="wrap")
    def _as_stored(self, serialise: Any) -> dict[str, Any]:
        """Without the backbone's keys where they change nothing, so that records without them stay equal."""
        return {key: value for key, value in serialise(self).items() if value is not None or key not in _BACKBONE_KEYS}
