"""Camera encoders on a frozen, pretrained ResNet. Each camera learns only which points to read from its features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from delaybench.learning.resnet import CHANNELS, ResNetStages

KEYPOINTS, _HIDDEN = 32, 64


class _ReadOut(nn.Module):
    """Heat maps over the features, read as their centres (a spatial softmax) and how strongly each peaks."""

    def __init__(self) -> None:
        super().__init__()
        self.fine, self.coarse = (nn.Conv2d(channels, _HIDDEN, 1) for channels in CHANNELS)
        self.heat = nn.Conv2d(_HIDDEN, KEYPOINTS, 1)

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        size = fine.shape[2:]
        hidden = self.fine(fine) + nn.functional.interpolate(self.coarse(coarse), size)
        logits = 4 * self.heat(hidden.relu()).flatten(2)
        grid = torch.cartesian_prod(*(torch.linspace(-1, 1, side, device=fine.device) for side in size))
        peak = (logits.amax(dim=2) - logits.mean(dim=2)).log1p() / 2
        return torch.cat([(logits.softmax(dim=2) @ grid).flatten(1), peak], dim=1)


class KeypointEncoders(nn.Module):
    features = 3 * KEYPOINTS  # of each camera
    least_spread = 1 / 3  # points start near the centre, and come to range over the whole image
    scale: Tensor

    def __init__(self, cameras: int) -> None:
        super().__init__()
        self.resnet, self.cameras = ResNetStages(), nn.ModuleList(_ReadOut() for _ in range(cameras))
        self.register_buffer("scale", torch.ones(2, sum(CHANNELS), 1, 1))  # each channel's mean and spread

    def fit(self, images: Sequence[Tensor]) -> None:
        """From (frames, height, width, 3) for each camera. Channels that seldom fire, as on small objects, gain."""
        stages = [stage.transpose(0, 1).flatten(1) for stage in self.resnet(torch.cat(list(images)))]
        self.scale[0, :, 0, 0] = torch.cat([stage.mean(dim=1) for stage in stages])
        self.scale[1, :, 0, 0] = torch.cat([stage.std(dim=1) + 0.1 * stage.std() for stage in stages])

    def forward(self, images: Sequence[Tensor]) -> Tensor:
        """(batch, height, width, 3) uint8 for each camera → (batch, cameras × features)."""
        with torch.autocast("cuda", torch.float16, enabled=self.scale.is_cuda):
            stages = self.resnet(torch.cat(list(images)))
        fine, coarse = (
            ((stage - mean) / spread).chunk(len(images))
            for stage, (mean, spread) in zip(stages, self.scale.split(list(CHANNELS), dim=1), strict=True)
        )
        return torch.cat([read(*maps) for read, *maps in zip(self.cameras, fine, coarse, strict=True)], dim=1)
