"""The runtime's promises, each over drawn units, rates, chunk lengths, latencies and mishaps.

The first, that nothing is guessed, is in test_refusals.py and test_safety.py. The eighth is in test_threads.py.
"""

import os

import numpy as np
import pytest
from contract import ANYWHERE, METHODS, UNITS, World, assert_within, follow

from delaybench import Runtime
from delaybench.control.easing import minimum_jerk

SEEDS = range(int(os.environ.get("CONTRACT_SEEDS", 12)))
FAULTS = [RuntimeError("out of memory"), np.full((5, 1), np.nan), "nonsense"]


def method_of(seed):
    return "smooth" if seed % 2 else METHODS[seed // 2 % len(METHODS)]


def drawn(seed):
    """A size of a move, a middle of the range, and a rate at which a tap of 0.3 s can be told."""
    rng = np.random.default_rng(seed)
    rate_hz = int(rng.choice([20, 30, 50, 200, 1000]))
    timing = {"rows": min(round(rate_hz * rng.uniform(0.8, 2)), 1000), "latency_ms": rng.uniform(0, 200)}
    return *UNITS[rng.choice(list(UNITS))], timing | {"rate_hz": rate_hz, "control_hz": 100}


@pytest.mark.parametrize("seed", SEEDS)
def test_in_range_no_command_lies_outside_the_start_and_the_recent_chunks(seed):
    world = World(seed, error=[0, 0.01, 0.1][seed % 3], fault=(2.0, FAULTS[0]) if seed % 4 == 0 else None)
    commands = world.run()[3:]
    recent_s = max(2, 3 * world.rows / world.rate_hz) + 2 * world.latency_s + 1
    for step in range(0, len(commands), max(world.control_hz // 50, 1)):
        time_s = step / world.control_hz
        since_s = min(time_s, world.chunks[-1][0]) - recent_s
        asked = np.vstack([commands[0], *(chunk for at_s, chunk in world.chunks if since_s <= at_s <= time_s)])
        assert (asked.min(axis=0) - 1e-12 * world.size <= commands[step]).all()
        assert (asked.max(axis=0) + 1e-12 * world.size >= commands[step]).all()


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_in_range_a_stop_is_not_overshot_though_the_path_later_goes_further(seed):
    size, middle, timing = drawn(seed)
    seconds = [0.5, 1, 2][seed % 3]

    def path(time_s):
        return middle + size * (2 - minimum_jerk((time_s - 1) / seconds) - minimum_jerk(time_s - 2.5 - seconds))

    commands = follow(path, 2.1 + seconds, **timing)
    assert np.abs(commands - middle - 1.5 * size).max() < (0.5 + 1e-3) * size


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_faithful_a_tap_after_a_long_approach_a_scrub_and_a_corner_reach_the_robot(seed):
    size, middle, timing = drawn(seed)

    def path(time_s):
        tap = 1 - minimum_jerk(time_s - 1) - np.sin(np.pi * np.clip((time_s - 2.5) / 0.3, 0, 1)) ** 2 / 20
        scrub = np.sin(np.pi * time_s / 2) + np.sin(4 * np.pi * time_s) / 40
        corner = np.clip((time_s - [2, 2.8]) / 0.8, 0, 1)
        return middle + size * np.hstack([tap, scrub, corner])

    sent = (follow(path, 5, noise=0.0005 * size, offset=0.001 * size, seed=seed, **timing) - middle) / size
    assert -sent[:, 0].min() > 0.8 / 20
    time_s = np.arange(100, 500) / 100
    assert 2 * abs((sent[100:, 1] * np.exp(4j * np.pi * time_s)).mean()) > 0.8 / 40
    assert np.hypot(*(sent[:, 2:] - [1, 0]).T).min() < 0.03  # half a row's travel at the slowest rate


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_faithful_a_step_is_eased_about_its_own_time_and_a_gripper_keeps_its_timing(seed):
    size, middle, timing = drawn(seed)
    sent = follow(lambda time_s: np.hstack([middle + size * (time_s > 2), time_s > 2.5]), 4, grippers=[1], **timing)
    tick_s = 1 / timing["rate_hz"]
    assert np.argmax(sent[:, 0] > middle + size / 2) / 100 == pytest.approx(2, abs=tick_s + 0.02)
    assert np.diff(sent[:, 0]).max() < 0.07 * size
    assert set(sent[:, 1]) == {0, 1}
    assert np.argmax(sent[:, 1]) / 100 == pytest.approx(2.5, abs=tick_s + 0.04)


@pytest.mark.parametrize("method", METHODS)
def test_a_gripper_that_snaps_keeps_to_its_levels_under_every_method(method):
    def path(time_s):
        return np.hstack([np.sin(time_s), time_s // 0.9 % 2])

    assert set(follow(path, 5, grippers=[1], method=method)[:, 1]) == {0, 1}


@pytest.mark.parametrize("seed", range(3 * len(SEEDS)))
def test_within_limits_through_starts_stops_resets_and_faults(seed):
    mishap = seed // 10 % 4
    world = World(seed, fault=(1.7, FAULTS[seed % 3]) if mishap == 1 else None, seconds=3)
    limits, times_s = world.limits(), [0.6 + seed % 7 / 5]

    def at(runtime, time_s):
        if mishap > 1 and times_s and time_s > times_s[0]:
            runtime.stop() if mishap == 2 else runtime.reset()
            times_s.clear()

    if mishap == 3:  # the policy goes on meanwhile, so the next episode may start far away
        limits.setdefault("max_speed", 8 * world.size)
    commands = world.run(at, method=method_of(seed), **limits)
    if mishap == 3 and "max_acceleration" not in limits and "max_jerk" not in limits:
        limits["max_speed"] = limits["max_speed"] + 0.1 * world.size * world.control_hz  # at rest, it takes the state
    assert_within(np.vstack([commands, *[commands[-1:]] * 3 * bool(world.raised)]), limits, world.control_hz)


@pytest.mark.parametrize("seed", SEEDS)
def test_within_limits_all_channels_slow_together_and_the_gripper_waits_for_the_arm(seed):
    size, middle, timing = drawn(seed)
    key, limit = [("max_speed", 0.5), ("max_acceleration", 1.0), ("max_jerk", 5.0)][seed // 2 % 3]

    def path(time_s):
        along = minimum_jerk(time_s - 1)
        return np.hstack([middle + size * along * [1, 0.3], time_s > 2])

    limits = {key: [limit * size, limit * size, np.inf]}
    sent = follow(path, 9, grippers=[2], method=method_of(seed), **timing | limits)
    arm = (sent[:, :2] - middle) / size
    assert_within(sent, limits, 100)
    assert np.abs(arm[:, 1] - 0.3 * arm[:, 0]).max() < 0.02
    assert arm[np.argmax(sent[:, 2] > 0.5), 0] > 0.8
    np.testing.assert_allclose(sent[-1], path(np.full((1, 1), 9.0))[0], atol=1e-3 * size)


@pytest.mark.parametrize("limits", [{"max_speed": 1.5}, {"max_acceleration": 4}, {"max_jerk": 15}])
def test_within_limits_a_circle_keeps_its_shape_though_the_policy_runs_on(limits):
    def path(time_s):
        angle = 3 * (np.logaddexp(0, 4 * time_s - 4) - np.logaddexp(0, -4)) / 4
        return np.hstack([np.cos(angle), np.sin(angle)])

    sent = follow(path, 7, **limits)
    assert_within(sent, limits, 30)
    assert np.abs(np.hypot(*sent.T) - 1).max() < 0.02
    assert np.unwrap(np.arctan2(sent[:, 1], sent[:, 0]))[-1] > 8


@pytest.mark.parametrize("seed", SEEDS)
def test_continuous_so_the_jerk_does_not_grow_with_the_loops_rate(seed):
    """A jump in position, speed or acceleration would make it at least four times as large at four times the rate."""
    peaks = []
    for control_hz in (1000, 4000):
        world = World(seed, seconds=1.6, fault=(1.0, FAULTS[0]) if seed % 2 else None)
        world.control_hz, world.rate_hz = control_hz, min(world.rate_hz, 200)
        world.latency_s = round(world.latency_s, 3)
        peaks.append((np.abs(np.diff(world.run(), 3, axis=0)) / world.size).max() * control_hz**3)
    assert peaks[1] < 2 * peaks[0]


@pytest.mark.parametrize("mishap", ["stop", "raises", "nonsense", "hangs"])
@pytest.mark.parametrize("seed", SEEDS[:12])
def test_it_stops_well_and_keeps_its_grip(seed, mishap):
    size, middle, timing = drawn(seed)
    rate_hz, rows, method = timing.pop("rate_hz"), timing.pop("rows"), method_of(seed)
    commands = [np.array([middle, 0.0])]

    def policy(time_s):
        if time_s > 2 and mishap in ("raises", "nonsense"):
            return 1 / 0 if mishap == "raises" else None
        times_s = time_s + np.arange(rows) / rate_hz
        return np.c_[middle + size * np.logaddexp(0, 8 * times_s - 6) / 8, times_s > 1]

    with Runtime(policy, rate_hz, method=method, grippers=[1], **timing | ANYWHERE) as runtime:
        for step in range(700):
            if step == 200 and mishap == "stop":
                runtime.stop()
            if step == 200 and mishap == "hangs":
                runtime._worker._inference = type(runtime._simulation)(1e9, None, 1, 1)
            try:
                commands.append(runtime.step(step / 100, commands[-1]))
            except Exception as error:
                assert "The commands have stopped" in str(error)  # noqa: PT017
                break
        assert runtime.status.phase == ("moving" if mishap == "hangs" else "stopped")
    arm, gripper = np.transpose([*commands, commands[-1]])
    speed = np.diff(arm) * 100 / size
    assert (speed[-1], gripper[-1]) == (0, 1)
    if method != "sync":  # which stops dead for every chunk
        braking = speed[np.flatnonzero(speed > 0.9)[-1] :]
        assert np.abs(np.diff(braking)).max() < 0.35  # stopping dead would be 1
        assert braking.min() > -0.05
    assert mishap != "stop" or np.abs(speed[250:]).max() < 0.01


@pytest.mark.parametrize("method", ["smooth", *METHODS])
@pytest.mark.parametrize("limits", [{}, {"max_acceleration": 1}, {"max_acceleration": 0.5, "max_jerk": 5}])
def test_a_stop_is_prompt_though_a_limit_has_slowed_the_plan_tenfold(method, limits):
    commands, limits = [np.ones(2)] * 3, limits | {"max_speed": 0.1}
    onward = np.arange(1, 51)[:, None] / 30 * [1, 0.5]
    with Runtime(lambda state: state + onward, 30, latency_ms=100, method=method, **limits) as runtime:
        for tick in range(180):
            if tick == 140:
                runtime.stop()
            commands.append(runtime.step(commands[-1], commands[-1]))
        assert runtime.status.phase == "stopped"
    assert_within(np.array(commands), limits, 30)
    assert 0 < commands[-1][0] - commands[142][0] < 0.035  # a third of a second's travel
    np.testing.assert_allclose(np.array(commands)[:, 1] - 1, (np.array(commands)[:, 0] - 1) / 2, atol=2e-3)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_it_gets_on_though_the_demonstrations_rest_and_the_policy_sees_only_the_pose(seed):
    size, middle, timing = drawn(seed)
    rate_hz, rng = min(timing["rate_hz"], 200), np.random.default_rng(seed)
    rest_s, rows = rng.uniform(0.5, 1.5), round(2.5 * rate_hz)
    time_s = np.arange(20 * rate_hz)[:, None] / rate_hz
    shown = middle + size * (minimum_jerk(time_s / 1.5) + minimum_jerk((time_s - 1.5 - rest_s) / 1.5)) * [
        0.3,
        -0.2,
        0.1,
    ]

    def policy(state):
        distance = np.linalg.norm(shown - state, axis=1)
        first = np.argmax(distance <= distance.min() + 0.01 * size)
        return shown[first + 1 :][:rows] + rng.normal(0, 0.0005 * size * (seed % 4 > 0), (rows, 3))

    state = shown[0]
    with Runtime(policy, rate_hz, latency_ms=timing["latency_ms"], **ANYWHERE) as runtime:
        for _ in range(10 * rate_hz):
            state = state + (runtime.step(state, state) - state) * min(18 / rate_hz, 1)
    assert np.linalg.norm(state - shown[-1]) < 0.02 * size


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_a_joint_that_sags_drifts_no_faster_than_under_whole_chunks(seed):
    size, middle, timing = drawn(seed)
    rate_hz = min(timing["rate_hz"], 200)
    rows, rng, sag = round(1.6 * rate_hz), np.random.default_rng(seed), [0.02 * size, 0]

    def policy(state):
        onward = np.arange(1, rows + 1)[:, None] / rate_hz * [0, 0.1 * size * (seed % 3 > 0)]
        return state + onward + rng.normal(0, 0.002 * size * (seed % 4 > 0), (rows, 2))

    state = np.full(2, middle + size, float)
    with Runtime(policy, rate_hz, latency_ms=timing["latency_ms"], **ANYWHERE) as runtime:
        for _ in range(16 * rate_hz):
            state = state + (runtime.step(state, state) - sag - state) * min(15 / rate_hz, 1)
    assert middle + size - state[0] <= 10 * sag[0]
