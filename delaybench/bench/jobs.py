"""A suite's units of work. Each reads files and writes one result, so it can run in any process on any machine."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

from delaybench import content
from delaybench.bench import storage
from delaybench.bench.batches import evaluate
from delaybench.bench.collect import Collection, collect_to_file
from delaybench.bench.evaluation import Evaluation
from delaybench.bench.policies import checkpoint_path, load_policy
from delaybench.bench.resolve import resolve
from delaybench.delays.profile import Profile, given_latency_ms, profile_files
from delaybench.envs.options import is_environment
from delaybench.experiment.outcomes import POLICY_ERROR
from delaybench.learning.architecture import Budget
from delaybench.learning.settings import Training
from delaybench.methods.loading import recipe_files
from delaybench.provenance import stamp_path
from delaybench.tasks.definition import load_task

Place = Callable[[Path], Path]  # where a file is on the machine that runs the job


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    """Running it again keeps what is finished, and refuses what another configuration left in `out`."""

    out: Path
    uses_gpu: ClassVar[bool] = False

    @abstractmethod
    def run(self, workers: int = 1) -> None: ...

    @abstractmethod
    def inputs(self) -> list[Path]: ...

    @abstractmethod
    def moved(self, place: Place) -> Self: ...

    @abstractmethod
    def cost_s(self) -> float:
        """Rough seconds on one core. Only the ratios between jobs matter, to tell the time left."""

    def on(self, device: str) -> Self:
        """With its network, if it has one, on this torch device."""
        return self

    def finished(self) -> bool:
        return self.out.exists()

    def outputs(self) -> list[Path]:
        """The files that it has written so far. The one that marks it finished is last."""
        return [path for path in (stamp_path(self.out), self.out) if path.exists()]


@dataclass(frozen=True, kw_only=True)
class Collect(Job):
    collection: Collection

    def run(self, workers: int = 1) -> None:
        collect_to_file(self.collection, self.out, workers)

    def inputs(self) -> list[Path]:
        return [*_task_files(self.collection.task), *profile_files(self.collection.delays)]

    def moved(self, place: Place) -> Self:
        task, delays = _moved_task(self.collection.task, place), _moved_delays(self.collection.delays, place)
        return replace(self, out=place(self.out), collection=replace(self.collection, task=task, delays=delays))

    def cost_s(self) -> float:
        return self.collection.episodes * (0.25 if self.collection.obs == "pixels" else 0.06)


@dataclass(frozen=True, kw_only=True)
class Train(Job):
    demonstrations: Path
    training: Training
    profile: Profile
    budget: Budget
    seed: int
    base: Path | None = None
    device: str | None = None  # a GPU if there is one
    uses_gpu: ClassVar[bool] = True

    def run(self, workers: int = 1) -> None:
        from delaybench.learning.demonstrations import Demonstrations
        from delaybench.learning.train import TrainingJob, train

        job = TrainingJob(
            demonstrations=Demonstrations.load(self.demonstrations),
            training=self.training,
            profile=self.profile,
            budget=self.budget,
            seed=self.seed,
            base=self.base,
            cache=self.demonstrations.parent / "features",
        )
        train(job, self.out, self.device)

    def on(self, device: str) -> Self:
        return replace(self, device=device)

    def inputs(self) -> list[Path]:
        return [self.demonstrations, *filter(None, [self.base])]

    def moved(self, place: Place) -> Self:
        base = self.base and place(self.base)
        return replace(self, out=place(self.out), demonstrations=place(self.demonstrations), base=base)

    def cost_s(self) -> float:
        return (
            self.budget.steps
            * self.budget.batch
            * {"mlp": 1.4e-4, "transformer": 8e-4, "expert": 6e-3}[self.budget.backbone]
        )


@dataclass(frozen=True, kw_only=True)
class Evaluate(Job):
    evaluation: Evaluation
    unchanged: bool = False  # the user's word that a factory or a server is as it was

    def run(self, workers: int = 1) -> None:
        source = self.evaluation.policy
        policy = None if checkpoint_path(source) else made_once(source, self.evaluation.remote, plain=True)
        evaluate(resolve(self.evaluation, policy), self.out, workers=workers, unchanged=self.unchanged)

    def on(self, device: str) -> Self:
        return replace(self, evaluation=replace(self.evaluation, device=device))

    def _to_repeat(self) -> bool:
        """A factory's or a server's errors may have been an outage, so resuming tries their cells again."""
        live = self.unchanged and not checkpoint_path(self.evaluation.policy) and (self.out / storage.EPISODES).exists()
        return live and any(row["outcome"] == POLICY_ERROR for row in storage.read_result(self.out).rows)

    def inputs(self) -> list[Path]:
        e = self.evaluation
        policy = Path(e.policy)
        weights = sorted(path for path in policy.iterdir() if path.is_file()) if policy.is_dir() else [policy]
        return [*_task_files(e.task), *recipe_files(str(e.method)), *profile_files(str(e.delays)), *weights]

    def moved(self, place: Place) -> Self:
        e = self.evaluation
        moved = replace(
            e,
            task=_moved_task(e.task, place),
            method=str(place(Path(str(e.method)))) if recipe_files(str(e.method)) else e.method,
            delays=_moved_delays(str(e.delays), place),
            policy=str(place(Path(e.policy))),
        )
        return replace(self, out=place(self.out), evaluation=moved)

    def cost_s(self) -> float:
        return self.evaluation.episodes * (0.12 if self.evaluation.obs == "pixels" else 0.07)

    def finished(self) -> bool:
        return (self.out / storage.EPISODES).exists() and not self._to_repeat()

    def outputs(self) -> list[Path]:
        paths = [self.out / storage.MANIFEST, *storage.trace_files(self.out), self.out / storage.EPISODES]
        return [path for path in paths if path.exists()]


made_once = functools.cache(load_policy)


def _task_files(task: str) -> list[Path]:
    return [] if is_environment(task) or content.TASKS.holds(Path(task)) else load_task(task).own_files()


def _moved_delays(delays: str, place: Place) -> str:
    return str(place(Path(delays))) if given_latency_ms(delays) is None else delays


def _moved_task(task: str, place: Place) -> str:
    if is_environment(task):
        return task
    return Path(task).stem if content.TASKS.holds(Path(task)) else str(place(Path(task)))
