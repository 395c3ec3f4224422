"""From the pose that is held to the first chunk: at the start of an episode, and after a pause."""

import math

import numpy as np

from delaybench.control.brake import BRAKE_S, slowed
from delaybench.control.channels import Channels, Layout
from delaybench.control.easing import minimum_jerk
from delaybench.control.limits import Limits
from delaybench.control.screening import Screen
from delaybench.errors import PolicyError

_LEAST_S = 0.5  # of an approach
# The peak speed, acceleration and jerk of a minimum-jerk move of 1 in 1 s, over the share of each limit that it may
# have. The rest is for a stop on the way.
_PEAKS = np.array([1.875, 5.78 / 0.5, 60 / 0.25])[:, None]
_ORDERS = np.arange(1, 4)[:, None]
_FAR_CAUSES = (
    'Either its rows are not positions: say what they are, as in actions="velocities". Or the arm is far from where '
    'the policy starts: move it there, or give actions="positions" and a max_speed to have it led there. '
    "If that channel is a gripper, or an angle that wraps, list it in grippers or wrapping"
)


class Start:
    """Each array is (joints,), but for a chunk."""

    def __init__(
        self, layout: Layout, limits: Limits, dt_s: float, held: np.ndarray, maybe_grip: np.ndarray | None
    ) -> None:
        """The commands `maybe_grip` replace those `held`, as far as the first chunk still asks for them."""
        self.held, self.maybe_grip = held, maybe_grip
        self.channels = Channels(layout, held, dt_s)
        self.screen = Screen(layout, self.channels, limits, held, dt_s)
        self.takeover: np.ndarray | None = None  # where the first chunk goes on from, once it has passed
        self.shows_positions = False  # whether that chunk could not have been velocities
        self._limits = limits
        self._waits = self.channels.grippers | ~self.channels.tracked  # during an approach
        self._max_speed = np.where(self._waits, 1.0, limits.max_speed)
        self._time_s = 0.0  # of the approach
        self._duration_s = 0.0
        self._brake_from_s = math.inf
        self._brake_s = BRAKE_S

    def accept(self, chunk: np.ndarray, state: np.ndarray, *, declared: bool) -> None:
        """Settle where the (H, joints) reply to `state` takes over, or raise a `PolicyError`.

        One that starts far away is approached, if its rows are `declared` to be positions and every joint has a speed.
        """
        screen, channels = self.screen, self.channels
        positions = channels.positions_of(chunk, state, self.held, watch=False)
        far = screen.far_start(positions, state)
        if far and not declared:
            raise PolicyError(f"{far}. {_FAR_CAUSES}")
        if far and np.isinf(self._max_speed).any():
            lacking = screen.names[int(self._max_speed.argmax())]
            raise PolicyError(f"{far}. Move the arm there, or give a max_speed for every joint: {lacking} has none")
        screen.refuse_leap(chunk, self.held)
        screen.refuse_wrap(state[None], chunk)
        self.shows_positions = screen.tells_positions(positions, state)
        if far:
            self.takeover = np.where(self._waits, self.held, self._limits.clip_position(positions[0]))
            needs = np.abs(self.takeover - self.held) / self._limits.rates
            for four in channels.quaternions:  # the line passes inside the sphere, where a step turns farther
                needs[:, four] /= np.linalg.norm((self.takeover + self.held)[four] / 2)
            self._duration_s = max(float(((_PEAKS * needs) ** (1 / _ORDERS)).max()), _LEAST_S)
            # A brake of length B adds 1.5 v / B to the acceleration, and 6 v / B² + 4.5 a / B to the jerk.
            speed, acceleration = 1.875 * needs / self._duration_s, 5.78 * needs / self._duration_s**2
            self._brake_s = float(np.max([*(3 * speed[1]), *np.sqrt(16 * speed[2]), *(12 * acceleration[2]), BRAKE_S]))
            return
        if self.maybe_grip is not None:
            self.held = np.median([self.held, self.maybe_grip, positions[0]], axis=0)
        self.takeover = self.held

    @property
    def approaches(self) -> bool:
        """Whether it is on its way to a far `takeover`."""
        return self._path_s() < self._duration_s and self._time_s < self._brake_from_s + self._brake_s

    @property
    def stopped(self) -> bool:
        """Whether that approach was cut short."""
        return self._brake_from_s < math.inf

    def approach(self, elapsed_s: float) -> np.ndarray:
        """The next position on a straight line to `takeover`, from rest to rest, within every limit."""
        assert self.takeover is not None
        self._time_s += elapsed_s
        share = minimum_jerk(np.array([self._path_s() / self._duration_s]))
        return self.channels.command_of(self.held + share * (self.takeover - self.held))

    def stop(self) -> None:
        self._brake_from_s = min(self._brake_from_s, self._time_s)

    def _path_s(self) -> float:
        if not self.stopped:
            return self._time_s
        return self._brake_from_s + float(slowed(self._time_s - self._brake_from_s, self._brake_s))
