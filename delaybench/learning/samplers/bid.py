"""Bidirectional decoding (arXiv:2408.17355), in the delay-aware form of RTC's study: keep the most coherent sample."""

import torch
from pydantic import Field
from torch import Tensor

from delaybench.config import Settings
from delaybench.learning.flow import Flow, Query, integrate
from delaybench.learning.sampler import Steering, network_time
from delaybench.learning.samplers.rtc import overlap_weights


def backward_loss(candidates: Tensor, old: Tensor, weights: Tensor) -> Tensor:
    """B(a) = Σ_i w_i ‖a_i − Y_i‖, for (samples, batch, H, joints) candidates and (batch, H) weights."""
    return ((candidates - old).norm(dim=-1) * weights).sum(dim=-1)


class Bid(Steering):
    class Options(Settings):
        samples: int = Field(default=16, ge=1, le=64)

    def cost(self) -> float:
        return network_time(batch=self.options.samples)

    def sample(self, flow: Flow, query: Query) -> Tensor:
        network, count = flow.network, self.options.samples
        noise, context = torch.cat([query.noise(draw) for draw in range(count)]), query.context.repeat(count, 1)
        drawn = integrate(lambda x, times: network(x, times, context), noise)
        commands = network.coder.decode(torch.cat([query.plan, drawn]), query.state.repeat(count + 1, 1))
        old, *candidates = network.state_normaliser(commands).split(len(query.state))
        weights = overlap_weights(query.conditioning[:, 0], query.planned_length, old.shape[1], "exp")
        best = backward_loss(torch.stack(candidates), old, weights).argmin(dim=0)
        return drawn.view(count, *old.shape)[best, torch.arange(len(best))]
