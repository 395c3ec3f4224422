"""The broker, beside openpi's own, behind its client, and in the loops of its four examples."""

import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

from delaybench import DelaybenchError, Runtime, content
from delaybench.adapters import openpi
from delaybench.adapters.openpi import TIMED_STEPS, ActionChunkBroker, StepClient
from delaybench.control.policy import PolicySpec
from delaybench.remote.server import serving

theirs = pytest.importorskip("openpi_client.action_chunk_broker")


class Ramp:
    """Goes on from the state by 0.01 a tick."""

    resets = 0
    spec = PolicySpec(obs="joints")

    def infer(self, obs):
        return {"actions": obs["state"] + 0.01 * np.arange(1, 51)[:, None], "policy_timing": {"infer_ms": 3.0}}

    def predict(self, request):
        return self.infer({"state": request.observation["agent_pos"][:, None]})["actions"]

    def reset(self):
        self.resets += 1


def drive(broker, steps, state=None):
    replies = [{"actions": np.zeros(3) if state is None else state}]
    replies += (broker.infer({"state": replies[-1]["actions"]}) for _ in range(steps))
    return replies[1:]


def timed_at(rate_hz):
    return SimpleNamespace(perf_counter=iter(np.arange(99) / rate_hz).__next__, sleep=time.sleep)


def test_it_answers_in_the_form_of_openpis_broker_with_the_runtimes_commands():
    ours = drive(ActionChunkBroker(policy=Ramp(), action_horizon=25, rate_hz=50, latency_ms=250), 100)
    (stock,) = drive(theirs.ActionChunkBroker(policy=Ramp(), action_horizon=25), 1)
    with Runtime(Ramp(), 50, latency_ms=250) as runtime:
        state = np.zeros(3)
        for reply in ours:
            assert (reply.keys(), reply["policy_timing"]) == (stock.keys(), stock["policy_timing"])
            np.testing.assert_array_equal(reply["actions"], state := runtime.step({"state": state}, state))
    assert state.min() > 0.5


def test_reset_reaches_the_policy_and_starts_from_the_new_pose():
    broker = ActionChunkBroker(policy := Ramp(), rate_hz=50, latency_ms=100)
    drive(broker, 40)
    broker.reset()
    assert drive(broker, 1, np.full(3, -1.0))[0]["actions"].tolist() == [-1] * 3
    assert policy.resets == 1


def test_with_a_rate_and_declared_actions_the_first_call_does_not_wait():
    answered = threading.Event()
    policy = SimpleNamespace(infer=lambda obs: answered.wait(5) and Ramp().infer(obs))
    broker = ActionChunkBroker(policy, rate_hz=30, actions="positions", timeout_s=1)
    assert broker.infer({"state": np.ones(3)})["actions"].tolist() == [1, 1, 1]
    answered.set()


@pytest.mark.parametrize("options", [{"rate_hz": 50, "latency_ms": 40}, {}], ids=["a rate", "no rate"])
def test_the_policy_sees_no_observation_twice(options):
    seen = []
    policy = SimpleNamespace(infer=lambda obs: seen.append(obs["step"]) or Ramp().infer(obs))
    broker = ActionChunkBroker(policy, actions="positions", **options)
    for step in range(30):
        broker.infer({"state": np.zeros(3), "step": step})
        time.sleep(0.005)
    assert seen == sorted({0, *seen})


def test_without_a_rate_it_times_the_loop_and_then_plays_one_entry_for_each_call(monkeypatch):
    monkeypatch.setattr(openpi, "time", timed_at(20))
    broker = ActionChunkBroker(Ramp(), 25, method="sync")
    assert not np.any([reply["actions"] for reply in drive(broker, TIMED_STEPS + 1)])
    assert broker.runtime._dt_s == pytest.approx(1 / 20)
    while not (state := drive(broker, 1)[0]["actions"]).any():
        time.sleep(0.001)
    steps = [reply["actions"][0] for reply in drive(broker, 5, state)]  # far faster than 20 Hz
    np.testing.assert_allclose(steps, 0.01 * np.arange(2, 7))


class Reaching:
    """A server whose `rows` lead from the state under `keys` to a `goal`, and then close the gripper."""

    def __init__(self, keys, goal, rows, latency_s=0.0):
        self.keys, self.goal, self.rows, self.latency_s = keys, np.array(goal), rows, latency_s
        self.busy = self.fault = False

    def infer(self, obs):
        assert not self.busy, "one socket cannot carry two calls"
        self.busy = True
        time.sleep(self.latency_s)
        self.busy = False
        if self.fault:
            raise ConnectionError("closed")
        place = np.hstack([obs[key] for key in self.keys])[: len(self.goal)]
        left = (self.goal - place) * 0.9 ** np.arange(16)[:, None]
        return {"actions": self.rows(self.goal - left, np.abs(left[1:]).max(axis=1) < 0.02)}

    def reset(self):
        pass


FRANKA = np.array([0, -0.6, 0, -2.5, 0, 1.9, 0])
DROID_KEYS = ["observation/joint_position", "observation/gripper_position"]


def droid_server(**options):
    """DROID's controller adds 0.2 rad a unit to the measured joints, and this arm covers half of that in a tick."""
    return Reaching(DROID_KEYS, FRANKA + 0.3, lambda path, shut: np.c_[np.diff(path, axis=0) / 0.1, shut], **options)


def droid_loop(client, steps, sent, period_s=0.0):
    joints, gripper = FRANKA, np.zeros(1)
    for _ in range(steps):
        (action,) = client.infer(dict(zip(DROID_KEYS, [joints, gripper], strict=True), prompt="pick"))["actions"]
        joints, gripper = joints + 0.1 * action[:7], action[7:].round()
        sent.append(action)
        time.sleep(period_s)
    return joints


def test_droid_reaches_its_goal_on_the_wall_clock_and_is_first_sent_zero():
    server, sent = droid_server(latency_s=0.1), []
    np.testing.assert_allclose(
        droid_loop(StepClient(server, actions="droid"), 60, sent, 1 / 15), server.goal, atol=0.02
    )
    assert (sent[0].tolist(), sent[-1][7]) == ([0] * 8, 1)


def test_droid_is_left_with_zero_when_its_server_fails():
    server, sent = droid_server(), []
    client = StepClient(server, actions="droid", latency_ms=100)
    droid_loop(client, 8, sent)
    server.fault = True
    with pytest.raises(DelaybenchError, match="closed"):
        droid_loop(client, 60, sent)
    assert sent[7][:7].min() > 0.05
    assert not sent[-1][:7].any()


@pytest.mark.parametrize("options", [{}, {"latency_ms": 150}])
def test_libero_goes_by_its_steps_however_slow_they_are_and_each_episode_starts_at_rest(options):
    unit = np.repeat([0.05, 0.5], 3) / 4  # the arm covers a quarter of each delta
    goal = [0.05, -0.05, 1.05, 3.3, 0.1, -0.3]
    server = Reaching(["observation/state"], goal, lambda path, shut: np.c_[np.diff(path, axis=0) / unit, 2 * shut - 1])
    client = StepClient(server, actions="libero", **options)
    for step_s, steps in (0.2 * (not options), 12), (0.01, 80):
        client.reset()
        state, sent = np.array([0, 0, 1, 3.1, 0, 0, 0.04, -0.04]), []
        for _ in range(steps):
            sent.extend(client.infer({"observation/state": state})["actions"])
            state = state + np.r_[unit * sent[-1][:6], 0, 0]
            time.sleep(step_s)
        assert sent[0].tolist() == [0] * 6 + [-1]
        assert 0.008 < unit[0] * np.sum(sent[:12], axis=0)[0] < 0.04
    np.testing.assert_allclose([*state[:6], sent[-1][6]], [*goal, 1], atol=0.01)


@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ({"state": 14}, {"actions": "aloha"}),
        ({"joints": 6, "gripper": 1}, {"state_key": ["joints", "gripper"], "grippers": [6]}),
    ],
    ids=["ALOHA", "UR5"],
)
def test_an_arm_that_takes_positions_holds_its_pose_while_it_is_timed_and_reaches_its_goal(sizes, options, monkeypatch):
    monkeypatch.setattr(openpi, "time", timed_at(50))
    size = sum(sizes.values())
    arm = np.arange(size) % 7 != 6

    def rows(path, shut):
        return np.where(arm, np.pad(path[1:], ((0, 0), (0, 1))), (path[1:, 0] > 1.25)[:, None])

    broker = ActionChunkBroker(Reaching(list(sizes), [1.3] * (size - 1), rows, 0.01), 25, **options)
    sent = [1.0 * arm]
    for _ in range(250):
        sent.append(
            broker.infer(dict(zip(sizes, np.split(sent[-1], [sizes.get("joints", size)]), strict=False)))["actions"]
        )
        time.sleep(0.005)
    assert not np.ptp(sent[: TIMED_STEPS + 1], axis=0).any()
    np.testing.assert_allclose(sent[-1], np.where(arm, 1.3, 1), atol=0.02)
    assert set(np.array(sent)[:, 6]) == {0, 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no 'state'. Give state_key.*observation/joint_position"),
        ({"state_key": DROID_KEYS}, "not positions"),
        ({"state_key": DROID_KEYS, "rate_hz": 15}, "not positions"),
        ({"state_key": DROID_KEYS, "actions": "positions"}, "does not start where the robot is"),
        ({"state_key": DROID_KEYS[0]}, r"\(15, 8\).*7 joints"),
        ({"state_key": DROID_KEYS, "actions": "aloha"}, "not laid out"),
        ({"state_key": DROID_KEYS, "actions": "libero"}, r"\(15, 8\).*7 joints"),
        ({"actions": "libero"}, "no 'observation/state'"),
        ({"actions": "velocities:7, gripper"}, "Give rate_hz"),
        ({"latency_ms": 100}, "Give rate_hz"),
        ({"control_hz": 100}, "Give rate_hz"),
        ({"lockstep": True, "max_jerk": 1}, "Give rate_hz"),
    ],
)
def test_a_wrong_setup_is_refused_before_any_command(options, message):
    sent = []
    with pytest.raises(DelaybenchError, match=message):
        droid_loop(StepClient(droid_server(latency_s=0.01), **options), 1, sent)
    assert not sent


def test_the_first_call_gives_up_on_a_policy_that_hangs():
    with pytest.raises(DelaybenchError, match="hangs"):
        ActionChunkBroker(SimpleNamespace(infer=lambda _: time.sleep(0.5)), timeout_s=0.01).infer({"state": np.ones(3)})


@pytest.mark.parametrize(("order", "limit"), [(1, "max_speed"), (2, "max_acceleration"), (3, "max_jerk")])
def test_a_rate_that_was_measured_too_low_does_not_loosen_a_limit(order, limit, monkeypatch):
    monkeypatch.setattr(openpi, "time", timed_at(5))
    broker, start_s = ActionChunkBroker(Ramp(), **{limit: 0.05}), time.monotonic()
    state = np.zeros(3)
    for _ in range(300):
        state = broker.infer({"state": state})["actions"]
        time.sleep(0.002)
    assert 0 < state.max() <= 0.05 * (time.monotonic() - start_s) ** order


def test_the_example_moves_in_openpis_loop_behind_its_client(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with serving(Ramp()) as address:
        command = [sys.executable, content.ROOT / "examples" / "openpi_loop.py", address]
        commands = np.loadtxt(subprocess.run(command, capture_output=True, check=True).stdout.splitlines())
    assert commands.shape[1] == 14
    assert commands[-1].min() > 0.2
    assert np.abs(np.diff(commands, axis=0)).max() < 0.03
