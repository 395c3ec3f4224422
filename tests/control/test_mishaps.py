"""Resets, stops and failing cameras on robots whose sensors are noisy and whose joints sag."""

import numpy as np
import pytest
from contract import METHODS, assert_within, follow

from delaybench import DelaybenchError, PolicyError, Runtime
from delaybench.control import motion
from delaybench.control.easing import minimum_jerk

LIMITS = {"max_speed": 2.0, "max_acceleration": 7.5, "max_jerk": 3750.0}


def wave(time_s):
    time_s = time_s + np.arange(50)[:, None] / 30
    return np.hstack([1.4 - 0.4 * np.cos(2 * time_s), 1.2 - 0.2 * np.cos(2 * time_s), 0.04 + 0 * time_s])


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("limits", [LIMITS, {"max_speed": 2.0}])
def test_a_reset_keeps_to_the_limits_in_motion_and_at_rest_though_the_arm_sags_and_its_state_is_noisy(seed, limits):
    rng, place = np.random.default_rng(seed), wave(0)[0]
    commands, sag = [place] * 3, np.array([0.02, 0, 0])
    with Runtime(wave, 30, control_hz=250, latency_ms=100, grippers=[2], **limits) as runtime:
        for step in range(400):
            if step == 200 and seed % 2:
                runtime.stop()
            if step == (380 if seed % 2 else 200):
                runtime.reset()
            if step % (1 + seed % 3 * 3) == 0:  # the state may be older than a step
                state = place + rng.normal(0, 1e-4, 3) * (step > 0)
            commands.append(runtime.step(step / 250, state))
            place = place + (commands[-1] - sag - place) / 8
    assert_within(np.array(commands), limits, 250)


@pytest.mark.parametrize("seed", range(20))
def test_a_reset_keeps_a_light_grip_whose_reading_is_noisy(seed):
    rng = np.random.default_rng(seed)
    with Runtime(lambda _: np.tile([30.0, 20], (50, 1)), 30, latency_ms=100, joints=["pan", "gripper"]) as runtime:
        for tick in range(41):
            if tick == 40:
                runtime.reset()
            command = runtime.step(None, [30, 21 + rng.normal(0, 0.1)])
    assert command[1] == 20


@pytest.mark.parametrize("method", ["smooth", *METHODS])
@pytest.mark.parametrize("limits", [{}, {"max_speed": [2, np.inf]}, {"max_acceleration": [9, np.inf]}])
def test_a_stop_keeps_a_grip_that_the_plan_was_about_to_release(method, limits):
    def policy(state):
        places = state[0] + np.arange(1, 51) / 30
        return np.c_[places, places > 2]

    state = np.array([1.0, 0])
    with Runtime(policy, 30, latency_ms=0, grippers=[1], method=method, **limits) as runtime:
        for _ in range(120):
            state = runtime.step(state, state)
            if state[0] > 1.8:
                runtime.stop()
    assert state[0] > 1.8
    assert state[1] == 0


@pytest.mark.parametrize("history", [0, 2])
def test_a_camera_that_fails_brakes_the_robot_and_is_then_named(history):
    def observe(step):
        if step > 200:
            raise OSError("no frame")
        return step / 250

    commands = [wave(0)[0]] * 3
    options = {"control_hz": 250, "latency_ms": 100, "history": history, **LIMITS}
    with (
        Runtime(lambda seen: wave(np.max(seen)), 30, **options) as runtime,
        pytest.raises(PolicyError, match="no frame"),
    ):
        commands.extend(runtime.step(lambda step=step: observe(step), commands[-1]) for step in range(600))
    assert_within(np.array(commands + commands[-1:] * 3), LIMITS, 250)
    assert len(commands) > 280


def test_a_stop_under_a_low_limit_of_acceleration_only_slows_and_keeps_to_the_line():
    commands = [np.ones(2)]
    options = {"latency_ms": 100, "max_acceleration": 0.8, "max_calls_hz": 1}
    with Runtime(lambda tick: 1 + (tick + np.arange(200)[:, None]) / 30 * [1, 0.5], 30, **options) as runtime:
        for tick in range(150):
            if tick == 45:
                runtime.stop()
            commands.append(runtime.step(tick, commands[-1]))
    x, y = np.transpose(commands) - 1
    assert np.diff(x[48:], 2).max() < 1e-5
    assert np.abs(y - x / 2).max() < 0.005
    assert x[-1] == x[-30] > 0.1


def test_planning_that_fails_is_a_fault_once_the_robot_rests(clock, monkeypatch):
    monkeypatch.setattr(motion, "braked", lambda *_, **__: 1 / 0)
    with Runtime(wave, 30, grippers=[2]) as runtime, pytest.raises(PolicyError, match="planning failed"):  # noqa: PT012
        state = clock.step(runtime, 0, 0, wave(0)[0])
        runtime.stop()
        for tick in range(1, 90):
            state = clock.step(runtime, tick / 30, tick / 30, state)


def test_a_plan_that_ends_on_a_jump_between_chunks_does_not_coast_on_at_its_speed():
    replies = iter([np.ones((9, 1)), np.full((5, 1), 1.15), None])
    commands = []
    with Runtime(lambda _: next(replies), 30, latency_ms=100, method="naive") as runtime, pytest.raises(PolicyError):
        commands.extend(runtime.step(None, [1.0]) for _ in range(60))
    assert np.max(commands) == pytest.approx(1.15, abs=0.02)


def test_within_a_speed_limit_a_corner_keeps_its_shape_though_the_policy_runs_on():
    sent = follow(lambda time_s: np.clip((time_s - [1, 1.8]) / 0.8, 0, 1), 6, max_speed=0.6)
    assert np.minimum(sent[:, 1], 1 - sent[:, 0]).max() < 0.03


def test_a_stop_before_the_first_step_still_refuses_what_is_no_position():
    with Runtime(lambda _: np.zeros((9, 2)), 30) as runtime, pytest.raises(PolicyError, match="does not start where"):
        runtime.stop() or runtime.step(None, [1, -2])


@pytest.mark.parametrize("rate_hz", [7.5, 10, 15])
@pytest.mark.parametrize("close_s", np.linspace(3.6, 4.2, 7))
def test_a_gripper_switches_once_though_chunks_round_its_time_differently(rate_hz, close_s):
    timing = {"rate_hz": rate_hz, "control_hz": 100, "rows": 8, "latency_ms": 130}
    sent = follow(lambda time_s: np.hstack([400 + 20 * time_s, time_s >= close_s]), 5, grippers=[1], **timing)
    assert np.count_nonzero(np.diff(sent[:, 1])) == 1
    assert np.argmax(sent[:, 1]) / 100 == pytest.approx(close_s, abs=1.1 / rate_hz)


@pytest.mark.parametrize(("rows", "rest"), [(16, 4), (50, 30), (50, 35), (100, 70)])
def test_it_gets_through_a_rest_that_nearly_fills_a_chunk(rows, rest):
    move = minimum_jerk(np.arange(45) / 45)
    shown = 1 + np.r_[move, np.ones(rest), 1 + move, np.full(300, 2)][:, None] * [0.3, 0.2, -0.2]

    def policy(state):
        distance = np.linalg.norm(shown - state, axis=1)
        return shown[np.argmax(distance <= distance.min() + 0.01) + 1 :][:rows]

    state = shown[0]
    with Runtime(policy, 30, latency_ms=100) as runtime:
        for _ in range(240):
            state = state + 0.6 * (runtime.step(state, state) - state)
    assert np.linalg.norm(state - shown[-1]) < 0.02


@pytest.mark.parametrize(
    "options", [{"wrapping": {0: None}}, {"joints": 7}, {"log": 3}, {"low": np.inf}, {"age_s": None}, {"age_s": np.nan}]
)
def test_a_value_of_the_wrong_kind_is_named(options):
    ((key, value),) = options.items()
    with pytest.raises(DelaybenchError, match=key), Runtime(wave, 30, **{} if key == "age_s" else options) as runtime:
        runtime.step(0, wave(0)[0], age_s=value if key == "age_s" else 0)
