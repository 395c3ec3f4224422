"""The stem and first stage of a pretrained ResNet-18, frozen. Later stages would blur objects a few pixels wide."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from delaybench.errors import DelaybenchError, explain_missing_packages
from delaybench.learning.devices import bfloat16_where_fast

CHANNELS = 64
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_NORM_EPSILON = 1e-5


class _Residual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2 = (nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1) for _ in range(2))

    def forward(self, maps: Tensor) -> Tensor:
        return self.conv2(self.conv1(maps).relu_()).add_(maps).relu_()


class ResNetStage(nn.Module):
    """Its layers have the names that timm and torchvision give them. Batch norms are folded into the convolutions."""

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(_IMAGENET_MEAN))
        self.register_buffer("std", 255 * torch.tensor(_IMAGENET_STD))
        self.conv1, self.layer1 = nn.Conv2d(3, CHANNELS, 7, 2, 3), nn.Sequential(_Residual(), _Residual())
        self.requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        """(batch, height, width, 3) uint8 → (batch, height / 4, width / 4, CHANNELS)."""
        pixels = ((images - self.mean) / self.std).permute(0, 3, 1, 2)
        with bfloat16_where_fast(images):
            return self.layer1(nn.functional.max_pool2d(self.conv1(pixels), 3, 2, 1).relu_()).permute(0, 2, 3, 1)

    def load_pretrained(self, source: str) -> None:
        """From a .safetensors file, or a model on the Hugging Face hub."""
        try:
            weights = load_file(source if source.endswith(".safetensors") else _downloaded(source))
            for name, layer in self.named_modules():
                if isinstance(layer, nn.Conv2d):
                    layer.load_state_dict(_folded(weights, name))
        except (OSError, SafetensorError, KeyError, RuntimeError, ValueError) as error:
            raise DelaybenchError(
                f"The image encoder '{source}' could not be read ({type(error).__name__}: {error}). Give a ResNet-18 "
                "on the Hugging Face hub, such as timm/resnet18.a1_in1k, or the .safetensors file of one."
            ) from None


def _folded(weights: Mapping[str, Tensor], convolution: str) -> dict[str, Tensor]:
    """One convolution that does what this one and its batch norm do."""
    norm = convolution.replace("conv", "bn")
    gain, shift, mean, variance = (
        weights[f"{norm}.{key}"] for key in ("weight", "bias", "running_mean", "running_var")
    )
    weight, bias = nn.utils.fuse_conv_bn_weights(
        weights[f"{convolution}.weight"], None, mean, variance, _NORM_EPSILON, gain, shift
    )
    return {"weight": weight, "bias": bias}


def _downloaded(model: str) -> Path:
    with explain_missing_packages():
        from huggingface_hub import hf_hub_download
    return Path(hf_hub_download(model, "model.safetensors"))
