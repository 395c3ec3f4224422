"""A suite: which methods meet on which tasks and delays, and the data and training that they share."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from delaybench import config, content
from delaybench.bench.evaluation import MAX_EPISODES
from delaybench.bench.testbeds import TROSSEN
from delaybench.config import Settings
from delaybench.delays.profile import DelaysName, load_profile
from delaybench.envs.options import EnvOptions, is_environment
from delaybench.errors import DelaybenchError, choices
from delaybench.learning.architecture import Budget
from delaybench.methods.loading import is_class, method_name
from delaybench.methods.rules import Level
from delaybench.remote.options import is_server
from delaybench.seeding import MAX_SEED, Split

NO_DELAY = "none"  # the profile


class Data(Settings):
    episodes: int = Field(default=600, ge=1)
    obs: Literal["state", "pixels"] = "state"
    cameras: tuple[str, ...] = Field(default=TROSSEN.cameras, min_length=1)
    image_size: tuple[int, int] = (64, 64)
    stray_m: float = Field(default=0.0, ge=0, le=0.1)  # how far the expert wanders off a moving target


class FineTuning(Settings):
    steps: int = Field(ge=1)
    learning_rate: float = Field(default=Budget().learning_rate, gt=0)


class OutsidePolicy(Settings):
    """The policy that all methods share, where something else has trained it."""

    about: str = Field(min_length=1, max_length=500)
    trained_for: str = Field(min_length=1, max_length=200)  # the delays that it knows, in words
    obs: Literal["state", "pixels"] = "state"


class Contrast(Settings):
    """A paired comparison for the leaderboard to show."""

    method: str
    against: str
    question: str = ""


class Suite(Settings):
    version: Literal[1] = 1
    description: str = ""
    study: bool = False  # it answers a narrow question, so a leaderboard shows it after its main tracks
    tasks: tuple[str, ...] = Field(min_length=1)
    methods: tuple[str, ...] = Field(min_length=1)
    delays: tuple[DelaysName, ...] = Field(default=("trossen",), min_length=1)  # evaluated under each
    execution_horizons: tuple[int, ...] = Field(default=(45,), min_length=1)
    episodes: int = Field(default=100, ge=1, le=MAX_EPISODES)
    seed: int = Field(default=0, ge=0, le=MAX_SEED)
    split: Split = "test"
    policy: str | None = None  # checkpoints to run in place of training any; {task} stands for each task's name
    trained_for: DelaysName = "trossen"  # the profile of demonstrations and training
    # One, or a list. Each has its own demonstrations and checkpoints.
    training_seed: tuple[Annotated[int, Field(ge=0, le=MAX_SEED)], ...] = Field(default=(0,), min_length=1)
    demonstrations: Data = Data()
    training: Budget = Budget()
    # If given, `training` makes one base, and every method, the baselines too, goes on from it by these steps.
    fine_tuning: FineTuning | None = None
    contrasts: tuple[Contrast, ...] = ()
    # If given, each execution horizon is a budget of calls, and every method gets this reserve and this brake.
    level: Level | None = None
    # Whether each profile, execution horizon and training seed has scenes of its own. Methods always share theirs.
    distinct_scenes: bool = False
    environment: EnvOptions = EnvOptions()  # where the tasks are Gymnasium ids
    outside_policy: OutsidePolicy | None = None  # with it nothing is trained, and `policy` or --policy says what runs
    # Methods that also run with no delay, at the first execution horizon. That is reported, and never ranked.
    without_delay: tuple[str, ...] = ()

    @property
    def obs(self) -> str:
        return (self.outside_policy or self.demonstrations).obs

    @property
    def task_names(self) -> list[str]:
        """As results have them."""
        return [task.rpartition(":")[2] if is_environment(task) else Path(task).stem for task in self.tasks]

    def options_of(self, task: str) -> EnvOptions | None:
        return self.environment if is_environment(task) else None

    def conditions_of(self, method: str) -> list[tuple[str, int]]:
        """Each profile and execution horizon that the method of that name runs under."""
        extra = method.lower() in map(str.lower, self.without_delay)
        ranked = list(itertools.product(self.delays, self.execution_horizons))
        return ranked + [(str(content.PROFILES.find(NO_DELAY)), self.execution_horizons[0])] * extra

    def episode_seed(self, delays: str, execution_horizon: int, training_seed: int | None) -> int:
        """Of one cell. It depends on no other cell, so a suite that is part of another has the same episodes."""
        if not self.distinct_scenes:
            return self.seed
        return int(config.digest([self.seed, Path(delays).stem, execution_horizon, training_seed or 0]), 16) % 10**9

    def training_digest(self) -> str:
        """Equal for suites that train alike."""
        shared = {"policy", "training_seed", "demonstrations", "training", "fine_tuning"}
        settings = self.model_dump(mode="json", include=shared, exclude_defaults=True)
        return config.digest([settings, load_profile(self.trained_for).delays_table()])

    @field_validator("training_seed", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return value if isinstance(value, list | tuple) else [value]

    @field_validator("tasks", "methods", "delays", "execution_horizons", "training_seed")
    @classmethod
    def _distinct(cls, values: tuple[str | int, ...]) -> tuple[str | int, ...]:
        if len({method_name(str(value)).lower() for value in values}) < len(values):
            raise ValueError("two entries have the same name; remove or rename one")
        return values

    @model_validator(mode="after")
    def _names_its_methods(self) -> Self:
        names = [method_name(method).lower() for method in self.methods]
        named = [("contrasts", name) for contrast in self.contrasts for name in (contrast.method, contrast.against)]
        for key, name in named + [("without_delay", name) for name in self.without_delay]:
            if name.lower() not in names:
                raise ValueError(f"{key}: '{name}' is not one of the methods. {choices(name, names)}")
        if self.without_delay and NO_DELAY in (Path(delays).stem.lower() for delays in self.delays):
            raise ValueError(f"without_delay: '{NO_DELAY}' is among the delays already; remove one of the two")
        return self

    @model_validator(mode="after")
    def _environments_stand_alone(self) -> Self:
        outside = [task for task in self.tasks if is_environment(task)]
        if outside and len(outside) < len(self.tasks):
            raise ValueError("tasks: Gymnasium ids and delaybench's tasks have other units; give each its own suite")
        if outside and not self.outside_policy:
            raise ValueError(f"tasks: no policy can be trained for {outside[0]}; add an [outside_policy] table")
        if not outside and self.environment != EnvOptions():
            raise ValueError("environment: it is for tasks that are Gymnasium ids; remove it")
        return self

    @model_validator(mode="after")
    def _one_policy_has_one_seed(self) -> Self:
        if (self.policy or self.outside_policy) and len(self.training_seed) > 1:
            raise ValueError("policy: nothing is trained, so give one training_seed at most")
        return self


def load_suite(name_or_path: str | Path, methods: Sequence[str] = ()) -> Suite:
    """The suite with every name resolved to its file. Paths in it count from its own folder.

    `methods` replace its own, and count from the working directory.
    """
    path = content.SUITES.find(name_or_path)
    suite = config.load(Suite, path)
    if methods:
        own = tuple(_find(content.METHODS, name, Path.cwd()) for name in methods)
        kept = [name for name in suite.without_delay if name.lower() in (method_name(each).lower() for each in own)]
        suite = config.parse(Suite, dict(suite) | {"methods": own, "contrasts": (), "without_delay": kept}, "--method")

    def find(key: str, catalogue: content.Catalogue, name: str) -> str:
        try:
            return _find(catalogue, name, path.parent)
        except DelaybenchError as error:
            raise DelaybenchError(f"{path}: {key}: {error}") from None

    catalogues = {"tasks": content.TASKS, "methods": content.METHODS, "delays": content.PROFILES}
    files = {key: tuple(find(key, kind, name) for name in getattr(suite, key)) for key, kind in catalogues.items()}
    if suite.policy and (suite.policy.endswith(content.CHECKPOINTS.suffix) or _is_folder(suite.policy)):
        suite = suite.model_copy(update={"policy": str(path.parent / suite.policy)})
    return suite.model_copy(update={**files, "trained_for": find("trained_for", content.PROFILES, suite.trained_for)})


def _is_folder(policy: str) -> bool:
    return "/" in policy and not is_server(policy)


def _find(catalogue: content.Catalogue, name: str, beside: Path) -> str:
    if catalogue is content.TASKS and is_environment(name):
        return name
    if (catalogue is content.METHODS and is_class(name)) or (catalogue is content.PROFILES and name.isdigit()):
        return name
    return str(catalogue.find(name, beside))
