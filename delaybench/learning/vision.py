"""A camera encoder small enough to train on a CPU: heat maps, read out as their moments.

Each heat map starts as the nearness to one of the demonstrations' most distinct colours, which needs no labels, and
a convolution learns what to add to it. From random weights, minutes of CPU do not find an object of two pixels.
"""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

HEAT_MAPS = 10
FEATURES = 6 * HEAT_MAPS  # of each: its centre (2), its spread (3) and its size (1)
_COLOUR_WIDTH = 0.09  # in chromaticity
_LEAST_SHARE = 2e-5  # of all pixels, for a colour to count
_NAMING_SHARPNESS = 20  # so that a word settles on one map early in the training
_NAMED_SCALE = 3


def _chromaticity(pixels: Tensor) -> Tensor:
    """(n, 3, ...) → each channel's share of the brightness, which shading leaves alone. Dark reads as grey."""
    lifted = pixels + 8.0
    return lifted / lifted.sum(dim=1, keepdim=True)


@functools.cache
def _powers(height: int, width: int, device: torch.device) -> Tensor:
    """(6, pixels): 1, x, y, x², y² and xy."""
    y, x = (torch.linspace(-1, 1, size, device=device) for size in (height, width))
    y, x = (grid.flatten() for grid in torch.meshgrid(y, x, indexing="ij"))
    return torch.stack([torch.ones_like(x), x, y, x * x, y * y, x * y])


class CameraEncoder(nn.Module):
    colours: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("colours", torch.zeros(HEAT_MAPS, 3))
        self.texture = nn.Conv2d(3, channels, 3, padding=1)
        self.mix = nn.Parameter(torch.zeros(HEAT_MAPS, channels))

    def fit_colours(self, images: Tensor) -> None:
        """From (frames, height, width, 3): the commonest colour, then each time the farthest from those chosen."""
        levels = (50 * _chromaticity(images.reshape(-1, 3))).round().long()
        counts = torch.bincount(51 * levels[:, 0] + levels[:, 1])
        bins = (counts >= max(_LEAST_SHARE * len(levels), 1)).nonzero()[:, 0]
        seen = torch.stack([bins // 51, bins % 51, 50 - bins // 51 - bins % 51], dim=1) / 50
        self.colours[:] = seen[counts[bins].argmax()]
        for i in range(1, HEAT_MAPS):
            self.colours[i] = seen[torch.cdist(seen, self.colours[:i]).amin(dim=1).argmax()]

    def forward(self, images: Tensor) -> Tensor:
        """(batch, height, width, 3) uint8 → (batch, FEATURES). A map that finds nothing reads zero."""
        pixels = images.permute(0, 3, 1, 2).contiguous().float()
        colour = _chromaticity(pixels)
        # A frozen encoder that never learnt has no use for its convolution.
        texture = self._texture(pixels) if self.mix.requires_grad or self.mix.any() else pixels[:, :0]
        # The logits 6·(1 − ‖colour − c‖² / width²) + mix·texture, as one product.
        square = colour.square().sum(dim=1, keepdim=True)
        maps = torch.cat([colour, square, torch.ones_like(square), texture], dim=1).flatten(2)
        sharpness = 6 / _COLOUR_WIDTH**2
        bias = 6 - sharpness * self.colours.square().sum(dim=1, keepdim=True)
        weights = torch.cat([2 * sharpness * self.colours, torch.full_like(bias, -sharpness), bias, self.mix], dim=1)
        heat = torch.bmm(weights[:, : maps.shape[1]].expand(len(maps), -1, -1), maps).clamp_(min=-20).sigmoid_()
        sums = (heat @ _powers(*images.shape[1:3], images.device).T).mT
        mx, my, xx, yy, xy = (sums[:, 1:] / (sums[:, :1] + 0.02)).unbind(1)
        spread = torch.stack([xx - mx * mx, yy - my * my, xy - mx * my], dim=1)
        spread = spread / (spread[:, :2].sum(dim=1, keepdim=True).abs() + 1e-2).sqrt()
        return torch.cat([torch.stack([mx, my, sums[:, 0].log1p() / 8], dim=1), spread], dim=1).flatten(1)

    def _texture(self, pixels: Tensor) -> Tensor:
        """(batch, channels, height, width). One image takes half the time as a plain product with its patches."""
        centred = pixels.div(64).sub_(2)
        if len(pixels) > 1:
            return self.texture(centred).relu_()
        height, width = pixels.shape[2:]
        patches = nn.functional.pad(centred[0], (1, 1, 1, 1)).unfold(1, height, 1).unfold(2, width, 1)
        sums = self.texture.weight.flatten(1) @ patches.reshape(-1, height * width)
        return sums.add_(self.texture.get_parameter("bias")[:, None]).relu_().view(1, -1, height, width)


class Naming(nn.Module):
    """Learns which of each camera's heat maps each word names, and shows the prompt's in a place of their own.

    Those that only other prompts name are hidden. One way to reach then serves every object. Without it,
    the policy reaches for where objects are on average.
    """

    def __init__(self, words: int, cameras: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(words, cameras, 1, HEAT_MAPS))
        self.features = cameras * FEATURES // HEAT_MAPS  # that it adds

    def forward(self, scene: Tensor, words: Tensor) -> Tensor:
        """(batch, n) `scene`, in which each camera's features end with its maps' → (batch, n + `features`)."""
        each = scene.unflatten(1, (self.logits.shape[1], -1))
        maps = each[:, :, -FEATURES:].unflatten(2, (-1, HEAT_MAPS))
        names = (_NAMING_SHARPNESS * self.logits).softmax(dim=3)
        named = (maps * torch.tensordot(words, names, dims=1)).sum(dim=3)
        others = maps * (1 - ((1 - words)[:, :, None, None, None] * names).amax(dim=1))
        return torch.cat([each[:, :, :-FEATURES], others.flatten(2), _NAMED_SCALE * named], dim=2).flatten(1)


class ColourEncoders(nn.ModuleList):
    """One for each camera."""

    features = FEATURES  # of each camera

    def fit(self, images: Sequence[Tensor]) -> None:
        for encoder, frames in zip(self, images, strict=True):
            assert isinstance(encoder, CameraEncoder)
            encoder.fit_colours(frames)

    def forward(self, images: Sequence[Tensor], words: Tensor | None = None) -> Tensor:
        """(batch, height, width, 3) uint8 for each camera → (batch, cameras × features). No word counts."""
        return torch.cat([encode(frames) for encode, frames in zip(self, images, strict=True)], dim=1)
