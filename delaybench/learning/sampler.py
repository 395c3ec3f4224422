"""What a sampler is."""

import json
from typing import Any, ClassVar

from torch import Tensor

from delaybench import config
from delaybench.config import Settings
from delaybench.control.policy import Request
from delaybench.errors import DelaybenchError
from delaybench.learning import catalogue
from delaybench.learning.flow import Flow, Query

# As RTC's authors timed π0.5 (arXiv:2506.07339). The observation is encoded once, whatever the sampler.
_PLAIN_MS, _DENOISING_MS = 76, 14
_BACKWARD_MS = 97 - _PLAIN_MS
_FURTHER_SAMPLE_MS = (2.3 * 97 - _PLAIN_MS) / 15  # BID's 16 samples take 2.3 times as long as RTC


def network_time(*, passes: float = 1, backward_passes: float = 0, batch: float = 1) -> float:
    """In plain samples, for that many passes through all the denoising steps, on `batch` samples at once."""
    each_ms = _DENOISING_MS + (batch - 1) * _FURTHER_SAMPLE_MS
    return 1 + (passes * each_ms - _DENOISING_MS + backward_passes * batch * _BACKWARD_MS) / _PLAIN_MS


class Sampler:
    """Draws a chunk as the policy's objective does."""

    Options: ClassVar[type[Settings]] = Settings
    conditioning: ClassVar[tuple[str, ...]] = ()  # the measurements that it reads as `Query.conditioning`
    steers: ClassVar[bool] = False

    def __init__(self, options: Any) -> None:
        self.options = options

    def cost(self) -> float:
        """The network's time for one chunk, with these options, over its time for a plain sample."""
        return network_time()

    def sample(self, flow: Flow, query: Query) -> Tensor:
        """(batch, H, joints) in the flow's variable."""
        return flow.sample(query)


class Steering(Sampler):
    """Steers a plainly trained network towards the old plan, of which the first d entries will be past."""

    conditioning: ClassVar[tuple[str, ...]] = ("delay_ticks",)
    steers = True


def requested_sampler(request: Request, usual_temperature: float = 1.0) -> tuple[Sampler, float]:
    """With the temperature of its first noise."""
    named, *others = set(request.hints.get("sampler", [""]))
    if others:
        raise DelaybenchError("The requests of one batch must name the same sampler.")
    name, options = json.loads(named or f'["{catalogue.PLAIN}", {{}}]')
    kind, temperature = catalogue.find("sampler", name), float(options.pop("temperature", usual_temperature))
    return kind(config.parse(kind.Options, options, f"the options of '{name}'")), temperature
