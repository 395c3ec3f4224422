"""An approximation of Delay-Aware Diffusion Policy (arXiv:2512.07697), as flow matching.

It stops for inference as `sync` does. The policy is told the delay δ, and has learned from demonstrations that are
sped up by as much as the stops will cost.
"""

import torch
from pydantic import Field
from torch import Tensor

from delaybench.config import Settings
from delaybench.learning.examples import Batch, Examples
from delaybench.learning.flow import Flow, Query, zero_linear
from delaybench.learning.network import Network


class Compression(Flow):
    """s actions and a stop of δ must cover s·Δt + δ of a demonstration: a speed-up of 1 + δ/(s·Δt).

    The policy is told δ as that ratio, so that it serves every s.
    """

    conditioning = ("wait_share",)
    trains_for = "pauses"

    class Options(Settings):
        max_speed_up: float = Field(default=1.7, ge=1)

    def __init__(self, network: Network, options: Options) -> None:
        super().__init__(network, options)
        self.read_delay = zero_linear(1, network.architecture.width)

    def example(self, examples: Examples, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        state = batch.state
        extra = (self.options.max_speed_up - 1) * torch.rand(len(state), 1, device=state.device) ** 2
        ticks = (1 + extra) * (1 + torch.arange(self.network.architecture.horizon, device=state.device)) - 1
        before, after = (examples.action[examples.around(batch.rows, ticks.long() + step)] for step in (0, 1))
        return torch.lerp(before, after, ticks.frac()[:, :, None]), state, self.read_delay(8 * extra)

    def conditioned(self, query: Query) -> Tensor:
        extra = query.conditioning_or(0.0).clamp(max=self.options.max_speed_up - 1)
        return query.context + self.read_delay(8 * extra)
