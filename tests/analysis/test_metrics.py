import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from delaybench.analysis.metrics import arm_positions, score_positions, summarise
from delaybench.analysis.smoothness import rms_jerk, sparc
from delaybench.analysis.statistics import Estimate, reduction, unpaired_reduction_interval, wilson_interval

DT_S = 0.1
TICKS = np.arange(20.0)
SPLIT_AT_TEN = (TICKS >= 10).astype(int)


def score(chunk=SPLIT_AT_TEN, **joints):
    commands = arm_positions({f"action.{name}": values for name, values in joints.items()}, "action")
    return score_positions(np.array(chunk), commands, np.zeros((0, 0)), DT_S)


def test_a_pure_step_is_seen_only_by_the_position_jump():
    row = score(a=TICKS - 3 * SPLIT_AT_TEN, b=4.0 * SPLIT_AT_TEN)
    assert (row["velocity_discontinuity"], row["acceleration_discontinuity"], row["position_jump"]) == (0, 0, 5)
    assert (row["jump_along_travel"], row["position_jump_floor"]) == (-3, 0)


def test_a_kink_and_a_parabola():
    assert score(a=np.abs(TICKS - 9.5))["velocity_discontinuity"] == pytest.approx(2 / DT_S)
    assert score(a=(TICKS - 10).clip(0) ** 2)["acceleration_discontinuity"] == pytest.approx(2 / DT_S**2)
    assert score(a=TICKS**2)["velocity_discontinuity_floor"] == pytest.approx(4 / DT_S)


def test_grippers_do_not_count():
    noise = np.random.default_rng(0).random(20)
    assert score(a=TICKS, left_Gripper=noise, left_carriage_joint=noise) == score(a=TICKS)


@pytest.mark.parametrize(("tick", "count"), [(2, 0), (3, 1), (17, 1), (18, 0)])
def test_a_boundary_needs_its_six_ticks(tick, count):
    row = score((tick <= TICKS).astype(int), a=TICKS)
    assert row["boundaries"] == count
    assert (row["position_jump"] is None) == (count == 0)


def test_a_stop_and_a_restart_both_count_and_a_hold_is_no_floor():
    row = score([0] * 4 + [-1] * 12 + [1] * 4, a=TICKS)
    assert (row["boundaries"], row["position_jump_floor"], row["held_time_s"]) == (2, None, pytest.approx(1.2))


@given(seed=st.integers(0, 10_000), length=st.integers(1, 40))
def test_against_the_definitions_written_out(seed, length):
    rng = np.random.default_rng(seed)
    a, chunk = rng.normal(size=(length, 2)), np.cumsum(rng.random(length) < 0.2)
    row, norm = score(chunk, x=a[:, 0], y=a[:, 1]), np.linalg.norm
    formulas = {
        "velocity_discontinuity": lambda b: norm((a[b + 1] - a[b]) - (a[b - 1] - a[b - 2])) / DT_S,
        "acceleration_discontinuity": lambda b: (
            norm((a[b + 2] - 2 * a[b + 1] + a[b]) - (a[b - 1] - 2 * a[b - 2] + a[b - 3])) / DT_S**2
        ),
        "position_jump": lambda b: norm((a[b] - a[b - 1]) - ((a[b + 1] - a[b]) + (a[b - 1] - a[b - 2])) / 2),
    }
    for name, formula in formulas.items():
        seams = [formula(b) for b in range(3, length - 2) if chunk[b] != chunk[b - 1]]
        inside = [formula(b) for b in range(3, length - 2) if chunk[b - 3] == chunk[b + 2]]
        assert row[name] == (pytest.approx(np.mean(seams)) if seams else None)
        assert row[f"{name}_worst"] == (pytest.approx(max(seams)) if seams else None)
        assert row[f"{name}_floor"] == (pytest.approx(np.mean(inside)) if inside else None)


def test_episodes_are_averaged_over_those_that_have_a_boundary():
    twice = score(TICKS // 7, a=2.0 * (TICKS // 7))
    summary = summarise([score(a=8.0 * SPLIT_AT_TEN), twice, score([0] * 20, a=TICKS)])
    assert (summary["position_jump"], summary["position_jump_worst"], summary["boundaries"]) == (5, 8, 3)


def test_jerk_of_a_cubic_and_sparc_of_a_gaussian():
    assert rms_jerk((TICKS[:, None] * DT_S) ** 3, DT_S) == pytest.approx(6)
    assert sparc(np.exp(-5 * np.arange(-1, 1, 0.01) ** 2), 0.01) == pytest.approx(-1.41403, abs=1e-5)
    assert sparc(np.zeros(30), DT_S) is None


def test_wilsons_interval_against_a_textbook_value():
    assert wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)


def test_a_reduction_keeps_pairs_together():
    baseline = np.random.default_rng(0).lognormal(size=50)
    found = reduction(Estimate.mean(0.25 * baseline), Estimate.mean(baseline))
    assert (found.value, found.low, found.high) == pytest.approx((0.75, 0.75, 0.75))


def test_intervals_of_reductions_cover_the_truth():
    rng, paired, unpaired = np.random.default_rng(0), [], []
    for _ in range(400):
        baseline = rng.gamma(4, size=30)
        found = reduction(Estimate.mean(baseline * rng.gamma(10, 0.04, 30)), Estimate.mean(baseline))
        low, high = unpaired_reduction_interval(0.4 * rng.gamma(4, size=12), baseline)
        paired.append(found.low < 0.6 < found.high)
        unpaired.append(low < 0.6 < high)
    assert (np.mean(paired), np.mean(unpaired)) == pytest.approx((0.95, 0.95), abs=0.03)


def test_importing_the_package_and_its_metrics_loads_neither_torch_nor_mujoco():
    code = "import sys, delaybench.analysis.metrics, delaybench.cli.reference as cli; cli.reference()\n"
    code += "assert not {'torch', 'mujoco'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
