"""What a sampler is."""

from typing import Any, ClassVar

from torch import Tensor

from delaybench.config import Settings
from delaybench.learning.flow import Flow, Query


class Sampler:
    """Draws a chunk as the policy's objective does."""

    Options: ClassVar[type[Settings]] = Settings
    told: ClassVar[tuple[str, ...]] = ()  # the measurements that it reads as `Query.conditioning`
    steers: ClassVar[bool] = False

    def __init__(self, options: Any) -> None:
        self.options = options

    def sample(self, flow: Flow, query: Query) -> Tensor:
        """(batch, H, joints) in the flow's variable."""
        return flow.sample(query)


class Steering(Sampler):
    """Steers a plainly trained network towards the old plan, of which the first d entries will be past."""

    told = ("delay_ticks",)
    steers = True
