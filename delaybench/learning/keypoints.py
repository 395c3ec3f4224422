"""Camera encoders on a frozen, pretrained ResNet. Each camera learns only which points to read from its features.

The colour heat maps of `vision` go beside those points, as the ResNet barely answers to an object of two pixels.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from delaybench.learning import vision
from delaybench.learning.devices import bfloat16_where_fast
from delaybench.learning.resnet import CHANNELS, ResNetStage

KEYPOINTS, _PROMPTED, _HIDDEN = 24, 4, 48
KEPT_BYTES = 3e9
_SHARPNESS, _AT_ONCE = 4, 16
_SCALE = 0.3  # points start near the centre, so the spread that a normaliser finds at first would blow them up
_HIDDEN_SHARE = 0.25  # of training examples in which a camera's points are hidden, lest they be used to memorise


class _ReadOut(nn.Module):
    """Heat maps over the features, read as their centres (a spatial softmax) and how strongly each peaks.

    The prompt chooses what the first few look for.
    """

    def __init__(self, words: int) -> None:
        super().__init__()
        self.heat = nn.Sequential(
            nn.Linear(CHANNELS, _HIDDEN), nn.ReLU(inplace=True), nn.Linear(_HIDDEN, KEYPOINTS, bias=False)
        )
        self.sought = nn.Parameter(0.03 * torch.randn(words, CHANNELS * _PROMPTED))

    def forward(self, maps: Tensor, words: Tensor) -> Tensor:
        """(batch, rows, columns, CHANNELS) → (batch, 3 × KEYPOINTS)."""
        grid = torch.cartesian_prod(*(torch.linspace(-1, 1, side, device=maps.device) for side in maps.shape[1:3]))
        with bfloat16_where_fast(maps):
            cells = (maps if torch.is_autocast_enabled(maps.device.type) else maps.float()).flatten(1, 2)
            heat = self.heat(cells)
            if len(self.sought):
                heat[..., :_PROMPTED] = cells @ (words @ self.sought).view(len(cells), CHANNELS, _PROMPTED)
        logits = _SHARPNESS * heat.mT.contiguous().float()
        peak = (logits.max(dim=2).values - logits.mean(dim=2)).log1p() / 2
        return _SCALE * torch.cat([(logits.softmax(dim=2) @ grid).flatten(1), peak], dim=1)


class KeypointEncoders(nn.Module):
    features = 3 * KEYPOINTS + vision.FEATURES  # of each camera
    scale: Tensor

    def __init__(self, cameras: int, words: int) -> None:
        super().__init__()
        self.resnet, self.cameras = ResNetStage(), nn.ModuleList(_ReadOut(words) for _ in range(cameras))
        self.colours = vision.ColourEncoders(vision.CameraEncoder(1) for _ in range(cameras)).requires_grad_(False)
        self.register_buffer("scale", torch.ones(2, CHANNELS))  # each channel's mean and spread

    def fit(self, images: Sequence[Tensor]) -> None:
        """From (frames, height, width, 3) for each camera. Channels that seldom fire, as on small objects, gain."""
        self.colours.fit(images)
        cells = self.resnet(torch.cat(list(images))).flatten(0, 2).float()
        self.scale[0], self.scale[1] = cells.mean(dim=0), cells.std(dim=0) + 0.1 * cells.std()

    def fixed(self, images: Sequence[Tensor]) -> list[Tensor]:
        """What learning leaves alone: (cameras, batch, rows, columns, CHANNELS) maps, and each camera's colours."""
        maps = (self.resnet(torch.cat(list(images))) - self.scale[0]).div_(self.scale[1]).bfloat16()
        return [maps.unflatten(0, (len(images), -1)), torch.stack(self.colours(images).chunk(len(images), dim=1))]

    def read(self, words: Tensor, maps: Sequence[Tensor] | Tensor, colours: Sequence[Tensor] | Tensor) -> Tensor:
        """What is `fixed` → (batch, cameras × features)."""
        each = zip(self.cameras, maps, colours, strict=True)
        return torch.cat([part for read, own, found in each for part in (read(own, words), found)], dim=1)

    def forward(self, images: Sequence[Tensor], words: Tensor) -> Tensor:
        """From (batch, height, width, 3) uint8 for each camera, and the (batch, vocabulary) prompts."""
        return self.read(words, *self.fixed(images))

    def thinned(self, features: Tensor) -> Tensor:
        """Normalised `features` for training, with the points of some cameras at their mean."""
        each = features.unflatten(1, (-1, self.features))
        hidden = torch.rand_like(each[:, :, :1]) < _HIDDEN_SHARE
        is_point = torch.arange(self.features, device=each.device) < 3 * KEYPOINTS
        return each.masked_fill(hidden & is_point, 0).flatten(1)


class KeptMaps:
    """The ResNet's maps of every `stride`-th frame of some demonstrations, so that learning need not compute them."""

    def __init__(self, encoders: KeypointEncoders, images: Sequence[Tensor]) -> None:
        self._encoders, device = encoders, encoders.scale.device
        first = encoders.fixed([frames[:1].to(device) for frames in images])
        self.stride = math.ceil(len(images[0]) * sum(maps.nbytes for maps in first) / KEPT_BYTES)
        kept = [frames[:: self.stride] for frames in images]
        self._maps = [maps.new_empty(len(maps), len(kept[0]), *maps.shape[2:]) for maps in first]
        for start in range(0, len(kept[0]), _AT_ONCE):
            some = slice(start, start + _AT_ONCE)
            for whole, maps in zip(self._maps, encoders.fixed([f[some].to(device) for f in kept]), strict=True):
                whole[:, some] = maps

    def features(self, frames: Tensor, words: Tensor) -> Tensor:
        """Of the first kept frame at or after each of (batch, cameras) `frames`."""
        kept = (-(-frames.T // self.stride)).clamp(max=self._maps[0].shape[1] - 1)
        fixed = ([own.index_select(0, at) for own, at in zip(maps, kept, strict=True)] for maps in self._maps)
        return self._encoders.read(words, *fixed)
