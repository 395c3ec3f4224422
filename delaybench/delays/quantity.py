"""A duration in ms: a number, or a distribution. Each is sampled through its quantile function."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Discriminator, Field, Tag, model_validator

from delaybench.config import Settings

MAX_MS = 60_000.0
TAIL_SIGMAS = 4.0  # unbounded distributions are cut here

Milliseconds = Annotated[float, Field(ge=0, le=MAX_MS, strict=True)]


def _standard_normal(u: ArrayLike) -> np.ndarray:
    from scipy.special import ndtri

    return np.clip(ndtri(u), -TAIL_SIGMAS, TAIL_SIGMAS)


class Discrete(Settings):
    """`{ values = [55, 71], weights = [0.2, 0.8] }`; weights are equal if left out."""

    values: tuple[Milliseconds, ...] = Field(min_length=1)
    weights: tuple[Annotated[float, Field(ge=0)], ...] | None = None

    @model_validator(mode="after")
    def _check(self) -> "Discrete":
        if self.weights is not None and (len(self.weights) != len(self.values) or not sum(self.weights)):
            raise ValueError(f"give one weight for each of the {len(self.values)} values, not all zero")
        return self

    def quantile(self, u: ArrayLike) -> np.ndarray:
        order = np.argsort(self.values)
        cumulative = np.cumsum(np.array(self.weights or [1.0] * len(order))[order])
        return np.array(self.values)[order][np.searchsorted(cumulative / cumulative[-1], u)]

    def average(self) -> float:
        return float(np.average(self.values, weights=self.weights))


class Normal(Settings):
    """`{ mean = 67, std = 8 }`, cut on both sides where one would pass zero, so that the mean holds."""

    mean: Milliseconds
    std: Milliseconds

    def quantile(self, u: ArrayLike) -> np.ndarray:
        return self.mean + np.clip(self.std * _standard_normal(u), -self.mean, self.mean)

    def average(self) -> float:
        return self.mean


class Uniform(Settings):
    """`{ low = 5, high = 30 }`."""

    low: Milliseconds
    high: Milliseconds

    @model_validator(mode="after")
    def _check(self) -> "Uniform":
        if self.low > self.high:
            raise ValueError(f"low ({self.low:g}) is above high ({self.high:g}); swap them")
        return self

    def quantile(self, u: ArrayLike) -> np.ndarray:
        return self.low + (self.high - self.low) * np.asarray(u)

    def average(self) -> float:
        return (self.low + self.high) / 2


class LogNormal(Settings):
    """`{ median = 280, sigma = 0.3 }`, a long tail; sigma is the standard deviation of the logarithm."""

    median: Milliseconds
    sigma: float = Field(ge=0, le=1.5)

    def quantile(self, u: ArrayLike) -> np.ndarray:
        return self.median * np.exp(self.sigma * _standard_normal(u))

    def average(self) -> float:
        return self.median * math.exp(self.sigma**2 / 2)


def _form(value: Any) -> str | None:
    if isinstance(value, Settings):
        return f"<{type(value).__name__}>"
    if not isinstance(value, Mapping):
        return "<number>"
    keys = {key.lower() for key in value}
    forms: tuple[type[Settings], ...] = (Discrete, Normal, Uniform, LogNormal)
    return next((f"<{form.__name__}>" for form in forms if keys & set(form.model_fields)), None)


Quantity = Annotated[
    Annotated[Milliseconds, Tag("<number>")]
    | Annotated[Discrete, Tag("<Discrete>")]
    | Annotated[Normal, Tag("<Normal>")]
    | Annotated[Uniform, Tag("<Uniform>")]
    | Annotated[LogNormal, Tag("<LogNormal>")],
    Discriminator(
        _form,
        custom_error_type="quantity",
        custom_error_message=(
            "Input should be a number, {values, weights}, {mean, std}, {low, high} or {median, sigma}"
        ),
    ),
]


def quantile_ms(quantity: Quantity, u: ArrayLike) -> np.ndarray:
    """The quantity at probabilities `u` in (0, 1]. Uniform `u` gives samples."""
    if isinstance(quantity, int | float):
        return np.full(np.shape(u), float(quantity))
    return quantity.quantile(u)


def mean_ms(quantity: Quantity) -> float:
    return float(quantity) if isinstance(quantity, int | float) else quantity.average()


def max_ms(quantity: Quantity) -> float:
    return float(quantile_ms(quantity, 1.0))
