"""Camera delay: keeps, for each camera, the world as it was when its newest frame was captured."""

import math
from collections.abc import Sequence

import numpy as np

from delaybench.delays.captures import Captures
from delaybench.delays.profile import Profile
from delaybench.rig import CAMERAS, DT_S
from delaybench.seeding import EpisodeId
from delaybench.sim.model import SUBSTEPS


class Cameras:
    """Times are counted in physics steps. Before tick 0 the world stood still.

    Few frames are ever looked at, so each stays in the ring of recent steps until it is wanted, or would be lost.
    """

    def __init__(self, profile: Profile, size: int, positions: int) -> None:
        self._captures = Captures(profile, CAMERAS, size, DT_S, SUBSTEPS)
        self._kept_ticks = math.ceil(self._captures.kept_steps / SUBSTEPS)
        self._ring = np.zeros((size, self._kept_ticks, SUBSTEPS, positions))  # the steps that led up to each tick
        self._fetched = np.zeros((size, len(CAMERAS), positions))
        self._fetched_step = np.zeros((size, len(CAMERAS)))

    def reset(self, rows: np.ndarray, episodes: Sequence[EpisodeId], qpos: np.ndarray) -> None:
        self._captures.reset(rows, episodes)
        self._ring[rows], self._fetched_step[rows] = qpos[:, None, None], -np.inf
        self._captures.advance(rows, np.zeros(len(rows), int))

    def advance(self, rows: np.ndarray, ticks: np.ndarray, qpos: np.ndarray) -> None:
        """Take the (rows, substeps, nq) positions that led up to `ticks`, and capture that tick's frames."""
        if self._captures.drops:
            self._fetch(rows[self._captures.step[rows].min(axis=1) <= SUBSTEPS * (ticks - self._kept_ticks)])
        self._ring[rows, ticks % self._kept_ticks] = qpos
        self._captures.advance(rows, ticks)

    def qpos(self, rows: np.ndarray, camera: int) -> np.ndarray:
        """(rows, nq) that the camera shows."""
        self._fetch(rows)
        return self._fetched[rows, camera]

    def capture_s(self, rows: np.ndarray) -> np.ndarray:
        """(rows, cameras)."""
        return self._captures.capture_s(rows)

    def _fetch(self, rows: np.ndarray) -> None:
        index, camera = (self._captures.step[rows] > self._fetched_step[rows]).nonzero()
        row = rows[index]
        self._fetched_step[row, camera] = step = self._captures.step[row, camera]
        tick, substep = np.divmod(step.astype(int) + SUBSTEPS - 1, SUBSTEPS)
        self._fetched[row, camera] = self._ring[row, tick % self._kept_ticks, substep]
