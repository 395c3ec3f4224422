import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from support import Still, assert_same_traces, evaluate

from delaybench import config, content, exits
from delaybench.bench import batches as stage
from delaybench.bench import simulated
from delaybench.bench.collect import Collection, collect
from delaybench.bench.evaluation import Evaluation
from delaybench.bench.resolve import resolve
from delaybench.bench.simulated import SimulatedExperiment
from delaybench.bench.storage import locked, trace_files
from delaybench.control.method import as_method
from delaybench.control.splices import Switch
from delaybench.errors import DelaybenchError
from delaybench.tasks import kinematics

SHORT = Evaluation(task="ConveyorPick", policy="ConveyorPick-shifted", method="shifted", episodes=5, time_limit_s=2)
UNGUARDED = """
import os, pathlib, delaybench
from delaybench.control.splices import Switch

class Noting(Switch):
    def reset(self):
        pathlib.Path(f"{os.getpid()}.pid").touch()

rows = delaybench.evaluate("Handover", "Handover-base", Noting, episodes=32, time_limit_s=0.1, workers=2)
print(os.getpid(), len(rows))
"""


def test_an_episode_is_the_same_in_any_batch_on_any_threads():
    ids = SHORT.episode_ids()
    together = SimulatedExperiment(resolve(SHORT), threads=2).run(ids)
    assert_same_traces([together[3], together[1]], SimulatedExperiment(resolve(SHORT)).run([ids[3], ids[1]]))


@pytest.mark.parametrize("forks", [True, False], ids=["processes", "threads"])
@pytest.mark.parametrize("batch", [1, 2], ids=["whole", "cut-up"])
def test_workers_and_resuming_change_nothing(tmp_path, monkeypatch, batch, forks):
    whole = evaluate(SHORT, tmp_path / "whole")
    monkeypatch.setattr(simulated, "BATCH", batch)
    monkeypatch.setattr(stage, "can_fork", lambda: forks)
    monkeypatch.setattr(stage, "LEAST_LANE_EPISODES", 1)
    pooled = evaluate(SHORT, tmp_path / "pooled", workers=2)
    assert pooled.rows == whole.rows
    kept, *_, lost = trace_files(tmp_path / "pooled")
    written_ns = kept.stat().st_mtime_ns
    lost.unlink()
    assert evaluate(SHORT, tmp_path / "pooled").rows == whole.rows
    assert (kept.stat().st_mtime_ns, lost.exists()) == (written_ns, True)


def test_a_script_with_no_main_guard_runs_its_own_part_in_other_processes(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    ran = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, check=True)
    own_pid, episodes = ran.stdout.split()
    pids = {path.stem for path in tmp_path.glob("*.pid")}
    assert (episodes, bool(pids - {own_pid})) == ("32", True)


def test_an_error_in_a_worker_names_the_line_of_the_users_part(tmp_path, monkeypatch):
    class Faulty(Switch):
        def join(self, arrival):
            return 1 / 0

    monkeypatch.setattr(stage, "LEAST_LANE_EPISODES", 1)
    with pytest.raises(ZeroDivisionError) as raised:
        evaluate(replace(SHORT, policy="ConveyorPick-base", method=as_method(Faulty)), tmp_path, workers=2)
    assert f"{__file__}:{Faulty.join.__code__.co_firstlineno + 1}:" in exits._explain(raised.value)[1]


def test_each_name_is_read_once_and_nothing_below_the_edge_reads_one(tmp_path, monkeypatch):
    read, load = [], config.load
    monkeypatch.setattr(config, "load", lambda kind, path: read.append(path.name) or load(kind, path))
    monkeypatch.setattr(stage, "LEAST_LANE_EPISODES", 1)
    resolved = resolve(SHORT)
    assert sorted(read) == ["ConveyorPick.toml", "shifted.toml", "trossen.toml"]
    monkeypatch.setattr(content.Catalogue, "find", None)
    assert len(stage.evaluate(resolved, tmp_path, workers=2).rows) == 5
    assert len(read) == 3


def test_another_runs_folder_is_never_taken_over(tmp_path):
    one = replace(SHORT, episodes=1, time_limit_s=0.2)
    evaluate(one, tmp_path / "checkpoint")
    evaluate(one, tmp_path / "own", policy=Still())
    before = {path: path.read_bytes() for path in tmp_path.rglob("[!.]*") if path.is_file()}
    with pytest.raises(DelaybenchError, match="differs in seed"):
        evaluate(replace(one, seed=1), tmp_path / "checkpoint")
    with pytest.raises(DelaybenchError, match="may have changed"):
        evaluate(one, tmp_path / "own", policy=Still())
    with pytest.raises(DelaybenchError, match="holds other files"):
        evaluate(one, tmp_path)
    with locked(tmp_path / "checkpoint"), pytest.raises(DelaybenchError, match="in use"):
        evaluate(one, tmp_path / "checkpoint")
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("[!.]*") if path.is_file()}


def test_a_shipped_prefix_policy_works_with_no_delay_too(tmp_path):
    undelayed = Evaluation(
        task="Handover", policy="Handover-shifted", method="shifted", delays="none", execution_horizon=15, episodes=4
    )
    assert evaluate(undelayed, tmp_path).summary()["successes"] >= 2  # none, given a prefix of one


def test_a_simulation_that_diverges_fails_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    experiment, ids = SimulatedExperiment(resolve(SHORT)), SHORT.episode_ids(0, 3)
    robot = experiment.robot(3)
    drive = robot.task.drive

    def explode(rows):
        drive(rows)
        if robot.world.tick[1] == 20:
            robot.world.qvel[1] = 1e30

    robot.task.drive = explode
    traces, clean = experiment.run(ids, robot), experiment.run(ids)
    assert (traces[1]["outcome"][0], len(traces[1]["chunk"])) == ("diverged", 21)
    assert "diverged" in traces[1]["error"][0]
    assert_same_traces(traces[::2], clean[::2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"task": "Handover"}, "reads the objects of ConveyorPick"),
        ({"policy": "ConveyorPick-base"}, "'shifted' sends a prefix"),
        ({"task": "Handoverr"}, "Did you mean 'Handover'"),
        ({"execution_horizon": 51}, "give 1 to 50"),
        ({"obs": "pixels"}, "takes state observations"),
        ({"policy": "nowhere:make"}, "No module named 'nowhere'"),
    ],
)
def test_what_cannot_run_is_refused_by_name(change, message):
    with pytest.raises(DelaybenchError, match=message):
        SimulatedExperiment(resolve(replace(SHORT, **change)))


def test_demonstrations_show_a_lagging_follower_and_stamped_frames():
    data = collect(Collection(task="Handover", delays="slow", episodes=2))
    length = data.lengths[0]
    action, state = data.action[:length, :6], data.state[:length, :6]
    assert np.argmin([np.square(state[k:] - action[: length - k]).mean() for k in range(8)]) == 3  # 100 ms
    age_s = np.arange(length)[:, None] / 30 - data.capture_s[:length]
    assert (age_s.min(), age_s.max()) == pytest.approx((0.005, 0.03), abs=0.002)
    assert data.lengths[0] != data.lengths[1]


def test_a_straying_expert_wanders_by_about_that_much_and_still_succeeds():
    flawless, straying = (collect(Collection(task="TrayFill", episodes=6, stray_m=m)) for m in (0, 0.015))
    assert len(straying.lengths) == 6
    over_the_tray = [data.action[np.cumsum(data.lengths) - data.lengths + 84, 7:13] for data in (flawless, straying)]
    off_m = np.subtract(*(kinematics.forward("right", joints.astype(float))[:, 0] for joints in over_the_tray))
    assert 0.005 < np.sqrt(np.square(off_m).mean()) < 0.025


def test_a_long_prefix_is_rounded_alike_in_odd_and_even_rows():
    slow = replace(SHORT, task="Handover", policy="Handover-shifted", delays="slow", time_limit_s=3)
    ids = slow.episode_ids()
    assert_same_traces(SimulatedExperiment(resolve(slow)).run(ids)[1:], SimulatedExperiment(resolve(slow)).run(ids[1:]))
