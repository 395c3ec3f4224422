"""The runtime on the wall clock: it is prompt, and keeps its promises while other threads plan."""

import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from contract import ANYWHERE, METHODS, World, assert_within, follow

from delaybench import DelaybenchError, PolicyError, Runtime
from delaybench.control import follower, motion, smooth


def sway(time_s, rows=40, rate_hz=30):
    return 1 + 0.3 * (1 - np.cos((time_s + np.arange(rows)[:, None] / rate_hz) * [2.0, 1.5]))


@pytest.mark.parametrize(
    ("options", "calls_hz"),
    [({}, 10), ({"latency_ms": 300}, 3.33), ({"max_calls_hz": 2}, 2), ({"max_calls_hz": 15, "latency_ms": 0}, 15)],
)
def test_it_asks_as_soon_as_a_reply_is_in_up_to_its_most_calls(options, calls_hz):
    asked = []
    follow(lambda time_s: asked.append(time_s[0, 0]) or np.sin(time_s), 6, **{"latency_ms": 50} | options)
    assert 1 / np.diff(asked[4:]).mean() == pytest.approx(calls_hz, rel=0.01)


@pytest.mark.parametrize("method", ["smooth", "ensemble"])
def test_a_given_most_calls_holds_though_the_plan_runs_out(method):
    asked = []
    follow(lambda t: asked.append(t[0, 0]) or np.sin(t), 4, rows=6, latency_ms=0, max_calls_hz=3, method=method)
    assert np.diff(asked[1:]).min() > 1 / 3 - 1e-9


def test_once_moving_the_loops_thread_solves_nothing(clock, monkeypatch):
    threads, limits = [], {"max_speed": 0.3, "max_acceleration": 1}
    for module in smooth, follower:
        solve = module.least_jerk
        monkeypatch.setattr(
            module, "least_jerk", lambda *a, f=solve, **k: threads.append(threading.get_ident()) or f(*a, **k)
        )
    with Runtime(sway, 30, **limits) as runtime:
        state = clock.step(runtime, 0, 0, np.ones(2))
        threads.clear()
        for tick in range(1, 130):
            if tick == 90:
                runtime.stop()
            state = clock.step(runtime, tick / 30, tick / 30, state)
        assert runtime.status.phase == "stopped"
    assert len(threads) > 20
    assert threading.get_ident() not in threads


@pytest.mark.parametrize("seed", range(6))
def test_limits_hold_in_a_loop_that_outruns_the_planning(seed, monkeypatch):
    """Nothing waits here, so many plans come too late, and are made again."""
    world, plans = World(seed, seconds=3), []
    world.rate_hz, world.rows, world.control_hz = 30, 40, 1000
    limits = world.limits() | {"max_acceleration": 20 * world.size, "max_jerk": 1000 * world.size}
    monkeypatch.setattr(motion, "follow", lambda *a, **k: plans.append(time.sleep(0.002)) or follower.follow(*a, **k))
    commands = world.run(lambda *_: time.sleep(0), latency_ms=None, actions=None, **limits)
    assert_within(commands, limits, 1000)
    assert len(plans) > 2


@pytest.mark.parametrize("seed", range(12))
def test_limits_hold_between_any_two_commands_of_a_loop_that_jitters_and_stalls(clock, seed):
    world, rng = World(seed), np.random.default_rng(seed)
    world.rate_hz, world.rows = 30, 40
    limits = {"max_speed": world.size * rng.uniform(0.3, 1)} | (
        {"max_acceleration": 5 * world.size} if seed % 3 else {}
    )
    gaps_s = np.where(rng.random(250) < 0.02, 0.4, rng.uniform(0.006, 0.014, 250))
    times_s, commands = np.cumsum(gaps_s), [world.path(np.zeros(1))[0]]
    with Runtime(world, 30, method=["smooth", METHODS[seed // 2 % 5]][seed % 2], **limits | ANYWHERE) as runtime:
        commands += (clock.step(runtime, time_s, time_s, commands[-1]) for time_s in times_s)
    speeds = np.diff(commands, axis=0) / np.minimum(gaps_s, 0.014)[:, None]  # a stall counts as one period
    assert 0.5 < (np.abs(speeds) / limits["max_speed"]).max() <= 1 + 1e-9
    even = (gaps_s[1:] < 0.1) & (gaps_s[:-1] < 0.1)
    accelerations = 2 * np.diff(speeds, axis=0) / (gaps_s[1:] + gaps_s[:-1])[:, None]
    assert (np.abs(accelerations[even]) <= limits.get("max_acceleration", np.inf) * (1 + 1e-6)).all()


def test_a_policy_that_hangs_is_named_once_the_robot_rests_and_is_never_called_twice_at_once(clock):
    release, running = threading.Event(), []

    def policy(time_s):
        running.append(1)
        release.wait(10 * (time_s > 0))
        assert len(running) == 1
        return sway(0 * running.pop())

    with Runtime(policy, 30, actions="positions", timeout_s=3) as runtime:
        commands = [clock.step(runtime, 0, 0, np.ones(2))]
        with pytest.raises(PolicyError, match="hangs"):  # noqa: PT012
            for tick in range(1, 400):
                commands.append(clock.step(runtime, tick / 30, tick, commands[-1], policy_answers=False))
        runtime.reset()
        runtime.step(0, np.ones(2))
        time.sleep(0.02)
        release.set()
        assert [clock.step(runtime, 9 + tick / 30, 0, np.ones(2)) for tick in range(12)][-1][0] > 1
    assert np.ptp(commands[-30:], axis=0).max() == 0
    assert np.abs(np.diff(commands[10:], 2, axis=0)).max() < 0.005
    assert 90 < len(commands) < 100


@pytest.mark.parametrize("method", ["smooth", "naive"])
def test_a_reset_in_mid_motion_brakes_first(method):
    commands = [np.ones(1)]
    with Runtime(lambda state: state + np.arange(1, 41)[:, None] / 30, 30, latency_ms=100, method=method) as runtime:
        state, phases = commands[0], []
        for tick in range(120):
            if tick == 60:
                runtime.reset()
            commands.append(runtime.step(state, state))
            state = (state + commands[-1]) / 2
            phases.append(runtime.status.phase)
    speed = np.diff(np.ravel(commands))[58:73] * 30
    assert [phase for phase in dict.fromkeys(phases[60:]) if phase != "stopped"] == ["braking", "waiting", "moving"]
    assert -0.01 < speed.min() < 0.02
    assert np.abs(np.diff(speed)).max() < 0.3


def test_a_stop_on_the_way_to_a_far_start_keeps_to_the_limits():
    limits, commands = {"max_speed": 0.5, "max_acceleration": 0.8, "max_jerk": 4}, [np.zeros(1)] * 3
    with Runtime(lambda _: np.full((20, 1), 3.0), 30, latency_ms=0, actions="positions", **limits) as runtime:
        for tick in range(300):
            if tick == 120:
                assert runtime.status.phase == "approaching"
                runtime.stop()
            commands.append(runtime.step(None, commands[-1]))
        assert runtime.status.phase == "stopped"
    assert_within(np.array(commands), limits, 30)
    assert 0.5 < commands[-1] == commands[-60] < 2


@pytest.mark.parametrize("control_hz", [30, 100, 1000])
def test_a_history_is_spaced_by_the_policys_ticks_and_no_other_observation_is_taken(control_hz):
    seen, taken, state = [], [], np.ones(2)

    def policy(observations):
        seen.append(observations)
        return sway(observations[-1])

    with Runtime(policy, 30, control_hz=control_hz, latency_ms=100, history=2) as runtime:
        for step in range(2 * control_hz):
            state = runtime.step(lambda step=step: taken.append(step) or step / control_hz, state)
    assert seen[0] == [0, 0, 0]
    assert np.abs(np.diff(seen[1:]) - 1 / 30).max() <= 1 / control_hz
    assert len(seen) > 12
    assert len(taken) <= 61


def test_with_no_history_an_observation_is_taken_only_for_a_request():
    taken, state = [], np.ones(2)
    with Runtime(sway, 30, control_hz=1000, latency_ms=100) as runtime:
        for step in range(1000):
            state = runtime.step(lambda step=step: taken.append(step) or step / 1000, state)
        assert len(taken) == runtime.status.calls <= 11


@pytest.mark.parametrize("method", ["smooth", "naive"])
def test_the_status_tells_what_the_robot_does(method):
    def policy(time_s):
        return 1 + (time_s + np.arange(60)[:, None] / 30) * [1.0, 0.25]

    commands, statuses = [np.ones(2)] * 5, []
    with Runtime(policy, 30, latency_ms=200, max_speed=[0.5, 9], high=[9, 1.5], method=method) as runtime:
        with pytest.raises(DelaybenchError, match="before the first step"):
            _ = runtime.status
        for tick in range(200):
            commands.append(runtime.step(tick / 30, commands[-4]))
            statuses.append(runtime.status)
    slowed = statuses[110]
    assert (statuses[0].phase, slowed.phase, slowed.limits) == ("waiting", "moving", (("max_speed", 0),))
    assert [*slowed.velocity, slowed.pace, slowed.latency_s] == pytest.approx([0.5, 0.125, 0.5, 0.2], rel=0.05)
    assert 0.2 < slowed.plan_left_s < 4
    assert np.abs(slowed.deviation).max() < 0.1
    assert method == "naive" or ("high", 1) in statuses[-1].limits
    assert method == "naive" or statuses[-1].lag_s > 0


def test_a_log_whose_runtime_is_never_closed_keeps_its_tail_in_a_folder_with_a_dot(tmp_path):
    code = (
        "import numpy as np, delaybench\n"
        "runtime = delaybench.Runtime(lambda _: np.ones((9, 1)), 30, log='pi0.5/')\n"
        "[runtime.step(None, [1]) for _ in range(50)]"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert next((tmp_path / "pi0.5").iterdir()).read_text().count('"tick"') == 50


@pytest.mark.parametrize("rate_hz", [10, 30, 100])
@pytest.mark.parametrize("rows", [8, 16, 32])
@pytest.mark.parametrize("share", [0.3, 0.47, 0.6, 0.95])
def test_a_slow_policy_that_plans_from_the_state_does_not_set_the_arm_swinging(rate_hz, rows, share):
    commands, wait = [np.ones(1)], round(share * rows)
    onward = np.arange(1, rows + 1)[:, None] / rate_hz
    with Runtime(lambda state: state + onward, rate_hz, latency_ms=1000 * (wait - 0.5) / rate_hz) as runtime:
        commands.extend(runtime.step(commands[-1], commands[-1]) for _ in range(20 * wait))
    speed = np.diff(np.ravel(commands))[10 * wait :] * rate_hz
    assert -0.05 < speed.min() <= speed.max() < 1.6
