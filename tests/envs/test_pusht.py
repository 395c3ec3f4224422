"""The Push-T suite, and the example with its benchmark, on the human demonstrations and on generated ones."""

import json

import gymnasium as gym
import imageio.v2 as imageio
import numpy as np
import pytest
from identification.recordings import REAL, needs_real

from delaybench import content
from delaybench.bench.evaluation import Evaluation
from delaybench.bench.resolve import resolve
from delaybench.bench.simulated import SimulatedExperiment
from delaybench.bench.suite import load_suite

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


@pytest.mark.parametrize(("number", "ticks"), [(0, (3, 1, 1)), (1, (1, 3, 1)), (2, (1, 1, 3))])
def test_the_suite_injects_each_delay(number, ticks):
    suite = load_suite("pusht")
    evaluation = Evaluation(
        task=suite.tasks[0],
        policy="mine:to_the_block",
        delays=suite.delays[number],
        execution_horizon=1,
        time_limit_s=3,
        env=suite.environment,
    )
    seen = []

    def to_the_block(observation):
        seen.append(observation["environment_state"])
        return np.tile(seen[-1].reshape(8, 2).mean(axis=0), (8, 1))

    experiment = SimulatedExperiment(resolve(evaluation, to_the_block))
    seen.clear()
    (trace,) = experiment.run(evaluation.episode_ids(0, 1))
    asked = np.flatnonzero(np.isfinite(trace["request_s"]))
    latency = trace["arrival_tick"][asked[0]] - asked[0]
    lag = np.flatnonzero(np.diff(trace["state.x"]))[0]

    # The same commands, that much later, in the bare environment tell where the block was at each tick.
    env = gym.make(suite.tasks[0], disable_env_checker=True, **suite.environment.keywords)
    start, _ = env.reset(seed=evaluation.episode_ids()[0].key("scene") % 2**31)
    commands = np.array([start["agent_pos"]] * lag + [*np.c_[trace["action.x"], trace["action.y"]]], np.float32)
    steps = [env.step(command) for command in commands[: len(trace["score"])]]
    blocks = np.array([start["environment_state"], *(step[0]["environment_state"] for step in steps)])
    ages = [age for age in range(5) if np.allclose(blocks[(asked - age).clip(0)], seen[1:], atol=0.01)]
    assert (latency, lag, *ages) == ticks
    assert trace["score"] == pytest.approx([step[4]["coverage"] for step in steps], abs=1e-4)


def test_chunks_split_only_if_they_pass_the_block_on_both_sides(monkeypatch):
    monkeypatch.syspath_prepend(content.ROOT)
    from benchmarks.pusht_modes import splits

    pusher, block = np.array([0.0, 0]), np.array([0.0, 100])
    left, right, wide = (np.linspace(pusher, [x, 150], 10) for x in (-60, 60, 200))
    assert (splits(np.array([left, right]), pusher, block), splits(np.array([wide, right]), pusher, block)) == (
        True,
        False,
    )
