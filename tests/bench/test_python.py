"""`delaybench.evaluate` and its table, and other people's environments as tasks."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from point import ID, creep
from scipy import stats

import delaybench
from delaybench import DelaybenchError, Method
from delaybench.analysis.statistics import paired_success_interval
from delaybench.bench.storage import find_results, read_result
from delaybench.control.splices import Fade
from delaybench.methods.loading import load_method

POINT = {"task": ID, "state": "0:3", "episodes": 4, "delays": 150}
TASK = ["--task", f"point:{ID}", "--state", "0:3", "--delays", 150, "--episodes", 4]


@pytest.fixture(autouse=True)
def elsewhere(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def first_trace(frame):
    return next(read_result(Path(frame["out"].iloc[0])).traces())


def test_lists_make_a_grid_on_the_same_episodes():
    methods = ["naive", Fade, Method(), Method(splice=Fade())]
    frame = delaybench.evaluate(**POINT | {"delays": ["none", 150]}, policy=creep, method=methods)
    sizes = frame.groupby(["method", "delays"], sort=False).size()
    assert sizes.to_dict() == {(m, d): 4 for m in ("naive", "fade", "own", "own-2") for d in ("none", "150")}
    starts = {first_trace(run)["state.joint_0"][0] for _, run in frame.groupby("out")}
    assert len(starts) == 1
    assert frame["success"].isna().all()
    jump = frame[frame["delays"] == "150"].groupby("method")["position_jump"].mean()
    assert max(jump["fade"], jump["own-2"]) < 0.7 * jump["own"]


def test_the_scores_are_the_environments_own():
    frame = delaybench.evaluate(**POINT, policy=creep, env={"goal": 0.5}, joints=["x", "y", "gripper"])
    trace, row = first_trace(frame), frame.iloc[0]
    assert frame["success"].all()
    assert row["time_to_success_s"] == len(trace["chunk"]) / 20 < 3
    np.testing.assert_allclose(trace["reward"][:-1], trace["state.x"][1:])
    assert row["best_reward"] == trace["reward"][-1] > 0.5
    jerk = np.diff([trace["state.x"], trace["state.y"]], 3) * 20**3
    assert row["measured_rms_jerk"] == pytest.approx(np.sqrt(np.square(jerk).sum(axis=0).mean()))


def test_a_function_an_object_and_a_name_give_the_same():
    class Openpi:
        def infer(self, observation):
            return {"actions": creep(observation)}

    class Batched:
        def predict(self, request):
            return [creep(row) for row in request.observation["observation"]]

    policies = [creep, Openpi(), Batched(), "point:creep", "point:make_creep"]
    frame = delaybench.evaluate(**POINT, policy=policies, horizon=12)
    assert frame["policy"].nunique() == 5
    assert (frame.groupby("episode")["measured_rms_jerk"].nunique() == 1).all()


def test_a_policy_that_remembers_meets_one_episode_at_a_time():
    class Remembering:
        def __init__(self):
            self.episodes = [[]]

        def reset(self):
            self.episodes.append([])

        def __call__(self, observation):
            self.episodes[-1].append(observation[3])
            return creep(observation)

    delaybench.evaluate(**POINT, policy=(policy := Remembering()))
    assert len(policy.episodes) == 5
    assert all(clock[0] == 0 and clock == sorted(clock) and clock[-1] > 40 for clock in policy.episodes[1:])


def test_comparisons_are_paired_and_apart_for_each_profile():
    frame = delaybench.evaluate(**POINT | {"delays": [50, 150]}, policy=creep, method=["naive", "smooth"])
    table = delaybench.compare(frame.sample(frac=1, random_state=0), "naive").set_index(["delays", "metric"])
    jerk = frame[frame["delays"] == "150"].pivot(index="episode", columns="method", values="measured_rms_jerk")
    row = table.loc["150", "measured_rms_jerk"]
    assert [row["low"], row["high"]] == pytest.approx(
        stats.ttest_rel(jerk["smooth"], jerk["naive"]).confidence_interval()
    )
    assert row["reduction"] == pytest.approx(1 - jerk["smooth"].mean() / jerk["naive"].mean())
    assert len(delaybench.compare(frame, 50, by="delays", metrics="best_reward")) == 2
    assert len(delaybench.plot(frame, 2).axes) == 4 * 3
    page = delaybench.report(frame).read_text()
    assert page.count("smooth</a> against <a") == 3  # for each profile, and over both
    assert "Best reward gained" in page
    assert "rad/s" not in page
    with pytest.raises(DelaybenchError, match="twice"):
        delaybench.compare(pd.concat([frame, frame]))


def test_the_interval_of_a_success_difference_covers_the_truth():
    draws = np.random.default_rng(0).random((2000, 2, 20)) < [[0.97], [0.9]]
    low, high = np.array([paired_success_interval(*pair) for pair in draws]).T
    assert np.mean((low <= 0.07) & (high >= 0.07)) > 0.94


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"method": ["naive", "smoth"]}, "Did you mean 'smooth'"),
        ({"method": 3}, "a name, a Method"),
        ({"delays": []}, "delays is empty"),
        ({"time_limit": 3}, "Did you mean 'time_limit_s'"),
        ({"state": None}, "--state"),
        ({"task": "nobody/Nothing-v0"}, "module:nobody/Nothing-v0"),
        ({"task": "Handover"}, "for a Gymnasium environment"),
        ({"env": {"colour": 1}}, "colour"),
        ({"policy": lambda observation: observation}, r"shape \(4,\), not 1 to 1000 rows of 3 joints"),
        ({"policy": lambda observation: 1 / 0}, "ZeroDivisionError"),
        ({"policy": "Handover-base"}, "objects of Handover"),
        ({"method": "shifted"}, "does not take"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(given, message, tmp_path):
    with pytest.raises(DelaybenchError, match=message):
        delaybench.evaluate(**POINT | {"policy": creep} | given)
    assert not any(tmp_path.iterdir())


def test_the_command_line_gives_what_python_does(command):
    status, output, _ = command("eval", *TASK, "--policy", "point:creep", "--env", "goal=0.5", "--json")
    frame, summary = delaybench.evaluate(**POINT, policy=creep, env={"goal": 0.5}), json.loads(output)
    assert (status, summary["task"], summary["delays"]) == (0, ID, "150")
    for metric in ("best_reward", "measured_rms_jerk", "time_to_success_s"):
        assert summary[metric] == pytest.approx(frame[metric].mean())


def test_check_guards_the_best_reward(command, monkeypatch):
    assert command("check", "--update", *TASK, "--policy", "point:creep")[0] == 0
    assert command("check")[0] == 0
    monkeypatch.setattr(sys.modules["point"], "creep", lambda seen: 2 * seen[:3] - creep(seen))
    status, output, _ = command("check", "--json")
    assert status == 1
    assert "best_reward" in [finding["metric"] for finding in json.loads(output)["findings"] if not finding["passed"]]


def test_a_suite_and_a_recipe_take_a_number_as_delays(command, tmp_path):
    (tmp_path / "own.toml").write_text('version = 2\nbase = "naive"\n[training]\ndelays = 300\n')
    assert load_method("own.toml").recipe.training.delays.inference.latency_ms == 300
    suite = 'tasks = ["Handover"]\nmethods = ["naive"]\ndelays = [250, "none"]\ntrained_for = 100\nepisodes = 1\n'
    (tmp_path / "suite.toml").write_text(suite)
    assert (
        command("run", "suite.toml", "--policy", "Handover-base", "--no-videos", "--workers", 1, "--out", "run")[0] == 0
    )
    found = {result.manifest.conditions.delays: result for result in find_results(tmp_path / "run")}
    assert found.keys() == {"250", "none"}
    assert set(np.unique(next(found["250"].traces())["first_latency_ms"])) == {250}


def test_one_nan_from_a_plain_policy_fails_its_episode_and_is_not_asked_for_again(tmp_path):
    calls = []

    def policy(observation):
        calls.append(1)
        return np.tile(observation["agent_pos"], (30, 1)) * (np.nan if len(calls) == 7 else 1)

    frame = delaybench.evaluate("Handover", policy, episodes=4, time_limit_s=2, out=tmp_path)
    assert sorted(frame["outcome"]) == ["policy_error", "timeout", "timeout", "timeout"]


def test_a_factorys_predict_is_taken_before_its_call(tmp_path, monkeypatch):
    (tmp_path / "both_ways.py").write_text(
        "class Both:\n    def __call__(self): ...\n    def predict(self, request): ..."
    )
    monkeypatch.chdir(tmp_path)
    assert type(delaybench.load_policy("both_ways:Both")).__name__ == "Both"
