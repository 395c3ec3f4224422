"""A policy and a method, fitted to a testbed, simulated or real."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from delaybench.bench.evaluation import RunOptions
from delaybench.bench.policies import PolicyFacts, PolicySource
from delaybench.bench.storage import Conditions, Manifest
from delaybench.bench.testbeds import Testbed
from delaybench.control.learnt import Learnt
from delaybench.control.reflex import Reflex
from delaybench.errors import DelaybenchError
from delaybench.experiment.correction import Corrector
from delaybench.experiment.requests import with_horizon
from delaybench.methods.fitting import fit
from delaybench.methods.loading import LoadedMethod
from delaybench.methods.rules import RULES_VERSION, Rules
from delaybench.provenance import Code, code_behind


@dataclass(frozen=True, kw_only=True)
class Resolved:
    """An evaluation with values in place of its names."""

    options: RunOptions
    testbed: Testbed
    delays_name: str  # of the testbed's profile
    method: LoadedMethod
    source: PolicySource
    reflex: Corrector | None = None  # in place of the policy's own


class Experiment:
    """Refuses, when made, whatever cannot run."""

    def __init__(self, resolved: Resolved, facts: PolicyFacts) -> None:
        self.resolved = resolved
        self.facts = facts
        self.options = options = resolved.options
        self.testbed = testbed = resolved.testbed
        name = resolved.source.name
        if facts.spec.obs and options.obs not in (None, facts.spec.obs):
            raise DelaybenchError(
                f"The policy '{name}' takes {facts.spec.obs} observations, not {options.obs}. "
                "Leave --obs out; with `run`, choose a suite that observes the same."
            )
        spec = testbed.suited(replace(facts.spec, obs=facts.spec.obs or options.obs), name)
        self.spec = with_horizon(testbed.embodiment.fill_spec(spec, name), options.horizon, name)
        self.dt_s = testbed.embodiment.dt_s
        limit_s = options.time_limit_s
        usual_ticks = round(testbed.max_ticks / min(resolved.method.parts.playback.speed, 1))
        self.max_ticks = usual_ticks if limit_s is None else max(round(limit_s / self.dt_s), 1)
        max_speed = testbed.embodiment.max_speed if testbed.simulated else None  # real arms have their rig file's
        self.rules = Rules(version=RULES_VERSION, max_speed=max_speed, level=options.level)
        if testbed.embodiment.converted:
            resolved.method.parts.require_only_chunks()
        if isinstance(resolved.reflex, Reflex):
            resolved.reflex.require_robot(self.spec.joints, len(self.spec.joints), self.dt_s)
        elif not resolved.reflex and isinstance(resolved.method.parts.compensation, Learnt):
            raise DelaybenchError(
                f"The method '{resolved.method.name}' needs its reflex. Run it by `eval --reflex FILE`."
            )
        setup = fit(
            resolved.method,
            testbed.profile,
            self.spec,
            self.dt_s,
            options.execution_horizon,
            options.delay_ticks,
            simulated=testbed.simulated,
            rules=self.rules,
        )
        self.setup = replace(setup, layout=testbed.embodiment.layout)

    def manifest(self) -> Manifest:
        options, method, source = self.options, self.resolved.method, self.resolved.source
        conditions: dict[str, Any] = {
            "task": self.testbed.task,
            "method": method.name,
            "recipe": method.recipe.model_dump(mode="json", exclude={"description"}),
            "policy_digest": self.facts.digest,
            "delays": self.resolved.delays_name,
            "profile": self.testbed.profile.as_table(),
            "latency": "measured" if options.measured_latency else "profile",
            "timing": {
                "horizon": self.spec.horizon,
                "execution_horizon": options.execution_horizon or self.setup.method.schedule.usual_ticks(self.dt_s),
                "delay_ticks": options.delay_ticks,
                "fixed_delay": options.delay_ticks is not None,
                "trained_ticks": self.spec.trained_ticks and list(self.spec.trained_ticks),
            },
            "rules": self.rules,
            "dt_s": self.dt_s,
            "max_ticks": self.max_ticks,
            "obs": self.spec.obs,
            "prompt": options.prompt,
            "episodes": options.episodes,
            "seed": options.seed,
            "split": options.split,
        }
        details = self.testbed.details()
        if self.facts.digest:
            details["trained"] = self.facts.trained
        if options.device != "cpu":
            details["device"] = options.device
        if options.stands_for is not None:
            details["stands_for"] = options.stands_for
        if method.recipe.description:
            details["description"] = method.recipe.description  # of the method, for the report
        if method.corrects:
            details["corrects"] = True
        if source.is_server:
            details["server"] = {"identity": self.facts.identity, **(asdict(options.remote) if options.remote else {})}
        return Manifest(
            conditions=Conditions(**conditions | self.testbed.conditions()),
            policy=source.name,
            details=details,
            code=self.code(),
        )

    def code(self) -> Code:
        """Real trials cost too much to lose to a change in a driver or a page, so only the method's code counts."""
        return code_behind(*self.resolved.method.classes, folders=("control", "learning", "methods"))
