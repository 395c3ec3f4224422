"""Conditional flow matching on the backbone: the loss, and sampling by Euler steps. τ = 0 is noise, τ = 1 data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from delaybench.config import Settings
from delaybench.delays.profile import Profile, load_profile
from delaybench.learning.augment import draw_delays, noisy_chunk, prefix_mask
from delaybench.learning.devices import bfloat16_where_fast
from delaybench.learning.examples import Batch, Examples
from delaybench.learning.expert import Expert
from delaybench.learning.network import Network
from delaybench.learning.settings import Training

DENOISING_STEPS = 10
NEAR_WEIGHT, NEAR_TICKS = 10.0, 2.0
DRIFT_WEIGHT = 0.01

Denoise = Callable[[Tensor, Tensor], Tensor]  # x and its (batch, H) flow times → the clean chunk


@dataclass(frozen=True, kw_only=True)
class Query:
    """A request in the network's terms."""

    context: Tensor  # (batch, width)
    state: Tensor  # (batch, joints)
    scene: Tensor  # (batch, n) what the context is made of, with the state and the words
    words: Tensor  # (batch, vocabulary)
    plan: Tensor  # (batch, H, joints) the request's `prefix`, in the variable of the new chunk
    prefix_length: Tensor  # (batch,)
    planned_length: Tensor  # (batch,)
    conditioning: Tensor  # (batch, n)
    seeds: np.ndarray  # (batch,)
    temperature: float = 1.0  # the scale of the first noise

    def conditioning_or(self, *defaults: float) -> Tensor:
        """(batch, len(defaults)); the defaults serve a request from another method, or one that is only timed."""
        given = self.conditioning
        return given if given.shape[1] == len(defaults) else torch.tensor(defaults).expand(len(given), -1)

    def noise(self, draw: int = 0) -> Tensor:
        """(batch, H, joints), fixed by each row's seed and the number of the `draw`."""
        noise = seeded_noise(self.seeds, self.plan.shape[1:], draw)
        return self.temperature * torch.as_tensor(noise, device=self.plan.device)


class Flow(nn.Module):
    """Plain flow matching, with a clean prefix where there is one. Other objectives subclass it."""

    Options: ClassVar[type[Settings]] = Settings
    conditioning: ClassVar[tuple[str, ...]] = ()  # the measurements that it reads as `Query.conditioning`
    trains_for: ClassVar[str] = ""  # in words, the delays that its loss draws where the recipe names none
    continues: ClassVar[bool] = True  # whether it goes on from a prefix, which must then be as long as in training
    temperature: ClassVar[float] = 1.0  # of its first noise, unless the sampler sets one
    needs_base: ClassVar[bool] = False  # true for one that freezes a trained network, and trains only its own weights
    recalls: ClassVar[tuple[int, ...]] = ()  # how many ticks old the earlier observations are that `correct` reads
    needs_attention: ClassVar[bool] = False  # true for one that the MLP backbone cannot serve

    def __init__(self, network: Network, options: Any) -> None:
        super().__init__()
        self.network, self.options = network.requires_grad_(False) if self.needs_base else network, options

    def trained_ticks(self, training: Training, rig: Profile) -> tuple[int, int] | None:
        """The shortest and the longest prefix that `training` shows it often enough to count."""
        if not training.prefix:
            return None
        if isinstance(training.delay_ticks, int):
            return training.delay_ticks, training.delay_ticks
        shortest, longest = 1, training.max_delay_ticks or 0
        if not longest:
            a = self.network.architecture
            drawn = draw_delays(
                load_profile(training.delays or rig),
                4000,
                np.random.default_rng(0),
                cameras=a.cameras or ("camera",),
                dt_s=a.dt_s,
                no_prefix_share=0,
                composite=training.delay_ticks != "inference",
            )
            shortest, longest = np.quantile(drawn.ticks.numpy(), [0.01, 0.99], method="nearest").tolist()
        # One command tells no speed, and the policy would stall on it.
        return (max(shortest, 2), max(longest, 2)) if self.continues else (0, longest)

    def example(self, examples: Examples, batch: Batch) -> tuple[Tensor, Tensor, Tensor | float]:
        """The target commands, the state that they count from, and what to add to the network's context."""
        return examples.chunks(batch.rows), batch.state, 0.0

    def prepared(self, examples: Examples, batch: Batch) -> tuple[Tensor, Tensor]:
        """The example as the clean chunk in the flow's variable, and its context."""
        commands, state, told = self.example(examples, batch)
        return self.network.coder.encode(commands, state), self.network.context(state, batch.scene, batch.words) + told

    def loss(self, examples: Examples, batch: Batch, rng: np.random.Generator, progress: float) -> Tensor:
        """`progress` rises from 0 to 1 over the training. Torch's own generator is seeded for each step."""
        clean, context = self.prepared(examples, batch)
        x, times = noisy_chunk(clean, torch.randn_like(clean), draw_times(clean), batch.delays.ticks)
        return self.error(self.network(x, times, context), clean, batch.delays.ticks)

    def guess_loss(self, examples: Examples, batch: Batch) -> Tensor:
        """Of the expert's first guess alone, with no prefix. Every objective starts with it alike."""
        assert isinstance(self.network.denoiser, Expert)
        clean, context = self.prepared(examples, batch)
        with bfloat16_where_fast(clean):
            guess = self.network.denoiser.guess(context)
        return self.error(guess.float(), clean, 0 * batch.delays.ticks)

    def error(self, prediction: Tensor, clean: Tensor, delay_ticks: Tensor, weights: Tensor | None = None) -> Tensor:
        """Squared error on the postfix, under a weighting that every method shares.

        The first entries count most: they are nearly certain, so their errors would vanish beside those of the
        far future. Errors of increments add up along a chunk, so their running sum is penalised too.
        """
        ahead = torch.arange(clean.shape[1], device=clean.device) - delay_ticks[:, None]
        error = (prediction - clean) * (ahead >= 0)[:, :, None]
        near = 1 + NEAR_WEIGHT * torch.exp(-ahead.clamp(min=0) / NEAR_TICKS)[:, :, None]
        total = error.flatten() @ (error * (near if weights is None else near * weights)).flatten()
        if self.network.architecture.representation == "increments":
            drift = error.cumsum(dim=1).flatten()
            total = total + DRIFT_WEIGHT * (drift @ drift)
        return total / ((ahead >= 0).sum() * clean.shape[2])

    def conditioned(self, query: Query) -> Tensor:
        """The context for sampling."""
        return query.context

    def sample(self, query: Query) -> Tensor:
        """(batch, H, joints) in the flow's variable."""
        clean = prefix_mask(query.prefix_length, query.plan.shape[1])
        denoise = self.network.denoiser.given(query.plan, clean, self.conditioned(query))
        return integrate(denoise, query.noise(), query.plan, query.prefix_length)

    def correct(self, observed: Tensor, planned: Tensor, entries: Tensor) -> Tensor:
        """(batch, n, joints) offsets to the first n of (batch, H, joints) commands, for the compensation `correction`.

        `observed` is (batch, 1 + len(recalls), size), with the present first.
        """
        return torch.zeros_like(planned[:, :1])


def seeded_noise(seeds: np.ndarray, shape: tuple[int, ...], draw: int = 0) -> np.ndarray:
    """(batch, *shape) standard normal values."""
    return np.stack([np.random.default_rng([seed, draw]).standard_normal(shape, np.float32) for seed in seeds])


def draw_times(chunks: Tensor) -> Tensor:
    """(batch,) τ, leaning towards 0, where a chunk must be told from the observation, not from its noisy copy."""
    return (1.1 * torch.rand(len(chunks), device=chunks.device) ** 2 - 0.1).clamp(0, 0.999)


def integrate(
    denoise: Denoise,
    noise: Tensor,
    prefix: Tensor | None = None,
    prefix_length: Tensor | None = None,
    steps: int = DENOISING_STEPS,
) -> Tensor:
    """From noise to a chunk, with the first `prefix_length` entries held at `prefix` and τ = 1."""
    if prefix is None or prefix_length is None:
        prefix, prefix_length = noise, noise.new_zeros(len(noise))
    clean = prefix_mask(prefix_length, noise.shape[1])
    x, moving = torch.where(clean[:, :, None], prefix, noise), ~clean[:, :, None]
    for step in range(steps):
        # x + v/N, with v = (prediction − x)/(1 − τ)
        x = torch.lerp(x, denoise(x, torch.where(clean, 1.0, step / steps)), moving / (steps - step))
    return x


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    """For a new input to a trained network, which must at first change nothing."""
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.zeros_(layer.weight)
    return layer
