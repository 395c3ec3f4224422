"""Injects profiles into the simulator, and prints what `identify` reads back from the traces.

python benchmarks/identify_accuracy.py [RECORDING ...]

Each recording is also identified, simulated as a twin, and identified again.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from delaybench.analysis.identification.findings import Findings, build_profile, identify_log
from delaybench.analysis.logs.reader import read_log
from delaybench.analysis.logs.roles import is_arm_joint
from delaybench.analysis.trace import write_traces
from delaybench.control.method import Method
from delaybench.control.policy import HORIZON, Request
from delaybench.control.schedules import Schedule
from delaybench.delays.profile import Profile, load_profile
from delaybench.delays.quantity import mean_ms
from delaybench.delays.replies import SimulatedReplies
from delaybench.experiment.loop import ControlLoop, Setup
from delaybench.rig import DT_S, JOINTS, STAGING_POSE
from delaybench.seeding import EpisodeId
from delaybench.tasks.definition import load_task
from delaybench.tasks.robot import SimulatedRobot


class Sway:
    """Swings the arm joints in free space, at the pace of manipulation."""

    def predict(self, request: Request) -> np.ndarray:
        time_s = (request.step[:, None] + np.arange(HORIZON))[..., None] * DT_S
        joint = np.arange(len(JOINTS))
        waves = 0.12 * np.sin((1.6 + 0.1 * joint) * time_s + joint) + 0.04 * np.sin(5.3 * time_s + 2 * joint)
        return STAGING_POSE + waves * np.tanh(time_s) ** 2 * [is_arm_joint(name) for name in JOINTS]


def simulate(profile: Profile, path: Path, episodes: int = 4, ticks: int = 300) -> Findings:
    ids = [EpisodeId(0, index, "validation") for index in range(episodes)]
    robot = SimulatedRobot(load_task("Handover"), profile, episodes, obs="joints")
    robot.reset(ids)
    replies = SimulatedReplies(Sway(), ids, profile, DT_S)
    setup = Setup(method=Method(schedule=Schedule(interval_s=5 * DT_S)), horizon=50, dt_s=DT_S)
    write_traces(path, ControlLoop(robot, replies, setup, ids, ticks).run())
    return identify_log(read_log(path))


def main(recordings: list[str], scratch: Path) -> None:
    base = load_profile("trossen")
    print("injected lag  share   read lag  worst joint  share   latency error  camera error")
    for lag_ms in (50, 67, 100, 150, 250, 500):
        for share in (0.0, 0.5, 1.0):
            mechanical = {"lag_ms": {"mean": lag_ms, "std": 5}, "lowpass_share": share}
            found = simulate(Profile.model_validate(base.as_table() | {"mechanical": mechanical}), scratch)
            result, read = found.as_json(), build_profile(found, base, "")[0]
            lags = [joint.lag_ms for joint in found.mechanical.joints.values() if joint.lag_ms is not None]
            is_measured = read.provenance["mechanical.lowpass_share"] == "measured"
            print(
                f"{lag_ms:12}{share:7}{result['lag_ms']:11.1f}{max(lags, key=lambda x: abs(x - lag_ms)):13.1f}"
                f"{read.mechanical.lowpass_share if is_measured else '-':>7}"
                f"{mean_ms(read.inference.latency_ms) - mean_ms(base.inference.latency_ms):16.2f}"
                f"{mean_ms(read.camera.age_ms) - mean_ms(base.camera.age_ms):14.2f}"
            )
    for recording in recordings:
        first = identify_log(read_log(Path(recording)))
        again = simulate(build_profile(first, base, "")[0], scratch).mechanical
        print(f"{recording}: {first.mechanical.lag_ms} ms; its twin {again.lag_ms} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1:], Path(folder) / "trace.parquet")
