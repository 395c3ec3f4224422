"""PAINT (arXiv:2606.19774): find the noise from which the policy itself draws the old plan's next commands."""

import functools

import torch
from pydantic import Field
from torch import Tensor

from delaybench.config import Settings
from delaybench.learning.augment import prefix_mask
from delaybench.learning.denoiser import INPUT_LIMIT
from delaybench.learning.flow import DENOISING_STEPS, Denoise, Flow, Query, integrate
from delaybench.learning.sampler import Steering, network_time


def invert(denoise: Denoise, x: Tensor, steps: int) -> Tensor:
    """From a chunk back to its noise, by Euler steps. At τ = 1 the velocity is x, as nothing tells the noise."""
    x = x - x / steps
    for step in reversed(range(1, steps)):
        clean = denoise(x.clamp(-INPUT_LIMIT, INPUT_LIMIT), torch.full(x.shape[:2], step / steps))
        x = x - (clean - x) / (steps - step)
    return x


def repainted(denoise: Denoise, noise: Tensor, old: Tensor, fixed: Tensor, steps: int) -> Tensor:
    """`noise`, with that of the `old` plan where (batch, H, 1) `fixed`."""
    target = torch.where(fixed, old, integrate(denoise, noise, steps=steps))
    return torch.where(fixed, invert(denoise, target, steps), noise)


class Paint(Steering):
    class Options(Settings):
        # Ours. A network that is nearly sure of its chunk needs wild noise to draw another, and then draws badly.
        max_noise: float = Field(default=INPUT_LIMIT, gt=0)

    def cost(self) -> float:
        return network_time(passes=3)

    def sample(self, flow: Flow, query: Query) -> Tensor:
        denoise = functools.partial(flow.network, context=query.context)
        fixed = prefix_mask(torch.minimum(query.conditioning[:, 0], query.planned_length), query.plan.shape[1])
        limit, fixed = self.options.max_noise, fixed[:, :, None]
        noise = repainted(denoise, query.noise(), query.plan, fixed, DENOISING_STEPS)
        return integrate(denoise, torch.where(fixed, noise.clamp(-limit, limit), noise))
