"""The sizes of a policy's network, and the budget that trains it. Neither imports torch."""

from typing import Any, Literal, Self

from pydantic import Field, model_serializer, model_validator

from delaybench.config import Settings
from delaybench.control.policy import HORIZON

Backbone = Literal["mlp", "transformer", "expert"]
_LATER_KEYS = ("vision_encoder", "guess_share")


class Budget(Settings):
    """What all methods in a comparison share."""

    steps: int = Field(default=8000, ge=1, le=10_000_000)
    batch: int = Field(default=128, ge=1, le=65_536)
    learning_rate: float = Field(default=3e-3, gt=0)
    width: int = Field(default=256, ge=8, le=8192)
    blocks: int = Field(default=3, ge=1, le=64)
    backbone: Backbone = "mlp"
    ease_in_ticks: float = Field(default=5, ge=0)  # of the MLP's output after a prefix; 0 for none
    horizon: int = Field(default=HORIZON, ge=2, le=1000)
    # With images: the camera encoders learn for this share of the steps, at this batch size. They are then
    # frozen, and each frame's features are computed once.
    vision_share: float = Field(default=0.03, ge=0, le=1)
    vision_batch: int = Field(default=32, ge=1, le=65_536)
    vision_channels: int = Field(default=8, ge=4, le=512)
    # A ResNet-18 on the Hugging Face hub, or its .safetensors file, to encode images. It stays frozen.
    vision_encoder: str = ""
    guess_share: float = Field(default=0, ge=0, lt=1)  # of the steps, which train only the expert's first guess

    @model_validator(mode="after")
    def _only_the_expert_guesses(self) -> Self:
        if self.guess_share and self.backbone != "expert":
            raise ValueError(f"guess_share is for the backbone expert, not {self.backbone}; leave it out")
        return self

    @model_serializer(mode="wrap")
    def _as_stored(self, serialise: Any) -> dict[str, Any]:
        """Without the later keys where they are not used, so that records without them stay equal."""
        return {key: value for key, value in serialise(self).items() if value or key not in _LATER_KEYS}


PRESETS = {
    "small": Budget(),
    # Shaped like a vision-language-action model.
    "vla": Budget(
        steps=32_000,
        batch=64,
        learning_rate=2e-3,
        width=384,
        backbone="expert",
        guess_share=0.94,
        vision_share=0.1,
        vision_batch=64,
        vision_encoder="timm/resnet18.a1_in1k",
    ),
}


class Architecture(Settings):
    """All that is needed to rebuild a network."""

    backbone: Backbone
    horizon: int
    width: int
    blocks: int
    ease_in_ticks: float
    carry_ticks: float = 8  # over which the MLP's copy of a prefix fades; 0 for none
    representation: Literal["increments", "positions"]
    joints: tuple[str, ...]
    dt_s: float
    environment_size: int = 0
    cameras: tuple[str, ...] = ()
    image_size: tuple[int, int] = (0, 0)
    vision_channels: int = 0
    pretrained_vision: bool = False
    names_colours: bool = False  # whether the prompt picks among the cameras' heat maps
    vocabulary: tuple[str, ...] = ()  # the words that tell the demonstrations' prompts apart

    def as_table(self) -> dict[str, Any]:
        """Without the later switches where they are off, so that equal weights keep an equal digest."""
        off = {key for key in ("pretrained_vision", "names_colours") if not getattr(self, key)}
        return self.model_dump(mode="json", exclude=off)

    @property
    def obs(self) -> str:
        return "pixels" if self.cameras else "state" if self.environment_size else "joints"
