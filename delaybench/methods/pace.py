"""PACE (arXiv:2606.00537): run each chunk up to its first clear slow point, and ask again there."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from delaybench.control.parts import setting
from delaybench.control.schedules import Schedule
from delaybench.errors import DelaybenchError

_ORDER = 3  # of the Savitzky-Golay filter
_PERCENTILE = 5  # of the demonstrations' contrasts


def arm_speeds(positions: np.ndarray, grippers: np.ndarray, dt_s: float) -> list[np.ndarray]:
    """Each arm's (n − 1,) speed, of (n, joints) `positions`. An arm is the channels between two of the `grippers`."""
    velocities, arms = np.diff(positions, axis=0)[:, ~grippers] / dt_s, grippers.cumsum()[~grippers]
    return [np.linalg.norm(velocities[:, arms == arm], axis=1) for arm in np.unique(arms)]


def contrast(speeds: np.ndarray) -> float:
    """How far the peak of (n,) `speeds` stands above the faster of their two ends."""
    return float(speeds.max() - max(speeds[0], speeds[-1]))


@dataclass(kw_only=True)
class Pace(Schedule):
    """Stops at that point and waits, as its authors' loop does. It chooses its own horizon, and not `interval_s`."""

    min_contrast: float = setting(0.016, low=1e-9)  # in the commands' units a second; `calibrated` gives a task's
    window_ticks: int = setting(11, low=1)  # of the filter on the speed; an even one counts as one less
    spacing_ticks: int = setting(10, low=1)  # between slow points, at least
    max_horizon_s: float | None = setting(None)  # by default, the whole chunk

    blocks = True

    def reset(self) -> None:
        import scipy.signal  # noqa: F401 - slow to import, so before the robot moves

    def first_request(self, phase: float) -> int:
        return self.next_request(0, self.plan.end)

    def next_request(self, last: int, end: int) -> int:
        first = end - self.context.horizon
        return first + self._horizon_from(first, end)

    def calibrated(self, demonstrations: Iterable[np.ndarray], rate_hz: float, grippers: Sequence[int] = ()) -> float:
        """The `min_contrast` that its authors' rule gives for a task's demonstrated (ticks, joints) positions."""
        found = []
        for positions in (np.asarray(episode, float) for episode in demonstrations if len(episode) > 1):
            arms = arm_speeds(positions, np.isin(np.arange(positions.shape[1]), grippers), 1 / rate_hz)
            speeds, valleys = self._valleys(max(arms, key=np.mean))
            bounds = [0, *valleys, len(speeds) - 1]
            found += [contrast(speeds[begin : end + 1]) for begin, end in itertools.pairwise(bounds)]
        if not (positive := [value for value in found if value > 0]):
            raise DelaybenchError("No arm speeds up and slows down in these demonstrations. Give whole episodes.")
        return float(np.percentile(positive, _PERCENTILE))

    def _horizon_from(self, first: int, end: int) -> int:
        """How many of the commands from tick `first` up to `end` to run: the fewest that any arm asks for."""
        context = self.context
        horizons = [end - first] if self.max_horizon_s is None else [end - first, context.ticks(self.max_horizon_s)]
        for arm in arm_speeds(self.plan.commands(first, max(end - first, 0)), context.channels.grippers, context.dt_s):
            speeds, valleys = self._valleys(arm)
            horizons += [int(valley) for valley in valleys if contrast(speeds[: valley + 1]) >= self.min_contrast]
        return max(min(horizons), 1)

    def _valleys(self, speeds: np.ndarray) -> tuple[np.ndarray, Iterable[int]]:
        """The (n,) `speeds` filtered, and the places of their slow points."""
        from scipy.signal import find_peaks, savgol_filter

        longest = min(self.window_ticks, len(speeds))
        if (window := longest - 1 + longest % 2) > _ORDER:
            speeds = savgol_filter(speeds, window, _ORDER)
        return speeds, find_peaks(-speeds, distance=self.spacing_ticks)[0] if len(speeds) >= self.spacing_ticks else ()


class MovingPace(Pace):
    """Ours, for a robot that keeps moving: it asks at the first slow point of what is left of the chunk."""

    blocks = False

    def next_request(self, last: int, end: int) -> int:
        first = self.plan.tick + 1  # the present tick may hold a command of the chunk before
        return max(min(first + self._horizon_from(first, end), end - self.margin_ticks), last + 1)
