"""Turns a suite into stages of jobs: demonstrations → base policies → each method's policy → results."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from delaybench import content
from delaybench.bench.collect import Collection
from delaybench.bench.evaluation import Evaluation
from delaybench.bench.jobs import Collect, Evaluate, Job, Train, made_once
from delaybench.bench.policies import checkpoint_path, load_policy
from delaybench.bench.resolve import resolve
from delaybench.bench.simulated import SimulatedExperiment
from delaybench.bench.storage import resized_name
from delaybench.bench.suite import Suite
from delaybench.bench.testbeds import TROSSEN
from delaybench.control.policy import PolicySpec
from delaybench.delays.profile import load_profile
from delaybench.errors import DelaybenchError, MissingPackageError
from delaybench.learning.architecture import Budget
from delaybench.learning.settings import Training
from delaybench.methods.fitting import fit
from delaybench.methods.loading import load_method, method_name
from delaybench.remote.options import RemoteOptions
from delaybench.tasks.definition import load_task


@dataclass(frozen=True, kw_only=True)
class OwnPolicy:
    """A user's policy, evaluated in place of those that a suite would train."""

    source: str  # as for `eval --policy`; "{task}" in it stands for each task's name
    horizon: int | None = None
    remote: RemoteOptions | None = None
    unchanged: bool = False

    def of(self, task: str) -> str:
        """A checkpoint as its path."""
        source = self.source.replace("{task}", Path(task).stem)
        return str(checkpoint_path(source) or source)

    def is_checkpoint(self, task: str) -> bool:
        return checkpoint_path(self.of(task)) is not None


@dataclass(frozen=True)
class Stages:
    """A job needs only what earlier stages have made."""

    preparations: list[list[Job]]
    cells: list[Evaluate]

    def on(self, device: str) -> "Stages":
        """With every network trained and run on this torch device."""
        return Stages(
            [[job.on(device) for job in stage] for stage in self.preparations], [c.on(device) for c in self.cells]
        )

    def resized(self, episodes: int, out: Path) -> "Stages":
        """With another number of episodes. The policies are shared, and the results lie apart from the suite's own."""
        results = out / "results"
        cells = [
            replace(
                cell,
                out=results / resized_name(episodes) / cell.out.relative_to(results),
                evaluation=replace(cell.evaluation, episodes=episodes),
            )
            for cell in self.cells
        ]
        return replace(self, cells=cells)


def training_stages(suite: Suite, out: Path) -> Stages:
    if suite.policy:
        return own_stages(suite, out, OwnPolicy(source=suite.policy))
    _validate(suite)
    trainings = {method: load_method(method).recipe.training for method in suite.methods}
    stages: list[dict[Path, Job]] = [{}, {}, {}]
    cells: list[Evaluate] = []
    for seed, task in itertools.product(suite.training_seed, suite.tasks):
        for method in suite.methods:
            chain = _chain(suite, out, task, seed, trainings[method], _shared_name(trainings, method))
            for stage, job in zip(stages, chain, strict=False):
                stage[job.out] = job
            cells += _cells(suite, out, task, method, str(chain[-1].out), seed)
    return Stages([list(stage.values()) for stage in stages if stage], cells)


def own_stages(suite: Suite, out: Path, own: OwnPolicy) -> Stages:
    """Where each training seed has scenes of its own, the one policy meets them all."""
    cells, seeds = [], suite.training_seed if suite.distinct_scenes else suite.training_seed[:1]
    load = functools.lru_cache(1)(load_policy)
    for task, method, seed in itertools.product(suite.tasks, suite.methods, seeds):
        for cell in _cells(suite, out, task, method, own.of(task), seed):
            stands_for = seed if len(seeds) > 1 else None
            evaluation = replace(cell.evaluation, horizon=own.horizon, remote=own.remote, stands_for=stands_for)
            cells.append(replace(cell, evaluation=evaluation, unchanged=own.unchanged))
        if own.is_checkpoint(task):  # refuses one that does not fit, before any other has run
            SimulatedExperiment(resolve(cells[-1].evaluation, load(own.of(task))))
    return Stages([], cells)


def uninstalled_methods(suite: Suite) -> dict[str, str]:
    """The suite's methods that need an optional package which is missing, each with the reason."""
    missing = {}
    for method in suite.methods:
        try:
            load_method(method)
        except MissingPackageError as error:
            missing[method] = str(error)
    return missing if len(missing) < len(suite.methods) else {}


def unfit_methods(suite: Suite, own: OwnPolicy) -> dict[str, str]:
    """The suite's methods that this policy cannot run, each with the reason. Refuses one that can run none."""
    unfit, load = {}, functools.lru_cache(1)(load_policy)
    for task, method in itertools.product(suite.tasks, suite.methods):
        source, env = own.of(task), suite.options_of(task)
        policy = load(source) if own.is_checkpoint(task) else made_once(source, own.remote, plain=True)
        evaluation = Evaluation(task=task, policy=source, method=method, horizon=own.horizon, obs=suite.obs, env=env)
        try:
            SimulatedExperiment(resolve(evaluation, policy))
        except DelaybenchError as error:
            if not isinstance(error, MissingPackageError):
                load_method(method)  # a faulty recipe is not the policy's doing
            unfit[method] = str(error)
    if len(unfit) == len(suite.methods):
        raise DelaybenchError(unfit[suite.methods[0]])
    return unfit


def _validate(suite: Suite) -> None:
    """Find the mistakes in every file now, not after the training."""
    for task in suite.tasks:
        load_task(task).build_model()
    for method in map(load_method, suite.methods):
        flow, training = method.objective, method.recipe.training
        if flow.needs_attention and suite.training.backbone == "mlp":
            raise DelaybenchError(f"The method '{method.name}' needs backbone = 'expert' in [training].")
        if flow.needs_base and not suite.fine_tuning:
            raise DelaybenchError(f"The method '{method.name}' builds on a frozen base. Add [fine_tuning] with steps.")
        spec = PolicySpec(horizon=suite.training.horizon, flow=training.flow, takes_prefix=training.prefix)
        for delays, horizon in itertools.product(suite.delays, suite.execution_horizons):
            fit(method, load_profile(delays, simulated=True), spec, TROSSEN.dt_s, horizon)


def _shared_name(trainings: dict[str, Training], method: str) -> str:
    """Methods that train alike share a checkpoint, named after the first of them; the plain training is "base"."""
    first = next(other for other, training in trainings.items() if training == trainings[method])
    if trainings[method] == Training():
        return "base"
    name = method_name(first)
    # A namesake of a built-in method that trains otherwise leaves that name free, so that suites can share a folder.
    apart = name in content.METHODS.own_names() and load_method(name).recipe.training != trainings[method]
    return f"{name}-{Path(first).resolve().parent.name}" if apart else name


def _chain(suite: Suite, out: Path, task: str, seed: int, training: Training, name: str) -> list[Job]:
    """The jobs that lead to one checkpoint, which the last of them writes."""
    suffix = _suffix(suite, seed)
    collect = Collect(
        out=out / "demonstrations" / f"{Path(task).stem}{suffix}.safetensors",
        collection=Collection(task=task, delays=suite.trained_for, seed=seed, **suite.demonstrations.model_dump()),
    )

    def train(name: str, training: Training, budget: Budget, base: Path | None = None) -> Train:
        return Train(
            out=out / "checkpoints" / f"{Path(task).stem}-{name}{suffix}.safetensors",
            demonstrations=collect.out,
            training=training,
            profile=load_profile(suite.trained_for),
            budget=budget,
            seed=seed,
            base=base,
        )

    if suite.fine_tuning is None:
        return [collect, train(name, training, suite.training)]
    plain = Training(representation=training.representation)
    base = train(f"pretrained-{training.representation}", plain, suite.training)
    budget = suite.training.model_copy(update=suite.fine_tuning.model_dump())
    return [collect, base, train(name, training, budget, base.out)]


def _suffix(suite: Suite, seed: int) -> str:
    return f"-seed{seed}" * (seed != suite.training_seed[0])


def _cells(suite: Suite, out: Path, task: str, method: str, policy: str, seed: int) -> Iterator[Evaluate]:
    suffix = _suffix(suite, seed)
    for delays, horizon in suite.conditions_of(method_name(method)):
        evaluation = Evaluation(
            task=task,
            policy=policy,
            method=method,
            delays=delays,
            execution_horizon=horizon,
            obs=suite.obs,
            env=suite.options_of(task),
            level=suite.level,
            seed=suite.episode_seed(delays, horizon, seed),
            **suite.model_dump(include={"episodes", "split"}),
        )
        conditions = f"{Path(delays).stem}-s{horizon}" + "-level" * (suite.level is not None)
        folder = out / "results" / Path(task).stem / conditions / f"{method_name(method)}{suffix}"
        yield Evaluate(out=folder, evaluation=evaluation)
