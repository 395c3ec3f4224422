"""Real-time chunking (arXiv:2506.07339): guide each denoising step towards the old plan. No retraining."""

import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from delaybench.config import Settings
from delaybench.learning.denoiser import INPUT_LIMIT
from delaybench.learning.flow import DENOISING_STEPS, Denoise, Flow, Query
from delaybench.learning.sampler import Steering, network_time

Schedule = Literal["exp", "linear", "ones", "zeros"]


def overlap_weights(delay: Tensor, overlap: Tensor, horizon: int, schedule: Schedule) -> Tensor:
    """(batch, H) W: 1 for the d entries that will be past, fading to 0 where the old plan's e entries end."""
    entry, end = torch.arange(horizon, device=overlap.device), overlap[:, None]
    delay = torch.minimum(delay[:, None], end)
    linear = ((end - entry) / (end - delay + 1)).clamp(0, 1)
    exp = linear * linear.expm1() / (math.e - 1)
    weights = {"exp": exp, "linear": linear, "ones": entry < end, "zeros": entry < delay}
    return (entry < end).float() * weights[schedule]


def guidance_gain(tau: float, limit: float) -> float:
    """λ."""
    return min(limit, (tau**2 + (1 - tau) ** 2) / (tau * (1 - tau))) if tau else limit


def guided_step(
    denoise: Denoise, x: Tensor, old: Tensor, pull: Tensor, tau: float, steps: int, jacobian: bool
) -> Tensor:
    """x + (v + g)/N, where g is `pull` ⊙ (`old` − x̂), taken back through the network if `jacobian`."""
    with torch.set_grad_enabled(jacobian):
        x = x.detach().requires_grad_(jacobian)
        clean = denoise(x, x.new_full(x.shape[:2], tau))
    guidance = pull * (old - clean.detach())
    if jacobian:
        (guidance,) = torch.autograd.grad(clean, x, guidance)
    return (x + ((clean - x) / (1 - tau) + guidance) / steps).detach()


class Rtc(Steering):
    class Options(Settings):
        schedule: Schedule = "exp"
        max_gain: float = Field(default=5.0, ge=0, le=100)  # β
        jacobian: bool = True  # false takes it as the identity, as LeRobot does
        guided_ticks: int = Field(default=1000, ge=1)  # of the old plan at most: LeRobot's `execution_horizon`

    def cost(self) -> float:
        return network_time(backward_passes=self.options.jacobian)

    def sample(self, flow: Flow, query: Query) -> Tensor:
        def denoise(x: Tensor, times: Tensor) -> Tensor:
            return flow.network(x.clamp(-INPUT_LIMIT, INPUT_LIMIT), times, query.context)

        return self.guided(denoise, query.noise(), query.plan, query.conditioning[:, 0], query.planned_length)

    def guided(
        self,
        denoise: Denoise,
        x: Tensor,
        old: Tensor,
        delay: Tensor,
        planned_length: Tensor,
        steps: int = DENOISING_STEPS,
        channels: Tensor | float = 1.0,
    ) -> Tensor:
        """From the noise `x` to a chunk that goes on from `old`, both (batch, H, width), in the (width,) `channels`.

        Of `old`, (batch,) `planned_length` entries are real, and `delay` will be past when the chunk arrives.
        """
        options = self.options
        overlap = planned_length.clamp(max=options.guided_ticks)
        weights = overlap_weights(delay, overlap, x.shape[1], options.schedule)[:, :, None] * channels
        for step in range(steps):
            pull = guidance_gain(step / steps, options.max_gain) * weights
            x = guided_step(denoise, x, old, pull, step / steps, steps, options.jacobian)
        return x
