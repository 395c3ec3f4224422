"""Each delay is measured from outside: from the tick log, or from the images."""

import numpy as np
import pytest
from support import fitted_lag_ms, need_opengl, profile

from delaybench.analysis.logs.roles import is_arm_joint
from delaybench.delays.ahead import Ahead
from delaybench.delays.profile import LAG_FLOOR_MS, load_profile
from delaybench.rig import CAMERAS, DT_S, JOINTS
from delaybench.seeding import EpisodeId
from delaybench.sim.follower import Follower
from delaybench.sim.model import build_model
from delaybench.tasks.definition import load_task
from delaybench.tasks.robot import SimulatedRobot

ROW = np.zeros(1, int)
ARM = [i for i, name in enumerate(JOINTS) if is_arm_joint(name)]
CLEAR_POSE = np.tile([0, 0.7, 0.8, 0.3, 0, 0, 0], 2)  # room to swing without touching anything


def started(delays, **options):
    robot = SimulatedRobot(load_task("Handover"), delays, 1, **options)
    robot.reset([EpisodeId(0, 0)])
    return robot


def follow(delays, offsets):
    """The tick log of the arms under (ticks, 14) offsets from a clear pose."""
    robot = started(delays)
    start = robot.world.joints(ROW)
    for share in np.minimum(np.arange(40) / 20, 1):
        robot.send(ROW, start + share * (CLEAR_POSE - start))
    states = []
    for offset in offsets:
        states.append(robot.read(ROW).state[0] - CLEAR_POSE)
        robot.send(ROW, CLEAR_POSE + offset[None])
    return np.array(states)


def swing(hertz):
    frequencies = hertz * np.linspace(0.7, 1.3, 14)[np.random.default_rng(0).permutation(14)]
    return 0.2 * np.sin(2 * np.pi * frequencies * DT_S * np.arange(200)[:, None]) * np.isin(range(14), ARM)


@pytest.mark.parametrize(
    ("mechanical", "lag_ms", "hertz"),
    [
        ({}, LAG_FLOOR_MS, 0.5),
        ({"lag_ms": 50}, 50, 0.25),
        ({"lag_ms": 50}, 50, 1.0),
        ({"lag_ms": {"mean": 50, "std": 8}}, 50, 0.5),
        ({"lag_ms": {"mean": 67, "std": 8}, "lowpass_share": 0.5}, 67, 0.5),
        ({"lag_ms": {"mean": 67, "std": 5}, "jitter_period_s": 0.3}, 67, 0.5),
        ({"lag_ms": {"low": 100, "high": 140}}, 120, 0.5),
        ({"lag_ms": 250}, 250, 0.5),
        ({"lag_ms": 250, "lowpass_share": 1.0}, 250, 0.4),
    ],
)
def test_the_lag_reads_back_on_every_arm_joint(mechanical, lag_ms, hertz):
    commands = swing(hertz)
    states = follow(profile(mechanical=mechanical), commands)
    tolerance_ms = 5 if isinstance(mechanical.get("lag_ms"), dict) else 3  # seven seconds hold few draws
    assert [fitted_lag_ms(commands[:, j], states[:, j]) for j in ARM] == pytest.approx([lag_ms] * 12, abs=tolerance_ms)


def test_a_step_waits_out_the_dead_time_then_settles_without_chatter():
    states = follow(profile(mechanical={"lag_ms": 235}), np.tile(0.25 * np.isin(range(14), ARM), (30, 1)))[:, ARM]
    assert np.abs(states[:7]).max() < 2e-3
    assert (states[8] > 0.02).all()
    assert np.abs(states[-8:] - 0.25).max() < 2e-3


def test_commands_never_overtake_each_other():
    follower = Follower(build_model(None, {}), profile(mechanical={"lag_ms": {"low": 50, "high": 400}}).mechanical, 1)
    follower.reset(ROW, [EpisodeId(0, 0)], CLEAR_POSE)
    one_more_joint_each_tick = CLEAR_POSE + 0.01 * np.tri(30, 14)
    controls = np.vstack([follower.controls(ROW, ROW + k, a[None])[0] for k, a in enumerate(one_more_joint_each_tick)])
    first_moves = (controls > CLEAR_POSE + 1e-9).argmax(axis=0)
    assert (np.diff(first_moves) >= 0).all()
    assert len(set(np.diff(first_moves))) > 2


def slide(robot, ticks, speed_m_s, start_m):
    """Let the bar float along y at a steady speed, while the arms keep still."""
    world = robot.world
    world.batch.expand("opt.gravity")[:] = 0
    world.qpos[0, 16:], world.qvel[0, 17] = [*start_m, 0.5**0.5, 0, 0, 0.5**0.5], speed_m_s
    hold = world.joints(ROW)
    for _ in range(ticks):
        robot.send(ROW, hold)
        yield


def test_object_poses_are_as_old_as_their_stamps_and_hold_no_velocity():
    robot, ages_ms = started(load_profile("trossen")), []
    for _ in slide(robot, 150, 0.1, [0.2, -0.3, 0.1]):
        (seen,), reading = robot.observe(ROW)["environment_state"], robot.read(ROW)
        ages_ms.append((robot.world.qpos[0, 17] - seen[1]) / 0.1 * 1000)
        assert ages_ms[-1] == pytest.approx(1000 * (reading.time_s - reading.capture_s[:, 0])[0], abs=1e-6)
    assert len(seen) == 7
    assert (min(ages_ms), np.mean(ages_ms), max(ages_ms)) == pytest.approx((5, 17.5, 30), abs=2)


def test_a_frame_that_nobody_looked_at_outlasts_any_run_of_drops():
    robot, ages_s = started(profile(camera={"age_ms": {"low": 5, "high": 60}, "drop_rate": 0.85})), []
    for tick, _ in enumerate(slide(robot, 150, 0.1, [0.2, -0.3, 0.1])):
        if tick % 13 == 12:
            (seen,), reading = robot.observe(ROW)["environment_state"], robot.read(ROW)
            ages_s.append((reading.time_s - reading.capture_s[:, 0])[0])
            assert (robot.world.qpos[0, 17] - seen[1]) / 0.1 == pytest.approx(ages_s[-1], abs=1e-9)
    assert max(ages_s) > 0.3


def test_draws_made_ahead_are_each_rows_own_however_unevenly_rows_advance_and_restart():
    ahead, rng = Ahead(lambda rows, ticks: 1000 * ticks + rows[:, None], (5,)), np.random.default_rng(0)
    ticks = np.zeros(5, int)
    for _ in range(1500):
        rows = np.flatnonzero(rng.random(5) < [1, 0.9, 0.5, 0.1, 0.5])
        np.testing.assert_array_equal(ahead.at(rows, ticks[rows]), 1000 * ticks[rows] + rows)
        ticks[rows] += np.where(rng.random(len(rows)) < 0.01, 100, 1)
        ticks[restarted := np.flatnonzero(rng.random(5) < 0.003)] = 0
        ahead.reset(restarted)


@pytest.mark.parametrize("camera", CAMERAS)
def test_each_cameras_age_shows_in_where_a_moving_object_appears(camera):
    need_opengl()
    ages_ms = dict(zip(CAMERAS, (20, 110, 47, 75), strict=True))

    def places(delays):
        robot, centres = started(delays, obs="pixels", cameras=[camera], image_size=(200, 200)), []
        start_m, speed_m_s = ([-0.02, -0.03, 0.25], -0.6) if "left" in camera else ([-0.02, 0.03, 0.25], 0.6)
        for _ in slide(robot, 11, speed_m_s, start_m if "wrist" in camera else [-0.17, -0.1, 0.12]):
            image = robot.observe(ROW)["pixels"][camera][0].astype(int)
            centres.append(
                np.argwhere(image[..., 2] > image[..., 0] + 40).mean(axis=0) if robot.world.tick[0] > 4 else None
            )
        robot.close()
        return np.array(centres[4:])

    fresh, aged = places(profile()), places(profile(cameras={name: {"age_ms": ms} for name, ms in ages_ms.items()}))
    axis, time_ms = np.ptp(fresh, axis=0).argmax(), np.arange(len(fresh)) * DT_S * 1000
    order = np.argsort(fresh[:, axis])
    shown_ms = np.interp(aged[4:, axis], fresh[order, axis], time_ms[order])
    assert np.mean(time_ms[4:] - shown_ms) == pytest.approx(ages_ms[camera], abs=4)


def test_cameras_are_independent_drop_frames_and_never_go_backwards():
    def stamps(**camera):
        robot = started(profile(camera=camera))
        return np.array([robot.read(ROW).capture_s[0] for _ in slide(robot, 200, 0, [0.2, 0, 0.1])])

    assert (np.diff(stamps(age_ms={"low": 0, "high": 150}), axis=0) >= 0).all()
    assert (np.diff(stamps(age_ms=10, drop_rate=0.3), axis=0) == 0).mean() == pytest.approx(0.3, abs=0.05)
    ages = DT_S * np.arange(200)[:, None] - stamps(age_ms={"low": 5, "high": 30})
    assert np.abs(np.corrcoef(ages.T) - np.eye(4)).max() < 0.25
