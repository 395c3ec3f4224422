"""The objective of `adaptive`: a policy that is told all three delays."""

import functools

import numpy as np
import torch
from torch import Tensor

from delaybench.config import Settings
from delaybench.learning.augment import noisy_chunk, prefix_mask
from delaybench.learning.examples import Batch, Examples
from delaybench.learning.flow import Flow, Query, draw_times, integrate, zero_linear
from delaybench.learning.network import Network
from delaybench.learning.settings import USUAL_LAG_S

_TYPICAL_S = 0.05


class DelayConditioned(Flow):
    """Is told the three delays, and of the prefix only its pace.

    Given the prefix itself, the policy learns to carry it on, and misses what has changed in the scene.
    """

    conditioning = ("lag_s", "age_s")
    continues = False
    temperature = 0.0  # successive chunks then choose alike

    def __init__(self, network: Network, options: Settings) -> None:
        super().__init__(network, options)
        self.read_delays = zero_linear(5, network.architecture.width)

    def loss(self, examples: Examples, batch: Batch, rng: np.random.Generator, progress: float) -> Tensor:
        clean, context = self.prepared(examples, batch)
        context = context + self._told(clean, batch.delays.ticks, batch.state_lag_s, batch.frame_age_s)
        none = torch.zeros_like(batch.delays.ticks)
        x, times = noisy_chunk(clean, torch.randn_like(clean), draw_times(clean), none)
        return self.error(self.network(x, times, context), clean, none)

    def sample(self, query: Query) -> Tensor:
        lag_s, age_s = query.conditioning_or(USUAL_LAG_S, 0.0).unbind(dim=1)
        context = query.context + self._told(query.plan, query.prefix_length, lag_s, age_s)
        return integrate(functools.partial(self.network, context=context), query.noise())

    def _told(self, plan: Tensor, delay_ticks: Tensor, lag_s: Tensor, age_s: Tensor) -> Tensor:
        """What to add to the context. The prefix's length is the expected latency."""
        steps = (
            self.network.coder.decode(plan, torch.zeros_like(plan[:, 0])).diff(dim=1)
            / self.network.state_normaliser.std
        )
        within = prefix_mask(delay_ticks - 1, steps.shape[1])
        pace = (steps.norm(dim=2) * within).sum(dim=1) / within.sum(dim=1).clamp(min=1)
        told = [20 * pace, within[:, 0], delay_ticks / 8, lag_s / _TYPICAL_S - 1, age_s / _TYPICAL_S - 1]
        return self.read_delays(torch.stack(told, dim=1).clamp(-2, 8))
