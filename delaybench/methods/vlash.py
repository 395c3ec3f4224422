"""VLASH (arXiv:2512.01031): plan from the tick at which the reply will be used, told the command before that tick."""

import torch
from torch import Tensor

from delaybench.learning.examples import USUAL_OFFSET_TICKS, Batch, Examples
from delaybench.learning.flow import Flow
from delaybench.methods.rule import Arrival, Ask
from delaybench.methods.trained_rtc import TrainedRtc


class Offsets(Flow):
    def example(self, examples: Examples, batch: Batch) -> tuple[Tensor, Tensor, float]:
        """The scene of tick t, the commands from t + δ on, and for δ > 0 the command a[t + δ − 1] as the state."""
        offset = examples.uniform_delays(len(batch.rows))
        state = torch.where(offset[:, None] > 0, examples.action[examples.around(batch.rows, offset - 1)], batch.state)
        commands = examples.chunks(examples.around(batch.rows, offset))
        return commands, state, 0.0


class Vlash(TrainedRtc):
    """Uses only commands that are committed, never the simulator's future state."""

    flow = Offsets
    trains_for = f"d ≤ {USUAL_OFFSET_TICKS}"

    @property
    def delay_ticks(self) -> int:
        unset = self.timing.max_delay_ticks == self.timing.horizon and not self.timing.fixed_delay
        return min(super().delay_ticks, USUAL_OFFSET_TICKS) if unset else super().delay_ticks

    sends_prefix = False

    def ask(self, tick: int) -> Ask:
        return Ask(lead=super().ask(tick).prefix_length)

    def splice(self, arrival: Arrival) -> int:
        self.note_wait(arrival)
        start = arrival.request_tick + arrival.ask.lead
        switch = max(start, arrival.tick)
        self.plan.write(switch, arrival.number, arrival.chunk, switch - start)
        return arrival.request_tick + max(min(self.timing.execution_horizon, self.interval + arrival.ask.lead), 1)
