"""SEAM (arXiv:2607.04609): after each denoising step, nudge the chunk's start towards the old plan. No gradients."""

import torch
from pydantic import Field
from torch import Tensor

from delaybench.config import Settings
from delaybench.learning.augment import prefix_mask
from delaybench.learning.flow import DENOISING_STEPS, Flow, Query
from delaybench.learning.sampler import Steering


def nudged(x: Tensor, old: Tensor, strength: Tensor, tau: float) -> Tensor:
    """x − 2λτ(x − τa), at the flow time that a step has reached."""
    return torch.lerp(x, tau * old, 2 * strength * tau)


class Seam(Steering):
    conditioning = ()

    class Options(Settings):
        strength: float = Field(default=0.1, ge=0, le=0.5)  # λ
        guided_ticks: int = Field(default=20, ge=1)  # M

    def sample(self, flow: Flow, query: Query) -> Tensor:
        x = query.noise()
        guided = prefix_mask(self.options.guided_ticks * (query.planned_length > 0), x.shape[1])
        for step in range(DENOISING_STEPS):
            clean = flow.network(x, torch.full(x.shape[:2], step / DENOISING_STEPS), query.context)
            x = torch.lerp(x, clean, 1 / (DENOISING_STEPS - step))
            x = nudged(x, query.plan, self.options.strength * guided[:, :, None], (step + 1) / DENOISING_STEPS)
        return x
