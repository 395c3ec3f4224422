"""Camera delay: when each camera's newest frame was captured."""

import logging
import math
from collections.abc import Sequence

import numpy as np

from delaybench import seeding
from delaybench.delays.ahead import Ahead
from delaybench.delays.profile import Profile
from delaybench.delays.quantity import max_ms, quantile_ms
from delaybench.seeding import EpisodeId


class Captures:
    """A row for each episode. Times are counted in steps, of which a tick has `substeps`."""

    def __init__(self, profile: Profile, cameras: Sequence[str], size: int, dt_s: float, substeps: int = 1) -> None:
        if absent := sorted(set(profile.cameras) - set(cameras)):
            logging.getLogger(__name__).warning(
                "The profile's cameras %s are not among those observed (%s), whose ages come from [camera].",
                absent,
                ", ".join(cameras),
            )
        self._names, self._cameras = cameras, [profile.camera_named(name) for name in cameras]
        self._drift, self._dt_s, self._substeps, self._step_s = profile.drift, dt_s, substeps, dt_s / substeps
        oldest_ms = max((max_ms(camera.age_ms) for camera in self._cameras), default=0)
        self.kept_steps = math.ceil(oldest_ms / 1000 / self._step_s) + substeps + 1  # how far back a frame may lie
        self._keys = np.zeros((size, 2, len(cameras)), np.uint64)
        self._offers = Ahead(self._offered_steps, (size, len(cameras)))
        self.step = np.zeros((size, len(cameras)))  # of each camera's newest frame
        self.drops = bool(self._drift.extra_drop_rate) or any(camera.drop_rate for camera in self._cameras)

    def reset(self, rows: np.ndarray, episodes: Sequence[EpisodeId]) -> None:
        for i, draw in enumerate(("age", "drop")):
            for j, camera in enumerate(self._names):
                self._keys[rows, i, j] = seeding.stream_keys(episodes, f"{camera}/{draw}")
        self.step[rows] = -np.inf
        self._offers.reset(rows)

    def advance(self, rows: np.ndarray, ticks: np.ndarray) -> None:
        """Capture the frames of `ticks`. One that is older than the last is passed over."""
        self.step[rows] = np.maximum(self._offers.at(rows, ticks), self.step[rows])

    def capture_s(self, rows: np.ndarray) -> np.ndarray:
        """(rows, cameras)."""
        return self.step[rows] * self._step_s

    def _offered_steps(self, rows: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        """(rows, n, cameras); minus infinity for a frame that is dropped."""
        steps, extra = np.zeros((*ticks.shape, len(self._cameras))), self._drift.extra_drop_rate
        for j, camera in enumerate(self._cameras):
            age_ms = quantile_ms(camera.age_ms, seeding.uniform(self._keys[rows, 0, j, None], ticks))
            steps[:, :, j] = self._substeps * ticks - np.rint(age_ms / 1000 / self._step_s)
            if self.drops:
                rate = camera.drop_rate + extra * self._drift.progress(ticks * self._dt_s)
                steps[(seeding.uniform(self._keys[rows, 1, j, None], ticks) < rate) & (ticks > 0), j] = -np.inf
        return steps
