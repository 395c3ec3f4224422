"""What `collect` and `train` do when they are told nothing."""

import json
from dataclasses import replace

import pytest

from delaybench.bench.collect import Collection, collect
from delaybench.bench.suite import load_suite
from delaybench.delays.profile import load_profile
from delaybench.learning.demonstrations import Demonstrations

TINY = ["--steps", 1, "--batch", 2, "--width", 8, "--json"]


@pytest.fixture(scope="module")
def data():
    return collect(Collection(task="ConveyorPick", episodes=1, stray_m=load_suite("standard").demonstrations.stray_m))


def test_collect_strays_as_the_leaderboards_experts_do(command, data, tmp_path):
    for name, flags in ("usual", []), ("flawless", ["--stray", 0]):
        assert command("collect", "--task", "ConveyorPick", "--episodes", 1, "--out", name, *flags)[0] == 0
    usual, flawless = (Demonstrations.load(tmp_path / name).digest() for name in ("usual", "flawless"))
    assert usual == data.digest() != flawless


def test_a_suite_that_does_not_say_keeps_its_flawless_demonstrations(tmp_path):
    (tmp_path / "old.toml").write_text('tasks = ["TrayFill"]\nmethods = ["naive"]')
    assert load_suite(tmp_path / "old.toml").demonstrations.stray_m == 0


@pytest.mark.parametrize(("flags", "augmented"), [([], False), (["--method", "shifted"], True)])
def test_train_is_plain_unless_a_method_is_named(command, data, tmp_path, flags, augmented):
    data.save(tmp_path / "data")
    record = json.loads(command("train", "data", "--out", "policy", *TINY, *flags)[1])
    assert [record["training"][key] for key in ("prefix", "lag_injection", "camera_perturbation")] == [augmented] * 3
    assert record["profile"] == load_profile("trossen").as_table()


def test_another_robot_never_gets_trossens_delays_unasked(command, data, tmp_path):
    replace(data, joints=tuple(f"motor_{i}" for i in range(14)), task=None).save(tmp_path / "data")
    status, _, messages = command("train", "data", "--out", "shifted", "--method", "shifted", *TINY)
    assert (status, "delaybench identify" in messages) == (2, True)
    for name, flags in ("none", []), ("slow", ["--method", "shifted", "--delays", "slow"]):
        record = json.loads(command("train", "data", "--out", f"{name}.safetensors", *TINY, *flags)[1])
        assert record["profile"] == load_profile(name).as_table()
