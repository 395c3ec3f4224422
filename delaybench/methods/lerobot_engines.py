"""The parts that only LeRobot's own ways of running a policy need."""

from dataclasses import dataclass

import numpy as np

from delaybench.control.parts import Arrival, Splice, setting
from delaybench.control.schedules import Schedule
from delaybench.control.splices import ensemble_weights


@dataclass(kw_only=True)
class Refill(Schedule):
    """LeRobot's `remote` engine: asks once `refill_s` of plan is left, or the slowest recent wait if longer."""

    refill_s: float = setting(0.5)

    def next_request(self, last: int, end: int) -> int:
        left = max(self.context.ticks(self.refill_s), self.context.delays.worst_wait_ticks)
        return max(end - left - 1, last + 1)  # it counts what is left after a tick's command has gone


@dataclass(kw_only=True)
class Stepwise(Splice):
    """Temporal ensembling in a loop that waits for the policy, as LeRobot's does: a reply gives one command."""

    decay: float = setting(0.01, low=-1, high=1)

    def reset(self) -> None:
        self._rests: list[np.ndarray] = []  # of each chunk, from the present step on

    def join(self, arrival: Arrival) -> np.ndarray:
        self._rests = [rest[1:] for rest in self._rests if len(rest) > 1] + [arrival.chunk]
        weights = ensemble_weights(np.ones((len(self._rests), 1)), self.decay)
        command = (weights * [rest[0] for rest in self._rests]).sum(axis=0)
        return np.tile(command, (len(arrival.coming), 1))
