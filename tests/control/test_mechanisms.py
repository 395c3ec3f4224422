"""Each test fails if one term of the planning is taken out. The promises as a whole are in test_contract.py."""

import runpy

import numpy as np
import pytest
from contract import ANYWHERE, assert_within, follow

from delaybench import Runtime, content
from delaybench.control import follower
from delaybench.control.easing import minimum_jerk
from delaybench.control.spline import Spline

MOCKS = runpy.run_path(str(content.ROOT / "benchmarks" / "mock_robots.py"))
Mock, run_mock = MOCKS["Mock"], MOCKS["run"]
JOINTS = np.ones(8)  # that move alike, each with errors of its own
ROWS = np.arange(50)[:, None]


def jerk(commands, rate_hz=30):
    return np.sqrt(np.square(np.diff(commands, 3, axis=0)).mean()) * rate_hz**3


def sway(time_s):
    return JOINTS * (700 - 400 * np.cos(1.5 * time_s))


def small_sway(time_s):
    return 0.4 * (1 - np.cos(time_s * [1, 1.5, 2]))


def drive(policy, state, seconds, arm=lambda state, command: (state + command) / 2, **options):
    """The commands at 30 Hz for a policy of the time, the state and a generator; and how often it was called."""
    rng, commands = np.random.default_rng(0), []
    with Runtime(lambda seen: policy(*seen, rng), 30, **{"latency_ms": 100, **ANYWHERE} | options) as runtime:
        for tick in range(round(30 * seconds)):
            commands.append(runtime.step((tick / 30, state), state))
            state = arm(state, commands[-1])
        return np.array(commands), runtime.status.calls


def test_a_tap_is_told_from_the_noise_of_many_rows_a_knot():
    def tap(time_s):
        depth = 10 * np.sin(np.pi * np.clip((time_s - 2.516) / 0.3, 0, 1)) ** 2
        return JOINTS * (200 * (1 - minimum_jerk(time_s - 1)) - depth)

    sent = follow(tap, 3.2, noise=2, offset=1, rate_hz=200, rows=300)
    assert 8.8 < -sent[500:570].min(axis=0).mean() < 11


def test_a_tap_in_the_first_chunk_is_kept_though_the_second_comes_too_late_to_agree():
    def tap(time_s):
        depth = 10 * np.sin(np.pi * np.clip((time_s - 0.9) / 0.3, 0, 1)) ** 2
        return JOINTS * (200 * (1 - minimum_jerk(time_s / 0.8)) - depth)

    sent = follow(tap, 2.75, rows=100, latency_ms=1400)
    assert -sent.min() == pytest.approx(10, abs=1)


def test_offsets_between_chunks_are_averaged_and_widen_the_range():
    assert jerk(follow(sway, 4, offset=10)[30:]) < 2500


def test_detail_that_differs_from_chunk_to_chunk_is_smoothed_away_from_the_first_on():
    def policy(time_s, _, rng):
        return sway(time_s + ROWS / 30) + 8 * np.sin(ROWS / 2 + rng.uniform(0, 7, 8))

    sent, _ = drive(policy, sway(0), 4)
    assert jerk(sent[:20]) < 18_000
    assert jerk(sent[40:]) < 5000


def test_strokes_that_each_chunk_times_a_little_differently_are_kept():
    def policy(time_s, _, rng):
        return 700 + JOINTS * 10 * np.sin(4 * np.pi * (time_s + ROWS / 30 + rng.normal(0, 0.07)))

    sent, _ = drive(policy, 700 * JOINTS, 8, max_calls_hz=3)
    assert sent[60:].std() * 2**0.5 > 7.5


def test_the_range_forgets_where_the_arm_was_long_ago():
    def path(time_s):
        dip = np.sin(np.pi * np.clip(time_s, 0, 1)) ** 2
        return JOINTS * (300 - 50 * dip + 100 * minimum_jerk(time_s - 1) - 100 * minimum_jerk((time_s - 7) / 0.15))

    assert follow(path, 8.5, rows=30, noise=3)[200:].min() > 285


@pytest.mark.parametrize(
    ("mock", "most_jerk"),
    [
        (Mock(100, 3, 32, latency_s=0.05, lag_s=0.2, noise_rad=0.0023), 90),
        (Mock(30, 6, 16, latency_s=0.15, lag_s=0.25, noise_rad=0.0023), 95),
        (Mock(30, 6, 50, lag_s=0.4, trained_lag_s=0.067, noise_rad=0.0023, disagreement_rad=0.02), 60),
    ],
)
def test_a_lag_that_is_long_beside_the_chunks_costs_little_pace_or_smoothness(mock, most_jerk):
    pace, measured = run_mock(mock, 6)
    assert pace == pytest.approx(1, abs=0.075)
    assert measured < most_jerk


def test_a_joint_that_sags_still_follows_a_goal_on_that_side():
    def arm(state, command):
        return (state + command - [0.05, 0]) / 2

    sent, _ = drive(lambda time_s, *_: np.ones((50, 2)) - [0.05 * (time_s > 2), 0], np.ones(2), 6, arm)
    assert sent[-1, 0] < 0.98


def test_a_joint_that_sags_is_not_kept_from_a_goal_that_its_policy_plans_from_the_state():
    def policy(_, state, __):
        return state + ([0, 1] - state) * minimum_jerk((ROWS + 1) / 40)

    sent, _ = drive(policy, np.ones(2), 2.1, lambda state, command: (state + command - [0.1, 0]) / 2)
    assert sent[60, 0] < 0.19


def test_a_gripper_that_an_object_holds_open_is_not_taken_to_sag():
    def policy(time_s, *_):
        closing = 1 - minimum_jerk((time_s + ROWS / 30) / 0.8)
        return np.hstack([np.ones((50, 1)), closing + 0.3 * (time_s > 2.5)])

    sent, _ = drive(policy, np.ones(2), 4, lambda _, command: np.maximum(command, [0, 0.5]), grippers=[1])
    assert sent[-1, 1] > 0.27


def test_a_chunk_that_is_slowed_to_last_two_waits_stays_in_its_range():
    sent = follow(lambda time_s: 1.0 * (time_s > 1.5), 6, rows=16, latency_ms=300)
    assert (sent.min(), sent.max()) == (0, pytest.approx(1, abs=1e-9))


def test_a_state_that_is_not_read_gives_a_relative_chunk_the_command_to_count_from():
    with Runtime(lambda _: ROWS / 30.0, 30, latency_ms=100, relative=[0], **ANYWHERE) as runtime:
        sent = [runtime.step(None, [tick / 30 if tick < 20 else np.nan]) for tick in range(60)]
    assert sent[-1] > 1.5


def test_a_choice_between_plans_is_made_gently():
    def policy(time_s, _, rng):
        return small_sway(time_s + ROWS / 30) + rng.choice([-1, 1]) * ROWS * [0.03, -0.03, 0]

    assert jerk(drive(policy, np.zeros(3), 12)[0][90:]) < 59


def test_chunks_that_differ_in_timing_along_one_line_are_no_choice():
    def policy(time_s, _, rng):
        return (time_s + (time_s > 0) * rng.uniform(0, 1.5) + ROWS / 30) * [1, 0.5]

    assert drive(policy, np.zeros(2), 4)[1] > 35


def test_small_offsets_on_a_slow_path_are_no_choice():
    def policy(time_s, _, rng):
        return 1 + (time_s + ROWS / 30) * [0.02, 0, 0] + rng.normal(0, 0.002, 3)

    assert drive(policy, np.ones(3), 8)[1] > 70


def test_large_offsets_at_rest_are_no_choice():
    def policy(time_s, _, rng):
        return np.ones((50, 3)) + (time_s > 0) * rng.choice([-0.3, 0.3], 3)

    assert drive(policy, np.ones(3), 3)[1] > 25


def test_a_gripper_with_a_speed_ramps_from_level_to_level_without_being_smoothed():
    gripper = follow(lambda t: np.hstack([np.sin(t), t > 1]), 3, grippers=[1], max_speed=[9, 4])[:, 1]
    assert ((gripper > 0.001) & (gripper < 0.999)).sum() < 25


def test_a_gripper_waits_for_an_arm_that_is_slowed_tenfold():
    def path(time_s):
        return np.hstack([minimum_jerk((time_s - 1) / 0.3), time_s > 1.3])

    sent = follow(path, 6, grippers=[1], max_speed=[0.3, np.inf], control_hz=100)
    assert sent[np.argmax(sent[:, 1] > 0.5), 0] > 0.975


def test_a_gripper_waits_for_an_arm_whose_rows_jump():
    sent = follow(lambda time_s: (time_s > 1) * [1.0, 1.0], 4, grippers=[1], max_speed=[0.5, np.inf], method="naive")
    assert sent[np.argmax(sent[:, 1] > 0.5), 0] > 0.85


def test_a_slowed_path_is_followed_to_its_end_with_no_new_chunk():
    assert follow(lambda t: minimum_jerk(t - 0.5) * [1, 0.3], 12, max_speed=0.1, max_calls_hz=0.1)[-1, 0] > 0.9


def test_rows_that_set_off_at_full_speed_keep_their_direction():
    sent = follow(lambda time_s: time_s * [1, 0.3], 1.5, method="naive", max_acceleration=2)
    assert np.abs(sent[:, 1] - 0.3 * sent[:, 0]).max() < 5e-4


def test_a_policy_that_plans_from_the_state_gets_on_gently_at_the_speed_limit():
    def policy(_, state, __):
        return state + ([2, 1.5] - state) * minimum_jerk((ROWS + 1) / 30)

    sent, _ = drive(policy, np.ones(2), 5, max_speed=0.3)
    assert sent[-1, 0] > 1.95
    assert jerk(sent) < 4


def test_a_corner_is_kept_though_the_policy_runs_ahead_by_parts_of_a_row():
    sent = follow(lambda time_s: np.clip((time_s - [1, 1.8]) / 0.8, 0, 1), 6, max_acceleration=2)
    assert np.minimum(np.abs(sent[:, 1]), np.abs(sent[:, 0] - 1)).max() < 0.013


# The follower alone, with a knot at each tick of 1/30 s.

LINE = Spline(1, -1, np.maximum(np.arange(-1, 400), 0)[:, None] / 30 * [1, 0.5])
RATES = np.array([[np.inf] * 2, [0.8] * 2, [np.inf] * 2])
NONE_HELD = np.zeros(RATES.shape[1], bool)
LIMITS = {"max_acceleration": 0.8}


def cruising(rates=RATES):
    """A course along `LINE` that is well under way at tick 190."""
    course = follower.Course.at_rest(np.zeros(2), 1, 4)
    for tick in range(0, 200, 20):
        course = follower.follow(course, LINE, rates, 1 / 30, since=0, frozen=tick)
    return course


def test_a_path_that_ends_too_near_to_stop_is_passed_and_returned_to():
    old = cruising()
    end = Spline(1, 0, old.curve.take(190, 1))
    course = follower.follow(old, end, RATES, 1 / 30, since=0, frozen=190)
    points = course.curve.points
    assert course.arrives == np.allclose(points[-1], end.points[-1])
    assert_within(points, LIMITS, 30)
    assert points[-1, 0] < points[:, 0].max() - 0.01


def test_a_solution_that_passes_a_limit_is_never_taken(monkeypatch):
    old = cruising()
    monkeypatch.setattr(follower, "least_jerk", lambda _, wanted, *__: wanted + 0.1)
    assert follower.follow(old, LINE, RATES, 1 / 30, since=0, frozen=190).curve is old.curve


def test_a_long_brake_keeps_to_the_path():
    points = follower.braked(cruising(3 * RATES), NONE_HELD, 3 * RATES, 1 / 30, since=0, frozen=190).curve.points[190:]
    assert np.ptp(points[:, 1] - points[:, 0] / 2) < 1e-3


def test_a_brake_that_finds_no_path_tries_a_longer_one(monkeypatch):
    old, answers = cruising(), iter([False, True])
    monkeypatch.setattr(follower, "_keeps_to", lambda *_: next(answers))
    monkeypatch.setattr(follower, "_within", lambda *_: None)
    assert follower.braked(old, NONE_HELD, 10 * RATES, 1 / 30, since=0, frozen=190).curve.end < old.curve.end - 30


def test_a_brake_within_the_limits_ends_in_its_own_time():
    assert follower.braked(cruising(), NONE_HELD, 10 * RATES, 1 / 30, since=0, frozen=190).curve.rest_time <= 190 + 15


def test_a_quick_policy_keeps_its_sharp_turns_from_the_first_chunk_on():
    """It goes 150 mm up and then 200 mm down at 800 mm/s, with no ramps, as a scripted expert does."""

    def zigzag(time_s):
        return np.interp(time_s, [0, 0.1875, 0.4375, 0.6875, 0.9375], [0, 150, -50, 150, -50])

    sent = follow(zigzag, 1.2, noise=0.3, offset=1, rate_hz=80, rows=64)[:, 0]
    assert sent[:35].max() > 100  # 35 at the usual cut-off
    assert sent[45:65].max() > 135
