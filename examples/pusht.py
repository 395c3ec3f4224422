"""A Push-T policy made from the human demonstrations, whose chunks choose different modes.

    delaybench eval --task gym_pusht/PushT-v0 --state 0:2 --policy examples.pusht:make_policy --delays 300

It needs `pip install gym-pusht 'pymunk<7'`, and the demonstrations of Chi et al. (Diffusion Policy, MIT licence) as
pusht.npz in the working folder, or at the path in PUSHT_DEMONSTRATIONS.
benchmarks/README.md says how to get it.
"""

import os
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

HORIZON, NEIGHBOURS = 16, 3


def features(state: np.ndarray) -> np.ndarray:
    """(..., 5) pusher x and y, block x, y and angle → (..., 6), in pixels, between which distances make sense."""
    angle = state[..., 4:]
    return np.concatenate([0.8 * state[..., :2], state[..., 2:4], 60 * np.cos(angle), 60 * np.sin(angle)], axis=-1)


class NearestDemonstration:
    """Replays what a person did next from one of the nearest recorded states, moved to where the block is now.

    Each call draws that state anew, so one chunk may go round the block on the left and the next on the right.
    """

    def __init__(self, path: str | Path, seed: int = 0) -> None:
        with np.load(path) as recorded:
            self.states, self.actions, ends = (recorded[key] for key in ("state", "action", "episode_ends"))
        self.last = np.repeat(ends - 1, np.diff(ends, prepend=0))  # of each frame's demonstration
        self.tree, self.rng = KDTree(features(self.states)), np.random.default_rng(seed)

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        """(16, 2) targets for the pusher."""
        frame = self.tree.query(features(observation), NEIGHBOURS)[1][self.rng.integers(NEIGHBOURS)]
        coming = np.minimum(frame + np.arange(HORIZON), self.last[frame])
        return self.actions[coming] + (observation[2:4] - self.states[frame, 2:4])


def make_policy() -> NearestDemonstration:
    return NearestDemonstration(os.environ.get("PUSHT_DEMONSTRATIONS", "pusht.npz"))
