"""The plain compensation: what is sent, given what is planned."""

import math
from dataclasses import dataclass

import numpy as np

from delaybench.control.parts import Compensation, setting


@dataclass(kw_only=True)
class LowPass(Compensation):
    """A causal first-order filter."""

    cutoff_hz: float = setting(3.0, low=1e-3)

    def command(self, planned: np.ndarray, last: np.ndarray, elapsed_ticks: float) -> np.ndarray:
        return planned + math.exp(-2 * math.pi * self.cutoff_hz * self.context.dt_s * elapsed_ticks) * (last - planned)
