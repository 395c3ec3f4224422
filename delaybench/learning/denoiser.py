"""A residual MLP over a whole chunk, which it reads and writes through a spline basis along time."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.interpolate import BSpline
from torch import Tensor, nn

from delaybench.learning.architecture import Architecture

_TICKS_PER_KNOT = 3.5  # about 4 Hz of bandwidth at 30 Hz
INPUT_LIMIT = 6.0  # standard deviations: an object on the floor must not throw the network off the scale


def time_basis(horizon: int) -> Tensor:
    """(H, K) orthonormal: entry 0 alone, as it may be unlike the rest, and cubic splines over the others."""
    knots = np.linspace(0, horizon, round(horizon / _TICKS_PER_KNOT) + 1)
    splines = BSpline.design_matrix(np.arange(horizon), np.pad(knots, 3, "edge"), 3).toarray()
    left, _, right = np.linalg.svd(np.c_[np.eye(horizon, 1), splines], full_matrices=False)
    return torch.tensor(left @ right, dtype=torch.float32)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        inner = 16 * max(width // 24, 1)
        self.norm, self.up, self.down = nn.LayerNorm(width), nn.Linear(width, 2 * inner), nn.Linear(inner, width)

    def forward(self, hidden: Tensor) -> Tensor:
        gate, value = self.up(self.norm(hidden)).chunk(2, dim=-1)
        return hidden + self.down(nn.functional.silu(gate) * value)


class Denoiser(nn.Module):
    """Its output is counted from the first entry that is not clean, so one set of weights serves every d.

    A skip connection carries the last clean entries on, fading, and the MLP's own output eases in over
    `ease_in_ticks`. Without that, an MLP this small answers a prefix that is slightly stale with a kink.
    """

    basis: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        horizon, joints, width = architecture.horizon, len(architecture.joints), architecture.width
        splines, ahead = time_basis(horizon), torch.arange(1.0, horizon + 1)[:, None]
        fade = torch.exp(-((ahead / architecture.carry_ticks) ** 2))
        waiting = torch.exp(-ahead / architecture.ease_in_ticks) if architecture.ease_in_ticks else 0 * ahead
        self.register_buffer("basis", torch.cat([splines, fade, ahead * fade**2, waiting], dim=1))
        self._size = size = splines.shape[1]
        self.read = nn.Linear((size + 3) * joints + horizon, width)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(architecture.blocks)))
        self.write = nn.Linear(width, size * joints)
        nn.init.zeros_(self.write.weight)

    def forward(self, x: Tensor, times: Tensor, context: Tensor) -> Tensor:
        return self.given(x, times >= 1, context)(x, times)

    def given(self, prefix: Tensor, clean: Tensor, context: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
        """The denoiser of x at its flow times, for every x that equals `prefix` where (batch, H) `clean`.

        What depends on those entries alone is computed here, once for all the steps of a sample.
        """
        batch, horizon, joints = prefix.shape
        delay, noisy = clean.sum(dim=1, keepdim=True), ~clean
        from_seam = torch.arange(horizon, device=prefix.device) - delay
        splines, carry, waiting = nn.functional.embedding(from_seam.clamp(min=0), self.basis).split(
            [self._size, 2, 1], 2
        )
        # The last clean entry, its slope (entry 0 has no part in one), and the sum of all clean entries.
        last = (from_seam == -1).float()
        slope = (last - (from_seam == -2).float()) * (delay > 2)
        # The fourth row only aligns each product in memory. Otherwise some processors round odd rows differently.
        seam = (torch.stack([last, slope, clean / 4, 0 * last], dim=1) @ prefix)[:, :3]
        seam = seam.clamp(-INPUT_LIMIT, INPUT_LIMIT)
        eased = 1 - waiting * (delay > 0)[:, :, None]

        def denoise(x: Tensor, times: Tensor) -> Tensor:
            rest = splines.mT @ (x * (times * noisy / 2)[:, :, None])
            hidden = self.blocks(self.read(torch.cat([seam.flatten(1), rest.flatten(1), times], dim=1)) + context)
            own = splines @ (2 * self.write(hidden).view(batch, -1, joints))
            return torch.baddbmm(own * eased, carry, seam[:, :2])

        return denoise
