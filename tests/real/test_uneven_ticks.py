"""Scores of a known motion, recorded by a loop that runs late."""

import numpy as np
import pytest

from delaybench.analysis.metrics import score_trace
from delaybench.rig import DT_S

TICKS, RAD_S = 300, 2 * np.pi * 0.5


def scored(late_s, age_s=None):
    """A sine of 0.5 rad, read when each tick begins. Deadlines that are missed whole are dropped.

    With `age_s`, each reading is that old, and the controller's clock says so.
    """
    slots = np.append(0, np.cumsum(1 + late_s // DT_S)[:-1])
    time_s = slots * DT_S + late_s + 0.001
    measured_s = time_s - (0 if age_s is None else age_s)
    trace = {
        **({} if age_s is None else {"controller_s.left": 1000 + measured_s}),
        **{key: np.full(TICKS, np.nan) for key in ("arrival_tick", "prefix_length", "request_s")},
        **{key: np.zeros(TICKS, int) for key in ("episode", "chunk", "position_clamps", "speed_clamps")},
        "outcome": np.full(TICKS, "success"),
        "error": np.full(TICKS, ""),
        "deadline_s": slots * DT_S,
        "late_ms": 1000 * late_s,
        "timestamp": time_s,
        "action.left_joint_0": 0.01 * np.arange(TICKS),
        "state.left_joint_0": 0.5 * np.sin(RAD_S * measured_s),
    }
    return score_trace(trace, DT_S)


@pytest.mark.parametrize("worst_s", [0, 0.01, 0.033, 0.08])
@pytest.mark.parametrize("stale", [False, True])
def test_late_readings_add_no_jerk(worst_s, stale):
    rng = np.random.default_rng(0)
    row = scored(
        rng.uniform(0, worst_s, TICKS) * (rng.random(TICKS) < 0.2), rng.uniform(0, 0.001, TICKS) if stale else None
    )
    assert row["measured_rms_jerk"] == pytest.approx(0.5 * RAD_S**3 / np.sqrt(2), rel=0.03)


def test_dropped_deadlines_are_time_for_which_the_arms_held():
    punctual, stalled = scored(np.zeros(TICKS)), scored(6.5 * DT_S * (np.arange(TICKS) == 100))
    assert (punctual["held_time_s"], punctual["time_to_success_s"]) == (0, pytest.approx(10))
    assert (stalled["held_time_s"], stalled["time_to_success_s"]) == pytest.approx((0.2, 10.2))
    # The ramp stops and starts once: four third differences of one step each.
    assert stalled["command_rms_jerk"] == pytest.approx(0.01 * np.sqrt(4 / 303) / DT_S**3)
    assert stalled["boundaries"] == 0
