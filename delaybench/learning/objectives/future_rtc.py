"""FutureRTC (arXiv:2607.24008): show a frozen policy the observation that is predicted for the tick of arrival."""

import functools

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from delaybench.config import Settings
from delaybench.learning.augment import prefix_mask
from delaybench.learning.denoiser import INPUT_LIMIT
from delaybench.learning.examples import Batch, Examples
from delaybench.learning.flow import Flow, Query, integrate, zero_linear
from delaybench.learning.network import Network

_STATE_HIDDEN = 128
_RECENT = 4  # committed commands that the state's predictor reads
_STATE_SCALE = 0.1  # of its output, in standard deviations of the state


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    layers = [nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU()]
    return nn.Sequential(*layers, zero_linear(hidden, outputs))


def transported(scene: Tensor, strength: Tensor, gain: Tensor, gate: Tensor, residual: Tensor) -> Tensor:
    """z·(1 + strength·(gain − 1)) + gate·residual, from the network's raw outputs. Zeros give z."""
    return scene * (1 + strength.sigmoid() * (2 * gain.sigmoid() - 1)) + gate.sigmoid() * residual


class Anticipation(Flow):
    """It predicts from the committed commands alone, and never sees the simulator's future state."""

    needs_base = True
    continues = False

    class Options(Settings):
        width: int = Field(default=256, ge=8, le=4096)  # of the scene's predictor

    def __init__(self, network: Network, options: Options) -> None:
        super().__init__(network, options)
        a = network.architecture
        motion_size, scene_size = (_RECENT + 2) * len(a.joints) + 1, len(network.scene_normaliser.mean)
        self.state_head = _mlp(motion_size, _STATE_HIDDEN, len(a.joints))
        self.scene_head = _mlp(motion_size + scene_size, options.width, 4 * max(scene_size, 1))

    def predicted(self, state: Tensor, scene: Tensor, commands: Tensor, delay: Tensor) -> tuple[Tensor, Tensor]:
        """The state and the scene after the first (batch,) `delay` of (batch, H, joints) `commands`."""
        normaliser, rows = self.network.state_normaliser, torch.arange(len(state), device=state.device)[:, None]
        path = torch.cat([state[:, None], commands], dim=1)
        recent = path[rows, (delay[:, None] - torch.arange(_RECENT + 1, device=state.device)).clamp(min=0)]
        last, steps = recent[:, 0], (recent.diff(dim=1) / (_STATE_SCALE * normaliser.std)).flatten(1)
        motion = torch.cat([normaliser(state), 3 * (last - state) / normaliser.std, steps, delay[:, None] / 5], dim=1)
        motion, waits = motion.clamp(-INPUT_LIMIT, INPUT_LIMIT), delay[:, None] > 0
        parts = self.scene_head(torch.cat([motion, scene.clamp(-INPUT_LIMIT, INPUT_LIMIT)], dim=1))
        moved = transported(scene, *parts.view(len(state), 4, -1)[:, :, : scene.shape[1]].unbind(dim=1))
        return last + waits * _STATE_SCALE * normaliser.std * self.state_head(motion), torch.where(waits, moved, scene)

    def loss(self, examples: Examples, batch: Batch, rng: np.random.Generator, progress: float) -> Tensor:
        delay = batch.delays.ticks
        later = examples.at(examples.around(batch.rows, delay), rng)
        state, scene = self.predicted(batch.state, batch.scene, examples.chunks(batch.rows), delay)
        errors = [(state - later.state) / (_STATE_SCALE * self.network.state_normaliser.std), scene - later.scene]
        return torch.cat(errors, dim=1).square().mean()

    def sample(self, query: Query) -> Tensor:
        """The frozen policy's chunk from the tick of arrival on, behind the committed commands."""
        network, coder, delay = self.network, self.network.coder, query.prefix_length
        committed = coder.decode(query.plan, query.state)
        state, scene = self.predicted(query.state, query.scene, committed, delay)
        denoise = functools.partial(network, context=network.context(state, scene, query.words))
        chunk, horizon = coder.decode(integrate(denoise, query.noise()), state), committed.shape[1]
        delayed = chunk[torch.arange(len(chunk))[:, None], (torch.arange(horizon) - delay[:, None]).clamp(min=0)]
        return coder.encode(torch.where(prefix_mask(delay, horizon)[:, :, None], committed, delayed), query.state)
