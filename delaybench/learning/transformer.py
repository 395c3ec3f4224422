"""A small transformer that refines a sketch made of splines. `expert` is the larger one, with no splines."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor, nn

from delaybench.learning.architecture import Architecture
from delaybench.learning.attention import HEAD_SIZE, Layer, layout
from delaybench.learning.denoiser import INPUT_LIMIT, Block, time_basis

_LEADING = 2  # tokens that every action sees: a sink, and the observation


class Transformer(nn.Module):
    """An MLP sketches the chunk from the observation alone; attention layers then read the noisy actions.

    Tokens are an eighth as wide as the MLP. One τ serves them all, as in Xiaomi-Robotics-0.
    """

    basis: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        horizon, joints = architecture.horizon, len(architecture.joints)
        width, blocks = architecture.width, architecture.blocks
        self.size = size = HEAD_SIZE * max(width // (8 * HEAD_SIZE), 1)
        self.register_buffer("basis", time_basis(horizon))
        sketched = (self.basis.shape[1] + 1) * size
        self.sketch = nn.Sequential(*(Block(width) for _ in range(blocks)), nn.Linear(width, sketched))
        self.sink, self.read = nn.Parameter(torch.zeros(1, 1, size)), nn.Linear(joints + 1, size)
        self.layers = nn.ModuleList(Layer(size) for _ in range(max(blocks - 1, 1)))
        self.write = nn.Linear(size, joints)
        nn.init.zeros_(self.write.weight)

    def given(self, prefix: Tensor, clean: Tensor, context: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
        return functools.partial(self, context=context)

    def forward(
        self, x: Tensor, times: Tensor, context: Tensor, visible: Tensor | None = None, positions: Tensor | None = None
    ) -> Tensor:
        """`visible` (batch, H, H) is which actions each sees, by default the earlier ones. `positions` (batch, H)."""
        batch, horizon, _ = x.shape
        sketch, tau = self.sketch(context).view(batch, -1, self.size), times[:, -1:, None].expand(-1, horizon, 1)
        noisy = (x * times[:, :, None]).clamp(-INPUT_LIMIT, INPUT_LIMIT)
        actions = self.read(torch.cat([noisy, tau], dim=2)) + self.basis @ sketch[:, 1:]
        tokens = torch.cat([self.sink.expand(batch, -1, -1), sketch[:, :1], actions], dim=1)

        turn, mask = layout(_LEADING, x, visible, positions)
        for layer in self.layers:
            tokens = layer(tokens, turn, mask)
        return self.write(tokens[:, _LEADING:])
