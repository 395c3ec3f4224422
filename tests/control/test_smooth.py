"""The parts of `smooth`. What it promises as a whole is in test_contract.py."""

import runpy
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import profile

from delaybench import PolicyError, Runtime, content
from delaybench.control.parts import Compensation

MOCKS = runpy.run_path(str(content.ROOT / "benchmarks" / "mock_robots.py"))
Mock, run_mock = MOCKS["Mock"], MOCKS["run"]


def follow(path, ticks=150, *, rate_hz=30, horizon=50, latency_ms=100, change=lambda chunk, call: chunk, **options):
    """The commands for a policy that gives `path` of the time, on a perfect robot, and that path."""
    calls = []

    def policy(tick):
        calls.append(tick)
        return change(path((tick + np.arange(horizon))[:, None] / rate_hz), len(calls))

    state, commands = path(np.zeros((1, 1)))[0], []
    with Runtime(policy, rate_hz, latency_ms=latency_ms, **options) as runtime:
        for tick in range(ticks):
            commands.append(state := runtime.step(tick, state))
    return np.array(commands), path(np.arange(ticks)[:, None] / rate_hz)


def sway(time_s):
    return 0.4 * (1 - np.cos(time_s * [1.0, 1.5, 2.0]))


def jerk(commands):
    return np.sqrt(np.square(np.diff(commands, 3, axis=0)).sum(axis=1).mean()) * 30**3


def test_chunks_that_disagree_are_joined_without_a_jump():
    def offset(chunk, call):
        return chunk + np.random.default_rng(call).normal(0, 0.03, 3)

    assert jerk(follow(sway, change=offset)[0]) < jerk(follow(sway, change=offset, method="naive")[0]) / 20


def test_noise_inside_chunks_goes_and_nothing_is_delayed():
    def noisy(chunk, call):
        return chunk + np.random.default_rng(call).normal(0, 0.0023, chunk.shape)

    commands, path = follow(sway, change=noisy)
    assert jerk(commands[60:]) < 2 * jerk(path)  # the noise alone has a hundred times that
    speed = np.gradient(path, axis=0)[60:]
    assert -0.25 < ((commands - path)[60:] * speed).sum() / np.square(speed).sum() < 1  # ticks ahead; the arm lags by 1


def test_a_joint_that_really_moves_fast_keeps_its_motion():
    commands, path = follow(lambda time_s: sway(time_s) + [0, 0, 0.1] * np.sin(2 * np.pi * 2.5 * time_s))
    assert np.abs(commands - path)[60:].max() < 0.03


def test_a_joint_at_rest_stays_there_to_the_last_bit():
    assert (follow(lambda time_s: sway(time_s) * [1, 0, 1] + 0.7)[0][:, 1] == 0.7).all()


def test_the_lag_that_the_policy_does_not_lead_by_is_made_up():
    slow = Mock(30, 6, 50, lag_s=0.4, trained_lag_s=0.067)
    assert run_mock(slow, 8)[0] == pytest.approx(1, abs=0.05)
    assert run_mock(slow, 8, method=Compensation())[0] < 0.8
    assert run_mock(replace(slow, trained_lag_s=0.4), 8)[0] == pytest.approx(1, abs=0.05)


def test_a_policy_that_goes_by_the_clock_gets_no_lead():
    path, state, errors = lambda ticks: 0.3 * np.sin(np.c_[ticks, ticks] / 3), np.zeros(2), []
    with Runtime(lambda tick: path(tick + np.arange(50)), 30, latency_ms=100) as runtime:
        for tick in range(300):
            command = runtime.step(tick, state)
            state = state + (command - state) / 4
            errors.append(abs(command[0] - path([tick])[0, 0]))
    assert max(errors[150:]) < 0.04  # a tick's lead would make it 0.1


def test_an_arm_that_is_blocked_is_hardly_pushed_harder():
    def farthest(**options):
        state, commands = np.zeros(2), []
        with Runtime(lambda seen: seen + np.arange(1, 51)[:, None] / 30, 30, latency_ms=100, **options) as runtime:
            for _ in range(300):
                commands.append(runtime.step(state, state))
                state = np.minimum(commands[-1], 3)
        return np.max(commands[-100:]) - 3

    assert farthest() < farthest(method=Compensation()) + 0.2  # the longest lead would add 0.6


@pytest.mark.parametrize("seed", range(2000, 2012))
def test_other_robots_keep_their_pace_and_get_no_more_jerk(seed):
    mock = replace(Mock.drawn(seed), noise_rad=0.0023)
    (pace, ours), (_, naive) = run_mock(mock, 9), run_mock(mock, 9, method="naive")
    assert pace == pytest.approx(1, abs=0.08)  # over these first seconds, the lead is still being found
    assert ours < naive / 2


def request_ticks(path, change=lambda chunk, call: chunk, **options):
    ticks = []

    def noted(time_s):
        ticks.append(round(time_s[0, 0] * 30))
        return path(time_s)

    follow(noted, 900, change=change, **options)
    return np.array(ticks[2:-1])


def test_a_policy_that_chooses_between_plans_is_asked_less_often():
    def choice(chunk, call):
        return chunk + np.random.default_rng(call).choice([-1, 1]) * np.arange(50)[:, None] * [0.03, -0.03, 0]

    assert np.median(np.diff(request_ticks(sway, choice))) == 38
    assert set(np.diff(request_ticks(sway))) == {3}


def test_a_long_chunk_is_not_followed_blind_for_long():
    ticks = []

    def policy(tick):
        ticks.append(tick)
        side = np.random.default_rng(tick).choice([-1, 1])
        return (tick + np.arange(31))[:, None] * [0.1, 0] + side * np.arange(31)[:, None] * [0, 0.1]

    with Runtime(policy, 10, latency_ms=100) as runtime:
        command = np.zeros(2)
        for tick in range(300):
            command = runtime.step(tick, command)
    assert np.median(np.diff(ticks)) == np.diff(ticks).max() == 13


def test_an_old_frame_is_paired_with_the_state_of_its_time():
    seen, state = [], np.zeros(1)

    def policy(observation):
        seen.append((observation["tick"], observation["state"][0]))
        return observation["state"] + np.arange(1, 51)[:, None] / 30

    states = []
    with Runtime(policy, 30, latency_ms=100, state_key="state") as runtime:
        for tick in range(200):
            states.append(state[0])
            state = runtime.step({"tick": tick, "state": state}, state, age_s=0.35)
    assert [shown for _, shown in seen[4:]] == [states[tick - 9] for tick, _ in seen[4:]]
    assert states[-1] - states[-61] == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize("options", [{"joints": ["a", "b", "c", "Jaw"]}, {"grippers": [-1]}])
@pytest.mark.parametrize("travel", [0.04, 1, 100])
def test_a_gripper_that_snaps_keeps_its_timing(options, travel):
    commands, path = follow(lambda t: np.hstack([sway(t), travel * ((t > 1.51) & (t < 3.31))]), **options)
    np.testing.assert_array_equal(commands[:, 3], path[:, 3])


def test_an_arm_joint_that_steps_inside_a_chunk_is_not_taken_for_a_gripper():
    commands, _ = follow(lambda time_s: sway(time_s) + [0, 0.3, 0] * (time_s > 3))
    assert np.abs(np.diff(commands, axis=0)).max() < 0.08


@pytest.mark.parametrize(
    ("turn", "low", "wrapping"),
    [(2 * np.pi, -0.5, [3]), (360, -0.5, {3: 360}), (360, 0, {3: 360}), (4096, 0, {3: 4096})],
)
def test_a_wrapping_angle_never_goes_the_long_way(turn, low, wrapping):
    def path(time_s):
        turns = (0.45 + 0.4 * (time_s - np.sin(time_s)) - low) % 1 + low
        return np.hstack([sway(time_s) * turn / 6, turns * turn])

    commands, wanted = follow(path, 300, wrapping=wrapping)
    assert np.abs(((commands - wanted)[60:, 3] / turn + 0.5) % 1 - 0.5).max() < 0.005
    assert (np.abs(commands[:, 3] / turn - low - 0.5) <= 0.5).all()


def test_an_angle_whose_state_wraps_goes_on_though_its_chunks_run_past_the_cut():
    state, commands = np.zeros(3), []
    with Runtime(
        lambda seen: seen + np.arange(1, 51)[:, None] * [0.02, 0, 0], 30, latency_ms=100, wrapping=[0]
    ) as runtime:
        for _ in range(600):
            commands.append(runtime.step(state, state))
            state = (commands[-1] + np.pi) % (2 * np.pi) - np.pi
    np.testing.assert_allclose(np.diff(np.unwrap(np.array(commands)[60:, 0])), 0.02, atol=0.002)


@pytest.mark.parametrize(
    ("start", "goal", "options"),
    [(-2.6, 2.6, {}), (20, 340, {}), (0, 0.5, {"joints": ["rail_carriage", "elbow", "wrist"]})],
)
def test_a_far_goal_is_no_wrap_and_no_snap(start, goal, options):
    commands, _ = follow(
        lambda time_s: np.where(time_s > 2, goal, start) * np.array([1.0, 0, 0]),
        **{"grippers": [], **options} if start else options,
    )
    assert np.abs(np.diff(commands[:, 0])).max() < (goal - start) / 5


def test_a_gripper_keeps_to_its_levels_through_the_brake():
    commands, _ = follow(lambda t: np.hstack([sway(t), t // 0.37 % 2]), 400, horizon=16, latency_ms=400, grippers=[3])
    assert set(commands[:, 3]) == {0, 1}


def test_a_small_unit_keeps_its_fast_motion_beside_a_large_one():
    commands, path = follow(lambda t: np.hstack([1000 * sway(t), 0.2 * np.sin(2 * np.pi * 2 * t)]), 240)
    assert commands[120:, 3].std() > 0.85 * path[120:, 3].std()


def test_a_robot_that_waits_with_noisy_chunks_is_asked_as_often_as_ever():
    def noisy(chunk, call):
        rng = np.random.default_rng(call)
        return chunk + rng.normal(0, 0.0023, 3) + rng.normal(0, 0.0023, chunk.shape)

    assert set(np.diff(request_ticks(lambda time_s: 0 * sway(time_s), noisy))) == {3}


def test_a_jump_of_six_degrees_is_not_taken_for_a_turn():
    commands, _ = follow(
        lambda t: 100 * sway(t) * [1, 1, 0] + [40, 40, 0], change=lambda c, n: c + np.array([0, 0, 3]) * (-1) ** n
    )
    assert np.abs(np.diff(commands[:, 2])).max() < 1.5


def test_a_quaternion_stays_a_unit_and_ignores_a_change_of_sign():
    def path(time_s):
        return np.hstack([np.cos(sway(time_s)[:, :1]), np.sin(sway(time_s)[:, :1]) * [0.6, 0.8, 0]])

    commands, wanted = follow(path, change=lambda chunk, call: chunk * (-1) ** call, quaternions=[0])
    np.testing.assert_allclose(np.linalg.norm(commands, axis=1), 1)
    np.testing.assert_allclose(commands[60:], wanted[60:], atol=0.005)


def test_relative_channels_count_from_the_state_at_the_request():
    state, step = np.array([5.0, 5.0]), np.arange(1, 51)[:, None] * [0.01, 0] + [0, 5]
    with Runtime(lambda _: step, 30, latency_ms=100, relative=[0]) as runtime:
        for _ in range(103):
            state = runtime.step(None, state)
    np.testing.assert_allclose(state, [6, 5], atol=0.06)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    method=st.sampled_from(["smooth", "smooth", "naive", "sync", "ensemble", "blend", "lowpass"]),
    rate_hz=st.sampled_from([10, 30, 200]),
    joints=st.integers(1, 8),
    longest=st.sampled_from([1, 3, 8, 60]),
    slowest_ticks=st.sampled_from([0, 3, 100]),
    limited=st.booleans(),
)
def test_whatever_the_replies_commands_are_finite_within_the_limits_and_free_of_leaps(
    seed, method, rate_hz, joints, longest, slowest_ticks, limited
):
    rng = np.random.default_rng(seed)

    def policy(moved):
        chunk = moved * rng.uniform(-1, 1, joints) + rng.normal(
            0, rng.choice([0, 0.01]), (rng.integers(longest) + 1, joints)
        )
        return (
            rng.choice([lambda: 1 / 0, lambda: chunk * np.nan, lambda: chunk.ravel()])()
            if rng.random() < 0.03
            else chunk
        )

    delays = {"inference": {"latency_ms": {"low": 0, "high": slowest_ticks * 1000 / rate_hz}}}
    limits = (
        {"low": -0.8, "high": rng.uniform(0, 1, joints), "max_speed": rng.uniform(0.5, 5, joints)} if limited else {}
    )
    commands = [np.zeros(joints)]
    with Runtime(policy, rate_hz, method=method, delays=profile(**delays), seed=seed, **limits) as runtime:
        for _ in range(250):
            try:
                state = commands[-1] + (np.nan if len(commands) % 50 == 49 else 0)
                commands.append(runtime.step(len(commands) > 1, state))
            except PolicyError:
                break
    steps = np.abs(np.diff([commands[0], *commands], axis=0))
    assert np.isfinite(commands).all()
    if limited:
        assert ((np.array(commands) >= -0.8) & (commands <= limits["high"])).all()
        assert (steps <= limits["max_speed"] / rate_hz + 1e-12).all()
    if method == "smooth":  # chunks are up to 2 apart
        assert np.abs(commands).max() < 2.5
        assert steps.max() < (0.5 if longest == 60 and rate_hz >= 30 else 1.6)
