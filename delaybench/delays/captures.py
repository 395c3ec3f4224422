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
        self._step = np.zeros((size, len(cameras)))

    def reset(self, rows: np.ndarray, episodes: Sequence[EpisodeId]) -> None:
        for i, draw in enumerate(("age", "drop")):
            for j, camera in enumerate(self._names):
                self._keys[rows, i, j] = seeding.stream_keys(episodes, f"{camera}/{draw}")
        self._step[rows] = -np.inf

    def capture(self, rows: np.ndarray, ticks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The row, the camera and the step of each new frame at `ticks`."""
        offered = self._offers.at(rows, ticks)
        index, camera = (offered > self._step[rows]).nonzero()
        row, step = rows[index], offered[index, camera]
        self._step[row, camera] = step
        return row, camera, step.astype(int)

    def capture_s(self, rows: np.ndarray) -> np.ndarray:
        """(rows, cameras)."""
        return self._step[rows] * self._step_s

    def _offered_steps(self, rows: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        """(rows, n, cameras); minus infinity for a frame that is dropped."""
        steps, extra = np.zeros((*ticks.shape, len(self._cameras))), self._drift.extra_drop_rate
        for j, camera in enumerate(self._cameras):
            age_draw, drop_draw = seeding.uniform(self._keys[rows, :, j].T[:, :, None], ticks)
            step = self._substeps * ticks - np.rint(quantile_ms(camera.age_ms, age_draw) / 1000 / self._step_s)
            dropped = drop_draw < camera.drop_rate + extra * self._drift.progress(ticks * self._dt_s)
            steps[:, :, j] = np.where(dropped & (ticks > 0), -np.inf, step)
        return steps
