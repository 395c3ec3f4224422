"""How much finer the policy's motion is just now than `smooth`'s cut-off allows for.

    tempo = RMS of the detail above twice the cut-off, beyond the doubt / RMS speed / 2 ms, between 1 and 3.2

The cut-off is raised by that factor. Else the path would stray from a tap or a sharp turn, the next chunks would
disagree because of that, and the motion would be smoothed away as disagreement.
"""

import math

import numpy as np

from delaybench.control.solver import detail

_USUAL_S = 0.002  # of travel: the detail of unhurried reaches
_MOST = 3.2
_AHEAD_S = 0.7
_MEMORY_S = 0.2
_STEPS = 3  # to an octave: few cut-offs, as the solver prepares for each


class Tempo:
    def __init__(self, knot_s: float) -> None:
        self._knot_s = knot_s
        self._time_s = 0.0
        self._detail = 0.0  # sums of squares
        self._speed = 0.0
        self.factor = 1.0

    def update(self, time_s: float, reference: np.ndarray, doubt: np.ndarray, cutoff: float) -> None:
        """Of the arm's (n ≥ 2, joints) `reference` and (joints,) `doubt`. `cutoff` is in cycles a knot."""
        ahead = max(round(_AHEAD_S / self._knot_s), 2)
        power = np.square(detail(len(reference), 2 * cutoff)[:ahead] @ reference).mean(axis=0)
        speeds = np.diff(reference[:ahead], axis=0) / self._knot_s
        kept = math.exp((self._time_s - time_s) / _MEMORY_S)
        self._time_s = time_s
        self._detail = kept * self._detail + float(np.maximum(power - doubt**2, 0).sum())
        self._speed = kept * self._speed + float(np.square(speeds).sum()) / len(speeds)
        tempo = math.sqrt(self._detail / (self._speed + 1e-300)) / _USUAL_S
        self.factor = 2 ** (math.floor(_STEPS * math.log2(min(max(tempo, 1), _MOST))) / _STEPS)
