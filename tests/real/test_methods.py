"""Methods with parts of their own, on the real-robot path, with checkpoints that read the cameras."""

from dataclasses import replace

import numpy as np
import pytest
from toy import DATA, JOB

from delaybench.bench.arms.trials import evaluate_on_rig
from delaybench.bench.evaluation import Evaluation
from delaybench.learning.settings import Training
from delaybench.learning.train import train
from delaybench.methods.loading import load_method


@pytest.mark.parametrize("method", ["a2c2", "adaptive"])
def test_a_trained_method_runs_on_the_rig(method, rig, tmp_path):
    images = {"cam_high": np.random.default_rng(0).integers(0, 256, (200, 12, 16, 3), np.uint8)}
    data = replace(DATA, action=DATA.action / 100, state=DATA.state / 100, images=images)
    job = replace(JOB, demonstrations=data, training=Training())
    train(job, tmp_path / "base")
    train(replace(job, training=load_method(method).recipe.training, base=tmp_path / "base"), tmp_path / "policy")
    wanted = Evaluation(
        task="go up", policy=str(tmp_path / "policy"), method=method, episodes=1, time_limit_s=1.5, execution_horizon=5
    )
    (trace,) = evaluate_on_rig(wanted, rig.path, tmp_path / "out", yes=True).traces()
    assert (trace["outcome"][0], len(trace["chunk"])) == ("unmarked", 45)
    assert trace["chunk"].max() >= 1
