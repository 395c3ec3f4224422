"""A2C2 (arXiv:2509.23224): a small head corrects each command of a frozen policy from the newest observation."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from delaybench.config import Settings
from delaybench.learning.examples import Batch, Examples
from delaybench.learning.flow import Flow, integrate, zero_linear
from delaybench.learning.network import Network

HIDDEN = 512
ENTRIES_PER_CHUNK = 8  # examples that share one sample of the base policy


class Correction(Flow):
    needs_base = True
    trains_for = "chunks of any age"

    def __init__(self, network: Network, options: Settings) -> None:
        super().__init__(network, options)
        joints = len(network.architecture.joints)
        sizes = (network.observed_size + 2, HIDDEN)
        hidden = [part for size in sizes for part in (nn.Linear(size, HIDDEN), nn.LayerNorm(HIDDEN), nn.ReLU())]
        self.head = nn.Sequential(*hidden, zero_linear(HIDDEN, joints))

    def correct(self, observed: Tensor, planned: Tensor, entries: Tensor) -> Tensor:
        return self._offset(observed[:, 0], planned[:, 0], entries)[:, None]

    def _offset(self, observed: Tensor, commands: Tensor, entries: Tensor) -> Tensor:
        """f(o, b_k, sin(2πk/H), cos(2πk/H)).

        o leaves out the joint state. A demonstrated position is nearly that state, so a head that sees it learns to
        copy it, and the arm then follows itself in place of the plan.
        """
        network = self.network
        angle, scale = 2 * math.pi * entries[:, None] / network.architecture.horizon, self._scale()
        inputs = [observed[:, commands.shape[1] :], network.state_normaliser(commands), angle.sin(), angle.cos()]
        return scale * self.head(torch.cat(inputs, dim=1).clamp(-6, 6))

    def loss(self, examples: Examples, batch: Batch, rng: np.random.Generator, progress: float) -> Tensor:
        network, horizon = self.network, self.network.architecture.horizon
        then = examples.at(batch.rows[: max(len(batch.rows) // ENTRIES_PER_CHUNK, 1)], rng)
        with torch.no_grad():
            context = network.context(then.state, then.scene, then.words)
            drawn = integrate(lambda x, times: network(x, times, context), torch.randn_like(examples.chunks(then.rows)))
            chunks = network.coder.decode(drawn, then.state)
        entries = torch.randint(horizon, (len(chunks), ENTRIES_PER_CHUNK), device=chunks.device)
        now = examples.at(examples.around(then.rows, entries).flatten(), rng)
        base = chunks[torch.arange(len(chunks))[:, None], entries].flatten(0, 1)
        corrected = base + self._offset(network.observed(now.state, now.scene, now.words), base, entries.flatten())
        return ((corrected - examples.action[now.rows]) / self._scale()).square().mean()

    def _scale(self) -> Tensor:
        return 0.25 * self.network.state_normaliser.std
