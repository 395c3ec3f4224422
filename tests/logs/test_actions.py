"""Commands that are no plain positions."""

import numpy as np
import pytest
from logs.made import motion, stacked, table
from scipy.spatial.transform import Rotation

from delaybench import identify, score
from delaybench.errors import DelaybenchError

TIME_S = np.arange(600) / 30
STEPS = motion(TIME_S) - motion(TIME_S - 1 / 30)


@pytest.mark.parametrize(("kind", "gain"), [("velocities", 30), ("deltas", 1), ("deltas scale=0.05", 20)])
def test_sums_are_noticed_and_then_measured(kind, gain):
    frame = table(TIME_S, gain * STEPS, motion(TIME_S - 0.1))
    guess = kind.split()[0] if gain != 20 else "deltas"
    assert (identify(frame)["lag_ms"], score(frame)["looks_like"]) == (None, guess)
    assert f"--actions {guess}" in score(frame).verdict
    assert identify(frame, actions=kind)["lag_ms"] == pytest.approx(100, abs=1)
    assert score(frame, actions=kind).causes == []


def test_positions_with_a_long_lag_are_not_taken_for_velocities():
    assert identify(table(TIME_S, motion(TIME_S), motion(TIME_S - 0.9)))["lag_ms"] == pytest.approx(900, abs=1)


def test_a_preset_with_a_longer_state():
    turns = Rotation.from_rotvec(0.5 * motion(TIME_S))
    deltas = np.c_[STEPS / 0.05, np.r_[[[0, 0, 0]], (turns[1:] * turns[:-1].inv()).as_rotvec()] / 0.5, TIME_S % 8 > 4]
    source = {"timestamp": TIME_S, "action": deltas, "state": np.c_[motion(TIME_S - 0.1), np.zeros((600, 5))]}
    assert identify(source, actions="libero")["lag_ms"] == pytest.approx(100, abs=1)
    assert score(source, actions="libero").causes == []
    with pytest.raises(DelaybenchError, match="describes 4 channels, and the log's commands have 7"):
        score(source, actions="metaworld")


@pytest.mark.parametrize("form", ["as_rotvec", "as_quat"])
def test_a_turn_through_half_a_circle_is_smooth(form):
    turns = Rotation.from_rotvec(np.outer(np.pi + 0.3 * np.sin(TIME_S), [0.6, 0, 0.8]))
    written = turns.as_rotvec() if form == "as_rotvec" else turns.as_quat(canonical=True)
    scored = score({"timestamp": TIME_S, "action": np.c_[motion(TIME_S), written], "chunk": np.arange(600) // 30})
    assert (scored.causes, scored["boundaries"]) == ([], 19)
    assert (Rotation.from_quat(stacked(scored.log, "action")[:, 3:]) * turns.inv()).magnitude().max() < 1e-6


def test_grippers_in_percent_among_radians():
    grips = 50 + 50 * np.tanh(4 * np.sin(TIME_S))[:, None] + np.random.default_rng(0).normal(0, 1, (600, 2))
    scored = score({"timestamp": TIME_S, "action": np.c_[motion(TIME_S, 6), grips, motion(TIME_S, 2) / 20]})
    assert ([name for name, role in scored["roles"].items() if role == "gripper"], scored.causes) == (
        ["joint_6", "joint_7"],
        [],
    )


def test_a_latency_that_is_timed_on_every_row():
    latency_ms = np.where(np.arange(600) % 30, 0.01 + 0.001 * np.sin(TIME_S), 200)
    found = identify(table(TIME_S, motion(TIME_S), None, latency_ms=latency_ms))["inference"]
    assert (found["latency_ms"], found["calls"]) == (200, 20)
