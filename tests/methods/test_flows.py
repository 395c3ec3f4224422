"""Every recipe trains from a shared base, and its checkpoint runs."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import PerfectRobot, assert_same_traces, run_loop
from toy import JOB, request

from delaybench import content
from delaybench.control.policy import PolicySpec
from delaybench.delays.profile import load_profile
from delaybench.errors import DelaybenchError
from delaybench.learning.architecture import Budget
from delaybench.learning.policy import FlowPolicy
from delaybench.learning.settings import Training
from delaybench.learning.train import train
from delaybench.methods.fitting import fit
from delaybench.methods.loading import load_method

TROSSEN = load_profile("trossen")
BUDGET = Budget(steps=60, batch=16, width=32, blocks=1)


class ClockedRobot(PerfectRobot):
    """Starts where the toy demonstrations do."""

    def __init__(self, size):
        super().__init__(size)
        self.state += 2

    def prompt(self, row):
        return "go up"

    def observe(self, rows):
        return {"agent_pos": self.state[rows] - 0.01, "environment_state": self.tick[rows, None]}


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    paths = {backbone: tmp_path_factory.mktemp("base") / backbone for backbone in ("mlp", "transformer")}
    for backbone, path in paths.items():
        train(replace(JOB, training=Training(), budget=BUDGET.model_copy(update={"backbone": backbone})), path)
    return paths


@pytest.mark.parametrize("name", content.METHODS.names())
def test_a_recipe_with_both_augmentations_trains_and_runs_alike_in_any_batch(name, bases, tmp_path):
    method = load_method(name)
    training = method.recipe.training.model_copy(update={"lag_injection": True, "camera_perturbation": True})
    base = bases["transformer" if name == "xiaomi" else "mlp"]
    train(replace(JOB, training=training, base=base, budget=BUDGET.model_copy(update={"steps": 6})), tmp_path / "p")
    policy = FlowPolicy.load(tmp_path / "p")
    fit(method, TROSSEN, policy.spec, 1 / 30)
    assert policy.predict(request(1)).shape == (1, 50, 14)  # a bare request, as a rig's probe is

    def run(episodes):
        options = {"s": 15, "ticks": 30, "corrector": method.parts.corrector(policy), "robot": ClockedRobot}
        return run_loop(policy, name, TROSSEN, episodes=episodes, spec=policy.spec, **options)

    both = run([0, 1])
    assert [(trace["outcome"][0], trace["chunk"].max() > 0) for trace in both] == [("timeout", True)] * 2
    assert 2.05 < both[0]["action.left_joint_0"][-1] < 2.8  # the demonstration is at 2.29
    assert_same_traces(both[1:], run([1]))
    if method.objective.needs_base:
        frozen = FlowPolicy.load(base).flow.network.denoiser.write.weight
        assert torch.equal(policy.flow.network.denoiser.write.weight, frozen)


@pytest.mark.parametrize("name", ["rtc", "rtc-lerobot", "bid"])
def test_a_sampler_draws_the_new_chunk_towards_the_old_plan(name, bases):
    policy, plain = FlowPolicy.load(bases["mlp"]), request(8)
    old = np.broadcast_to(2 + np.arange(50)[:, None] / 500, plain.prefix.shape)  # slower than it would go
    sampler = np.array([load_method(name).parts.sampler] * 8, object)
    hints = {"planned_length": np.full(8, 20), "conditioning": np.full((8, 1), 10), "sampler": sampler}
    asked = replace(plain, prefix=old, hints=hints)
    misses = [np.abs(policy.predict(r) - old)[:, :10].mean() for r in (plain, asked)]
    assert misses[1] < misses[0]


@pytest.mark.parametrize("name", ["rtc", "rtc-lerobot"])
def test_an_old_plan_with_a_jump_in_it_does_not_throw_the_sampler_off(name, bases):
    policy, plain = FlowPolicy.load(bases["mlp"]), request(2)
    old = np.broadcast_to(2 + 0.8 * (np.arange(50)[:, None] > 2), plain.prefix.shape)
    sampler = np.array([load_method(name).parts.sampler] * 2, object)
    hints = {"planned_length": np.full(2, 20), "conditioning": np.full((2, 1), 10), "sampler": sampler}
    asked = replace(plain, prefix=old, hints=hints)
    assert np.abs(policy.predict(asked) - 2).max() < 3


@pytest.mark.parametrize(
    ("name", "spec", "message"),
    [
        ("rtc", PolicySpec(), "'rtc' steers the denoising"),
        ("legato", PolicySpec(flow=""), "'legato' needs a policy trained by its own recipe"),
        ("trained-rtc", PolicySpec(flow="", takes_prefix=False), "'trained-rtc' sends a prefix"),
    ],
)
def test_a_policy_that_cannot_run_a_method_is_refused_by_name(name, spec, message):
    with pytest.raises(DelaybenchError, match=message):
        fit(load_method(name), TROSSEN, spec, 1 / 30)


@pytest.mark.parametrize(("name", "message"), [("a2c2", "--base"), ("xiaomi", "transformer backbone")])
def test_a_recipe_says_what_it_must_be_trained_on(name, message, tmp_path):
    with pytest.raises(DelaybenchError, match=message):
        train(replace(JOB, training=load_method(name).recipe.training), tmp_path / "p")
