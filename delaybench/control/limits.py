"""A robot's limits of position, speed, acceleration and jerk."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from delaybench.errors import DelaybenchError

KEYS = ("max_speed", "max_acceleration", "max_jerk")


@dataclass(frozen=True)
class Limits:
    low: np.ndarray  # (joints,)
    high: np.ndarray  # (joints,)
    rates: np.ndarray  # (3, joints) those of `KEYS`, in the commands' units and seconds

    @staticmethod
    def of(joints: int, low: ArrayLike | None, high: ArrayLike | None, *rates: ArrayLike | None) -> "Limits":
        """Each is one number, a number for each joint, or None for no limit."""
        given = dict.fromkeys(KEYS) | dict(zip(KEYS, rates, strict=False))
        arrays = []
        for name, value in {"low": low, "high": high, **given}.items():
            none = -np.inf if name == "low" else np.inf
            try:
                arrays.append(np.broadcast_to(np.asarray(none if value is None else value, float), joints))
            except (TypeError, ValueError):
                raise DelaybenchError(f"{name}: give one number, or one for each of the {joints} joints.") from None
            if name in KEYS and not (arrays[-1] > 0).all():
                raise DelaybenchError(f"Give each joint a {name} above 0, or inf for none.")
        if not ((arrays[0] <= arrays[1]) & (arrays[0] < np.inf) & (arrays[1] > -np.inf)).all():
            raise DelaybenchError("Give each joint a low that is not above its high. For none, give -inf and inf.")
        return Limits(arrays[0], arrays[1], np.array(arrays[2:]))

    @property
    def max_speed(self) -> np.ndarray:
        return self.rates[0]

    @property
    def bounds_acceleration(self) -> bool:
        """Or jerk. No clip of a single command can keep to those."""
        return bool(np.isfinite(self.rates[1:]).any())

    def wrapped(self, turns: np.ndarray) -> "Limits":
        """Without those of position for the angles of (joints,) `turns`, which are kept within them by wrapping."""
        if len(narrow := np.flatnonzero(self.high - self.low < turns * (1 - 1e-12))):
            raise DelaybenchError(
                f"wrapping: the low and high of channel {narrow[0]} are less than its turn of {turns[narrow[0]]:.16g} "
                "apart, so it cannot go round. Widen them to a whole turn, or leave it out of wrapping."
            )
        return self.without_range(turns > 0)

    def without_range(self, mask: np.ndarray) -> "Limits":
        return replace(self, low=np.where(mask, -np.inf, self.low), high=np.where(mask, np.inf, self.high))

    def clip_position(self, command: np.ndarray, previous: np.ndarray | None = None) -> np.ndarray:
        """A joint that was at `previous` outside its limits, with no speed limit to lead it in, goes no further out."""
        placed = np.minimum(np.maximum(command, self.low), self.high)
        if previous is None or np.array_equal(placed, command):
            return placed
        widened = np.clip(command, np.minimum(self.low, previous), np.maximum(self.high, previous))
        return np.where(np.isinf(self.max_speed), widened, placed)

    def clip_speed(self, command: np.ndarray, previous: np.ndarray, elapsed_s: float) -> np.ndarray:
        """Each joint alone. A command within the limits passes unchanged, to the last bit."""
        reach = self.max_speed * max(elapsed_s, 1e-300)  # no limit, times no time, is no number
        return np.minimum(np.maximum(command, previous - reach), previous + reach)
