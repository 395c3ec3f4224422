"""What the runtime refuses to follow, and the real policies that it must not refuse."""

import json
import threading
from unittest.mock import Mock

import numpy as np
import pytest

from delaybench import DelaybenchError, PolicyError, Runtime

FRANKA = np.array([0, -0.6, 0, -2.5, 0, 1.9, 0, 0])
ARM = np.array([0.02, -0.96, 1.16, 0, -0.3, 0])
UNITS = {"radians": (1, 0), "degrees": (57.3, 0), "percent": (55, 0), "millimetres": (200, 0), "ticks": (652, 2048)}


def staying(pose, rows=20):
    return lambda _: np.tile(pose, (rows, 1))


def drive(runtime, state, ticks, commands=None):
    commands = [] if commands is None else commands
    for tick in range(ticks):
        commands.append(state := runtime.step(tick, state))
    return np.array(commands)


@pytest.mark.parametrize(
    "options", [{}, {"latency_ms": 150}, {"lockstep": True}, {"max_speed": 1}, {"method": "naive"}]
)
@pytest.mark.parametrize(
    ("pose", "action"),
    [
        (FRANKA, np.zeros(8)),
        (FRANKA, [0.1, -0.3, 0, -0.8, 0.1, 0.5, 0, 1]),
        ([0.4, 0, 0.3, 3.1, 0, 0, 0.04], [0.01, 0, 0, 0, 0, 0, -1]),
        ([0.15, 0.05, 0.12, 1], [0.005, 0, 0, 1]),
        ([2048] * 6, [0] * 6),
        ([3, -8, 6, 0, 0, 0], [0] * 6),
    ],
)
def test_a_policy_of_velocities_or_deltas_is_never_sent_the_pose(pose, action, options):
    with Runtime(staying(action), 15, **options) as runtime:
        for _ in range(2):
            with pytest.raises(PolicyError, match=r'not positions.*far from.*actions="positions" and a max_speed'):
                runtime.step(None, pose)
        runtime.reset()
        with pytest.raises(PolicyError, match="not positions"):
            runtime.step(None, pose)


def test_at_a_pose_of_zero_only_the_chunks_travel_shows_that_one_degree_is_near():
    with Runtime(staying([1.0, 0, 0]), 30, latency_ms=0) as runtime, pytest.raises(PolicyError):
        runtime.step(None, np.zeros(3))
    with Runtime(lambda _: np.outer(np.arange(1, 31), [1, 0, 0]), 30, latency_ms=0, method="naive") as runtime:
        assert runtime.step(None, np.zeros(3)).tolist() == [1, 0, 0]


def test_a_start_at_zero_proves_nothing_for_the_next_episode():
    with Runtime(staying(np.zeros(8)), 15, latency_ms=150) as runtime:
        runtime.step(None, np.zeros(8))
        runtime.reset()
        with pytest.raises(PolicyError, match="not positions"):
            runtime.step(None, FRANKA)


def test_a_channel_named_as_a_velocity_is_refused_though_it_starts_at_rest():
    state = {"arm": ARM, "base_velocity": np.zeros(2)}
    runtime = Runtime(staying(np.r_[ARM, 0, 0]), 30, actions="positions")
    with runtime, pytest.raises(DelaybenchError, match="'base_velocity_0'"):
        runtime.step(None, state)
    with Runtime(staying(np.r_[ARM, 0, 0]), 30, joints="abcdefxy") as runtime:
        assert runtime.step(None, state).keys() == state.keys()


def test_a_velocity_that_matches_the_last_command_after_a_pause_is_no_position(clock):
    state = np.zeros(2)
    with Runtime(lambda tick: np.full((20, 2), min(tick / 30, 0.4)), 30) as runtime:
        for tick in range(120):
            state = state + clock.step(runtime, tick / 30, tick, state) / 30
        with pytest.raises(PolicyError, match="not positions"):
            clock.step(runtime, 9, 120, state)


def test_a_first_step_that_was_interrupted_waits_again(monkeypatch):
    with Runtime(staying(np.zeros(8)), 15, latency_ms=150) as runtime:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            patch.setattr(runtime._worker, "wait", Mock(side_effect=KeyboardInterrupt))
            runtime.step(None, FRANKA)
        with pytest.raises(PolicyError, match="not positions"):
            runtime.step(None, FRANKA)


@pytest.mark.parametrize("key", ["gripper_pose", "gripper_position", "gripper_roll"])
def test_a_pose_that_is_named_after_the_gripper_is_checked(key):
    with Runtime(staying(np.zeros(6)), 30) as runtime, pytest.raises(PolicyError, match="not positions"):
        runtime.step(None, {key: ARM})


@pytest.mark.parametrize("last", ["wrist_3", "gripper_roll"])
def test_a_last_joint_whose_name_is_no_grippers_may_not_start_anywhere(last):
    runtime = Runtime(staying(ARM + 3 * np.eye(6)[5]), 30, joints=[*"abcde", last])
    with runtime, pytest.raises(PolicyError, match=f"'{last}' is at 0"):
        runtime.step(None, ARM)


def test_a_far_start_needs_a_speed_for_every_joint():
    runtime = Runtime(staying([1, 1]), 30, latency_ms=0, actions="positions", max_speed=[1, np.inf])
    with runtime, pytest.raises(PolicyError, match="channel 1 has none"):
        runtime.step(None, [0, 0])


def test_the_first_step_gives_up_on_a_policy_that_hangs():
    release = threading.Event()
    with Runtime(lambda again: ARM[None] if again else release.wait(10), 30, timeout_s=0.3) as runtime:
        with pytest.raises(PolicyError, match="hangs"):
            runtime.step(0, ARM)
        runtime.reset()
        with pytest.raises(PolicyError, match="still hangs"):  # and is not called a second time meanwhile
            runtime.step(1, ARM)
        release.set()
        runtime.reset()
        np.testing.assert_allclose(runtime.step(1, ARM), ARM)


def test_the_wait_for_the_first_chunk_is_no_pause(clock, caplog):
    def policy(_):
        clock.now_s += 20 * (clock.now_s == 100)
        return ARM + np.arange(30)[:, None] / 100

    with Runtime(policy, 30, method="naive") as runtime:
        commands = [clock.step(runtime, time_s, None, ARM) for time_s in (0, *(20 + np.arange(1, 4) / 30))]
    np.testing.assert_allclose(np.array(commands) - ARM, np.tile([[0], [0], [0.01], [0.02]], 6), atol=0.005)
    assert not caplog.records


def test_the_log_keeps_a_chunk_that_was_refused(tmp_path):
    with Runtime(staying(np.zeros(8)), 15, log=tmp_path / "log.jsonl") as runtime, pytest.raises(PolicyError):
        runtime.step(None, FRANKA)
    assert [json.loads(line)["type"] for line in runtime.log_path.read_text().splitlines()] == ["header", "chunk"]


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("arms", [1, 2])
@pytest.mark.parametrize("travel", [0.04, 1, 255])
def test_a_policy_that_starts_a_little_off_with_its_gripper_anywhere_is_followed(unit, arms, travel):
    (scale, zero), rng = UNITS[unit], np.random.default_rng(arms)
    for _ in range(10):
        pose = np.tile(np.r_[zero + scale * ARM, rng.uniform(0, travel)], arms)
        first = np.tile(np.r_[zero + scale * (ARM + rng.uniform(-0.05, 0.05, 6)), rng.uniform(0, travel)], arms)
        with Runtime(staying(first), 30, latency_ms=0, method="naive") as runtime:
            np.testing.assert_array_equal(runtime.step(None, pose), first)


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("options", [{}, {"actions": "positions"}, {"max_speed": 1000}])
@pytest.mark.parametrize("joint", [0, 2, 5])
def test_a_far_start_needs_both_the_actions_and_a_speed(unit, options, joint):
    scale, zero = UNITS[unit]
    pose, commands = zero + scale * ARM, []
    runtime = Runtime(staying(pose + 0.4 * scale * np.eye(6)[joint]), 30, latency_ms=100, grippers=[], **options)
    with runtime, pytest.raises(PolicyError, match=f"channel {joint} is at"):
        drive(runtime, pose, 30, commands)
    assert all((command == pose).all() for command in commands)


@pytest.mark.parametrize(("rate_hz", "rows", "latency_ms"), [(100, 50, 30), (30, 16, 30), (50, 25, 50), (10, 16, 250)])
@pytest.mark.parametrize("method", ["smooth", "naive"])
def test_a_far_start_is_approached_in_a_straight_line_with_no_overshoot(rate_hz, rows, latency_ms, method):
    goal, options = np.array([1, -0.5, 1]), {"actions": "positions", "max_speed": [0.6, 3, np.inf], "grippers": [2]}
    with Runtime(staying(goal, rows), rate_hz, latency_ms=latency_ms, method=method, **options) as runtime:
        commands = drive(runtime, np.zeros(3), 5 * rate_hz)
    speed = np.diff(commands[:, 0]) * rate_hz
    assert -1e-9 < speed.min() < speed.max() <= 0.6
    assert np.abs(np.diff(speed)).max() * rate_hz < 0.7
    np.testing.assert_allclose(commands[:, 1], -0.5 * commands[:, 0], atol=1e-9)
    np.testing.assert_allclose(commands[-1], goal)
    assert not commands[commands[:, 0] < 0.999, 2].any()  # the gripper waits for the arm


def test_a_far_start_goes_the_short_way_round_an_angle_that_wraps():
    options = {"actions": "positions", "max_speed": 60, "wrapping": {0: 360}, "low": -180, "high": 180}
    with Runtime(staying([-150.0]), 30, latency_ms=100, **options) as runtime:
        commands = drive(runtime, np.array([160.0]), 90)[:, 0]
    assert np.abs(commands).min() == pytest.approx(150)
    assert commands[-1] == pytest.approx(-150)


@pytest.mark.parametrize("method", ["smooth", "naive"])
@pytest.mark.parametrize("options", [{}, {"low": -3, "high": 3, "max_speed": 3}])
@pytest.mark.parametrize("wrong", [np.s_[:], np.s_[7, 2], np.s_[-1]])
@pytest.mark.parametrize("size", [1e9, -300])
def test_a_later_chunk_that_leaps_absurdly_far_is_a_fault(method, options, wrong, size):
    def policy(tick):
        chunk = ARM + (tick + np.arange(20))[:, None] / 300
        chunk[wrong] += size * (tick > 30)
        return chunk

    commands = []
    runtime = Runtime(policy, 30, latency_ms=100, method=method, **options)
    with runtime, pytest.raises(PolicyError, match="leap from"):
        drive(runtime, ARM, 150, commands)
    assert np.abs(commands - ARM).max() < 0.3


@pytest.mark.parametrize("place", [(5, 2), (5, -1)])
def test_a_first_chunk_may_not_leap_either_and_nor_may_a_gripper(place):
    chunk = np.tile(FRANKA, (20, 1))
    chunk[place] = 1e4
    with Runtime(lambda _: chunk, 30) as runtime, pytest.raises(PolicyError, match="leap from"):
        runtime.step(None, FRANKA)


def test_a_policy_that_diverges_does_not_take_the_bound_along():
    calls, commands = iter(range(99)), []
    runtime = Runtime(lambda _: np.full((20, 2), 10.0 ** next(calls)), 30, latency_ms=0, method="naive")
    with runtime, pytest.raises(PolicyError, match="leap from"):
        drive(runtime, np.ones(2), 300, commands)
    assert np.max(commands) <= 100


def test_a_robot_that_starts_at_zero_may_come_to_make_long_steps():
    def policy(tick):
        return np.minimum(tick + np.arange(20.0), 150)[:, None] * 3 + 200 * (tick > 200)

    with Runtime(policy, 30, latency_ms=0, method="naive") as runtime:
        assert drive(runtime, np.zeros(1), 240)[-1] == 650


def test_the_cut_of_an_angle_is_no_leap():
    with Runtime(lambda tick: [[4090 if tick else 100]] * 20, 30, latency_ms=0, wrapping={0: 4096}) as runtime:
        assert drive(runtime, [100], 90)[-1] == pytest.approx(4090, abs=0.1)


def test_a_relative_channel_may_go_far_without_a_leap():
    with Runtime(lambda _: np.arange(20)[:, None] / 2, 30, latency_ms=0, relative=[0]) as runtime:
        assert drive(runtime, [0], 400)[-1] > 100


def test_a_far_start_is_gentle_under_a_high_speed_limit_too():
    with Runtime(staying([1.0]), 30, latency_ms=0, actions="positions", max_speed=100) as runtime:
        assert np.diff(drive(runtime, [0], 30)[:, 0]).max() < 0.13


@pytest.mark.parametrize(
    ("levels", "options"), [((0, 360), {"grippers": [0]}), ((100, 460), {}), ((0, 360, 720), {}), ((0, 330), {})]
)
def test_other_long_steps_are_not_taken_for_a_wrap(levels, options):
    def policy(tick):
        return np.take(levels, (tick + np.arange(40)) // 15, mode="clip")[:, None] * [1.0, 0] + [0, 400]

    with Runtime(policy, 30, latency_ms=0, method="naive", **options) as runtime:
        assert drive(runtime, policy(0)[0], 20)[-1, 0] == levels[1]


def test_a_leap_that_the_limits_allow_for_is_followed():
    def policy(tick):
        return np.full((20, 2), 500.0 * (tick > 0))

    with Runtime(policy, 30, latency_ms=0, method="naive", high=512) as runtime:
        assert drive(runtime, np.zeros(2), 40)[-1].tolist() == [500, 500]


@pytest.mark.parametrize(("turn", "low"), [(2 * np.pi, -0.5), (2 * np.pi, 0), (360, -0.5), (360, 0), (4096, 0)])
@pytest.mark.parametrize("chunks_wrap", [True, False])
@pytest.mark.parametrize("rate_hz", [10, 50])
def test_an_angle_that_wraps_undeclared_is_refused_before_it_goes_the_long_way(turn, low, chunks_wrap, rate_hz):
    def wrapped(angle):
        return (angle - low * turn) % turn + low * turn

    def policy(state):
        chunk = state + np.arange(1, 17)[:, None] * [0.15 * turn / rate_hz, 0]
        return wrapped(chunk) if chunks_wrap else chunk

    commands = [np.array([low + 0.7, low + 0.5]) * turn]
    runtime = Runtime(policy, rate_hz, latency_ms=100)
    with runtime, pytest.raises(PolicyError, match=f"wrapping={{0: {turn}}}"):
        commands.extend(runtime.step(*[wrapped(commands[-1])] * 2) for _ in range(5 * rate_hz))
    assert np.diff(commands, axis=0).min() > -0.001 * turn


def test_saying_that_nothing_wraps_lets_such_a_step_through():
    def policy(tick):
        return 360.0 * (tick + np.arange(20) > 30)[:, None]

    with Runtime(policy, 30, latency_ms=0, method="naive", wrapping=[], high=400) as runtime:
        assert drive(runtime, np.zeros(1), 60)[-1] == 360


def test_a_policy_may_lead_an_arm_that_was_placed_roughly():
    first = ARM + 0.18 * np.eye(6)[4]
    with Runtime(staying(first), 30, latency_ms=0, method="naive") as runtime:
        np.testing.assert_array_equal(runtime.step(None, ARM), first)
