"""The edge of an evaluation: its task, profile, method and policy are looked up here, once. Below it are values."""

from typing import Any

from delaybench.bench.evaluation import Evaluation
from delaybench.bench.experiment import Resolved
from delaybench.bench.policies import PolicySource, checkpoint_path
from delaybench.bench.testbeds import Testbed
from delaybench.control.method import DEFAULT_METHOD
from delaybench.control.reflex import Reflex
from delaybench.delays.profile import delays_name, load_profile
from delaybench.envs.options import EnvOptions, is_environment
from delaybench.errors import DelaybenchError
from delaybench.methods.loading import load_method, method_trained_for
from delaybench.real.rigfile import RigFile


def resolve(evaluation: Evaluation, policy: Any = None, rig: RigFile | None = None) -> Resolved:
    """It loads no weights and makes no policy. `policy` stands in for the one that is named; `rig` is real arms."""
    source = PolicySource(evaluation.policy, checkpoint_path(evaluation.policy) if policy is None else None, policy)
    method = evaluation.method or (DEFAULT_METHOD if evaluation.reflex else method_trained_for(source.checkpoint))
    reflex = Reflex.read(evaluation.reflex) if evaluation.reflex else None
    return Resolved(
        options=evaluation,
        testbed=_testbed(evaluation, rig),
        delays_name=delays_name(evaluation.delays),
        method=load_method(method, evaluation.speed, reflex=reflex.digest if reflex else None),
        reflex=reflex,
        source=source,
    )


def _testbed(evaluation: Evaluation, rig: RigFile | None) -> Testbed:
    """Each is imported only when it is used, as it brings MuJoCo, Gymnasium or the arms' driver."""
    task, prompt = evaluation.task, evaluation.prompt
    if rig:
        from delaybench.real.testbed import RigTestbed

        return RigTestbed(rig, task, load_profile(evaluation.delays), prompt, evaluation.policy)
    if is_environment(task):
        from delaybench.envs.testbed import EnvTestbed

        options = evaluation.env or EnvOptions()
        return EnvTestbed(task, load_profile(evaluation.delays), options, prompt, evaluation.time_limit_s)
    if evaluation.env:
        raise DelaybenchError("--actions, --state, --rate, --joints and --env are only for a Gymnasium environment.")
    from delaybench.tasks.definition import load_task
    from delaybench.tasks.testbed import TaskTestbed

    return TaskTestbed(load_task(task), load_profile(evaluation.delays, simulated=True), prompt)
