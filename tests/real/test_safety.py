"""What the driver is told, over random limits, poses and faults, on fake arms and a fake clock."""

import itertools
import signal
from contextlib import suppress
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import tomli_w
from real.fake_arms import FakeArms
from typer.testing import CliRunner

from delaybench.cli.app import app
from delaybench.errors import DelaybenchError
from delaybench.real.arm import Arm
from delaybench.real.check import check_rig
from delaybench.real.excitation import record_excitation
from delaybench.real.faults import Stopped
from delaybench.real.park import park_rig
from delaybench.real.rigfile import load_rig
from delaybench.real.robot import RealRobot
from delaybench.real.station import Station
from delaybench.rig import DT_S, IS_ARM, JOINT_HIGH, JOINT_LOW, STAGING_POSE

SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP")
RAISED = {
    "policy": Stopped("policy_error", "the policy died"),
    "camera": Stopped("camera_stalled", "a camera stalled"),
    "crash": ZeroDivisionError(),
}
FAULTS = (*SIGNALS, *RAISED, "lost", "frozen", "jammed", "stall")
ROW = np.zeros(1, int)


def write_rig(folder, low=JOINT_LOW, staging_pose=STAGING_POSE, high=JOINT_HIGH, **motion):
    poses = {"low": low, "staging_pose": staging_pose, "high": high}
    arms = {
        side: {"address": f"127.0.0.{2 + i}", **{key: np.split(pose, 2)[i].tolist() for key, pose in poses.items()}}
        for i, side in enumerate(("left", "right"))
    }
    table = {"version": 2, **arms, "motion": motion, "timeouts": {"arm_silence_s": 2}}
    (folder / "rig.toml").write_text(tomli_w.dumps(table))
    return folder / "rig.toml"


def random_rig(rng, folder):
    """A rig file whose limits mostly exclude the sleep pose, and a pose in which the arms are found."""
    poses = rng.uniform(np.maximum(JOINT_LOW, -0.5), np.minimum(JOINT_HIGH, 0.5), (4, 14))
    low, staging_pose, high = np.sort(poses[:3], axis=0)
    motion = {
        "goal_time_s": float(rng.choice([0, 0.033, 0.1, 0.2])),
        "max_speed_rad_s": rng.uniform(0.5, 6),
        "max_gripper_speed_m_s": rng.uniform(0.02, 0.24),
        "move_speed_rad_s": rng.uniform(0.5, 1.5),
    }
    found = (np.zeros(14), staging_pose, poses[3])[rng.integers(3)]
    return write_rig(folder, low, staging_pose, high, **motion), found


def wander(path, rng):
    """Stage, follow a policy that ignores every limit, and park."""
    with Station(load_rig(path)).connected() as station:
        station.stage()
        robot, wanted = RealRobot(station), station.goal
        for _ in range(30):
            robot.read(ROW)
            wanted = wanted + rng.uniform(-0.3, 0.3, 14)
            robot.send(ROW, wanted[None])


def inject(fault, arms, rng):
    if fault in SIGNALS:
        signal.raise_signal(getattr(signal, fault))
    elif fault in RAISED:
        raise RAISED[fault]
    elif fault == "stall":
        arms.now_s += 5
    else:
        setattr(arms.drivers[rng.integers(2)], fault, True)


def assert_within_limits(arms, path):
    rig = load_rig(path)
    speeds = np.array([rig.motion.max_speed_rad_s] * 6 + [rig.motion.max_gripper_speed_m_s])
    for driver, arm in zip(arms.drivers, rig.arms.values(), strict=True):
        for command, following in itertools.pairwise(driver.told):
            if isinstance(command, str):
                continue
            assert (arm.low <= command.goal).all()
            assert (command.goal <= arm.high).all()
            if following != "idle" or command.goal_time_s:  # a brake's goal is where the arm is
                time_s = command.goal_time_s * 8 / 15 if command.goal_time_s > 0.2 else DT_S
                assert (np.abs(command.goal - command.start) <= speeds * time_s + 1e-9).all()
        assert driver.told[-1:] in ([], ["idle"])


@pytest.mark.parametrize("seed", range(4 * len(FAULTS)))
def test_no_command_leaves_the_limits_and_nothing_moves_after_a_stop(seed, tmp_path, monkeypatch):
    rng, fault = np.random.default_rng(seed), FAULTS[seed % len(FAULTS)]
    path, found = random_rig(rng, tmp_path)
    arms = FakeArms(monkeypatch, found)
    ticks, fault_tick, told_before = itertools.count(), rng.integers(1, 170), []

    def on_sleep():
        if next(ticks) == fault_tick:
            told_before.extend(len(driver.told) for driver in arms.drivers)
            inject(fault, arms, rng)

    arms.on_sleep, stopped = on_sleep, True
    with suppress(Stopped, ZeroDivisionError):
        wander(path, rng) if rng.random() < 0.6 else record_excitation(path, yes=True, duration_s=1)
        stopped = False
    assert_within_limits(arms, path)
    assert all(driver.told.count("position") <= 1 for driver in arms.drivers)  # the brake is never left again
    if told_before and fault not in ("frozen", "jammed", "stall"):  # which take some ticks to show, or do no harm
        assert stopped
        for driver, count in zip(arms.drivers, told_before, strict=True):
            assert len(driver.told) - count <= 2  # the brake's goal and mode

    arms.on_sleep = lambda: None
    for driver in arms.drivers:
        driver.lost = driver.frozen = driver.jammed = False
    before = np.concatenate([driver.positions for driver in arms.drivers])
    park_rig(path, yes=True)
    assert_within_limits(arms, path)
    rig, after = load_rig(path), np.concatenate([driver.positions for driver in arms.drivers])
    low, high = rig.both("low"), rig.both("high")
    if np.abs(before[IS_ARM]).max() > 0.05:
        np.testing.assert_allclose(after[IS_ARM], np.clip(0, low, high)[IS_ARM], atol=0.05)
        np.testing.assert_allclose(np.clip(after, low, high)[~IS_ARM], np.clip(before, low, high)[~IS_ARM], atol=1e-9)
    else:
        np.testing.assert_array_equal(after, before)  # asleep already


@pytest.mark.parametrize(("found", "words"), [(STAGING_POSE, "into its limits"), (np.zeros(14), "the staging pose")])
def test_a_slow_move_gives_up_on_an_arm_that_does_not_follow(tmp_path, monkeypatch, found, words):
    arms, staging_pose = FakeArms(monkeypatch, found), STAGING_POSE + np.eye(14)[0]
    low = np.where(np.arange(14) == 0, 0.9, JOINT_LOW) if found.any() else JOINT_LOW
    arms.drivers[0].jammed = True
    station = Station(load_rig(write_rig(tmp_path, low, staging_pose)))
    with pytest.raises(Stopped, match=f"left_joint_. does not follow the move .*{words}"), station.connected():
        station.stage()
    assert np.abs(arms.drivers[1].positions - found[7:]).max() < 0.3


def test_a_command_is_not_sent_after_the_process_stood_still(tmp_path, monkeypatch):
    arms = FakeArms(monkeypatch, STAGING_POSE)
    with Station(load_rig(write_rig(tmp_path, park=False))).connected() as station:
        station.stage()
        (robot := RealRobot(station)).read(ROW)
        arms.now_s += 2
        with pytest.raises(Stopped, match="stood still"):
            robot.send(ROW, station.goal[None] + 0.01)
    np.testing.assert_allclose(arms.drivers[0].commands[-1].goal, STAGING_POSE[:7])


def test_parking_asks_first_and_needs_no_camera(tmp_path, monkeypatch):
    arms, path = FakeArms(monkeypatch, STAGING_POSE), write_rig(tmp_path)
    path.write_text(path.read_text() + "[cameras.unplugged]\nserial = '000'\n")
    assert "no terminal" in str(CliRunner().invoke(app, ["robot", "park", str(path)]).exception)
    assert not arms.drivers[0].told
    assert CliRunner().invoke(app, ["robot", "park", str(path), "--yes"]).exit_code == 0
    np.testing.assert_allclose(arms.drivers[0].positions, 0, atol=1e-9)


@pytest.mark.parametrize(
    ("cause", "failures", "tries"),
    [("initial joint outputs", 2, 3), ("initial joint outputs", 9, 5), ("a reply", 1, 1)],
)
def test_only_a_missed_first_reading_is_tried_again(tmp_path, monkeypatch, cause, failures, tries):
    left = FakeArms(monkeypatch, STAGING_POSE).drivers[0]
    left.configure = Mock(side_effect=[RuntimeError(f"Failed to receive {cause}")] * failures + [None])
    report = check_rig(load_rig(write_rig(tmp_path)))["arms"]["left"]
    assert (left.configure.call_count, report["ok"]) == (tries, tries > failures)
    assert not left.commands


def test_limits_that_the_controller_excludes_are_refused(tmp_path, monkeypatch):
    arms, pose = FakeArms(monkeypatch, STAGING_POSE), np.where(np.arange(14) == 7, 3.1, STAGING_POSE)
    with pytest.raises(DelaybenchError, match="keeps right_joint_0 within"):
        park_rig(write_rig(tmp_path, np.where(pose == 3.1, pose, JOINT_LOW), pose), yes=True)
    assert not arms.drivers[1].told


@pytest.mark.parametrize(
    ("driver", "firmware", "words"),
    [
        ("1.9.0", "1.9.3", "trossen-arm 1.9.0 is too old"),
        ("1.9.3", "1.9.2", "firmware 1.9.2 can hang"),
        ("1.9.3", "1.9.3", "driver 1.9.3, firmware 1.9.3"),
        ("1.10.0", "1.10.0", "driver 1.10.0, firmware 1.10.0"),
    ],
)
def test_versions_that_can_hang_fail_the_check(tmp_path, monkeypatch, driver, firmware, words):
    left = FakeArms(monkeypatch, STAGING_POSE).drivers[0]
    left.driver_version, left.firmware = driver, firmware
    monkeypatch.setattr(Arm, "_position_gains", lambda _: None)
    rig = load_rig(write_rig(tmp_path))
    physical = rig.left.model_copy(update={"address": SimpleNamespace(is_loopback=False)})
    report = check_rig(rig.model_copy(update={"left": physical}))
    assert words in report["arms"]["left"]["summary"]
    assert report["ok"] == words.startswith("driver")
