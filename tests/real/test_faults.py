"""Every fault, injected under the real driver. What the arms were told is read from the controllers."""

import signal
import time

import numpy as np
import pytest

from delaybench.analysis.trace import read_traces
from delaybench.bench import storage
from delaybench.real.evaluate import evaluate_on_rig, single_series
from delaybench.real.faults import Stopped
from delaybench.real.rehearsal.drills import Nobody, run_drill
from delaybench.real.rigfile import load_rig
from delaybench.real.station import Station


def saved(folder):
    (trace,) = read_traces(storage.trace_path(folder, 0))
    return trace


def goals(rig, side, since_s):
    return np.array([entry["goal"] for entry in rig.controllers[side].journal(since_s) if entry["goal"]])


@pytest.mark.parametrize(
    ("fault", "cause", "words", "parks"),
    [
        ("frozen-controller", "arm_frozen", "left arm", False),
        ("killed-controller", "arm_lost", "left arm", False),
        ("controller-error", "arm_lost", "overheated", False),
        ("stalled-camera", "camera_stalled", "cam_high", True),
        ("dead-policy", "policy_error", "died", True),
        ("silent-policy", "policy_error", "silent", True),
        ("ctrl-c", "interrupted", "Ctrl-C", True),
        ("sigterm", "interrupted", "SIGTERM", True),
    ],
)
def test_a_fault_stops_the_arms_and_is_named(rig, configure, tmp_path, fault, cause, words, parks):
    shorter = {"silent-policy": {"reply_s": 1.5}, "frozen-controller": {"connect_s": 1}}
    configure(timeouts=shorter.get(fault, {}))
    start_s = time.monotonic()
    outcome = run_drill(fault, rig, tmp_path)
    trace = saved(tmp_path)
    assert (outcome.cause, trace["outcome"][0]) == (cause, cause)
    assert words in outcome.message
    assert words in trace["error"][0]
    assert 10 <= len(trace["chunk"]) < 300
    assert not (tmp_path / storage.EPISODES).exists()
    assert outcome.stop_ms is not None  # the brake came before any parking
    assert outcome.moved_again == parks
    assert rig.controllers["right"].journal()[-1]["braked"]
    assert (np.abs(goals(rig, "right", start_s)[-1]).max() < 0.06) == parks


def test_nan_never_reaches_an_arm_and_counts_against_the_policy(rig, evaluation, tmp_path):
    start_s, wanted = time.monotonic(), evaluation("NaNLater", time_limit_s=20, execution_horizon=5)
    with pytest.raises(Stopped, match="NaN"):
        evaluate_on_rig(wanted, rig.path, tmp_path, yes=True)
    assert np.isfinite(goals(rig, "left", start_s)).all()
    start_s = time.monotonic()
    (row,) = evaluate_on_rig(wanted, rig.path, tmp_path, yes=True).rows  # it is not run again
    assert (row["success"], row["outcome"]) == (False, "policy_error")
    assert not len(goals(rig, "left", start_s))


def test_a_second_ctrl_c_interrupts_parking(rig, configure):
    configure(motion={"move_speed_rad_s": 0.2})
    start_s, station = time.monotonic(), Station(load_rig(rig.path))
    command, handler = station.command, signal.getsignal(signal.SIGINT)

    def interrupt_half_way(goal):
        if goal[1] < 0.05:
            signal.raise_signal(signal.SIGINT)
        command(goal)

    with pytest.raises(Stopped, match="Ctrl-C"), station.connected():  # noqa: PT012
        station.stage()
        station.command = interrupt_half_way
        signal.raise_signal(signal.SIGINT)
        station.hold()
    for side in ("left", "right"):
        assert 0.03 < goals(rig, side, start_s)[-1][1] < 0.1
        assert rig.controllers[side].journal()[-1]["braked"]
    assert signal.getsignal(signal.SIGINT) is handler


def stall(_):
    time.sleep(2.2)


def crash(_):
    raise ZeroDivisionError


@pytest.mark.parametrize(
    ("trouble", "error", "cause"), [(stall, Stopped, "loop_stalled"), (crash, ZeroDivisionError, "crashed")]
)
def test_trouble_in_the_control_process_brakes_and_does_not_park(
    rig, configure, evaluation, tmp_path, trouble, error, cause
):
    configure(timeouts={"loop_stall_s": 2})
    start_s, operator = time.monotonic(), Nobody(lambda tick: tick == 3 and trouble(tick))
    with pytest.raises(error):
        single_series(evaluation(), rig.path, tmp_path, operator).run()
    assert saved(tmp_path)["outcome"][0] == cause
    assert rig.controllers["left"].journal()[-1]["braked"]
    assert goals(rig, "left", start_s)[-1][1] > 0.05


def test_a_slow_move_gives_up_on_an_arm_that_does_not_follow(rig, configure, monkeypatch):
    configure(arms={"staging_pose": [1.5, 0.1, 0.1, 0, 0, 0, 0]})
    monkeypatch.setattr("delaybench.real.station._BLOCKED_TICKS", 20)
    start_s, station = time.monotonic(), Station(load_rig(rig.path))
    monkeypatch.setattr(station.arms["left"], "command", lambda *_: None)
    with pytest.raises(Stopped, match="left_joint_0 does not follow"), station.connected():
        station.stage()
    assert goals(rig, "right", start_s)[:, 0].max() < 0.5
