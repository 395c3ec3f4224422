"""A method as a file in `policies/`: how its policy is trained, and the rule that runs it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from delaybench import config, content
from delaybench.config import Settings
from delaybench.control.policy import Corrector, PolicySpec
from delaybench.delays.profile import Profile, load_profile, profile_name
from delaybench.errors import DelaybenchError
from delaybench.learning.archive import CHECKPOINT
from delaybench.methods.registry import added_rules, find_rule
from delaybench.methods.rule import EXECUTION_HORIZON, Rule, Timing
from delaybench.methods.shifted import Shifted

SLOW_REPLY_QUANTILE = 0.95
_PREFIX_METHODS = ("shifted", "shifted-wide", "trained-rtc", "trained-rtc-wide")


class Training(Settings):
    """What a method changes in training. Methods with equal tables share one checkpoint."""

    prefix: bool = False  # give the first d actions clean, and take the loss on the rest
    no_prefix_share: float = Field(default=0.2, ge=0, le=1)  # of examples with d = 0, for first chunks
    # A fixed d, or "inference" for a d of that delay alone; in training and at run time.
    delay_ticks: Annotated[int, Field(ge=0)] | Literal["inference"] | None = None
    max_delay_ticks: int | None = Field(default=None, ge=1)  # draw d evenly up to this, not from the profile
    delays: str | Profile | None = None  # a profile to draw from, in place of the rig's own
    lag_injection: bool = False
    camera_perturbation: bool = False
    # Recordings hold the real lag and ages already, so the other examples show what a deployed policy meets.
    augmented_share: float = Field(default=0.5, ge=0, le=1)
    representation: Literal["increments", "positions"] = "increments"
    flow: str = ""  # the rule whose own loss trains the policy; filled in from `rule`
    options: dict[str, Any] = Field(default_factory=dict)  # for that loss

    def delays_in_words(self, rig: Profile) -> str:
        """Which delays it trains for, given the profile of the rig that it was trained on."""
        longest, fixed = self.max_delay_ticks, isinstance(self.delay_ticks, int)
        drawn = (self.prefix and not fixed and not longest) or self.lag_injection or self.camera_perturbation
        parts = [drawn and profile_name(load_profile(self.delays or rig))]
        parts += [f"d = {self.delay_ticks}" if fixed else longest is not None and f"d ≤ {longest}"]
        return (
            ", ".join(part for part in parts if part) or (self.flow and find_rule(self.flow).trains_for) or "no delay"
        )


class Recipe(Settings):
    version: Literal[1] = 1
    description: str = ""
    rule: str
    latency_factor: float = Field(default=1.0, ge=1)  # its inference cost against plain sampling's
    delay_ticks: int | None = Field(default=None, ge=0)  # a fixed d at run time only
    options: dict[str, Any] = Field(default_factory=dict)  # for the rule
    sampling: dict[str, Any] = Field(default_factory=dict)  # for a rule that samples an unchanged policy its own way
    training: Training = Training()


@dataclass(frozen=True)
class Method:
    name: str
    recipe: Recipe

    @property
    def rule(self) -> type[Rule]:
        return find_rule(self.recipe.rule)

    def timing(
        self,
        profile: Profile,
        spec: PolicySpec,
        execution_horizon: int | None = None,
        delay_ticks: int | None = None,
    ) -> Timing:
        """What the rule is told under `profile`. Refuses a policy that cannot run this method."""
        self._require_fit(spec)
        if execution_horizon is None:
            execution_horizon = min(EXECUTION_HORIZON, spec.horizon)
        if not 1 <= execution_horizon <= spec.horizon:
            raise DelaybenchError(
                f"The execution horizon is {execution_horizon}; give 1 to {spec.horizon}, the chunk's length."
            )
        dt_s = spec.dt_s / self.recipe.latency_factor  # counts inference ticks at the method's own cost
        inference_ticks, trained = profile.inference_ticks(dt_s), self.recipe.training.delay_ticks
        given = (delay_ticks, self.recipe.delay_ticks, inference_ticks if trained == "inference" else trained)
        delay_ticks = next((ticks for ticks in given if ticks is not None), None)
        if delay_ticks is not None and not 0 <= delay_ticks < spec.horizon:
            raise DelaybenchError(f"The delay d is {delay_ticks} ticks; give 0 to {spec.horizon - 1}.")
        fixed_delay = delay_ticks is not None
        # Our checkpoints go on from a prefix at its speed, which one command does not tell.
        continues = spec.flow is not None and self.rule.sends_prefix and issubclass(self.rule, Shifted)
        least_prefix = 2 if continues and not fixed_delay else 1
        if delay_ticks is None:
            delay_ticks = max(profile.delay_ticks(spec.dt_s), inference_ticks, least_prefix)
        resamples = self.rule.flow is not None and not self.rule.flow.trains
        return Timing(
            horizon=spec.horizon,
            execution_horizon=execution_horizon,
            inference_ticks=inference_ticks,
            slow_inference_ticks=profile.inference_ticks(dt_s, SLOW_REPLY_QUANTILE),
            delay_ticks=delay_ticks,
            fixed_delay=fixed_delay,
            max_delay_ticks=self.recipe.training.max_delay_ticks or spec.horizon,
            dt_s=spec.dt_s,
            options=self.recipe.options,
            sampler=json.dumps([self.recipe.rule, self.recipe.sampling]) if resamples else "",
            least_prefix=least_prefix,
        )

    def corrector(self, policy: Any) -> Corrector | None:
        """`policy`, if the rule has it correct each command, which it must do inside the control process."""
        if self.rule.corrects and not hasattr(policy, "correct"):
            raise DelaybenchError(f"The method '{self.name}' corrects every command as it is sent. Give a checkpoint.")
        return policy if self.rule.corrects else None

    def _require_fit(self, spec: PolicySpec) -> None:
        method, trained_by = f"The method '{self.name}'", self.recipe.training.flow
        if trained_by and spec.flow != trained_by:
            raise DelaybenchError(
                f"{method} needs a policy trained by its own recipe. Give the same --method to `delaybench train`."
            )
        if self.rule.flow and not trained_by and spec.flow != "":
            raise DelaybenchError(
                f"{method} steers the denoising steps, so it needs a plainly trained delaybench checkpoint, "
                "given directly or through `delaybench serve`."
            )
        if self.rule.sends_prefix and not spec.takes_prefix:
            raise DelaybenchError(
                f"{method} sends a prefix, which this policy does not take. "
                "Use 'naive' or 'sync', or a policy trained with a prefix."
            )


def load_method(name_or_path: str | Path) -> Method:
    """A built-in recipe, a recipe file, or a rule that another package adds."""
    name = str(name_or_path).lower()
    if name in added_rules():
        source = Path(name)
        recipe = config.parse(Recipe, {"rule": name, **find_rule(name).recipe}, source)
    else:
        source = content.METHODS.find(name_or_path)
        recipe = config.load(Recipe, source)
    try:
        return Method(source.stem, _resolved(recipe, source.parent))
    except DelaybenchError as error:
        raise DelaybenchError(f"{source}: {error}") from None


def recipe_files(name_or_path: str) -> list[Path]:
    """A method's recipe file, if it has one, and the profile file that it names, if any."""
    if name_or_path.lower() in added_rules():
        return []
    path = content.METHODS.find(name_or_path)
    delays = config.load(Recipe, path).training.delays
    return [path, *([content.PROFILES.find(delays, beside=path.parent)] if isinstance(delays, str) else [])]


def method_trained_for(checkpoint: Path | None) -> str:
    """The built-in method that suits a checkpoint; "naive" for a plain one, and for any other policy."""
    training = CHECKPOINT.read_header(checkpoint)["record"]["training"] if checkpoint else {}
    if training.get("flow") or not training.get("prefix"):
        return str(training.get("flow") or "naive")
    alike = (name for name in _PREFIX_METHODS if load_method(name).recipe.training.model_dump(mode="json") == training)
    return next(alike, "shifted" if training["lag_injection"] or not training["max_delay_ticks"] else "trained-rtc")


def _resolved(recipe: Recipe, folder: Path) -> Recipe:
    """With its options checked and their defaults written out, so that results record them."""
    name, training = recipe.rule.lower(), recipe.training
    rule = find_rule(name)
    trains = rule.flow is not None and rule.flow.trains
    own = rule.flow.Options if rule.flow else Settings

    def checked(kind: type[Settings], table: dict[str, Any], key: str) -> dict[str, Any]:
        return config.parse(kind, table, key).model_dump(mode="json")

    delays = training.delays
    if isinstance(delays, str):
        delays = load_profile(content.PROFILES.find(delays, beside=folder))
    loss_options = checked(own if trains else Settings, training.options, "training.options")
    return recipe.model_copy(
        update={
            "rule": name,
            "options": checked(rule.Options, recipe.options, "options"),
            "sampling": checked(Settings if trains else own, recipe.sampling, "sampling"),
            "training": training.model_copy(
                update={"flow": name if trains else "", "options": loss_options, "delays": delays}
            ),
        }
    )
