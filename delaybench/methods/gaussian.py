"""The obvious way to smooth a chunk whose future is known: blur it, and fade into it."""

from dataclasses import dataclass, replace

import numpy as np

from delaybench.control.parts import Arrival, setting
from delaybench.control.splices import Fade

_REACH = 4  # of the kernel, in standard deviations


def gaussian_blur(rows: np.ndarray, sigma_ticks: float) -> np.ndarray:
    """(n, joints) `rows` under a centred Gaussian. Each end is mirrored through its point, which keeps its speed."""
    if not (half := int(_REACH * sigma_ticks + 0.5)):
        return rows
    kernel = np.exp(-0.5 * np.square(np.arange(-half, half + 1) / sigma_ticks))
    padded = np.pad(rows - rows[0], ((half, half), (0, 0)), "reflect", reflect_type="odd")
    return rows[0] + np.lib.stride_tricks.sliding_window_view(padded, len(kernel), axis=0) @ (kernel / kernel.sum())


@dataclass(kw_only=True)
class Gaussian(Fade):
    """Blurs the whole chunk by `sigma_s`, which adds no delay, and cross-fades to that."""

    sigma_s: float = setting(0.1, high=10)
    fade_s: float = setting(0.6)

    def join(self, arrival: Arrival) -> np.ndarray:
        return super().join(replace(arrival, chunk=gaussian_blur(arrival.chunk, self.sigma_s / self.context.dt_s)))
