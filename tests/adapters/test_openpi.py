"""The broker, beside openpi's own, in its loop and behind its client."""

import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest

from delaybench import DelaybenchError, Runtime, content
from delaybench.adapters import openpi
from delaybench.adapters.openpi import TIMED_STEPS, ActionChunkBroker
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


def test_without_a_rate_it_times_the_loop_and_then_plays_one_entry_for_each_call(monkeypatch):
    monkeypatch.setattr(openpi, "time", SimpleNamespace(perf_counter=iter(np.arange(99) / 20).__next__))
    broker = ActionChunkBroker(Ramp(), 25, method="sync")
    assert not np.any([reply["actions"] for reply in drive(broker, TIMED_STEPS + 1)])
    assert broker.runtime._dt_s == pytest.approx(1 / 20)
    while not (state := drive(broker, 1)[0]["actions"]).any():
        time.sleep(0.001)
    steps = [reply["actions"][0] for reply in drive(broker, 5, state)]  # far faster than 20 Hz
    np.testing.assert_allclose(steps, 0.01 * np.arange(2, 7))


def test_a_state_that_cannot_be_an_action_is_never_sent_as_one():
    policy = SimpleNamespace(infer=lambda obs: {"actions": np.zeros((10, 7))})
    with pytest.raises(DelaybenchError, match=r"\(10, 7\).*8 joints.*velocities and deltas cannot"):
        ActionChunkBroker(policy, 5, state_key="observation/state").infer({"observation/state": np.ones(8)})
    with pytest.raises(DelaybenchError, match=r"Give state_key.*observation/state"):
        ActionChunkBroker(policy, 5).infer({"observation/state": np.ones(8)})
    with pytest.raises(DelaybenchError, match="Give rate_hz"):
        ActionChunkBroker(policy, latency_ms=100)


@pytest.mark.parametrize("options", [{}, {"rate_hz": 15}])
def test_velocities_as_wide_as_the_state_are_refused_before_any_action(options):
    policy = SimpleNamespace(infer=lambda obs: {"actions": np.zeros((10, 8))})
    broker = ActionChunkBroker(policy, 8, **options)
    for _ in range(2):
        with pytest.raises(DelaybenchError, match="not positions"):
            broker.infer({"state": np.array([0, -0.6, 0, -2.5, 0, 1.9, 0, 0])})


def test_the_first_call_gives_up_on_a_policy_that_hangs():
    with pytest.raises(DelaybenchError, match="hangs"):
        ActionChunkBroker(SimpleNamespace(infer=lambda _: time.sleep(0.5)), timeout_s=0.01).infer({"state": np.ones(3)})


def test_a_rate_that_was_measured_too_low_does_not_loosen_the_speed_limit(monkeypatch):
    monkeypatch.setattr(openpi, "time", SimpleNamespace(perf_counter=iter(np.arange(99) / 5).__next__))
    broker, start_s = ActionChunkBroker(Ramp(), max_speed=0.05), time.monotonic()
    state = np.zeros(3)
    for _ in range(100):
        state = broker.infer({"state": state})["actions"]
        time.sleep(0.001)
    assert 0 < state.max() <= 0.05 * (time.monotonic() - start_s)


def test_the_example_moves_in_openpis_loop_behind_its_client(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with serving(Ramp()) as address:
        command = [sys.executable, content.ROOT / "examples" / "openpi_loop.py", address]
        commands = np.loadtxt(subprocess.run(command, capture_output=True, check=True).stdout.splitlines())
    assert commands.shape[1] == 14
    assert commands[-1].min() > 0.2
    assert np.abs(np.diff(commands, axis=0)).max() < 0.03
