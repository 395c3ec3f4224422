"""What every environment here does alike: it numbers its episodes, and checks its actions."""

from typing import Any

import numpy as np

from delaybench.seeding import EpisodeId, Split


def next_episode(
    last: EpisodeId | None, seed: int | None, rng: np.random.Generator, split: Split = "train"
) -> EpisodeId:
    """A seed starts at its episode 0; each later reset takes the next episode."""
    if seed is None and last:
        return EpisodeId(last.seed, last.index + 1, split)
    return EpisodeId(int(rng.integers(2**62)) if seed is None else seed, 0, split)


def checked_actions(actions: Any, shape: tuple[int, ...]) -> np.ndarray:
    actions = np.asarray(actions, float)
    if actions.shape != shape:
        raise ValueError(f"The action has shape {actions.shape}; give {shape}, absolute positions.")
    if not np.isfinite(actions).all():
        raise ValueError("The action holds NaN or infinity; give absolute positions.")
    return actions
