"""REMAC (arXiv:2601.20130): low-rank adapters on a frozen policy, trained with a masked prefix on its own samples."""

import functools

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from delaybench.config import Settings
from delaybench.learning.augment import prefix_mask
from delaybench.learning.denoiser import INPUT_LIMIT
from delaybench.learning.examples import Batch, Examples
from delaybench.learning.flow import DENOISING_STEPS, Flow, Query, draw_times, integrate, zero_linear
from delaybench.learning.network import Network

_BASE_STEPS = 5


def consistency(adapted: Tensor, frozen: Tensor, delay: Tensor) -> Tensor:
    """How far the adapters move the prefix of a (batch, H, joints) prediction, in proportion to the other terms.

    Its authors average this over all entries and joints, but sum the others over the joints.
    """
    prefix = prefix_mask(delay, adapted.shape[1])[:, :, None]
    return ((adapted - frozen).square() * prefix).mean() / adapted.shape[2]


class MaskedAdapters(Flow):
    needs_base = True

    class Options(Settings):
        rank: int = Field(default=4, ge=1, le=256)
        alpha: float = Field(default=8.0, gt=0)
        dropout: float = Field(default=0.1, ge=0, lt=1)
        final_truth_share: float = Field(default=0.2, ge=0, le=1)  # p falls from 1 to this

    def __init__(self, network: Network, options: Options) -> None:
        super().__init__(network, options)
        self.read_mask = zero_linear(network.architecture.horizon, network.architecture.width)
        self.adapters, self._adapted = nn.ModuleList(), False
        for layer in (module for module in network.denoiser.modules() if isinstance(module, nn.Linear)):
            down = nn.Linear(layer.in_features, options.rank, bias=False)
            up = zero_linear(options.rank, layer.out_features)
            self.adapters.append(nn.Sequential(nn.Dropout(options.dropout), down, up))
            layer.register_forward_hook(functools.partial(self._adapt, self.adapters[-1]))

    def loss(self, examples: Examples, batch: Batch, rng: np.random.Generator, progress: float) -> Tensor:
        (clean, context), delay = self.prepared(examples, batch), batch.delays.ticks
        delay = delay.clamp(min=int((1 - progress) * delay.max())) * (delay > 0)  # the shortest d is annealed to 0
        own, shown = round(len(clean) * progress * (1 - self.options.final_truth_share)), clean.clone()
        if own:
            with torch.no_grad():
                base = functools.partial(self.network, context=context[:own])
                shown[:own] = integrate(base, torch.randn_like(clean[:own]), steps=_BASE_STEPS)
        tau = draw_times(clean)[:, None, None]
        x = torch.lerp(torch.randn_like(clean), shown, tau)
        times = tau[:, 0].expand(x.shape[:2])
        prediction = self._denoise(x, times, context, delay)
        with torch.no_grad():
            frozen = self.network(x, times, context)
        target = torch.lerp(clean, shown, tau)  # x + (1 − τ)(A − ε)
        charbonnier = ((prediction - target).square() + 1e-6).sqrt().mean(dim=2)[~prefix_mask(delay, x.shape[1])]
        return self.error(prediction, target, delay) + charbonnier.mean() + consistency(prediction, frozen, delay)

    def sample(self, query: Query) -> Tensor:
        """Starts from the old plan, padded with zeros, in place of noise; the prefix is restored after each step."""
        horizon, delay = query.plan.shape[1], query.prefix_length
        fixed = prefix_mask(delay, horizon)[:, :, None]
        x = query.plan * prefix_mask(torch.maximum(query.planned_length, delay), horizon)[:, :, None]
        for step in range(DENOISING_STEPS):
            seen = x.clamp(-INPUT_LIMIT, INPUT_LIMIT)  # an old plan can hold a jump far beyond anything in training
            clean = self._denoise(seen, torch.full(x.shape[:2], step / DENOISING_STEPS), query.context, delay)
            x = torch.where(fixed, query.plan, torch.lerp(x, clean, 1 / (DENOISING_STEPS - step)))
        return x

    def _denoise(self, x: Tensor, times: Tensor, context: Tensor, delay: Tensor) -> Tensor:
        self._adapted = True
        try:
            return self.network(x, times, context + self.read_mask(prefix_mask(delay, x.shape[1]).float()))
        finally:
            self._adapted = False

    def _adapt(self, adapter: nn.Module, layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        return output + self.options.alpha / self.options.rank * adapter(inputs[0]) if self._adapted else output
