"""`identify --robot`, on simulated controllers and a recorded camera on loopback."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from delaybench.analysis.logs.reader import read_log
from delaybench.analysis.trace import read_traces
from delaybench.cli.app import app
from delaybench.delays.profile import load_profile
from delaybench.real.faults import ARM_LOST, Stopped

SETTINGS = {
    "cameras": ["cam_high"],
    "arms": {"staging_pose": [0, 0.2, 0.2, 0, 0, 0, 0]},
    "motion": {"move_speed_rad_s": 1.5},
    "timeouts": {"arm_silence_s": 0.8, "camera_silence_s": 0.8, "loop_stall_s": 10},  # for a busy machine
}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    for module in ("trossen_arm", "trossen_arm_sim", "pyrealsense2"):
        pytest.importorskip(module, exc_type=ImportError)
    from delaybench.real.rehearsal.rig import simulated_rig

    with simulated_rig(tmp_path_factory.mktemp("rig"), image_size=(48, 64), **SETTINGS) as running:
        yield running.path


def identify(*arguments):
    return json.loads(
        CliRunner().invoke(app, ["identify", "--json", *map(str, arguments)], catch_exceptions=False).stdout
    )


class Still:
    def predict(self, request):
        assert list(request.observation["pixels"]) == ["cam_high"]
        return request.prefix


def test_measures_all_three_delays(rig, tmp_path, monkeypatch):
    monkeypatch.setattr("delaybench.bench.policies.load_policy", lambda *_, **__: Still())
    result = identify("--robot", rig, "--yes", "--duration", 4, "--policy", "still", "--out", tmp_path)
    log = read_log(tmp_path / "recording.parquet")
    time_s, action, state = (log.columns[name] for name in ("timestamp", "action.left_joint_0", "state.left_joint_0"))
    lags_ms = np.arange(400)
    fits = [np.corrcoef(np.interp(time_s - lag_ms / 1000, time_s, action), state)[0, 1] for lag_ms in lags_ms]
    assert result["joints"]["left_joint_0"]["lag_ms"] == pytest.approx(lags_ms[np.argmax(fits)], abs=10)
    assert result["joints"]["left_gripper"]["status"] == "idle"
    assert None not in (result["lag_ms"], result["latency_ms"], result["cameras"]["cam_high"]["p50_ms"])
    assert not any("policy" in note for note in result["notes"])
    assert list(load_profile(tmp_path / "profile.toml", simulated=True).cameras) == ["cam_high"]


def test_cameras_alone(rig, tmp_path):
    result = identify("--robot", rig, "--cameras-only", "--duration", 1.5, "--out", tmp_path)
    assert result["lag_ms"] is None
    assert result["cameras"]["cam_high"]["age_ms"] >= 0


def test_what_was_recorded_before_a_fault_is_kept(tmp_path, monkeypatch):
    def stop(rig_path, *, yes):
        stopped = Stopped(ARM_LOST, "an arm fell silent")
        stopped.trace = {"episode": np.zeros(3, int), "timestamp": np.arange(3) / 30}
        raise stopped

    monkeypatch.setattr("delaybench.real.excitation.describe_rig", lambda rig_path: {})
    monkeypatch.setattr("delaybench.real.excitation.record_excitation", stop)
    with pytest.raises(Stopped):
        identify("--robot", tmp_path / "rig.toml", "--out", tmp_path)
    assert len(read_traces(tmp_path / "recording.parquet")[0]["timestamp"]) == 3
    assert not (tmp_path / "profile.toml").exists()
