"""A method: the parts that run in the core, and the names of those that live with the policy."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from delaybench.control.brake import BRAKE_S
from delaybench.control.compensations import LagLead, LowPass
from delaybench.control.correction import Correction
from delaybench.control.early import Early
from delaybench.control.parts import CORRECTION, PLAN, PREFIX, Compensation, Part, Splice
from delaybench.control.policy import Corrector, PolicySpec
from delaybench.control.schedules import Blocking, Continuous, Refill, Schedule, Threshold
from delaybench.control.smooth import Smooth
from delaybench.control.splices import Blend, Ensemble, Fade, Stepwise, Switch
from delaybench.errors import DelaybenchError, choices

KINDS: dict[str, type[Part]] = {"schedule": Schedule, "splice": Splice, "compensation": Compensation}
PARTS: dict[str, dict[str, type[Part]]] = {
    "schedule": {
        "every": Schedule,
        "blocking": Blocking,
        "threshold": Threshold,
        "refill": Refill,
        "continuous": Continuous,
        "early": Early,
    },
    "splice": {
        "switch": Switch,
        "blend": Blend,
        "fade": Fade,
        "ensemble": Ensemble,
        "stepwise": Stepwise,
        "smooth": Smooth,
    },
    "compensation": {"none": Compensation, "low-pass": LowPass, "correction": Correction, "lag-lead": LagLead},
}
_SETTINGS = ("name", "brake_s", "sampler", "objective", "told")


class Method:
    """Give its parts as keywords, or as the attributes of a subclass. Those left out do the plainest thing."""

    name = "own"
    schedule: Schedule = Schedule()
    splice: Splice = Switch()
    compensation: Compensation = Compensation()
    brake_s = 0.0  # to come to rest in, where the plan runs out; with 0 it stops dead
    sampler = ""  # what tells the policy how to draw a chunk, if not in its usual way
    objective: str | None = None  # what must have trained the policy; "" is the plain objective, and None any
    told: tuple[str, ...] = ()  # the measurements that its sampler or objective reads, by their names in `Controller`
    recipe: ClassVar[Mapping[str, Any]] = {}  # for the benchmark: a recipe's other keys

    def __init__(self, **given: Any) -> None:
        for key, value in given.items():
            if key not in (known := [*KINDS, *_SETTINGS]):
                raise DelaybenchError(f"A method has no '{key}'. {choices(key, known)}")
            setattr(self, key, value)
        for key, kind in KINDS.items():
            if not isinstance(getattr(self, key), kind):
                example = next(reversed(PARTS[key].values())).__name__
                raise DelaybenchError(f"A method's {key} must be a {kind.__name__}, such as {example}().")
        if not 0 <= self.brake_s <= 60:
            raise DelaybenchError(f"brake_s: {self.brake_s} is out of range; give 0 to 60 seconds.")

    def parts(self) -> dict[str, Part]:
        return {key: getattr(self, key) for key in KINDS}

    def requires(self) -> frozenset[str]:
        """What it needs of the policy beyond chunks."""
        return frozenset().union(*(part.requires() for part in self.parts().values()))

    def changed(self, **changes: Any) -> "Method":
        return Method(**{key: getattr(self, key) for key in (*KINDS, *_SETTINGS)} | changes)

    def require_served(self, spec: PolicySpec | None) -> None:
        """Refuse a policy that lacks what a part needs. With no `spec`, it gives chunks and takes no more."""
        method, needs, flow = f"The method '{self.name}'", self.requires(), spec.flow if spec else None
        if self.objective and flow != self.objective:
            raise DelaybenchError(
                f"{method} needs a policy trained by its own recipe. Give the same --method to `delaybench train`."
            )
        if (self.sampler and flow is None) or (self.objective == "" and flow != ""):
            raise DelaybenchError(
                f"{method} steers the denoising steps, so it needs a plainly trained delaybench checkpoint, "
                "given directly or through `delaybench serve`."
            )
        if (PREFIX in needs and not (spec and spec.takes_prefix)) or (PLAN in needs and not spec):
            raise DelaybenchError(
                f"{method} sends a prefix, which this policy does not take. "
                "Use 'smooth', which needs only chunks, or a policy trained with a prefix."
            )

    def corrector(self, policy: Any) -> Corrector | None:
        """`policy`, if the method has it correct each command, which it must do inside the control process."""
        if CORRECTION in self.requires() and not hasattr(policy, "correct"):
            raise DelaybenchError(f"The method '{self.name}' corrects every command as it is sent. Give a checkpoint.")
        return policy if CORRECTION in self.requires() else None

    def with_parts(self, *parts: Part) -> "Method":
        """With each of `parts` in the place of its kind."""
        changes = {key: part for part in parts for key, kind in KINDS.items() if isinstance(part, kind)}
        if len(changes) < len(parts):
            raise DelaybenchError("Give a method at most one each of a Schedule, a Splice and a Compensation.")
        return self.changed(name="own", **changes)


# Those that need nothing but chunks. Each has a recipe of the same name, which the benchmark runs.
CHUNK_METHODS: dict[str, Callable[[], Method]] = {
    "smooth": lambda: Method(
        name="smooth", schedule=Early(send="past-state"), splice=Smooth(), compensation=LagLead(), brake_s=BRAKE_S
    ),
    "naive": lambda: Method(name="naive"),
    "sync": lambda: Method(name="sync", schedule=Blocking()),
    "lowpass": lambda: Method(name="lowpass", compensation=LowPass()),
    "blend": lambda: Method(name="blend", schedule=Threshold(), splice=Blend()),
    "ensemble": lambda: Method(name="ensemble", schedule=Continuous(), splice=Ensemble()),
}
