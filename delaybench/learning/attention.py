"""Attention over a few leading tokens and a chunk's actions, with rotary positions."""

import torch
from torch import Tensor, nn

from delaybench.learning.denoiser import Block

HEAD_SIZE = 16


def layout(leading: int, x: Tensor, visible: Tensor | None, positions: Tensor | None) -> tuple[Tensor, Tensor]:
    """Each token's rotation, and which tokens it sees, for `leading` tokens and then (batch, H, joints) actions.

    An action sees the leading tokens, and those earlier actions that are (batch, H, H) `visible`.
    """
    horizon = x.shape[1]
    mask = torch.ones(leading + horizon, leading + horizon, dtype=torch.bool, device=x.device).tril()
    if visible is not None:
        mask = (mask & nn.functional.pad(visible, (leading, 0, leading, 0), value=True))[:, None]
    positions = torch.arange(horizon, device=x.device)[None] if positions is None else positions
    frequencies = 100.0 ** -torch.linspace(0, 1, HEAD_SIZE // 2, device=x.device)
    angle = nn.functional.pad(positions + 1, (leading, 0))[:, None, :, None] * frequencies
    return torch.polar(torch.ones_like(angle), angle), mask


def _rotated(heads: Tensor, turn: Tensor) -> Tensor:
    """(..., tokens, HEAD_SIZE) by (..., tokens, HEAD_SIZE / 2) unit complex numbers."""
    return torch.view_as_real(torch.view_as_complex(heads.unflatten(-1, (-1, 2))) * turn).flatten(-2)


class Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.project, self.merge = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mix = Block(width)

    def forward(self, tokens: Tensor, turn: Tensor, visible: Tensor) -> Tensor:
        heads = self.project(self.norm(tokens)).float().unflatten(-1, (3, -1, HEAD_SIZE))
        query, key, value = heads.permute(2, 0, 3, 1, 4)
        with torch.autocast("cpu", enabled=False):  # which would be slower
            attended = nn.functional.scaled_dot_product_attention(
                _rotated(query, turn), _rotated(key, turn), value, visible
            )
        return self.mix(tokens + self.merge(attended.transpose(1, 2).flatten(2)))
