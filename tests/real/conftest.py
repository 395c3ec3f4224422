from pathlib import Path

import pytest

from delaybench.bench.evaluation import Evaluation

# Quick moves, and watchdogs that outwait a simulated controller on a busy machine.
QUICK = {
    "cameras": ["cam_high"],
    "arms": {"staging_pose": [0, 0.1, 0.1, 0, 0, 0, 0]},
    "motion": {"move_speed_rad_s": 1.5, "max_speed_rad_s": 3, "max_gripper_speed_m_s": 0.2},
    "timeouts": {"arm_silence_s": 1.5, "camera_silence_s": 1.5, "loop_stall_s": 10, "reply_s": 30},
}


@pytest.fixture(scope="module")
def running_rig(tmp_path_factory):
    for module in ("trossen_arm", "trossen_arm_sim", "pyrealsense2"):
        pytest.importorskip(module, exc_type=ImportError)
    from delaybench.real.rehearsal.rig import simulated_rig

    with simulated_rig(tmp_path_factory.mktemp("rig"), image_size=(48, 64), **QUICK) as rig:
        yield rig


@pytest.fixture
def configure(running_rig):
    """Rewrites the rig file with some keys changed."""

    def configure(**changes):
        merged = {k: QUICK[k] | v if isinstance(v, dict) else v for k, v in changes.items()}
        running_rig.configure(**QUICK | merged)

    return configure


@pytest.fixture
def rig(running_rig, configure, monkeypatch):
    configure()
    monkeypatch.chdir(Path(__file__).parent)  # where `rig_policies` is found
    return running_rig


@pytest.fixture
def evaluation():
    def evaluation(policy="Ramp", **changes):
        settings = {"task": "Fold towel", "episodes": 1, "time_limit_s": 0.3} | changes
        return Evaluation(policy=f"rig_policies:{policy}", **settings)

    return evaluation
