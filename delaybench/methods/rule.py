"""The run-time half of a method: when to request a chunk, and how to splice it into the plan."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from delaybench.config import Settings
from delaybench.control.plan import Plan
from delaybench.control.policy import HORIZON
from delaybench.rig import DT_S

if TYPE_CHECKING:
    from delaybench.learning.flow import Flow

EXECUTION_HORIZON = 45


@dataclass(frozen=True, kw_only=True)
class Timing:
    """What a rule is told. The delays are beliefs, in ticks: the true ones may differ, and it never sees them."""

    horizon: int = HORIZON  # H
    execution_horizon: int = EXECUTION_HORIZON  # s
    inference_ticks: int = 0  # of the mean latency
    slow_inference_ticks: int = 0  # of a slow reply: the 95th percentile
    delay_ticks: int = 0  # the composite d
    fixed_delay: bool = False  # whether the user set d
    max_delay_ticks: int = HORIZON  # the longest prefix or lead that the recipe trains for
    dt_s: float = DT_S
    options: dict[str, Any] = field(default_factory=dict)  # the recipe's, for the rule
    sampler: str = ""  # sent with each request; see `Request.sampler`
    least_prefix: int = 1  # the shortest that the policy can continue

    def as_table(self) -> dict[str, Any]:
        """For a manifest, less what follows from the policy."""
        return {key: value for key, value in asdict(self).items() if key != "least_prefix"}


@dataclass(frozen=True, kw_only=True)
class Ask:
    """What a rule puts into a request; see `Request`."""

    prefix_length: int = 0
    planned_length: int = 0
    lead: int = 0  # entry 0 is for this many ticks on, and the last command before it stands in for the state
    conditioning: tuple[float, ...] = ()  # as many at every request


@dataclass(frozen=True, kw_only=True)
class Arrival:
    chunk: np.ndarray  # (H, joints)
    number: int  # counts the episode's chunks from 0
    request_tick: int
    tick: int  # the present one
    ask: Ask

    @property
    def waited(self) -> int:
        return self.tick - self.request_tick


class Rule(ABC):
    """One is made for each episode."""

    Options: ClassVar[type[Settings]] = Settings  # validates the recipe's [options]
    flow: ClassVar["type[Flow] | None"] = None  # its own way to train or to sample, if it has one
    sends_prefix: ClassVar[bool] = False
    corrects: ClassVar[bool] = False  # whether its policy corrects each command as it is sent
    trains_for: ClassVar[str] = ""  # in words, the delays that its own loss draws where the recipe names none
    recipe: ClassVar[Mapping[str, Any]] = {}  # for a rule from another package: the keys of its recipe

    def __init__(self, timing: Timing, plan: Plan) -> None:
        self.timing, self.plan = timing, plan
        self.options: Any = self.Options.model_validate(timing.options)

    @property
    def expected_ticks(self) -> int:
        """How long the plan must last after a request."""
        return self.timing.slow_inference_ticks

    @property
    def interval(self) -> int:
        """Ticks between requests: s, or fewer where the plan would otherwise run out."""
        return max(min(self.timing.execution_horizon, self.timing.horizon - self.expected_ticks), 1)

    def start(self, chunk: np.ndarray, phase: float) -> int:
        """Plan the first chunk; return the tick of the next request. `phase` is uniform in [0, 1)."""
        self.plan.write(0, 0, chunk)
        return 1 + int(phase * self.interval)

    def ask(self, tick: int) -> Ask:
        """For the request made at `tick`. At 0 it is the first chunk's, and nothing is planned or measured yet."""
        return Ask()

    @abstractmethod
    def splice(self, arrival: Arrival) -> int:
        """Write the reply into the plan, from the present tick on; return the tick of the next request."""
