"""Every method in the control loop, against the faults that people report."""

import math

import numpy as np
import pytest
from support import PerfectRobot, Ramp, profile, run_loop

from delaybench import content
from delaybench.analysis.metrics import score_trace
from delaybench.delays.profile import load_profile
from delaybench.experiment.robot import Reading
from delaybench.methods.peers import PEERS
from delaybench.rig import DT_S

METHODS = [name for name in content.METHODS.own_names() if name not in PEERS]  # which may not be installed
WAITING, FILTERING = ("sync", "dadp", "pace"), ("lowpass", "smooth", "reflex", "gaussian", "linear-fade")
ASYNCHRONOUS = [name for name in METHODS if name not in (*WAITING, *FILTERING)]
TROSSEN = load_profile("trossen")
JOINT = "action.left_joint_0"


def latency(ms, **more):
    return profile(inference={"latency_ms": ms, **more})


class Disagreeing(Ramp):
    """Each chunk is a constant: the tick of its request."""

    def predict(self, request):
        return 0 * super().predict(request) + request.step[:, None, None]


@pytest.mark.parametrize("method", ASYNCHRONOUS)
def test_a_ramp_is_unbroken_at_every_delay(method):
    for ticks in (0, 1, 3, 7):
        for s in (45, 15, 2):
            for trace in run_loop(Ramp(), method, latency(ticks * 1000 * DT_S), s=s, ticks=110, episodes=[0, 1]):
                np.testing.assert_allclose(trace[JOINT], np.arange(110), atol=1e-9, err_msg=f"{ticks} ticks, s = {s}")


@pytest.mark.parametrize("method", METHODS)
def test_latency_beyond_the_horizon_holds_and_does_not_crash(method):
    for believed in (TROSSEN, None):
        (trace,) = run_loop(Ramp(), method, latency(1900), believed=believed, episodes=[0], ticks=250)
        assert trace["outcome"][0] == "timeout"
        assert score_trace(trace, DT_S)["held_time_s"] > 1


@pytest.mark.parametrize("method", ["trained-rtc", "legato", "remac", "xiaomi", "vlash", "adaptive"])
def test_a_cold_start_is_forgotten(method):
    (trace,) = run_loop(Ramp(), method, latency(71, cold_start_ms=800, cold_calls=2), s=10, episodes=[0])
    prefixes = trace["prefix_length"][np.isfinite(trace["prefix_length"])]
    assert np.nanmax(trace["latency_ms"]) == 800
    assert (prefixes == 3).all()


def test_a_lasting_rise_is_believed_up_to_the_trained_range_unless_d_is_fixed():
    def last_prefix(method, **options):
        (trace,) = run_loop(Ramp(), method, latency(400), believed=TROSSEN, s=15, episodes=[0], **options)
        return trace["prefix_length"][np.isfinite(trace["prefix_length"])][-1]

    assert [last_prefix("trained-rtc-wide"), last_prefix("xiaomi"), last_prefix("xiaomi", d=8)] == [12, 6, 8]


def test_extra_computation_is_charged_as_latency():
    waits = {m: np.nanmax(run_loop(Ramp(), m, latency(100))[0]["latency_ms"]) for m in ("naive", "rtc", "bid")}
    assert waits == pytest.approx({"naive": 100, "rtc": 128, "bid": 294})


def test_the_low_pass_filters_step_response():
    (trace,) = run_loop(Disagreeing(), "lowpass", latency(71), episodes=[0])
    arrival, keep = np.argmax(trace["chunk"] == 1), math.exp(-2 * math.pi * 3 / 30)
    np.testing.assert_allclose(trace[JOINT][arrival : arrival + 9], (arrival - 3) * (1 - keep ** np.arange(1, 10)))


def test_the_blend_mixes_only_the_overlap():
    (trace,) = run_loop(Disagreeing(), "blend", latency(71), episodes=[0])
    first, second = np.flatnonzero(np.isfinite(trace["request_s"]))[:2]
    assert (second - first, trace[JOINT][first + 3]) == (25, pytest.approx(0.7 * first))


def test_the_ensemble_averages_only_chunks_that_have_arrived():
    (trace,) = run_loop(Disagreeing(), "ensemble", latency(100), episodes=[0])
    requests = np.array([0, *np.flatnonzero(np.isfinite(trace["request_s"]))])
    for tick in (3, 4, 30, 120):
        usable = requests[((requests + 3 <= tick) | (requests == 0)) & (requests + 50 > tick)]
        assert trace[JOINT][tick] == pytest.approx(np.average(usable, weights=np.exp(-0.01 * np.arange(len(usable)))))


def test_vlash_is_told_a_committed_command_and_starts_at_entry_zero():
    policy = Ramp()
    (trace,) = run_loop(policy, "vlash", latency(100), episodes=[0])
    r = policy.requests[1].step[0]
    assert policy.requests[1].observation["agent_pos"][0, 0] == trace[JOINT][r + 2]
    assert (trace["chunk"][r + 2 : r + 4].tolist(), trace["entry"][r + 3]) == ([0, 1], 0)


def test_a2c2_corrects_each_command_from_that_ticks_observation():
    class Corrector:
        def correct(self, observation, prompts, glances):
            return (observation["agent_pos"] / 2 + [[glance.entry] for glance in glances])[:, None]

    (trace,) = run_loop(Ramp(), "a2c2", TROSSEN, episodes=[0], corrector=Corrector())
    np.testing.assert_allclose(trace[JOINT], np.arange(200) + trace["state.left_joint_0"] / 2 + trace["entry"])


def test_adaptive_finds_all_three_delays_without_being_told():
    class Sluggish(PerfectRobot):
        cameras = ("cam_high",)

        def read(self, rows):
            time_s = self.tick[rows] * DT_S
            state = np.sin((self.tick[rows, None] - 3.4).clip(0) / 10) * np.ones(14)
            return Reading(time_s=time_s, state=state, capture_s=time_s[:, None] - 0.11)

    class Sine(Ramp):
        def predict(self, request):
            return np.sin(super().predict(request) / 10)

    policy = Sine()
    (trace,) = run_loop(policy, "adaptive", latency(400), believed=profile(), episodes=[0], robot=Sluggish)
    assert policy.requests[-1].hints["conditioning"][0] == pytest.approx([3.4 * DT_S, 0.11], abs=0.002)
    assert 12 <= policy.requests[-1].prefix_length[0] <= 13
    assert score_trace(trace, DT_S)["held_time_s"] == 0
