"""A suite's units of work. Each reads files and writes one result, so it can run in any process on any machine."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from delaybench import content
from delaybench.bench import storage
from delaybench.bench.batches import evaluate
from delaybench.bench.collect import Collection, collect_to_file
from delaybench.bench.evaluation import Evaluation
from delaybench.bench.policies import checkpoint_path, load_policy
from delaybench.bench.resolve import resolve
from delaybench.delays.profile import Profile, profile_files
from delaybench.envs.options import is_environment
from delaybench.experiment.outcomes import POLICY_ERROR
from delaybench.learning.architecture import Budget
from delaybench.learning.settings import Training
from delaybench.methods.loading import recipe_files
from delaybench.provenance import stamp_path
from delaybench.tasks.definition import load_task

Place = Callable[[Any], Any]  # a path or a name → the same on the machine that runs the job
_EXAMPLE_S = {"mlp": 1.4e-4, "transformer": 8e-4, "expert": 1.5e-3}  # to train on one example


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    """Running it again keeps what is finished, and refuses what another configuration left in `out`."""

    out: Path
    uses_gpu: ClassVar[bool] = False

    @abstractmethod
    def run(self, workers: int = 1) -> None: ...

    @abstractmethod
    def inputs(self) -> list[Path]:
        """The files and folders that it reads. The built-in tasks are on every machine."""

    @abstractmethod
    def moved(self, place: Place) -> Self: ...

    @abstractmethod
    def cost_s(self) -> float:
        """Rough seconds on one core. Only the ratios between jobs matter, to tell the time left."""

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
        return replace(self, out=place(self.out), collection=_moved(self.collection, place, "delays"))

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

    def inputs(self) -> list[Path]:
        return [self.demonstrations, *filter(None, [self.base])]

    def moved(self, place: Place) -> Self:
        base = self.base and place(self.base)
        return replace(self, out=place(self.out), demonstrations=place(self.demonstrations), base=base)

    def cost_s(self) -> float:
        guessed = 0 if self.base else self.budget.guess_share  # such a step takes a fifth of the time
        return self.budget.steps * (1 - 0.8 * guessed) * self.budget.batch * _EXAMPLE_S[self.budget.backbone]


@dataclass(frozen=True, kw_only=True)
class Evaluate(Job):
    evaluation: Evaluation
    unchanged: bool = False  # the user's word that a factory or a server is as it was

    def run(self, workers: int = 1) -> None:
        source = self.evaluation.policy
        policy = None if checkpoint_path(source) else made_once(source, self.evaluation.remote, plain=True)
        evaluate(resolve(self.evaluation, policy), self.out, workers=workers, unchanged=self.unchanged)

    def _to_repeat(self) -> bool:
        """A factory's or a server's errors may have been an outage, so resuming tries their cells again."""
        live = self.unchanged and not checkpoint_path(self.evaluation.policy) and (self.out / storage.EPISODES).exists()
        return live and any(row["outcome"] == POLICY_ERROR for row in storage.read_result(self.out).rows)

    def inputs(self) -> list[Path]:
        e = self.evaluation
        return [*_task_files(e.task), *recipe_files(str(e.method)), *profile_files(str(e.delays)), Path(e.policy)]

    def moved(self, place: Place) -> Self:
        evaluation = _moved(self.evaluation, place, "method", "delays", "policy")
        return replace(self, out=place(self.out), evaluation=evaluation)

    def cost_s(self) -> float:
        return self.evaluation.episodes * (0.12 if self.evaluation.obs == "pixels" else 0.07)

    def finished(self) -> bool:
        return (self.out / storage.EPISODES).exists() and not self._to_repeat()

    def outputs(self) -> list[Path]:
        paths = [self.out / storage.MANIFEST, *storage.trace_files(self.out), self.out / storage.EPISODES]
        return [path for path in paths if path.exists()]


made_once = functools.cache(load_policy)


def _task_files(task: str) -> list[Path]:
    return [] if is_environment(task) or task in content.TASKS.names() else load_task(task).own_files()


def _moved(settings: Any, place: Place, *keys: str) -> Any:
    """With the files under `keys` in their places, and the task too, unless it is built in."""
    keys += () if settings.task in content.TASKS.names() else ("task",)
    return replace(settings, **{key: place(getattr(settings, key)) for key in keys})
