"""The runtime sends nothing that nobody asked for: in any units, and through stalls, pauses and resets."""

import numpy as np
import pytest

from delaybench import Runtime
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


def test_an_angle_that_wraps_is_written_as_its_policy_writes_it():
    commands = follow(lambda time_s: 2030 + 40 * minimum_jerk(time_s - 1), 90, wrapping={0: 4096})
    assert 2029 < commands.min() < commands.max() < 2071


def test_an_angle_that_wraps_keeps_to_the_speed_limit_when_it_starts_outside_its_limits():
    commands = follow(lambda time_s: 2 + 0 * time_s, 90, wrapping=[0], high=1, max_speed=0.6)
    np.testing.assert_allclose(commands[:, 0], np.maximum(2 - np.arange(1, 91) / 50, 1))


def test_an_angle_that_wraps_does_not_jump_across_what_its_limits_bar():
    def path(time_s):
        return (2.5 + minimum_jerk(time_s / 2) * 1.5 + np.pi) % (2 * np.pi) - np.pi

    commands = follow(path, 120, wrapping=[0], low=-2.8, high=2.8, max_speed=2)
    assert 2.49 < commands.min() < commands.max() <= 2.8


@pytest.mark.parametrize(("rate_hz", "rows"), [(30, 16), (50, 50)])
def test_an_unnamed_gripper_whose_level_changes_does_not_wind_up(rate_hz, rows):
    for snap in range(2 * rate_hz, 3 * rate_hz, 2):

        def path(time_s, snap_s=snap / rate_hz):
            level = 0.85 if time_s[0] > snap_s - 0.15 else 1
            return np.hstack([0.3 * np.sin(time_s), 0 * time_s, 0 * time_s, level * (time_s >= snap_s)])

        assert np.abs(follow(path, 4 * rate_hz, rate_hz=rate_hz, rows=rows)[:, 3] - 0.5).max() < 0.6


def test_a_step_at_the_end_of_a_short_chunk_is_not_carried_on_as_a_speed():
    for step_s in np.arange(1, 2, 0.1):
        commands = follow(lambda time_s, at=step_s: 1.0 * (time_s >= at), 200, rate_hz=50, rows=25, latency_ms=250)
        assert np.abs(commands - 0.5).max() < 0.8


def test_a_resting_joint_that_steps_is_smoothed():
    commands = follow(lambda time_s: np.hstack([0.3 * np.sin(time_s), 0 * time_s, 0.8 * (time_s > 2)]), 120)
    assert np.abs(np.diff(commands[:, 2])).max() < 0.15


@pytest.mark.parametrize("seed", range(120))
def test_in_any_units_no_command_passes_a_limit_or_strays_from_its_chunks(seed):
    rng = np.random.default_rng(seed)
    joints, rate_hz, rows = rng.integers(3, 9), int(rng.choice([10, 15, 30, 50])), rng.choice([16, 50, 100])
    units = rng.choice(list(UNITS), joints) if seed % 6 == 5 else [list(UNITS)[seed % 6]] * joints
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
        "grippers": [None, [-1]][seed // 6 % 2],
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


@pytest.mark.parametrize("options", [{"grippers": [3]}, {"joints": ["a", "b", "c", "jaw"], "latency_ms": 200}])
def test_a_reset_keeps_a_grip_but_does_not_close_a_gripper_that_was_opened(clock, options):
    with Runtime(squeeze, 30, **options) as runtime:
        _, state = grip(clock, runtime, range(90), squeeze(0)[0])
        for start in 90, 120:
            runtime.reset()
            commands, state = grip(clock, runtime, range(start, start + 30), state)
            assert np.abs(commands).max() < 0.01
        runtime.reset()
        assert grip(clock, runtime, range(5), squeeze(0)[0], 6)[0].min() == pytest.approx(1)


def test_a_kept_grip_is_not_added_to_a_relative_chunk():
    with Runtime(
        lambda state: np.tile([0, -state[1]], (20, 1)), 30, latency_ms=0, relative=[0, 1], grippers=[1]
    ) as run:
        for _ in range(2):
            assert [run.step(*[np.array([1, 0.4])] * 2) for _ in range(5)][-1].tolist() == [1, 0]
            run.reset()
