"""VLASH (arXiv:2512.01031): plan from the tick at which the reply will be used, told the command before that tick."""

import torch
from torch import Tensor

from delaybench.delays.profile import Profile
from delaybench.learning.examples import USUAL_OFFSET_TICKS, Batch, Examples
from delaybench.learning.flow import Flow
from delaybench.learning.settings import Training


class Offsets(Flow):
    """It is told only commands that are committed, never the simulator's future state."""

    trains_for = f"d ≤ {USUAL_OFFSET_TICKS}"

    def trained_ticks(self, training: Training, rig: Profile) -> tuple[int, int] | None:
        return 0, training.max_delay_ticks or USUAL_OFFSET_TICKS

    def example(self, examples: Examples, batch: Batch) -> tuple[Tensor, Tensor, float]:
        """The scene of tick t, the commands from t + δ on, and for δ > 0 the command a[t + δ − 1] as the state."""
        offset = examples.uniform_delays(len(batch.rows))
        state = torch.where(offset[:, None] > 0, examples.action[examples.around(batch.rows, offset - 1)], batch.state)
        commands = examples.chunks(examples.around(batch.rows, offset))
        return commands, state, 0.0
