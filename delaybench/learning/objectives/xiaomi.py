"""Xiaomi-Robotics-0's recipe (arXiv:2602.12684): a clean prefix, with attention that keeps the policy from just
extrapolating it."""

import functools

import numpy as np
import torch
from torch import Tensor

from delaybench.learning.augment import noisy_chunk, prefix_mask
from delaybench.learning.examples import Batch, Examples
from delaybench.learning.flow import Flow, Query, draw_times, integrate

WINDOW = 4  # earlier actions that an action attends to
POSITION_OFFSET = 10  # of noisy actions
ALWAYS_SHOWN = 2  # the prefix's last entries are never hidden
_WEIGHTING_STEPS = 5


def visibility(delay: Tensor, horizon: int, hide: Tensor | None = None) -> Tensor:
    """(batch, H, H) which actions each action sees. Where (batch, H) `hide`, early prefix entries are hidden."""
    entry = torch.arange(horizon, device=delay.device)
    back = entry[:, None] - entry
    visible = ((back >= 0) & (back <= WINDOW)).expand(len(delay), -1, -1)
    if hide is None:
        return visible
    hidden = hide & prefix_mask(delay - ALWAYS_SHOWN, horizon)
    return visible & ~(hidden[:, None, :] & ~prefix_mask(delay, horizon)[:, :, None])


def error_weights(sampled: Tensor, clean: Tensor, delay: Tensor) -> Tensor:
    """With a prefix, |Â − A| over its mean on the postfix, within [0.5, 5]; without, 1."""
    error = (sampled - clean).abs()
    mean = error[~prefix_mask(delay, clean.shape[1])].mean()
    return torch.where(delay[:, None, None] > 0, (error / (mean + 1e-9)).clamp(0.5, 5), 1.0)


class WindowedPrefix(Flow):
    needs_attention = True

    def loss(self, examples: Examples, batch: Batch, rng: np.random.Generator, progress: float) -> Tensor:
        clean, context = self.prepared(examples, batch)
        delay, weights = batch.delays.ticks * int(rng.random() < 0.5), None  # half the batches have no prefix
        if delay.any():
            with torch.no_grad():
                denoise = functools.partial(self._denoise, context=context, delay=delay)
                sampled = integrate(denoise, torch.randn_like(clean), clean, delay, _WEIGHTING_STEPS)
                weights = error_weights(sampled, clean, delay)
        x, times = noisy_chunk(clean, torch.randn_like(clean), draw_times(clean), delay)
        prediction = self._denoise(x, times, context, delay, torch.rand_like(times) < 0.5)
        return self.error(prediction, clean, delay, weights)

    def sample(self, query: Query) -> Tensor:
        denoise = functools.partial(self._denoise, context=query.context, delay=query.prefix_length)
        return integrate(denoise, query.noise(), query.plan, query.prefix_length)

    def _denoise(self, x: Tensor, times: Tensor, context: Tensor, delay: Tensor, hide: Tensor | None = None) -> Tensor:
        horizon = x.shape[1]
        positions = torch.arange(horizon, device=x.device) + POSITION_OFFSET * ~prefix_mask(delay, horizon)
        return self.network.denoiser(x, times, context, visibility(delay, horizon, hide), positions)
