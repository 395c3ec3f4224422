"""The spline and the optimisation, against SciPy's."""

import numpy as np
import pytest
from scipy.interpolate import BSpline
from scipy.optimize import LinearConstraint, minimize

from delaybench.control.solver import least_jerk
from delaybench.control.spline import Spline


@pytest.mark.parametrize("knot_ticks", [1 / 3, 1, 7])
def test_the_spline_is_scipys_and_rests_beyond_its_points(knot_ticks):
    points = np.random.default_rng(0).normal(size=(9, 2))
    held = points[np.arange(-5, 14).clip(0, 8)]
    theirs = BSpline((4 - 5 - 2 + np.arange(len(held) + 4)) * knot_ticks, held, 3)
    times = np.linspace(1, 15, 200) * knot_ticks
    np.testing.assert_allclose(Spline(knot_ticks, 4, points).at(times), theirs(times), atol=1e-12)


@pytest.mark.parametrize("limited", [False, True])
@pytest.mark.parametrize("size", [1e-3, 1, 4096])
@pytest.mark.parametrize("seed", range(3))
def test_the_path_is_the_optimum_that_scipy_finds(seed, size, limited):
    rng, count, stiffness = np.random.default_rng(seed), 14, (2 * np.sin(np.pi * 0.1)) ** -6
    head, wanted, agreed = np.array([0, 0.02, 0.05]), rng.normal(0.3, 0.3, count), rng.normal(0, 0.02, count)
    limits = np.array([0.06, 0.02, 0.015])

    def cost(path):
        return np.square(path - wanted).sum() + stiffness * np.square(np.diff(np.r_[head, path], 3) - agreed).sum()

    rules = []
    for order in (1, 2, 3) * limited:
        rows = np.diff(np.eye(3 + count), order, axis=0)[-count:]
        given = rows[:, :3] @ head
        rules.append(LinearConstraint(rows[:, 3:], -limits[order - 1] - given, limits[order - 1] - given))
    rules += [LinearConstraint(np.diff(np.eye(count), axis=0)[-2:], 0, 0)] * limited
    best = minimize(cost, np.zeros(count), method="SLSQP", bounds=[(0, 0.25)] * count, constraints=rules, tol=1e-14)
    given = (size * array[:, None] for array in (head, wanted, agreed))
    found = least_jerk(*given, 0.1, (np.zeros(1), np.full(1, 0.25 * size)), size * limits[:, None] if limited else None)
    np.testing.assert_allclose(found[:, 0] / size, best.x, atol=1e-5)


def test_there_is_no_path_where_the_limits_cannot_be_kept():
    head, still = np.array([[0.0], [1], [2]]), np.zeros((8, 1))
    assert (
        least_jerk(head, still, still, 0.1, (np.zeros(1), np.full(1, 2.5)), np.full((3, 1), [[1], [0.1], [1]])) is None
    )
