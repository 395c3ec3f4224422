"""Camera delay: keeps, for each camera, the world as it was when its newest frame was captured."""

from collections.abc import Sequence

import numpy as np

from delaybench.delays.captures import Captures
from delaybench.delays.profile import Profile
from delaybench.rig import CAMERAS, DT_S
from delaybench.seeding import EpisodeId
from delaybench.sim.model import SUBSTEPS


class Cameras:
    """Times are counted in physics steps. Before tick 0 the world stood still."""

    def __init__(self, profile: Profile, size: int, positions: int) -> None:
        self._captures = Captures(profile, CAMERAS, size, DT_S, SUBSTEPS)
        self._history = np.zeros((size, self._captures.kept_steps, positions))  # a ring of qpos
        self.qpos = np.zeros((size, len(CAMERAS), positions))  # what each camera shows

    def reset(self, rows: np.ndarray, episodes: Sequence[EpisodeId], qpos: np.ndarray) -> None:
        self._captures.reset(rows, episodes)
        self._history[rows] = qpos[:, None]
        self._capture(rows, np.zeros(len(rows), int))

    def advance(self, rows: np.ndarray, ticks: np.ndarray, qpos: np.ndarray) -> None:
        """Take the (rows, substeps, nq) positions that led up to `ticks`, and capture that tick's frames."""
        steps = SUBSTEPS * ticks[:, None] + np.arange(1 - SUBSTEPS, 1)
        self._history[rows[:, None], steps % self._history.shape[1]] = qpos
        self._capture(rows, ticks)

    def capture_s(self, rows: np.ndarray) -> np.ndarray:
        """(rows, cameras)."""
        return self._captures.capture_s(rows)

    def _capture(self, rows: np.ndarray, ticks: np.ndarray) -> None:
        row, camera, step = self._captures.capture(rows, ticks)
        self.qpos[row, camera] = self._history[row, step % self._history.shape[1]]
