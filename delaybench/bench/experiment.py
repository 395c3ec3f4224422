"""An evaluation with its names resolved, and its policy and method fitted to a testbed, simulated or real."""

from dataclasses import asdict, replace
from typing import Any

from delaybench.bench.evaluation import Evaluation
from delaybench.bench.policies import PolicyFacts
from delaybench.bench.storage import Conditions, Manifest
from delaybench.bench.testbeds import Testbed
from delaybench.control.method import Method
from delaybench.control.policy import with_horizon
from delaybench.delays.profile import delays_name
from delaybench.errors import DelaybenchError
from delaybench.methods.fitting import fit, timing_table
from delaybench.methods.loading import LoadedMethod
from delaybench.methods.rules import RULES_VERSION, Rules
from delaybench.provenance import Code, code_behind
from delaybench.remote.options import is_server


class Experiment:
    """Refuses, when made, whatever cannot run."""

    def __init__(self, evaluation: Evaluation, testbed: Testbed, method: LoadedMethod, facts: PolicyFacts) -> None:
        self.evaluation, self.testbed, self.method, self.facts = evaluation, testbed, method, facts
        spec, source, self.embodiment = facts.spec, evaluation.policy, testbed.embodiment
        if spec.obs and evaluation.obs not in (None, spec.obs):
            raise DelaybenchError(
                f"The policy '{source}' takes {spec.obs} observations, not {evaluation.obs}. "
                "Leave --obs out; with `run`, choose a suite that observes the same."
            )
        spec = testbed.suited(replace(spec, obs=spec.obs or evaluation.obs), source)
        self.spec = with_horizon(self.embodiment.settled(spec, source), evaluation.horizon, source)
        self.dt_s, limit_s = self.embodiment.dt_s, evaluation.time_limit_s
        self.max_ticks = testbed.max_ticks if limit_s is None else max(round(limit_s / self.dt_s), 1)
        max_speed = self.embodiment.max_speed if testbed.simulated else None  # real arms have their rig file's
        self.rules = Rules(version=RULES_VERSION, max_speed=max_speed, level=evaluation.level)
        self.setup = fit(
            method,
            testbed.profile,
            self.spec,
            self.dt_s,
            evaluation.execution_horizon,
            evaluation.delay_ticks,
            simulated=testbed.simulated,
            rules=self.rules,
        )

    def manifest(self) -> Manifest:
        evaluation, testbed, facts = self.evaluation, self.testbed, self.facts
        conditions: dict[str, Any] = {
            "task": testbed.task,
            "method": self.method.name,
            "recipe": self.method.recipe.model_dump(mode="json", exclude={"description"}),
            "policy_digest": facts.digest,
            "delays": delays_name(evaluation.delays),
            "profile": testbed.profile.as_table(),
            "latency": "measured" if evaluation.measured_latency else "profile",
            "timing": timing_table(self.setup),
            "rules": self.rules,
            "dt_s": self.dt_s,
            "max_ticks": self.max_ticks,
            "obs": self.spec.obs,
            "prompt": evaluation.prompt,
            "episodes": evaluation.episodes,
            "seed": evaluation.seed,
            "split": evaluation.split,
        }
        details = testbed.details()
        if facts.digest:
            details["trained"] = facts.trained
        if evaluation.device != "cpu":
            details["device"] = evaluation.device
        if evaluation.stands_for is not None:
            details["stands_for"] = evaluation.stands_for
        if self.method.recipe.description:
            details["description"] = self.method.recipe.description  # of the method, for the report
        if self.method.corrects:
            details["corrects"] = True
        if is_server(evaluation.policy):
            details["server"] = {"identity": facts.identity, **(asdict(evaluation.remote) if evaluation.remote else {})}
        return Manifest(
            conditions=Conditions(**conditions | testbed.conditions()),
            policy=evaluation.policy,
            details=details,
            code=self.code(),
        )

    def code(self) -> Code:
        return code_behind(Method, *self.method.classes) | self.testbed.code()
