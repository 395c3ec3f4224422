"""Every layout of a rotation, against SciPy's."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from turning import LAYOUTS, as_layout, from_layout

from delaybench.control.rotations import WIDTHS, matrix_of, product, quaternion_of, written

AXES = np.vstack([np.eye(3), np.full(3, 3**-0.5)])
# No turn, half turns, the gimbal locks of every order, and what lies just beside those.
HARD = [AXES * angle * (1 + off) for angle in (0, np.pi, np.pi / 2, -np.pi / 2) for off in (0, 1e-9, -1e-5)]
HARD = Rotation.from_rotvec(np.vstack(HARD))
TURNS = Rotation.concatenate([Rotation.random(200, 1), HARD, HARD * Rotation.from_rotvec([0.7, 0, 0])])


def test_the_tests_know_every_layout():
    assert set(LAYOUTS) == set(WIDTHS)


@pytest.mark.filterwarnings("ignore:Gimbal lock")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_read_and_written_as_scipy_has_it(layout):
    read = Rotation.from_quat(quaternion_of(as_layout(TURNS, layout), layout))
    assert (read * TURNS.inv()).magnitude().max() < 1e-7
    assert (from_layout(written(TURNS.as_quat(), layout), layout) * TURNS.inv()).magnitude().max() < 1e-9
    np.testing.assert_allclose(written(TURNS[:200].as_quat(), layout), as_layout(TURNS[:200], layout), atol=1e-9)
    np.testing.assert_allclose(written(TURNS[0].as_quat(), layout), as_layout(TURNS[0], layout), atol=1e-9)


@pytest.mark.parametrize(
    ("layout", "values"),
    [
        ("rotvec", [0, 4, 1]),
        ("euler-xyz", [3.5, 0.2, -4]),
        ("euler-ZYX", [1, 2, 3]),
        ("quaternion-wxyz", [-1, 0, 0, 0]),
    ],
)
def test_a_rotation_is_written_as_the_robot_writes_it(layout, values):
    near = np.add(values, 0.1)
    np.testing.assert_allclose(written(from_layout(values, layout).as_quat(True), layout, near), values, atol=1e-9)


def test_products_and_matrices():
    second, first = TURNS[:100], TURNS[100:200]
    made = Rotation.from_quat(product(second.as_quat(), first.as_quat()))
    assert (made * (second * first).inv()).magnitude().max() < 1e-9
    np.testing.assert_allclose(matrix_of(TURNS.as_quat()), TURNS.as_matrix(), atol=1e-12)


def test_six_numbers_that_are_not_orthonormal_keep_the_first_axis():
    matrix = matrix_of(quaternion_of(np.array([0, 2, 0, 3, 1, 0.0]), "6d-rows"))
    np.testing.assert_allclose(matrix, [[0, 1, 0], [1, 0, 0], [0, 0, -1]], atol=1e-12)
