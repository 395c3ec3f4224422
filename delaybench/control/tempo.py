"""How much quicker a policy moves than `smooth`'s cut-off allows for.

    tempo = max(1, RMS of the detail above twice the cut-off, beyond the doubt / RMS speed / 3 ms)

The cut-off is raised by that factor. Else the path would stray from a quick policy's sharp turns, the next chunks would
disagree because of that, and the turns would be smoothed away as disagreement.
"""

import math

import numpy as np

from delaybench.control.solver import detail

_USUAL_S = 0.003  # of travel: the detail of unhurried reaches
_MEMORY_S = 3.0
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
        power = np.square(detail(len(reference), 2 * cutoff) @ reference).mean(axis=0)
        speeds = np.diff(reference, axis=0) / self._knot_s
        kept = math.exp((self._time_s - time_s) / _MEMORY_S)
        self._time_s = time_s
        self._detail = kept * self._detail + float(np.maximum(power - doubt**2, 0).sum())
        self._speed = kept * self._speed + float(np.square(speeds).sum()) / len(speeds)
        tempo = math.sqrt(self._detail / (self._speed + 1e-300)) / _USUAL_S
        self.factor = 2 ** (math.floor(_STEPS * math.log2(max(tempo, 1))) / _STEPS)
