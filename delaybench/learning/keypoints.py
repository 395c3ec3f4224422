"""Camera encoders on a frozen, pretrained ResNet. Each camera learns only which points to read from its features."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from delaybench.learning.devices import bfloat16_where_fast
from delaybench.learning.resnet import CHANNELS, ResNetStages

KEYPOINTS, _PROMPTED, _HIDDEN = 32, 8, 64
KEPT_BYTES = 3e9
_SHARPNESS, _AT_ONCE = 4, 16


class _ReadOut(nn.Module):
    """Heat maps over the features, read as their centres (a spatial softmax) and how strongly each peaks.

    The prompt chooses what some of them look for. Without that, a policy this small never learns which item is meant.
    """

    def __init__(self, words: int) -> None:
        super().__init__()
        self.fine, self.coarse = (nn.Linear(channels, _HIDDEN) for channels in CHANNELS)
        self.heat = nn.Linear(_HIDDEN, KEYPOINTS, bias=False)
        self.sought = nn.Parameter(0.03 * torch.randn(words, CHANNELS[0] * _PROMPTED))

    def forward(self, words: Tensor, fine: Tensor, coarse: Tensor) -> Tensor:
        """(batch, rows, columns, channels) of each stage → (batch, 3 × KEYPOINTS)."""
        size = fine.shape[1:3]
        with bfloat16_where_fast(fine, wanted=self.heat.weight.requires_grad):
            if not torch.is_autocast_enabled(fine.device.type):
                fine, coarse = fine.float(), coarse.float()
            wide = nn.functional.interpolate(self.coarse(coarse).permute(0, 3, 1, 2), size).permute(0, 2, 3, 1)
            heat = self.heat((self.fine(fine) + wide).relu_())
            if len(self.sought):
                heat[..., :_PROMPTED] = (
                    fine.flatten(1, 2) @ (words @ self.sought).view(len(fine), -1, _PROMPTED)
                ).unflatten(1, size)
        logits = _SHARPNESS * heat.flatten(1, 2).float().mT.contiguous()
        grid = torch.cartesian_prod(*(torch.linspace(-1, 1, side, device=fine.device) for side in size))
        peak = (logits.max(dim=2).values - logits.mean(dim=2)).log1p() / 2
        return torch.cat([(logits.softmax(dim=2) @ grid).flatten(1), peak], dim=1)


class KeypointEncoders(nn.Module):
    features = 3 * KEYPOINTS  # of each camera
    least_spread = 1 / 3  # points start near the centre, and come to range over the whole image
    scale: Tensor

    def __init__(self, cameras: int, words: int) -> None:
        super().__init__()
        self.resnet, self.cameras = ResNetStages(), nn.ModuleList(_ReadOut(words) for _ in range(cameras))
        self.register_buffer("scale", torch.ones(2, sum(CHANNELS)))  # each channel's mean and spread

    def fit(self, images: Sequence[Tensor]) -> None:
        """From (frames, height, width, 3) for each camera. Channels that seldom fire, as on small objects, gain."""
        stages = [stage.flatten(0, 2).float() for stage in self.resnet(torch.cat(list(images)))]
        self.scale[0] = torch.cat([stage.mean(dim=0) for stage in stages])
        self.scale[1] = torch.cat([stage.std(dim=0) + 0.1 * stage.std() for stage in stages])

    def maps(self, images: Sequence[Tensor]) -> list[Tensor]:
        """What never changes: each stage's (cameras, batch, rows, columns, channels), normalised, at half precision."""
        stages, scales = self.resnet(torch.cat(list(images))), self.scale.split(list(CHANNELS), dim=1)
        normalised = ((stage - mean).div_(spread) for stage, (mean, spread) in zip(stages, scales, strict=True))
        return [stage.bfloat16().unflatten(0, (len(images), -1)) for stage in normalised]

    def read(self, words: Tensor, fine: Sequence[Tensor] | Tensor, coarse: Sequence[Tensor] | Tensor) -> Tensor:
        """Each camera's `maps` → (batch, cameras × features)."""
        return torch.cat([read(words, *maps) for read, *maps in zip(self.cameras, fine, coarse, strict=True)], dim=1)

    def forward(self, images: Sequence[Tensor], words: Tensor) -> Tensor:
        """From (batch, height, width, 3) uint8 for each camera, and the (batch, vocabulary) prompts."""
        return self.read(words, *self.maps(images))


class KeptMaps:
    """The ResNet's maps of every `stride`-th frame of some demonstrations, so that learning need not compute them."""

    def __init__(self, encoders: KeypointEncoders, images: Sequence[Tensor]) -> None:
        self._encoders, device = encoders, encoders.scale.device
        first = encoders.maps([frames[:1].to(device) for frames in images])
        self.stride = math.ceil(len(images[0]) * sum(maps.nbytes for maps in first) / KEPT_BYTES)
        kept = [frames[:: self.stride] for frames in images]
        self._maps = [maps.new_empty(len(maps), len(kept[0]), *maps.shape[2:]) for maps in first]
        for start in range(0, len(kept[0]), _AT_ONCE):
            some = slice(start, start + _AT_ONCE)
            for whole, maps in zip(self._maps, encoders.maps([f[some].to(device) for f in kept]), strict=True):
                whole[:, some] = maps

    def features(self, frames: Tensor, words: Tensor) -> Tensor:
        """Of the first kept frame at or after each of (batch, cameras) `frames`."""
        kept = (-(-frames.T // self.stride)).clamp(max=self._maps[0].shape[1] - 1)
        fine, coarse = ([own.index_select(0, at) for own, at in zip(maps, kept, strict=True)] for maps in self._maps)
        return self._encoders.read(words, fine, coarse)
