"""An action expert as vision-language-action models have one: a token for each action, with a flow time of its own.

Nothing here knows that motion is smooth. It has no spline, and it is not told where a prefix ends but by those times.
"""

import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from delaybench.learning.architecture import Architecture
from delaybench.learning.attention import HEAD_SIZE, Layer, layout
from delaybench.learning.denoiser import INPUT_LIMIT, Block

OBSERVATION_TOKENS = 4
_TIME_WAVES = 4


def _waves(values: Tensor, frequencies: Tensor) -> Tensor:
    angle = values[..., None] * frequencies
    return torch.cat([angle.sin(), angle.cos()], dim=-1)


class Expert(nn.Module):
    """The observation becomes a few tokens that every action sees, and scales and shifts each layer's input.

    Tokens are a third as wide as the observation's network. Each action attends to the earlier ones.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        horizon, joints = architecture.horizon, len(architecture.joints)
        width, blocks = architecture.width, architecture.blocks
        self.size = size = HEAD_SIZE * max(width // (3 * HEAD_SIZE), 1)
        self.condition = nn.Sequential(
            *(Block(width) for _ in range(blocks)),
            nn.LayerNorm(width),
            nn.Linear(width, (OBSERVATION_TOKENS + 2 * blocks) * size),
        )
        self.place = nn.Parameter(_waves(torch.arange(horizon), 1.5 * horizon ** -torch.linspace(0, 1, size // 2)))
        self.read = nn.Sequential(nn.Linear(joints + 2 * _TIME_WAVES, size), nn.SiLU(), nn.Linear(size, size))
        self.layers = nn.ModuleList(Layer(size) for _ in range(blocks))
        self.write = nn.Linear(size, joints)
        nn.init.zeros_(self.write.weight)

    def forward(
        self, x: Tensor, times: Tensor, context: Tensor, visible: Tensor | None = None, positions: Tensor | None = None
    ) -> Tensor:
        """`visible` (batch, H, H) is which actions each sees, by default the earlier ones. `positions` (batch, H)."""
        return self._denoise(self.condition(context), x, times, visible, positions)

    def given(self, prefix: Tensor, clean: Tensor, context: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
        """The denoiser of x at its flow times, with the observation read once for all the steps of a sample."""
        return functools.partial(self._denoise, self.condition(context))

    def _denoise(
        self,
        condition: Tensor,
        x: Tensor,
        times: Tensor,
        visible: Tensor | None = None,
        positions: Tensor | None = None,
    ) -> Tensor:
        observation, *steering = condition.view(len(x), -1, self.size).split(
            [OBSERVATION_TOKENS, *[2] * len(self.layers)], dim=1
        )
        noisy = (x * times[:, :, None]).clamp(-INPUT_LIMIT, INPUT_LIMIT)
        when = _waves(times, math.pi * 2.0 ** torch.arange(-1, _TIME_WAVES - 1, device=x.device))
        tokens = torch.cat([observation, self.read(torch.cat([noisy, when], dim=2)) + self.place], dim=1)
        turn, mask = layout(OBSERVATION_TOKENS, x, visible, positions)
        with torch.autocast("cuda", torch.bfloat16, enabled=x.is_cuda and self.training):
            for layer, steer in zip(self.layers, steering, strict=True):
                tokens = layer(torch.addcmul(steer[:, :1], tokens, 1 + steer[:, 1:]), turn, mask)
        return self.write(tokens[:, OBSERVATION_TOKENS:])
