"""Legato (arXiv:2602.12978): train for a guidance schedule ω that eases from the old plan into the new chunk."""

import math

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from delaybench.config import Settings
from delaybench.learning.examples import Batch, Examples
from delaybench.learning.flow import DENOISING_STEPS, Denoise, Flow, Query, draw_times


def schedule(delay: Tensor, ramp: Tensor, horizon: int) -> Tensor:
    """(batch, H) ω: 1 for d entries, a cosine down over the next r, then 0."""
    along = (torch.arange(horizon, device=delay.device) - delay[:, None] + 1) / (ramp[:, None] + 1)
    return (1 + torch.cos(math.pi * along.clamp(0, 1))) / 2


def continue_from(denoise: Denoise, x: Tensor, old: Tensor, omega: Tensor, steps: int) -> Tensor:
    """Before each Euler step, blend with the old plan.

    The paper's velocity target (1 − Nω(1 − τ))(A − ε) is formed here from the network's estimate of A, as
    A − x = (1 − τ)(1 − ω)(A − ε).
    """
    weight = omega[:, :, None]
    for step in range(steps):
        tau = step / steps
        x = torch.lerp(x, old, weight)
        clean = denoise(x, torch.lerp(omega, torch.ones_like(omega), tau))
        x = x + (1 - steps * weight * (1 - tau)) * (clean - x) / ((1 - tau) * (1 - weight).clamp(min=1e-6) * steps)
    return torch.where(weight < 1, torch.lerp(x, old, weight), old)


class Continuation(Flow):
    """Blending the noise with the chunk by ω gives each action the flow time τ + (1 − τ)ω, which conveys ω."""

    class Options(Settings):
        max_ramp_ticks: int = Field(default=40, ge=0)

    def loss(self, examples: Examples, batch: Batch, rng: np.random.Generator, progress: float) -> Tensor:
        (clean, context), delay = self.prepared(examples, batch), batch.delays.ticks
        ramp = torch.randint_like(delay, self.options.max_ramp_ticks + 1) * (delay > 0)
        omega = schedule(delay, ramp, clean.shape[1])
        times = torch.lerp(omega, torch.ones_like(omega), draw_times(clean)[:, None])
        x = torch.lerp(torch.randn_like(clean), clean, times[:, :, None])
        return self.error(self.network(x, times, context), clean, delay)

    def sample(self, query: Query) -> Tensor:
        ramp = (query.planned_length - query.prefix_length).clamp(0, self.options.max_ramp_ticks)
        omega = schedule(query.prefix_length, ramp, query.plan.shape[1])
        return continue_from(
            lambda x, times: self.network(x, times, query.context), query.noise(), query.plan, omega, DENOISING_STEPS
        )
