import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from delaybench.leaderboard.estimates import Estimate, holm, success_interval, success_p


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


@pytest.mark.parametrize("seed_spread", [0, 0.5])
def test_intervals_cover_the_truth_when_training_seeds_and_scenes_both_vary(seed_spread):
    rng, covered = np.random.default_rng(1), []
    for _ in range(1000):
        scenes, seeds = rng.normal(size=(2, 1, 50)), seed_spread * rng.normal(size=(2, 3, 1))
        low, high = mean_of(np.array([[[5]], [[-5]]]) + scenes + seeds + rng.normal(size=(2, 3, 50))).interval()
        covered.append(low < 0 < high)
    assert 0.925 < np.mean(covered) < 0.98


def test_few_scenes_prove_nothing_however_alike_they_end():
    grid = np.ones((2, 1, 2))
    assert success_p(mean_of(grid), grid) == 0.125


def test_holm_stops_at_the_first_that_fails():
    assert holm([0.03, 0.001, 0.04, 0.016]).tolist() == [False, True, False, True]
