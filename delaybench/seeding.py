"""Random streams keyed by purpose, seed and episode, never by method, batch or worker."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

Split = Literal["train", "validation", "test"]
MAX_SEED = 2**63 - 1  # results store it as a signed 64-bit integer


@dataclass(frozen=True)
class EpisodeId:
    """Fixes an episode's scene, delays and policy noise. Episodes of different splits never meet."""

    seed: int
    index: int
    split: Split = "test"

    def key(self, stream: str) -> int:
        """The 64-bit key of one named stream of this episode."""
        name = f"{self.split}/{self.seed}/{self.index}/{stream}"
        return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), "big")

    def generator(self, stream: str) -> "np.random.Generator":  # quoted, as that module is slow to import
        return np.random.default_rng(self.key(stream))


def stream_keys(episodes: Sequence[EpisodeId], stream: str) -> np.ndarray:
    """(episodes,) uint64."""
    return np.array([episode.key(stream) for episode in episodes], dtype=np.uint64)


def mix(keys: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """Output number `ticks` of the SplitMix64 streams that start at `keys`; uint64, broadcast."""
    z = keys + (ticks + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def uniform(keys: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """Draws in (0, 1) that depend only on key and tick, so not on when or how often they are asked for."""
    return ((mix(keys, ticks) >> np.uint64(12)) + 0.5) / 2.0**52
