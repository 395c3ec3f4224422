"""`delaybench.identify`."""

import time
from types import SimpleNamespace

import numpy as np
import pytest
from identification.recordings import recording, waves

from delaybench import Runtime, identify
from delaybench.delays.profile import load_profile
from delaybench.errors import DelaybenchError

TABLE = recording(0.094)


def test_a_table_and_its_file_give_the_same_and_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    delays = identify(TABLE)
    assert (delays["lag_ms"], delays["joints_used"]) == (pytest.approx(94, abs=1), ("a", "b"))
    assert (str(delays).startswith("Joints: a, b."), list(tmp_path.iterdir())) == (True, [])
    TABLE.to_parquet("log.parquet")
    assert identify("log.parquet")["joints"] == delays["joints"]

    assert load_profile(delays.save("out")) == delays.profile
    with pytest.raises(DelaybenchError, match="exists"):
        delays.save("out")


def test_times_a_function_or_an_object_with_infer():
    def function(observation):
        time.sleep(observation["wait_s"])
        return np.zeros((16, 2))

    class Client:
        def infer(self, observation):
            return {"actions": function(observation)}

    for policy in (function, Client()):
        delays = identify(TABLE, policy=policy, observation={"wait_s": 0.01}, calls=5)
        assert (delays["latency_ms"] >= 10, delays["horizon"]) == (True, 16)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "Nothing to measure"),
        ({"policy": "ws://127.0.0.1:1"}, "load_policy"),
        ({"policy": SimpleNamespace(predict=len)}, "does not say what joints"),
        ({"policy": len}, "Give observation= too"),
        ({"policy": len, "observation": {"a": 1}}, r"returned shape \(\), not 1 to 1000 rows"),
        ({"source": TABLE, "control_rate": 0}, "control_rate is 0"),
        ({"source": TABLE[["timestamp", "action.a"]]}, "has no state"),
    ],
)
def test_bad_input(keywords, message):
    with pytest.raises(DelaybenchError, match=message):
        identify(**keywords)


@pytest.mark.parametrize("name", ["log.jsonl", "log.csv"])
def test_the_runtimes_own_log_needs_no_options(tmp_path, name):
    def policy(tick):
        return np.column_stack([waves((tick + np.arange(40)) / 30, seed) for seed in range(2)])

    sent = [policy(0)[0]] * 3  # the follower is three ticks behind
    with Runtime(policy, rate_hz=30, latency_ms=120, method="naive", log=tmp_path / name) as runtime:
        for tick in range(400):
            sent.append(runtime.step(tick, sent[-3] + 1e-4 * (-1) ** tick).copy())
    delays = identify(tmp_path / name)
    assert (delays["lag_ms"], delays["latency_ms"]) == pytest.approx((100, 120), abs=1)
    assert (delays["horizon"], delays["control_rate_hz"], delays["log"]["rows"]) == (40, 30, 400)
