"""The delay profile: inference latency, the follower's lag and camera age."""

import re
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BeforeValidator, Field, model_validator

from delaybench import config, content
from delaybench.config import Settings
from delaybench.delays.quantity import MAX_MS, Milliseconds, Quantity, max_ms, mean_ms, quantile_ms
from delaybench.errors import DelaybenchError

LAG_FLOOR_MS = 35.0  # what a tick log shows of a simulated follower when no lag is injected
DEFAULT_PROFILE = "trossen"
_LATENCY = re.compile(r"\s*([-+]?\d+\.?\d*)\s*(?:ms)?\s*", re.IGNORECASE)
SLOW_REPLY_QUANTILE = 0.95
MAX_HISTORY_MS = 5_000  # of lag and camera age, whose past the simulator must keep


class Inference(Settings):
    latency_ms: Quantity = 0.0
    model_ms: Milliseconds | None = None  # how much of it is the model's own time, if not all; the rest is transport
    cold_start_ms: Milliseconds | None = None  # the latency of an episode's first `cold_calls` calls
    cold_calls: int = Field(default=1, ge=1)  # the first of them is made before the clock starts
    noise_mrad: float | None = Field(default=None, ge=0, le=1000)  # white, on each entry of a chunk's arm joints

    def charged_ms(self, latency_ms: ArrayLike, factor: float) -> np.ndarray:
        """`latency_ms` with the model's own time in it made `factor` times as long."""
        own_ms = latency_ms if self.model_ms is None else np.minimum(latency_ms, self.model_ms)
        return np.add(latency_ms, np.multiply(factor - 1, own_ms))


class Mechanical(Settings):
    lag_ms: Quantity = LAG_FLOOR_MS  # the total, as read from a tick log
    lowpass_share: float = Field(default=0.0, ge=0, le=1)  # of the lag above the floor; the rest is dead time
    jitter_period_s: float = Field(default=0.0, ge=0)  # between independent draws of the lag; 0 is every tick


class Camera(Settings):
    age_ms: Quantity = 0.0
    drop_rate: float = Field(default=0.0, ge=0, le=1)


class Drift(Settings):
    """Delays that worsen during an episode. Methods are not told of it."""

    start_s: float = Field(default=0.0, ge=0)
    ramp_s: float = Field(default=1.0, gt=0)
    extra_latency_ms: Milliseconds = 0.0
    extra_drop_rate: float = Field(default=0.0, ge=0, le=1)

    def progress(self, time_s: np.ndarray) -> np.ndarray:
        return np.clip((time_s - self.start_s) / self.ramp_s, 0, 1)


class Profile(Settings):
    """A section left out injects nothing."""

    version: Literal[1] = 1
    description: str = ""
    inference: Inference = Inference()
    mechanical: Mechanical = Mechanical()
    camera: Camera = Camera()
    cameras: dict[str, Camera] = Field(default_factory=dict)  # keys of `camera`, overridden for one by name
    drift: Drift = Drift()
    provenance: dict[str, Literal["measured", "published", "assumed"]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> "Profile":
        kept = {"mechanical.lag_ms": self.mechanical.lag_ms, "camera.age_ms": self.camera.age_ms}
        kept |= {f"cameras.{name}.age_ms": camera.age_ms for name, camera in self.cameras.items()}
        for key, quantity in kept.items():
            if max_ms(quantity) > MAX_HISTORY_MS:
                raise ValueError(f"{key}: reaches {max_ms(quantity):g} ms; keep it within {MAX_HISTORY_MS}")
        return self

    def camera_named(self, name: str) -> Camera:
        own = self.cameras.get(name, Camera())
        return self.camera.model_copy(update={key: getattr(own, key) for key in own.model_fields_set})

    def ages_ms(self) -> list[Quantity]:
        """The age of each camera with a table of its own, and of the others."""
        return [self.camera.age_ms, *(self.camera_named(name).age_ms for name in self.cameras)]

    def inference_ticks(self, dt_s: float, quantile: float | None = None) -> int:
        """The mean inference delay, or a quantile of it, in whole ticks."""
        latency = self.inference.latency_ms
        return int(ticks_until(mean_ms(latency) if quantile is None else quantile_ms(latency, quantile), dt_s))

    def delay_ticks(self, dt_s: float) -> int:
        """The composite delay d at the mean of each source, with the oldest camera."""
        age_ms = max(mean_ms(age) for age in self.ages_ms())
        latency_ms, lag_ms = mean_ms(self.inference.latency_ms), mean_ms(self.mechanical.lag_ms)
        return int(composite_ticks(latency_ms, lag_ms + age_ms, dt_s))

    def as_table(self) -> dict[str, object]:
        """What `model_validate` reads back as this profile; fit for JSON and TOML."""
        table = self.model_dump(mode="json", exclude_none=True)
        table["cameras"] = {
            name: self.camera_named(name).model_dump(mode="json", exclude_none=True) for name in self.cameras
        }
        return table

    def delays_table(self) -> dict[str, object]:
        """`as_table` without the words: equal for profiles that inject the same."""
        return {key: value for key, value in self.as_table().items() if key not in ("description", "provenance")}

    def require_simulable(self, source: str | Path = "delay profile") -> None:
        lag_ms = mean_ms(self.mechanical.lag_ms)
        if lag_ms < LAG_FLOOR_MS:
            raise DelaybenchError(
                f"{source}: mechanical.lag_ms: {lag_ms:g} ms is below the simulated rig's minimum of "
                f"{LAG_FLOOR_MS:g} ms. lag_ms is the total lag, and even a perfect follower reads 33 ms. "
                f"Ask for {LAG_FLOOR_MS:g} or more, or leave the key out."
            )


def ticks_until(latency_ms: ArrayLike, dt_s: float) -> np.ndarray:
    """ceil(latency / Δt), with a latency of exactly n ticks giving n despite rounding."""
    return np.ceil(np.asarray(latency_ms) / (1000 * dt_s) - 1e-9).astype(int)


def composite_ticks(latency_ms: ArrayLike, other_ms: ArrayLike, dt_s: float) -> np.ndarray:
    """d = round((inference + mechanical + camera) / Δt), and at least the inference delay in ticks."""
    total_ticks = np.floor(np.add(latency_ms, other_ms) / (1000 * dt_s) + 0.5).astype(int)
    return np.maximum(total_ticks, ticks_until(latency_ms, dt_s))


Delays = str | float | Path | Profile
# In a settings file, where a latency in whole ms may be written without quotes.
DelaysName = Annotated[str, BeforeValidator(lambda given: str(given) if type(given) is int else given)]


def given_latency_ms(delays: Delays) -> float | None:
    """The number, if `delays` is one, such as 250 or "250 ms"."""
    match = None if isinstance(delays, Profile) else _LATENCY.fullmatch(str(delays))
    if match and not 0 <= float(match[1]) <= MAX_MS:
        raise DelaybenchError(f"delays: a latency of {match[1]} ms is out of range; give 0 to {MAX_MS:,.0f}.")
    if match and 0 < float(match[1]) < 1:
        raise DelaybenchError(
            f"delays: {match[1]} is in ms. For seconds, give {1000 * float(match[1]):g}; for none, 0."
        )
    return float(match[1]) if match else None


def profile_files(delays: str, beside: Path = Path()) -> list[Path]:
    """The file that `delays` names, unless it is a number."""
    return [content.PROFILES.find(delays, beside)] if given_latency_ms(delays) is None else []


def located(delays: str, beside: Path) -> str:
    """`delays` with its file found from `beside`."""
    return str(next(iter(profile_files(delays, beside)), delays))


def delays_name(delays: Delays) -> str:
    """What results and folders call it."""
    if isinstance(delays, Profile):
        return profile_name(delays)
    return Path(str(delays)).stem if (latency_ms := given_latency_ms(delays)) is None else f"{latency_ms:g}"


def load_profile(delays: Delays, *, simulated: bool = False) -> Profile:
    """A built-in profile, a TOML file, or a number: the default profile with that latency in ms.

    With `simulated`, refuse one that the simulated rig cannot show.
    """
    if isinstance(delays, Profile):
        return delays
    if (latency_ms := given_latency_ms(delays)) is not None:
        words = f"{latency_ms:g} ms inference, with the lag and camera age of {DEFAULT_PROFILE}"
        changes = {"inference": Inference(latency_ms=latency_ms), "description": words, "provenance": {}}
        return load_profile(DEFAULT_PROFILE).model_copy(update=changes)
    path = content.PROFILES.find(str(delays))
    profile = config.load(Profile, path)
    if simulated:
        profile.require_simulable(path)
    return profile


def profile_name(profile: Profile) -> str:
    """The built-in one with these delays; else its mean delays in words."""
    for name in content.PROFILES.names():
        if load_profile(name).delays_table() == profile.delays_table():
            return name
    latency_ms, lag_ms, age_ms = map(
        mean_ms, (profile.inference.latency_ms, profile.mechanical.lag_ms, profile.camera.age_ms)
    )
    return f"{latency_ms:.0f} ms inference, {lag_ms:.0f} ms lag, {age_ms:.0f} ms camera age"
