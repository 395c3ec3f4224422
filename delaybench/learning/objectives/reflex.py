"""The objective of `reflex`: the policy trains as usual, and a small head learns to bend its plan at every tick.

As A2C2's head does, it reads the newest observation. It also sees how the scene moves and where the plan goes, and it
corrects the next dozen commands, not one. So its correction can be smoothed without being delayed.
"""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from delaybench.config import Settings
from delaybench.learning.denoiser import INPUT_LIMIT, Block
from delaybench.learning.examples import Batch, Examples
from delaybench.learning.flow import Flow, zero_linear
from delaybench.learning.network import Network

KNOTS, KNOT_TICKS = 4, 4  # where it reads the plan, and corrects it
_SCALE = 0.25  # of its offsets, in standard deviations of the state
_SQUARED_UP_TO = 0.1  # of that. Larger errors are mostly the demonstrator's own wandering, and count linearly


class Reflex(Flow):
    trains_for = "chunks of any age"
    temperature = 0.0  # successive chunks then choose alike
    recalls = (5, 12)

    class Options(Settings):
        width: int = Field(default=192, ge=8, le=4096)

    def __init__(self, network: Network, options: Options) -> None:
        super().__init__(network, options)
        a, width = network.architecture, options.width
        self._joints = joints = len(a.joints)
        self._scene = slice(joints, network.observed_size - len(a.vocabulary))
        size = network.observed_size - joints + len(self.recalls) * (self._scene.stop - joints) + KNOTS * joints + 1
        self.head = nn.Sequential(
            nn.Linear(size, width), Block(width), Block(width), zero_linear(width, KNOTS * joints)
        )
        self._knot_ticks = min(KNOT_TICKS, max(a.horizon // (3 * KNOTS), 1))

    def correct(self, observed: Tensor, planned: Tensor, entries: Tensor) -> Tensor:
        span = (KNOTS - 1) * self._knot_ticks + 1
        ahead = torch.arange(0, span, self._knot_ticks).clamp(max=planned.shape[1] - 1)
        at_knots = self._offsets(observed, planned[:, ahead], entries)
        return nn.functional.interpolate(at_knots.mT, span, mode="linear", align_corners=True).mT

    def loss(self, examples: Examples, batch: Batch, rng: np.random.Generator, progress: float) -> Tensor:
        """The plain loss, and the head's at one later tick of each example's chunk."""
        network, rows, horizon = self.network, batch.rows, self.network.architecture.horizon
        with torch.no_grad():  # at τ = 0, one pass gives the mean chunk
            blank = torch.zeros_like(examples.chunks(rows))
            mean = network(blank, blank[:, :, 0], network.context(batch.state, batch.scene, batch.words))
            chunks = network.coder.decode(mean, batch.state)
        knots = self._knot_ticks * torch.arange(KNOTS, device=rows.device)
        entries = torch.randint(max(horizon - int(knots[-1]), 1), rows.shape, device=rows.device)
        ahead = (entries[:, None] + knots).clamp(max=horizon - 1)
        planned = chunks[torch.arange(len(rows))[:, None], ahead]
        ticks = entries[:, None] - rows.new_tensor([0, *self.recalls])
        seen = examples.at(examples.around(rows, ticks).flatten(), rng)
        observed = network.observed(seen.state, seen.scene, seen.words).view(*ticks.shape, -1)
        wanted, scale = examples.action[examples.around(rows, ahead)] - planned, _SCALE * network.state_normaliser.std
        offsets = self._offsets(observed, planned, entries)
        own = nn.functional.smooth_l1_loss(offsets / scale, wanted / scale, beta=_SQUARED_UP_TO)
        return super().loss(examples, batch, rng, progress) + own

    def _offsets(self, observed: Tensor, knots: Tensor, entries: Tensor) -> Tensor:
        """(batch, KNOTS, joints). Like A2C2's, it is not shown the joint state, which it would learn to copy."""
        network, scene = self.network, observed[:, :, self._scene]
        plan = network.state_normaliser(knots)
        inputs = [
            observed[:, 0, self._joints :],
            2 * (scene[:, :1] - scene[:, 1:]).flatten(1),
            plan[:, 0],
            4 * plan.diff(dim=1).flatten(1),
            4 * entries[:, None] / network.architecture.horizon - 1,
        ]
        offsets = self.head(torch.cat(inputs, dim=1).clamp(-INPUT_LIMIT, INPUT_LIMIT))
        return _SCALE * network.state_normaliser.std * offsets.view(knots.shape)
