"""Profiles injected in the simulator come back from its traces."""

import numpy as np
import pytest
from identification.recordings import REAL, as_log, needs_real, recording, waves

from delaybench.analysis.identification.findings import advise, build_profile, identify_log
from delaybench.analysis.logs.reader import read_log
from delaybench.analysis.logs.roles import is_arm_joint
from delaybench.analysis.trace import write_traces
from delaybench.control.method import Method
from delaybench.control.schedules import Schedule
from delaybench.delays.profile import LAG_FLOOR_MS, Profile, load_profile
from delaybench.delays.quantity import mean_ms
from delaybench.delays.replies import SimulatedReplies
from delaybench.experiment.loop import ControlLoop, Setup
from delaybench.rig import DT_S, JOINTS, STAGING_POSE
from delaybench.seeding import EpisodeId
from delaybench.tasks.definition import load_task
from delaybench.tasks.robot import SimulatedRobot

BASE = load_profile("trossen")


class Sway:
    def __init__(self):
        time_s = np.arange(400) * DT_S
        swings = np.column_stack([0.2 * waves(time_s, i) * is_arm_joint(name) for i, name in enumerate(JOINTS)])
        self._commands = STAGING_POSE + swings * np.tanh(time_s[:, None]) ** 2

    def predict(self, request):
        return self._commands[request.step[:, None] + np.arange(50)]


def simulate(profile, folder, episodes=2, ticks=240):
    ids = [EpisodeId(0, index) for index in range(episodes)]
    robot = SimulatedRobot(load_task("Handover"), profile, episodes, obs="joints")
    robot.reset(ids)
    replies = SimulatedReplies(Sway(), ids, profile, DT_S)
    setup = Setup(method=Method(schedule=Schedule(interval_s=3 * DT_S)), horizon=50, dt_s=DT_S)
    traces = ControlLoop(robot, replies, setup, ids, ticks).run()
    write_traces(folder / "trace.parquet", traces)
    return profile_of(read_log(folder / "trace.parquet"))[0]


def profile_of(log):
    return build_profile(identify_log(log), BASE, "")


@pytest.mark.parametrize(("lag_ms", "share"), [(50, 0.5), (67, 0), (200, 0.5), (500, 0), (500, 1)])
def test_injected_delays_come_back(tmp_path, lag_ms, share):
    injected = {
        "inference": {"latency_ms": {"values": [40, 56], "weights": [1, 4]}},
        "mechanical": {"lag_ms": {"mean": lag_ms, "std": 5}, "lowpass_share": share},
        "camera": {"age_ms": {"low": 5, "high": 30}},
        "cameras": {"cam_low": {"age_ms": {"mean": 110, "std": 4}, "drop_rate": 0.2}},
    }
    found = simulate(Profile.model_validate(injected), tmp_path)
    assert found.mechanical.lag_ms == pytest.approx(lag_ms, abs=3)
    assert mean_ms(found.inference.latency_ms) == pytest.approx(52.8, abs=2)
    assert found.inference.cold_start_ms is None
    ages_ms = [mean_ms(found.camera_named(name).age_ms) for name in ("cam_high", "cam_low")]
    assert ages_ms == pytest.approx([17.5, 110], abs=2)
    assert found.camera_named("cam_low").drop_rate == pytest.approx(0.2, abs=0.05)
    if lag_ms == 200:
        assert found.mechanical.lowpass_share == pytest.approx(share, abs=0.15)


def test_a_cold_start_comes_back(tmp_path):
    inference = simulate(load_profile("remote"), tmp_path).inference
    assert (inference.cold_start_ms, inference.cold_calls) == (800, 2)
    assert max(inference.latency_ms.values) < 800


def test_the_twin_of_a_recording_reads_the_same(tmp_path):
    profile, _ = profile_of(as_log(recording(0.07, lowpass_s=0.06, fps=50, noise=1e-4), tmp_path))
    assert profile.provenance["mechanical.lowpass_share"] == "measured"
    assert simulate(profile, tmp_path).mechanical.lag_ms == pytest.approx(profile.mechanical.lag_ms, abs=5)


@needs_real
def test_the_twin_of_a_real_arm_reads_the_same(tmp_path):
    profile, _ = profile_of(read_log(REAL / "koch-screwdriver-v21"))
    assert simulate(profile, tmp_path).mechanical.lag_ms == pytest.approx(profile.mechanical.lag_ms, abs=5)


def test_a_lag_under_the_floor_gives_a_profile_that_can_be_simulated(tmp_path):
    profile, notes = profile_of(as_log(recording(0.012, fps=200), tmp_path))
    profile.require_simulable()
    assert (profile.mechanical.lag_ms, profile.provenance["mechanical.lag_ms"]) == (LAG_FLOOR_MS, "assumed")
    assert "12.0 ms, is less than the simulated rig can have" in notes[0]


def test_d_and_s():
    def advice(latency_ms, horizon=50):
        table = {"inference": {"latency_ms": latency_ms}, "mechanical": {"lag_ms": 67}, "camera": {"age_ms": 18}}
        found = advise(Profile.model_validate(table), DT_S, horizon)
        return found["delay_ticks"], found["execution_horizon"]

    assert advice(71) == (5, 45)  # 156 ms is 4.7 ticks
    assert advice({"values": [50, 490], "weights": [9, 1]}) == (5, 35)  # a slow reply takes 15
    assert advice(300, horizon=16) == (12, None)
