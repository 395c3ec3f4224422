"""Opens a recipe of version 1, which named one `rule` in place of its parts."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from delaybench.config import Settings
from delaybench.learning.settings import Training

_TICK_S = 1 / 30  # the only rate that it knew
_EVERY = {"name": "every"}
_PREFIX = {"name": "every", "send": "prefix"}
_OVERLAP = {"name": "every", "send": "prefix-and-plan"}
_GUIDED = {"name": "every", "send": "plan"}
_RULES: dict[str, dict[str, Any]] = {
    "sync": {"schedule": {"name": "blocking"}},
    "naive": {"schedule": _EVERY},
    "shifted": {"schedule": _EVERY | {"send": "prefix", "delay": "composite"}},
    "lowpass": {"schedule": _EVERY, "compensation": {"name": "low-pass"}},
    "ensemble": {"schedule": {"name": "continuous"}, "splice": {"name": "ensemble"}},
    "blend": {"schedule": {"name": "threshold"}, "splice": {"name": "blend"}},
    "bid": {"schedule": _GUIDED, "sampler": {"name": "bid"}},
    "rtc": {"schedule": _GUIDED, "sampler": {"name": "rtc"}},
    "trained-rtc": {"schedule": _PREFIX},
    "a2c2": {"schedule": _EVERY, "compensation": {"name": "correction"}, "objective": {"name": "a2c2"}},
    "vlash": {"schedule": {"name": "every", "send": "future-state"}, "objective": {"name": "vlash"}},
    "legato": {"schedule": _OVERLAP, "objective": {"name": "legato"}},
    "remac": {"schedule": _OVERLAP, "objective": {"name": "remac"}},
    "xiaomi": {"schedule": _PREFIX, "objective": {"name": "xiaomi"}},
    "dadp": {"schedule": {"name": "blocking"}, "objective": {"name": "dadp"}},
    "adaptive": {
        "schedule": {"name": "early", "send": "prefix", "interval_s": 1.5, "multimodal_interval_s": 0},
        "splice": {"name": "fade"},
        "objective": {"name": "adaptive"},
    },
}


class _Recipe(Settings):
    version: int = Field(default=1, ge=1, le=1)
    description: str = ""
    rule: str
    latency_factor: float = 1.0
    delay_ticks: int | None = Field(default=None, ge=0)
    options: dict[str, Any] = Field(default_factory=dict)
    sampling: dict[str, Any] = Field(default_factory=dict)
    training: Training = Training()


def migrated(table: Mapping[str, Any]) -> dict[str, Any]:
    old = _Recipe.model_validate(table)
    rule, trained = old.rule.lower(), old.training
    new: dict[str, Any] = {key: dict(part) for key, part in _RULES.get(rule, {}).items()} or {"base": rule}
    options, loss = ({k.lower().replace("-", "_"): v for k, v in t.items()} for t in (old.options, trained.options))
    settings = {"schedule": {}, "sampler": dict(old.sampling), "objective": loss}
    if rule == "adaptive":
        fade, reserve = options.pop("ease_ticks", 14), options.pop("reserve_ticks", 5)
        options["fade_s"], new["brake_s"] = fade * _TICK_S, 0.2
        settings["schedule"]["reserve_s"] = (reserve + fade + 6) * _TICK_S
        if temperature := loss.pop("temperature", 0):
            settings["sampler"] |= {"name": "plain", "temperature": temperature}
    if "queue_share" in options:
        settings["schedule"]["queue_share"] = options.pop("queue_share")
    if (delay := trained.delay_ticks if old.delay_ticks is None else old.delay_ticks) is not None:
        settings["schedule"]["delay"] = delay if isinstance(delay, str) else delay * _TICK_S
    settings["compensation" if rule == "lowpass" else "splice"] = options
    for key, own in settings.items():
        if own:
            new[key] = new.get(key, {}) | own
    training = trained.model_copy(update={"options": loss})
    return new | {"description": old.description, "latency_factor": old.latency_factor, "training": training}
