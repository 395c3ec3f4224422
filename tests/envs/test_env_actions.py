"""`eval` on an environment that takes deltas."""

import json

import gymnasium as gym
import numpy as np
import point
import pytest
from support import profile

import delaybench
from delaybench import DelaybenchError, Runtime
from delaybench.analysis.trace import joint_columns
from delaybench.bench.storage import read_result
from delaybench.control.policy import PolicySpec

PUSHED, ACTIONS = "tests/Pushed-v0", "deltas:3 scale=0.02 state=0, gripper state=none"
LATE = profile(inference={"latency_ms": 100})
OPTIONS = {"actions": ACTIONS, "state": "0:3", "workers": 1}


def test_deltas_move_the_point_as_the_same_positions_do_and_smoothing_keeps_its_pace(tmp_path):
    pushed = delaybench.evaluate(
        PUSHED, point.push, ["sync", "naive", "smooth"], LATE, 4, out=tmp_path / "a", **OPTIONS
    )
    placed = delaybench.evaluate(point.ID, point.creep, "sync", LATE, 4, state="0:3", out=tmp_path / "b", workers=1)
    sync, naive, smooth = (pushed[pushed["method"] == name] for name in ("sync", "naive", "smooth"))
    for metric in "measured_rms_jerk", "total_reward":
        np.testing.assert_allclose(sync[metric], placed[metric], rtol=1e-6)
    assert smooth["measured_rms_jerk"].mean() < naive["measured_rms_jerk"].mean() / 1.5
    assert smooth["best_reward"].min() > 0.98


@pytest.mark.parametrize("method", ["smooth", "naive"])
def test_a_benchmark_sends_what_the_runtime_sends(method, tmp_path, monkeypatch):
    taken, step = [], point.Pushed.step
    monkeypatch.setattr(point.Pushed, "step", lambda env, action: taken.append(action) or step(env, action))
    delaybench.evaluate(PUSHED, point.push, method, LATE, 1, out=tmp_path, **OPTIONS)
    benchmarked, (trace,) = np.array(taken), read_result(tmp_path).traces()
    env = gym.make(PUSHED)
    env.reset()
    env.unwrapped.position = joint_columns(trace, "state")[1][0, :3]
    observation, actions = env.unwrapped.observe(), ACTIONS.replace("state=0", "state=0 clip=1")
    with Runtime(point.push, 20, actions=actions, method=method, delays=LATE) as runtime:
        sent = [runtime.step(observation, observation[:3]) for _ in range(2)]  # a benchmark's clock starts later
        for _ in range(50):
            sent.append(runtime.step(observation, observation[:3]))
            observation, *_ = env.step(sent[-1])
    np.testing.assert_allclose(sent[2:], benchmarked[:50], atol=1e-9)


def test_a_policy_that_takes_batches_sees_the_environments_own_state_and_history(tmp_path):
    class Batched:
        spec = PolicySpec(horizon=12, history=1)

        def predict(self, request):
            assert request.prefix.shape[1:] == (12, 4)
            assert request.hints["history"]["agent_pos"].shape[1:] == (1, 3)
            np.testing.assert_array_equal(request.observation["agent_pos"], request.observation["observation"][:, :3])
            return [point.push(seen) for seen in request.observation["observation"]]

    frames = [
        delaybench.evaluate(PUSHED, policy, "smooth", "slow", 3, out=tmp_path / name, **OPTIONS)
        for name, policy in {"a": Batched(), "b": point.push}.items()
    ]
    np.testing.assert_allclose(*(frame["total_reward"] for frame in frames))


def test_plain_positions_run_any_method_however_they_are_described(tmp_path):
    recipe = tmp_path / "ahead.toml"
    recipe.write_text('version = 2\nschedule = { name = "every", send = "future-state" }')

    def run(name, **options):
        delaybench.evaluate(point.ID, point.creep, recipe, LATE, 1, state="0:3", out=tmp_path / name, **options)
        (trace,) = read_result(tmp_path / name).traces()
        return joint_columns(trace, "action")

    np.testing.assert_array_equal(run("sized", actions="positions:3")[1], run("default")[1])
    assert list(run("gripper", actions="positions:2, gripper")[0]) == ["joint_0", "joint_1", "gripper_2"]


def test_the_command_takes_actions_and_stores_them(command, tmp_path):
    given = ["--task", f"point:{PUSHED}", "--policy", "point:make_push", "--state", "0:3", "--episodes", 2, "--json"]
    status, output, messages = command("eval", *given, "--actions", ACTIONS, "--method", "smooth", "--out", "r")
    assert (status, json.loads(output)["episodes"]) == (0, 2), messages
    assert read_result(tmp_path / "r").manifest.environment.actions == ACTIONS
    assert command("report", "r")[0] == 0
    assert "give actions" in command("eval", *given)[2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": "deltas:3"}, "commands of 3 numbers"),
        ({"method": "vlash"}, "only plain positions"),
        ({"actions": "velocities", "joints": ["x", "y", "z", "gripper"]}, "another name in joints"),
    ],
)
def test_what_cannot_run_is_refused(changes, message, tmp_path):
    with pytest.raises(DelaybenchError, match=message):
        delaybench.evaluate(PUSHED, point.push, out=tmp_path, **OPTIONS | changes)
