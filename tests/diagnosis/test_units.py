"""Channels in different units, idle ones, and grippers."""

import numpy as np
import pytest
from diagnosis.planted import chunks, path, planned, table

from delaybench import score
from delaybench.analysis.diagnosis.figures import cause_figure

CHUNK = chunks([25] * 24)
TICKS = np.arange(len(CHUNK))
UNITS = [(1000, 1000, 1000, 1), (1000, 1, 1, 1), (57.3, 57.3, 57.3, 1), (1, 1, 1, 1000)]


@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize(
    ("fault", "causes"),
    [
        ({}, []),
        ({"offset": 0.05}, ["chunks_disagree"]),
        ({"offset": 0.5}, ["chunks_disagree"]),
        ({"noise": 0.003}, ["noise_inside_chunks"]),
    ],
)
def test_a_fault_in_one_channel_is_named_in_any_unit(units, fault, causes):
    commands = path(TICKS, 4)
    commands[:, 3] = planned(CHUNK, joints=4, **fault)[:, 3]
    assert score(table(commands)).causes == causes
    assert score(table(commands * units, states=commands * units)).causes == causes


def test_metrics_keep_the_logs_units():
    commands = planned(CHUNK, joints=4, offset=0.05) * UNITS[0]
    scored = score(table(commands, chunk=CHUNK))
    assert any("j3 × 1,000" in note for note in scored.notes)
    assert scored.motion.commands(slice(None)) == pytest.approx(commands)


@pytest.mark.parametrize("unit", [1, 57.3, 652])
@pytest.mark.parametrize("kind", ["noise", "walk", "flicker", "at a pose", "parked arm"])
def test_an_idle_joint_is_not_magnified(unit, kind):
    rng, commands = np.random.default_rng(0), path(TICKS, 12)
    wobble = 0.004 * planned(CHUNK, offset=0.1)
    idle = {
        "noise": rng.normal(0, 1e-4, (len(TICKS), 1)),
        "walk": rng.normal(0, 1e-4, (len(TICKS), 1)).cumsum(axis=0),
        "flicker": 0.0015 * (rng.random((len(TICKS), 1)) < 0.03),
        "at a pose": 1.2 + wobble[:, :1],
        "parked arm": wobble,
    }[kind]
    commands[:, -idle.shape[1] :] = idle
    assert score(table(commands * unit)).causes == []


@pytest.mark.parametrize("moving", [5, 6, 7])
def test_a_spike_does_not_wake_a_parked_arm(moving):
    commands = np.c_[path(TICKS, moving), 0.004 * planned(CHUNK, offset=0.1)]
    commands[300, :8] += 0.3
    assert score(table(57.3 * commands)).causes == ["spikes"]


def with_gripper(values):
    return score(table(path(TICKS), **{"action.gripper": values}))


@pytest.mark.parametrize("stroke", [0.04, 1, 100])
def test_a_gripper_that_chatters_is_named(stroke):
    scored = with_gripper(stroke * (TICKS // 2 % 2) * (TICKS >= 300) * (TICKS < 320))
    (found,) = scored.diagnoses
    assert cause_figure(scored.motion, found, 0, "units").axes[0].lines[0].get_ydata().max() == stroke
    assert (found.cause, found.figures["count"], found.where[0].joint) == ("gripper_chatter", 10, "gripper")
    assert found.where[0].time_s == pytest.approx(302 / 30, abs=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_a_gripper_that_grasps_or_dithers_is_not(seed):
    noise = np.random.default_rng(seed).normal(0, 0.1, len(TICKS))
    for values in (TICKS // 20 % 2, noise, np.maximum(noise, 0), 2048 + (noise > 0), 100 * (TICKS > 99) + noise):
        assert with_gripper(values).causes == []
