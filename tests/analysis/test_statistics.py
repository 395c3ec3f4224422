import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from delaybench.analysis.statistics import Estimate, change_interval, holm, success_interval, success_p


def mean_of(values, counts=1):
    values = np.asarray(values, float)
    return Estimate.ratio(values, np.full(values.shape, counts))


@given(st.lists(st.integers(-3, 3), min_size=2, max_size=9))
def test_the_p_value_on_one_task_counts_every_flip_of_the_signs(leads):
    flips = np.array(list(itertools.product((-1, 1), repeat=len(leads))))
    grid = np.array([[leads]])
    assert success_p(mean_of(grid), grid) == pytest.approx((np.abs(flips @ leads) >= abs(sum(leads))).mean())


def test_on_many_single_episodes_it_is_mcnemars():
    grid = np.array([[[1] * 6100 + [-1] * 5900 + [0] * 3000]])
    assert success_p(mean_of(grid), grid) == pytest.approx(stats.binomtest(6100, 12000).pvalue)


@given(st.integers(0, 30), st.integers(2, 30))
def test_single_episodes_get_wilsons_interval(won, lost):
    expected = stats.binomtest(won, won + lost).proportion_ci(method="wilson")
    assert success_interval(mean_of([[[1] * won + [0] * lost]]), won + lost) == pytest.approx(tuple(expected))


def test_meeting_a_scene_again_with_the_same_end_adds_no_certainty():
    once = np.array([[[1] * 150 + [0] * 50]])
    repeated = success_interval(mean_of(6 * once, counts=6), 1200)
    assert repeated == pytest.approx(success_interval(mean_of(once), 200), abs=0.002)


def test_a_paired_difference_gets_students_interval():
    first, second = np.random.default_rng(0).normal(size=(2, 1, 1, 12))
    expected = stats.ttest_rel(first.ravel(), second.ravel()).confidence_interval()
    assert (mean_of(first) - mean_of(second)).interval() == pytest.approx(tuple(expected))


@pytest.mark.parametrize("task_scales", [(1, 1), (1, 0)])
@pytest.mark.parametrize("seed_spread", [0, 0.5])
def test_intervals_cover_the_truth_when_training_seeds_and_scenes_both_vary(seed_spread, task_scales):
    rng, covered = np.random.default_rng(1), []
    for _ in range(1000):
        errors = rng.normal(size=(2, 1, 50)) + seed_spread * rng.normal(size=(2, 3, 1)) + rng.normal(size=(2, 3, 50))
        low, high = mean_of(np.reshape([5, -5], (2, 1, 1)) + np.reshape(task_scales, (2, 1, 1)) * errors).interval()
        covered.append(low < 0 < high)
    assert 0.9 < np.mean(covered) < 0.98


def test_one_more_failure_never_raises_the_lower_bound():
    flawless, flawed = np.full((2, 1, 1, 50), 3)
    flawed[0, 0, 0] = 2
    assert success_interval(mean_of(flawed, 3), 150)[0] < success_interval(mean_of(flawless, 3), 150)[0]


@given(st.integers(0, 12), st.integers(0, 12))
def test_an_interval_that_leaves_out_zero_comes_with_a_small_p(gained, lost):
    grid = np.array([[[1] * gained + [-1] * lost + [0] * (50 - gained - lost)]])
    low, high = change_interval(mean_of(grid))
    assert low < high
    assert low <= 0 <= high or success_p(mean_of(grid), grid) < 0.08


def test_few_scenes_prove_nothing_however_alike_they_end():
    grid = np.ones((2, 1, 2))
    assert success_p(mean_of(grid), grid) == 0.125


def test_holm_stops_at_the_first_that_fails():
    assert holm([0.03, 0.001, 0.04, 0.016]).tolist() == [False, True, False, True]
