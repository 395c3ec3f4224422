"""Demonstrations that a toy policy learns in a moment."""

import numpy as np

from delaybench.control.policy import Request
from delaybench.delays.profile import load_profile
from delaybench.learning.architecture import Budget
from delaybench.learning.demonstrations import Demonstrations
from delaybench.learning.train import TrainingJob
from delaybench.methods.loading import load_method
from delaybench.rig import DT_S, JOINTS

TICKS = np.tile(np.arange(100, dtype=np.float32), 2)[:, None]
SIGN = np.repeat([1, -1], 100)[:, None].astype(np.float32)
# Two episodes that move away from 2 rad at 0.3 rad/s, each as its prompt says. The "object" is a clock.
DATA = Demonstrations(
    joints=JOINTS,
    dt_s=DT_S,
    action=np.repeat(2 + SIGN * TICKS / 100, 14, axis=1),
    state=np.repeat(2 + SIGN * (TICKS - 2) / 100, 14, axis=1),
    lengths=np.array([100, 100]),
    prompts=("go up", "go down"),
    cameras=("cam_high",),
    capture_s=TICKS / 30 - 0.01,
    environment_state=TICKS,
)
JOB = TrainingJob(
    demonstrations=DATA,
    training=load_method("shifted").recipe.training,
    profile=load_profile("trossen"),
    budget=Budget(steps=12, batch=16, width=32, blocks=1),
)


def request(size, prompt="go up", prefix_length=0):
    rng = np.random.default_rng(0)
    return Request(
        observation={"agent_pos": np.full((size, 14), 1.98), "environment_state": np.zeros((size, 1))},
        step=np.zeros(size, int),
        prompt=np.array([prompt] * size, object),
        prefix=2 + rng.normal(0, 0.01, (size, 50, 14)),
        prefix_length=np.full(size, prefix_length),
        seed=np.arange(size, dtype=np.uint64),
    )
