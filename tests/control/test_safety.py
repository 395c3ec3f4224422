"""The runtime sends nothing that nobody asked for: in any units, and through stalls, pauses and resets."""

import numpy as np
import pytest

from delaybench import DelaybenchError, PolicyError, Runtime
from delaybench.control.easing import minimum_jerk

# The size of a move, and the middle of the range.
UNITS = {"rad": (1, 0), "deg": (57.3, 0), "mm": (200, 300), "percent": (50, 0), "ticks": (652, 2048)}
METHODS = ["smooth", "smooth", "smooth", "naive", "sync", "ensemble", "blend", "lowpass"]


def follow(path, ticks, *, rate_hz=30, rows=50, latency_ms=100, **options):
    """The commands for a policy that gives `path` of the time, on an arm that lags."""
    state, commands = path(np.zeros((1, 1)))[0], []

    def policy(tick):
        return path((tick + np.arange(rows))[:, None] / rate_hz)

    with Runtime(policy, rate_hz, latency_ms=latency_ms, **options) as runtime:
        for tick in range(ticks):
            commands.append(runtime.step(tick, state))
            state = (state + commands[-1]) / 2
    return np.array(commands)


@pytest.mark.parametrize(
    ("start", "goal", "seconds", "rate_hz"),
    [
        ([300, 0, 200, 3.1, 0, 0, 0.5], [500, 0, 200, 3.1, 0, 0, 0.5], 1.8, 30),
        ([30, 2, 0, 0, 0, 0], [90, 2, 0, 0, 0, 0], 1.6, 10),
        ([0.5] * 6 + [0], [0.5] * 6 + [100], 0.9, 30),
        ([1000, 2048, 2048], [3000, 2048, 2048], 1.0, 10),
    ],
)
def test_a_move_of_about_a_turn_a_tick_is_no_wrap(start, goal, seconds, rate_hz):
    travel = np.subtract(goal, start)
    commands = follow(
        lambda time_s: start + travel * minimum_jerk((time_s - 1) / seconds), 6 * rate_hz, rate_hz=rate_hz
    )
    np.testing.assert_allclose(commands[-1], goal, atol=0.01)
    assert np.abs(np.diff(commands, axis=0)).max() < 2 * travel.max() / seconds / rate_hz


def test_a_step_of_nearly_a_turn_keeps_to_the_speed_limit():
    commands = follow(lambda time_s: np.where(time_s > 2, 3.0, -3.0), 200, max_speed=3)
    assert np.abs(np.diff(commands, axis=0)).max() <= 0.1 + 1e-12
    assert commands[-1] == pytest.approx(3, abs=1e-3)


@pytest.mark.parametrize(("start", "goal", "turn"), [(2030, 2070, 4096), (200, 0, 360), (-60, 200, 360)])
def test_an_angle_that_wraps_is_written_as_its_policy_writes_it(start, goal, turn):
    def path(time_s):
        return start + (goal - start) * minimum_jerk(time_s - 1)

    np.testing.assert_allclose(follow(path, 120, wrapping={0: turn}), follow(path, 120), atol=1e-6)


@pytest.mark.parametrize("low", [0, -180, -90])
def test_an_angle_that_wraps_stays_within_its_limits_and_its_speed_the_short_way(low):
    commands = follow(
        lambda time_s: 720 * minimum_jerk(time_s / 4) % 360,
        240,
        wrapping={0: 360},
        low=low,
        high=low + 360,
        max_speed=300,
    )
    turned = np.unwrap(commands[:, 0], period=360)
    assert low <= commands.min() < commands.max() <= low + 360
    assert np.abs(np.diff(turned)).max() <= 10 + 1e-9
    assert turned[-1] - turned[0] == pytest.approx(720, abs=0.1)


def test_an_angle_that_wraps_is_held_as_it_was_measured_after_a_reset():
    with Runtime(lambda state: np.tile(state, (20, 1)), 30, latency_ms=100, wrapping=[0], max_speed=1) as runtime:
        for pose in [3.0], [-2.0]:
            assert [runtime.step(pose, pose)[0] for _ in range(9)] == pose * 9
            runtime.reset()


def test_an_arm_outside_its_limits_is_led_in_once_the_first_chunk_has_come():
    commands = follow(lambda time_s: 2 + 0 * time_s, 150, latency_ms=300, actions="positions", high=1, max_speed=0.6)
    assert (commands[:9] == 2).all()
    assert -0.02 <= np.diff(commands[:, 0]).min() <= np.diff(commands[:, 0]).max() < 0.004
    assert commands[-1] == pytest.approx(1, abs=1e-3)


def test_an_angle_in_degrees_is_not_wrapped_at_two_pi():
    with pytest.raises(DelaybenchError, match="seems not to be in radians"):
        follow(lambda time_s: 100 + time_s, 1, wrapping=[0])


@pytest.mark.parametrize(("rate_hz", "rows"), [(30, 16), (50, 50)])
def test_an_unnamed_gripper_whose_level_changes_does_not_wind_up(rate_hz, rows):
    for snap in range(2 * rate_hz, 3 * rate_hz, 3):

        def path(time_s, snap_s=snap / rate_hz):
            level = 0.85 if time_s[0] > snap_s - 0.15 else 1
            return np.hstack([0.3 * np.sin(time_s), 0 * time_s, 0 * time_s, level * (time_s >= snap_s)])

        assert np.abs(follow(path, 4 * rate_hz, rate_hz=rate_hz, rows=rows)[:, 3] - 0.5).max() < 0.6


def test_a_step_at_the_end_of_a_short_chunk_is_not_carried_on_as_a_speed():
    for step in range(50, 75):
        commands = follow(lambda t, at=step: 1.0 * (t * 50 > at - 0.5), 150, rate_hz=50, rows=25, latency_ms=250)
        assert np.abs(commands - 0.5).max() < 0.85


def test_a_resting_joint_that_steps_is_smoothed():
    commands = follow(lambda time_s: np.hstack([0.3 * np.sin(time_s), 0 * time_s, 0.8 * (time_s > 2)]), 120)
    assert np.abs(np.diff(commands[:, 2])).max() < 0.15


@pytest.mark.parametrize("seed", range(60))
def test_in_any_units_no_command_passes_a_limit_or_strays_from_its_chunks(seed):
    rng = np.random.default_rng(seed)
    joints, rate_hz, rows = rng.integers(3, 9), int(rng.choice([10, 15, 30, 50])), rng.choice([16, 50, 100])
    mixed = [rng.choice(["deg", "mm", "percent", "ticks"]), *rng.choice([*UNITS, *["rad"] * 7], joints - 1)]
    units = mixed if seed % 10 >= 5 else [list(UNITS)[seed % 5]] * joints
    size, middle = np.transpose([UNITS[unit] for unit in units])
    places = rng.uniform(-1, 1, (5, joints)) * (rng.random(joints) < 0.8)
    places[0, 0] = 0.5  # a pose of zeros would not show its units
    seconds, travel, closes_s = rng.uniform(0.8, 1.5, 4), rng.choice([0.04, 1, 100]), rng.uniform(1, 5)

    def path(time_s):
        moves = minimum_jerk((time_s - 0.5 - 1.5 * np.arange(4)) / seconds) @ np.diff(places, axis=0)
        return np.hstack([middle + size * (places[0] + moves), travel * (time_s > closes_s)])

    sizes = np.r_[size, travel]

    def policy(tick):
        errors = rng.normal(0, 0.01, joints + 1) + rng.normal(0, 0.003, (rows, joints + 1))
        return path((tick + np.arange(rows))[:, None] / rate_hz) + sizes * errors

    options = {
        "method": rng.choice(METHODS),
        "latency_ms": rng.uniform(0, 250),
        "grippers": [None, [-1]][seed // 10 % 2],
    }
    low, high = np.r_[middle - size, 0], np.r_[middle + size, travel]
    max_speed = sizes * rng.uniform(1, 6, joints + 1)
    if limited := rng.random() < 0.5:
        options |= {"low": low, "high": high, "max_speed": max_speed}
    commands = [state := path(np.zeros((1, 1)))[0]]
    with Runtime(policy, rate_hz, **options) as runtime:
        for tick in range(8 * rate_hz):
            commands.append(runtime.step(tick, state))
            state = (state + commands[-1]) / 2
            since_s = 0 if limited or options["method"] == "sync" else max(tick / rate_hz - 0.7, 0)  # those fall behind
            asked = path(np.linspace(since_s, tick / rate_hz + 0.5, 100)[:, None])
            beyond = np.maximum(asked.min(axis=0) - commands[-1], commands[-1] - asked.max(axis=0))
            assert (beyond < 0.3 * sizes).all()
    assert (np.abs(commands[-1] - path(np.full((1, 1), 8.0))[0]) < 0.06 * sizes).all()
    if limited:
        assert ((low <= commands) & (commands <= high)).all()
        assert (np.abs(np.diff(commands, axis=0)) <= max_speed / rate_hz * (1 + 1e-9)).all()


def ramp(state):
    """One unit a second, at 30 Hz."""
    return state + np.arange(1, 101)[:, None] / 30


def steps_of(clock, gaps_s, **options):
    commands = [np.ones(1)]
    with Runtime(ramp, 30, **options) as runtime:
        for time_s in np.cumsum(gaps_s):
            commands.append(clock.step(runtime, time_s, commands[-1], commands[-1]))
    return np.diff(np.ravel(commands))


@pytest.mark.parametrize("stalls_s", [[0.28], [0.6, 0.6], [0.9], [0.5] * 6, [0.12, 0.3, 0.8]])
@pytest.mark.parametrize("period_s", [1 / 30, 1 / 200])
@pytest.mark.parametrize("max_speed", [None, 0.5])
def test_no_stall_counts_for_more_than_three_periods(clock, stalls_s, period_s, max_speed):
    usual = [period_s] * round(1.5 / period_s)
    steps = steps_of(clock, [*usual, *stalls_s, *usual], max_speed=max_speed)
    assert steps[len(usual) :].max() < 3 * period_s * (max_speed or 1)
    assert steps[-len(usual) :].sum() > 0.5


@pytest.mark.parametrize("before", [1, 2, 5, 15])
def test_a_stall_in_the_first_steps_of_a_fast_loop_is_no_leap(clock, before):
    assert steps_of(clock, [0.001] * before + [0.09] + [0.001] * 5, method="naive", max_speed=1).max() < 0.003


def test_stalls_at_the_very_start_are_not_taken_for_the_loops_period(clock):
    assert steps_of(clock, [0.6] * 6, method="naive", max_speed=1).max() < 0.1


def test_a_loop_that_is_always_slow_comes_to_keep_the_pace(clock):
    assert steps_of(clock, [0.2] * 60)[-20:].mean() > 0.15


def test_steps_at_the_same_instant_are_given_no_time(clock):
    steps = steps_of(clock, [1 / 30] * 40 + [0] * 5, max_speed=0.1, method="naive")
    assert steps[-5:].tolist() == [0] * 5


def squeeze(tick):
    time_s = (tick + np.arange(50)[:, None]) / 30
    return np.hstack([0.5 + 0.1 * np.sin(time_s), 0 * time_s, 0 * time_s, np.clip(2 - 2 * time_s, 0, 1)])


def grip(clock, runtime, ticks, state, delay_s=0):
    """An object stops the fingers at 0.4. The gripper's commands, and the last state."""
    commands = []
    for tick in ticks:
        commands.append(clock.step(runtime, tick / 30 + delay_s, tick, state))
        state = np.maximum((state + commands[-1]) / 2, [-9, -9, -9, 0.4 + 0.002 * (-1) ** tick])
    return np.array(commands)[:, 3], state


@pytest.mark.parametrize("options", [{}, {"grippers": [3]}, {"actions": "positions"}])
def test_a_pause_keeps_a_grip(clock, options):
    with Runtime(squeeze, 30, **options) as runtime:
        _, state = grip(clock, runtime, range(90), squeeze(0)[0])
        for pause in 1, 2:
            commands, state = grip(clock, runtime, range(60 + 30 * pause, 90 + 30 * pause), state, 2 * pause)
            assert np.abs(commands).max() < 0.01


@pytest.mark.parametrize("options", [{}, {"grippers": []}, {"lockstep": True}, {"actions": "positions"}])
@pytest.mark.parametrize("before", ["blocked", "moving", "unread"])
def test_after_a_pause_the_arm_goes_on_from_where_it_is(clock, options, before):
    """A protective stop has held it while the commands ran on, or it has been moved by hand."""
    state, commands = np.full(4, 0.5), []

    def policy(observation):
        return observation + np.zeros((20, 4)) if commands else 0.5 + (tick + np.arange(50)[:, None]) / 30 + np.zeros(4)

    with Runtime(policy, 30, max_speed=1, **options) as runtime:
        for tick in range(14):
            command = clock.step(runtime, tick / 30, state, state * (np.nan if (before, tick) == ("unread", 13) else 1))
            state = state if before == "blocked" else command
        state = state - 0.3 * (before != "blocked")
        commands.append(command)
        commands += (clock.step(runtime, 5 + tick / 30, state, state) for tick in range(20))
    assert np.abs(command - state).min() > 0.15
    np.testing.assert_allclose(commands[1:], np.tile(state, (20, 1)), atol=1e-9)


def test_a_joint_that_is_not_read_at_a_pause_keeps_its_command(clock):
    with Runtime(lambda _: np.ones((20, 2)), 30) as runtime:
        commands = [clock.step(runtime, time_s, None, np.ones(2)) for time_s in (0, 0.03)]
        commands += (clock.step(runtime, 5 + tick / 30, None, [1, np.nan]) for tick in range(5))
    np.testing.assert_array_equal(commands, np.ones((7, 2)))


def test_a_pause_drops_the_reply_to_what_was_seen_before_it(clock):
    with Runtime(lambda state: np.tile(state, (20, 1)), 30, actions="positions", method="naive") as runtime:
        clock.step(runtime, 0, [1.0], [1.0])
        np.testing.assert_allclose([clock.step(runtime, 5 + tick / 30, [2.0], [2.0]) for tick in range(5)], 2)


def test_a_policy_that_is_far_from_the_arm_after_a_pause_is_refused(clock):
    with Runtime(lambda _: np.ones((20, 2)), 30) as runtime, pytest.raises(PolicyError, match="channel 0 is at 2"):
        [clock.step(runtime, time_s, None, [1.0 + (time_s > 1), 1]) for time_s in (0, 0.03, 5, 5.03)]


def test_a_slow_simulator_in_lockstep_does_not_pause_at_every_step(clock):
    assert steps_of(clock, [1.5] * 80, lockstep=True)[-20:].mean() == pytest.approx(1 / 30, rel=0.2)


@pytest.mark.parametrize("options", [{"grippers": [3]}, {"joints": ["a", "b", "c", "jaw"], "latency_ms": 200}])
def test_a_reset_keeps_a_grip_but_does_not_close_a_gripper_that_was_opened(clock, options):
    with Runtime(squeeze, 30, **options) as runtime:
        _, state = grip(clock, runtime, range(90), squeeze(0)[0])
        for start in 90, 120:
            runtime.reset()
            commands, state = grip(clock, runtime, range(start, start + 30), state)
            assert np.abs(commands).max() < 0.01
        runtime.reset()
        assert grip(clock, runtime, range(5), squeeze(0)[0], 6)[0].min() > 0.99


def test_a_reset_does_not_close_a_gripper_that_was_opened_from_a_wide_object():
    with Runtime(lambda level: np.full((20, 2), [1, level]), 30, latency_ms=100, grippers=[1]) as runtime:
        assert [runtime.step(0, [1, 0.85]) for _ in range(9)][-1][1] == 0
        runtime.reset()
        assert runtime.step(1, [1, 1.0])[1] == 1


def test_a_kept_grip_is_not_added_to_a_relative_chunk():
    with Runtime(
        lambda state: np.tile([0, -state[1]], (20, 1)), 30, latency_ms=0, relative=[0, 1], grippers=[1]
    ) as run:
        for _ in range(2):
            assert [run.step(*[np.array([1, 0.4])] * 2) for _ in range(5)][-1].tolist() == [1, 0]
            run.reset()
