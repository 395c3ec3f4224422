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
from delaybench.learning.devices import bfloat16_where_fast

OBSERVATION_TOKENS = 4
_TIME_WAVES = 4


def _waves(values: Tensor, frequencies: Tensor) -> Tensor:
    angle = values[..., None] * frequencies
    return torch.cat([angle.sin(), angle.cos()], dim=-1)


class Expert(nn.Module):
    """The observation becomes a few tokens that every action sees, and scales and shifts each layer's input.

    It also gives a linear first guess of each action, which the layers correct. Training can start on that guess
    alone, at a tenth of the cost. Tokens are a quarter of the width, and each action attends to the earlier ones.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        horizon, joints = architecture.horizon, len(architecture.joints)
        width, blocks = architecture.width, architecture.blocks
        self.size = size = HEAD_SIZE * max(width // (4 * HEAD_SIZE), 1)
        self.understand = nn.Sequential(*(Block(width) for _ in range(blocks)), nn.LayerNorm(width))
        self.propose = nn.Sequential(nn.Linear(width, horizon * joints), nn.Unflatten(1, (horizon, joints)))
        self.condition = nn.Linear(width, (OBSERVATION_TOKENS + 2 * blocks) * size)
        self.place = nn.Parameter(_waves(torch.arange(horizon), 1.5 * horizon ** -torch.linspace(0, 1, size // 2)) / 2)
        self.read = nn.Linear(3 * joints + 2 * _TIME_WAVES, size)
        self.layers = nn.ModuleList(Layer(size) for _ in range(blocks))
        self.write = nn.Linear(size, joints)
        for weights in (self.condition.weight, self.write.weight, self.write.bias):
            nn.init.zeros_(weights)

    def guess(self, context: Tensor) -> Tensor:
        """(batch, H, joints), from the observation alone."""
        return self.propose(self.understand(context))

    def forward(
        self, x: Tensor, times: Tensor, context: Tensor, visible: Tensor | None = None, positions: Tensor | None = None
    ) -> Tensor:
        """`visible` (batch, H, H) is which actions each sees, by default the earlier ones. `positions` (batch, H)."""
        return self._denoise(self._observed(context), x, times, visible, positions)

    def given(self, prefix: Tensor, clean: Tensor, context: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
        """The denoiser of x at its flow times, with the observation read once for all the steps of a sample."""
        return functools.partial(self._denoise, self._observed(context))

    def _observed(self, context: Tensor) -> list[Tensor]:
        """The guess, the observation's tokens, and each layer's shift and scale."""
        hidden = self.understand(context)
        condition = self.condition(hidden).view(len(context), -1, self.size)
        return [self.propose(hidden), *condition.split([OBSERVATION_TOKENS, *[2] * len(self.layers)], dim=1)]

    def _denoise(
        self,
        observed: list[Tensor],
        x: Tensor,
        times: Tensor,
        visible: Tensor | None = None,
        positions: Tensor | None = None,
    ) -> Tensor:
        (guess, observation, *steering), tau = observed, times[:, :, None]
        # How far x is from the guess, for what that is worth at this τ: once by τ, and once by the noise that is left.
        apart = tau * (x - tau * guess)
        inputs = torch.cat([guess, apart, apart / (1.2 - tau)], dim=2).clamp(-INPUT_LIMIT, INPUT_LIMIT)
        when = _waves(times, math.pi * 2.0 ** torch.arange(-1, _TIME_WAVES - 1, device=x.device))
        tokens = torch.cat([observation, self.read(torch.cat([inputs, when], dim=2)) + self.place], dim=1)
        turn, mask = layout(OBSERVATION_TOKENS, x, visible, positions)
        with bfloat16_where_fast(x, wanted=self.training):
            for layer, steer in zip(self.layers, steering, strict=True):
                tokens = layer(torch.addcmul(steer[:, :1], tokens, 1 + steer[:, 1:]), turn, mask)
        return guess + self.write(tokens[:, OBSERVATION_TOKENS:])
