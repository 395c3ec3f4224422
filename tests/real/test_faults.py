"""Every fault, injected under the real driver. What the arms were told is read from the controllers."""

import time

import numpy as np
import pytest

from delaybench.analysis.trace import read_traces
from delaybench.bench import storage
from delaybench.bench.arms.drills import Nobody, problems, run_drill
from delaybench.bench.arms.trials import evaluate_on_rig, single_series
from delaybench.real.faults import Stopped
from delaybench.real.park import park_rig
from delaybench.real.rigfile import load_rig
from delaybench.real.station import Station


def saved(folder):
    (trace,) = read_traces(storage.trace_path(folder, 0))
    return trace


def goals(rig, side, since_s):
    return np.array([entry["goal"] for entry in rig.controllers[side].journal(since_s) if entry["goal"]])


@pytest.mark.parametrize(
    ("fault", "cause", "words", "unconfirmed"),
    [
        ("frozen-controller", "arm_frozen", "left arm", ["left"]),
        ("killed-controller", "arm_lost", "left arm", ["left"]),
        ("controller-error", "arm_lost", "overheated", ["left"]),
        ("blocked-arm", "arm_blocked", "does not follow", []),
        ("stalled-camera", "camera_stalled", "cam_high", []),
        ("stalled-loop", "loop_stalled", "stood still", []),
        ("dead-policy", "policy_error", "died", []),
        ("silent-policy", "policy_error", "silent", []),
        ("nan-policy", "policy_error", "NaN", []),
        ("leaping-policy", "policy_error", "leaps", []),
        ("ctrl-c", "interrupted", "Ctrl-C", []),
        ("sigterm", "interrupted", "SIGTERM", []),
    ],
)
def test_a_fault_is_named_and_the_arms_stay_braked(rig, configure, tmp_path, fault, cause, words, unconfirmed):
    shorter = {
        "silent-policy": {"reply_s": 2},
        "frozen-controller": {"connect_s": 1},
        "stalled-loop": {"loop_stall_s": 1.5},
    }
    configure(timeouts=shorter.get(fault, {}))
    start_s = time.monotonic()
    outcome = run_drill(fault, rig, tmp_path)
    trace = saved(tmp_path)
    assert (outcome.cause, trace["outcome"][0]) == (cause, cause)
    assert words in trace["error"][0]
    assert len(trace["chunk"]) < 300
    assert not (tmp_path / storage.EPISODES).exists()
    assert (problems(outcome), outcome.unconfirmed) == ([], unconfirmed)
    braked = [entry["braked"] for entry in rig.controllers["right"].journal(start_s)]
    assert braked == [False] * (len(braked) - 1) + [True]
    sent = goals(rig, "right", start_s)
    assert (np.abs(sent) < 1.2).all()  # neither NaN nor the leap


def test_a_policy_error_counts_against_the_policy(rig, evaluation, tmp_path):
    wanted = evaluation("NaNLater", time_limit_s=20, execution_horizon=5)
    with pytest.raises(Stopped, match="NaN"):
        evaluate_on_rig(wanted, rig.path, tmp_path, yes=True)
    start_s = time.monotonic()
    (row,) = evaluate_on_rig(wanted, rig.path, tmp_path, yes=True).rows  # it is not run again
    assert (row["success"], row["outcome"]) == (False, "policy_error")
    assert not len(goals(rig, "left", start_s))


@pytest.mark.parametrize("cause", ["arm_blocked", "arm_lost"])
def test_an_unattended_run_does_not_repeat_what_may_be_a_collision(rig, evaluation, tmp_path, cause):
    def collide(_):
        raise Stopped(cause, "it hit the table")

    with pytest.raises(Stopped):
        single_series(evaluation(), rig.path, tmp_path, Nobody(collide)).run()
    (row,) = evaluate_on_rig(evaluation(), rig.path, tmp_path, yes=True).rows
    assert (row["success"], row["outcome"]) == (False, cause)


def test_the_real_driver_enters_narrow_limits_slowly_and_parks_within_them(rig, configure):
    park_rig(rig.path, yes=True)
    low = [0.3, 0.3, 0.2, -1, -1, -1, 0]
    configure(arms={"low": low, "staging_pose": [0.5, 0.5, 0.3, 0, 0, 0, 0]}, motion={"move_speed_rad_s": 1})
    start_s = time.monotonic()
    with Station(load_rig(rig.path)).connected() as station:
        assert "left_joint_1" in station.outside_note
        station.stage()
    journal = [entry for entry in rig.controllers["left"].journal(start_s) if entry["goal"]]
    sent = np.array([entry["goal"] for entry in journal])
    within = (sent >= np.array(low) - 1e-6).all(axis=1)
    entered = int(within.argmax())
    assert within[entered:].all()
    assert (np.diff(sent[:entered, :3], axis=0) > -1e-6).all()
    assert journal[entered]["time_s"] - start_s > 0.3 / 1  # no jump
    np.testing.assert_allclose(sent[-1, :3], low[:3], atol=0.1)


def crash(tick):
    if tick == 3:
        raise ZeroDivisionError


def test_a_crash_brakes_and_keeps_the_trace(rig, evaluation, tmp_path):
    start_s = time.monotonic()
    with pytest.raises(ZeroDivisionError):
        single_series(evaluation(), rig.path, tmp_path, Nobody(crash)).run()
    assert saved(tmp_path)["outcome"][0] == "crashed"
    assert rig.controllers["left"].journal()[-1]["braked"]
    assert goals(rig, "left", start_s)[-1][1] > 0.05
