import math
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Ramp, assert_same_traces, profile, run_loop

from delaybench.analysis.metrics import score_trace
from delaybench.delays.profile import load_profile
from delaybench.rig import DT_S

TROSSEN = load_profile("trossen")
JOINT = "action.left_joint_0"


def latency(ms):
    return profile(inference={"latency_ms": ms}, mechanical={"lag_ms": 67}, camera={"age_ms": 17})


def request_ticks(trace):
    return np.flatnonzero(np.isfinite(trace["request_s"]))


@pytest.mark.parametrize("method", ["naive", "shifted"])
def test_a_ramp_is_unbroken_at_every_latency_that_the_horizon_covers(method):
    for ticks in range(26):
        for trace in run_loop(Ramp(), method, latency(ticks * 1000 * DT_S), ticks=130):
            np.testing.assert_array_equal(trace[JOINT], np.arange(130), err_msg=f"{ticks} ticks")
            assert trace["chunk"].max() >= 2


@given(method=st.sampled_from(["naive", "shifted"]), s=st.integers(1, 50), ms=st.floats(0, 800), d=st.integers(0, 20))
def test_a_ramp_is_unbroken_for_any_schedule(method, s, ms, d):
    for trace in run_loop(Ramp(), method, latency(ms), s=s, d=d, ticks=110):
        np.testing.assert_array_equal(trace[JOINT], np.arange(110))


@pytest.mark.parametrize(("ms", "ticks"), [(0, 0), (1, 1), (71, 3), (100, 3), (100.1, 4)])
def test_a_reply_is_usable_after_the_ceiling_of_its_latency(ms, ticks):
    (trace,) = run_loop(Ramp(), "naive", latency(ms), episodes=[0])
    first = request_ticks(trace)[0]
    assert np.argmax(trace["chunk"] == 1) == first + ticks
    assert trace["entry"][first + ticks] == ticks


def test_sync_holds_until_the_reply_and_starts_at_entry_zero():
    (trace,) = run_loop(Ramp(), "sync", latency(71), episodes=[0])
    r = request_ticks(trace)[0]
    assert trace["chunk"][r - 1 : r + 4].tolist() == [0, -1, -1, -1, 1]
    assert trace[JOINT][r - 1 : r + 5].tolist() == [r - 1] * 4 + [r, r + 1]
    assert set(np.diff(request_ticks(trace))) == {45 + 3}
    assert score_trace(trace, DT_S)["held_time_s"] == pytest.approx((trace["chunk"] == -1).sum() / 30)


def test_shifted_sends_exactly_the_commands_that_it_then_executes():
    class Noisy(Ramp):
        def predict(self, request):
            return super().predict(request) + np.random.default_rng(request.seed).random(request.prefix.shape)

    policy = Noisy()
    (trace,) = run_loop(policy, "shifted", TROSSEN, episodes=[1])
    assert policy.requests[0].prefix_length == 0
    for number, request in enumerate(policy.requests[1:4], start=1):
        r = request.step[0]
        assert request.prefix_length == 5
        np.testing.assert_array_equal(request.prefix[0, :5, 0], trace[JOINT][r : r + 5])
        assert (request.prefix[0, 5:] == request.prefix[0, 4]).all()  # padded with a pose, never with zeros
        assert np.argmax(trace["chunk"] == number) == r + 5


def test_a_late_reply_lets_the_old_chunk_run_on_then_holds():
    (trace,) = run_loop(Ramp(), "shifted", latency(300), believed=TROSSEN, episodes=[0])
    r = request_ticks(trace)[1]
    assert trace["chunk"][r + 4 : r + 10].tolist() == [1, -1, -1, -1, -1, 2]
    assert trace[JOINT][r + 4 : r + 10].tolist() == [r + 4] * 5 + [r + 9]
    assert score_trace(trace, DT_S)["late_replies"] >= 3


@pytest.mark.parametrize("method", ["naive", "shifted"])
def test_latency_beyond_the_horizon_holds_and_then_goes_on_from_where_the_robot_is(method):
    (trace,) = run_loop(Ramp(), method, latency(2000), episodes=[0])
    r = request_ticks(trace)[0]
    assert (trace[JOINT][49 : r + 60] == 49).all()
    assert trace[JOINT][r + 60] == 50


def test_first_requests_fall_on_every_phase():
    firsts = {request_ticks(trace)[0] for trace in run_loop(Ramp(), "naive", TROSSEN, episodes=range(400), ticks=50)}
    assert firsts == set(range(1, 46))


def test_a_cold_start_is_paid_once_and_drift_worsens():
    cold = profile(inference={"latency_ms": 50, "cold_start_ms": 700, "cold_calls": 2})
    (trace,) = run_loop(Ramp(), "naive", cold, episodes=[0])
    assert trace["first_latency_ms"][0] == 700
    assert trace["latency_ms"][request_ticks(trace)[:3]].tolist() == [700, 50, 50]
    (trace,) = run_loop(Ramp(), "naive", load_profile("drift"), episodes=[0], s=5)
    assert np.nanmax(trace["latency_ms"][:30]) <= 71
    assert np.nanmin(trace["latency_ms"][80:]) >= 285


def test_methods_that_ask_at_the_same_tick_meet_the_same_latency():
    noisy = profile(inference={"latency_ms": {"low": 0, "high": 30}})
    (often,), (seldom,) = (run_loop(Ramp(), "naive", noisy, episodes=[4], s=s) for s in (1, 7))
    ticks = request_ticks(seldom)[:-1]
    np.testing.assert_array_equal(often["latency_ms"][ticks], seldom["latency_ms"][ticks])
    assert len(set(seldom["latency_ms"][ticks])) == len(ticks)


def test_a_policy_that_sleeps_gives_the_same_traces():
    class Sleepy(Ramp):
        def predict(self, request):
            time.sleep(0.1)
            return super().predict(request)

    assert_same_traces(*(run_loop(policy, "shifted", TROSSEN, ticks=90) for policy in (Ramp(), Sleepy())))


@pytest.mark.parametrize(
    ("fault", "message"),
    [("raise", "raised RuntimeError: boom"), ("exit", "SystemExit"), ("nan", "NaN"), ("shape", "shape (1, 49, 14)")],
)
def test_a_faulty_reply_fails_its_own_episode_only(fault, message):
    clean_policy = Ramp()
    clean = run_loop(clean_policy, "naive", TROSSEN)
    doomed = clean_policy.requests[1].seed[1]

    class Faulty(Ramp):
        def predict(self, request):
            chunks, hit = super().predict(request).astype(float), request.seed == doomed
            if fault == "raise" and hit.any():
                raise RuntimeError("boom")
            if fault == "exit" and hit.any():
                raise SystemExit(0)
            chunks[hit] = math.nan
            return chunks[:, 1:] if fault == "shape" and hit.any() else chunks

    traces = run_loop(Faulty(), "naive", TROSSEN)
    (failed,) = [i for i, trace in enumerate(traces) if trace["outcome"][0] == "policy_error"]
    assert message in score_trace(traces[failed], DT_S)["error"]
    assert_same_traces(traces[:failed] + traces[failed + 1 :], clean[:failed] + clean[failed + 1 :])
