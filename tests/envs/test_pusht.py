"""The Push-T example and its benchmark, on the human demonstrations and on generated ones."""

import json

import imageio.v2 as imageio
import numpy as np
import pytest
from identification.recordings import REAL, needs_real

from delaybench import content

pytest.importorskip("gym_pusht")


@pytest.fixture(params=["generated", pytest.param("human", marks=needs_real)])
def demonstrations(request, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(content.ROOT)
    if request.param == "human":
        return REAL / "pusht" / "pusht_state.npz"
    # Each crosses the table in a straight line of its own.
    rng = np.random.default_rng(0)
    paths = np.linspace(*rng.uniform(50, 450, (2, 3000, 2)), 20, axis=1).reshape(-1, 2)
    blocks = np.repeat(rng.uniform([100, 100, 0], [400, 400, 6.28], (3000, 3)), 20, axis=0)
    np.savez(tmp_path / "lines.npz", state=np.c_[paths, blocks], action=paths, episode_ends=20 * np.arange(1, 3001))
    return tmp_path / "lines.npz"


def test_the_benchmark_finds_smooth_smoother(demonstrations, capsys):
    from benchmarks.pusht import main

    scores = main([str(demonstrations), "--episodes", "3", "--first-seed", "0"])
    assert scores["smooth"][0].mean() < scores["naive"][0].mean()
    assert "coverage, less naive's" in capsys.readouterr().out


def test_the_example_is_evaluated_and_filmed(demonstrations, command, monkeypatch):
    monkeypatch.setenv("PUSHT_DEMONSTRATIONS", str(demonstrations))
    task = ["--task", "gym_pusht/PushT-v0", "--state", "0:2", "--policy", "examples.pusht:make_policy"]
    _, output, _ = command("eval", *task, "--delays", 300, "--episodes", 2, "--time-limit", 2, "--out", "run", "--json")
    assert json.loads(output)["ticks"] == 2 * 20
    assert command("view", "run", "--episode", 1, "--out", "clip.gif")[0] == 0
    first, *_, last = imageio.mimread("clip.gif")
    assert (first[40:240, :, :3] != last[40:240, :, :3]).any()
