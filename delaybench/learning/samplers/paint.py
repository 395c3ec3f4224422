"""PAINT (arXiv:2606.19774): find the noise from which the policy itself draws the old plan's next commands."""

import functools

import torch
from torch import Tensor

from delaybench.learning.augment import prefix_mask
from delaybench.learning.denoiser import INPUT_LIMIT
from delaybench.learning.flow import DENOISING_STEPS, Denoise, Flow, Query, integrate
from delaybench.learning.sampler import Steering, network_time


def invert(denoise: Denoise, x: Tensor, steps: int) -> Tensor:
    """From a chunk back to its noise. Each step takes the velocity at its earlier time, as there is none at τ = 1."""
    for step in reversed(range(steps)):
        clean = denoise(x.clamp(-INPUT_LIMIT, INPUT_LIMIT), torch.full(x.shape[:2], step / steps))
        x = x - (clean - x) / (steps - step)
    return x


def repainted(denoise: Denoise, noise: Tensor, old: Tensor, fixed: Tensor, steps: int) -> Tensor:
    """`noise`, with that of the `old` plan where (batch, H, 1) `fixed`."""
    target = torch.where(fixed, old, integrate(denoise, noise, steps=steps))
    return torch.where(fixed, invert(denoise, target, steps), noise)


class Paint(Steering):
    def cost(self) -> float:
        return network_time(passes=3)

    def sample(self, flow: Flow, query: Query) -> Tensor:
        denoise = functools.partial(flow.network, context=query.context)
        fixed = prefix_mask(torch.minimum(query.conditioning[:, 0], query.planned_length), query.plan.shape[1])
        noise = repainted(denoise, query.noise(), query.plan, fixed[:, :, None], DENOISING_STEPS)
        return integrate(denoise, noise.clamp(-INPUT_LIMIT, INPUT_LIMIT))
