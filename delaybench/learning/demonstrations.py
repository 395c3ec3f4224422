"""Demonstrations as teleoperation records them: the leader's commands, the follower's state, stamped frames."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from delaybench import config
from delaybench.analysis.metrics import Row, roughness
from delaybench.control.policy import map_arrays
from delaybench.learning.archive import DEMONSTRATIONS

_HEADER = ("prompts", "cameras", "joints", "dt_s", "task", "source")


@dataclass(frozen=True, kw_only=True)
class Demonstrations:
    """Episodes laid end to end, a row per tick. Tick k of an episode is at k·dt_s."""

    action: np.ndarray  # (ticks, joints) float32
    state: np.ndarray  # (ticks, joints) float32
    lengths: np.ndarray  # (episodes,)
    prompts: tuple[str, ...]  # one for each episode
    cameras: tuple[str, ...] = ()
    capture_s: np.ndarray  # (ticks, cameras) when each row's frame was captured, from its episode's start
    images: dict[str, np.ndarray] = field(default_factory=dict)  # camera → (ticks, height, width, 3) uint8
    environment_state: np.ndarray | None = None  # (ticks, n) float32, as old as the first camera's frame
    joints: tuple[str, ...]
    dt_s: float
    task: str | None = None  # the simulated task, if they come from one
    source: dict[str, Any] = field(default_factory=dict)  # how they were made; fit for JSON

    @property
    def obs(self) -> str:
        """What a policy trained on them sees: images if there are any, and then no object state."""
        return "pixels" if self.images else "joints" if self.environment_state is None else "state"

    def roughness(self) -> Row:
        """The seam measures of the leader's commands: what a policy's floors are held against."""
        columns = [f"action.{name}" for name in self.joints]
        episodes = np.split(self.action.astype(float), np.cumsum(self.lengths)[:-1])
        return roughness([dict(zip(columns, episode.T, strict=True)) for episode in episodes], self.dt_s)

    def digest(self) -> str:
        hashes = {name: hashlib.sha256(np.asarray(a, order="C").data).hexdigest() for name, a in self._arrays().items()}
        return config.digest([hashes, self.prompts, self.joints, self.dt_s])

    def save(self, path: Path) -> None:
        DEMONSTRATIONS.write(path, {name: getattr(self, name) for name in _HEADER}, self._arrays())

    @staticmethod
    def load(path: Path) -> "Demonstrations":
        header, arrays = DEMONSTRATIONS.read(path)
        fields = {name: tuple(value) if isinstance(value, list) else value for name, value in header.items()}
        images = {name: arrays.pop(f"images.{name}") for name in header["cameras"] if f"images.{name}" in arrays}
        return Demonstrations(**fields, **arrays, images=images)  # type: ignore[arg-type]

    @staticmethod
    def join(parts: Sequence["Demonstrations"]) -> "Demonstrations":
        arrays = map_arrays(lambda *a: np.concatenate(a), *(p._columns() | {"images": p.images} for p in parts))
        return replace(parts[0], **arrays, prompts=tuple(prompt for part in parts for prompt in part.prompts))

    def _columns(self) -> dict[str, Any]:
        names = ("action", "state", "lengths", "capture_s", "environment_state")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def _arrays(self) -> dict[str, np.ndarray]:
        return self._columns() | {f"images.{name}": frames for name, frames in self.images.items()}
