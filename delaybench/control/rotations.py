"""Rotations in the layouts that policies use, to and from unit quaternions (x, y, z, w). Angles are in radians.

Each function takes any leading axes. They follow SciPy's conventions, which the light install does not have.
"""

import itertools

import numpy as np

# Where each 6-D layout has the entries of the first two rows of a rotation matrix, or else of its first two columns.
_SIX = {"6d-rows": [0, 1, 2, 3, 4, 5], "6d-columns": [0, 1, 2, 3, 4, 5], "6d-interleaved": [0, 2, 4, 1, 3, 5]}
_FOUR = {"quaternion-xyzw": [0, 1, 2, 3], "quaternion-wxyz": [1, 2, 3, 0]}
# Small letters are fixed axes, and capitals are axes that turn along. Roll, pitch and yaw are "euler-xyz".
_EULER = ["euler-" + "".join(axes) for letters in ("xyz", "XYZ") for axes in itertools.permutations(letters)]
WIDTHS = {"rotvec": 3} | dict.fromkeys(_FOUR, 4) | dict.fromkeys(_SIX, 6) | dict.fromkeys(_EULER, 3)
_INVERSE = np.array([-1, -1, -1, 1])


def quaternion_of(values: np.ndarray, layout: str) -> np.ndarray:
    """(..., 4) from (..., width). It is NaN where the values are no rotation, as zeros are in four or six numbers."""
    if layout == "rotvec":
        half = np.linalg.norm(values, axis=-1, keepdims=True) / 2
        return np.concatenate([values * np.sinc(half / np.pi) / 2, np.cos(half)], axis=-1)
    if layout in _FOUR:
        return _unit(values[..., _FOUR[layout]])
    if layout in _SIX:
        first, second = np.split(values[..., _SIX[layout]], 2, axis=-1)
        first = _unit(first)
        second = _unit(second - first * (first * second).sum(axis=-1, keepdims=True))
        quaternion = _of_matrix(np.stack([first, second, _cross(first, second)], axis=-2))
        return quaternion if layout == "6d-rows" else quaternion * _INVERSE
    axes, order = _fixed_axes(layout)
    turns = quaternion_of(values[..., order, None] * np.eye(3)[axes], "rotvec")
    return product(turns[..., 2, :], product(turns[..., 1, :], turns[..., 0, :]))


def written(quaternion: np.ndarray, layout: str, near: np.ndarray | None = None) -> np.ndarray:
    """(..., width) from a unit `quaternion`. Of the ways to write it, the nearest to `near`, or else the usual one."""
    if layout in _SIX:
        matrix = matrix_of(quaternion if layout == "6d-rows" else quaternion * _INVERSE)
        return matrix[..., :2, :].reshape(*quaternion.shape[:-1], 6)[..., np.argsort(_SIX[layout])]
    if layout in _FOUR:
        usual = quaternion[..., np.argsort(_FOUR[layout])]
        other = -usual
    elif layout == "rotvec":
        quaternion = np.where(quaternion[..., 3:] < 0, -quaternion, quaternion)
        half = np.arctan2(np.linalg.norm(quaternion[..., :3], axis=-1, keepdims=True), quaternion[..., 3:])
        usual = 2 * quaternion[..., :3] / np.sinc(half / np.pi)
        other = usual * (1 - np.pi / np.maximum(half, 1e-300))  # the long way round
    else:
        usual = _euler(matrix_of(quaternion), layout)
        other = np.pi + usual * [1, -1, 1]
        if near is not None:
            usual, other = (near + (angles - near + np.pi) % (2 * np.pi) - np.pi for angles in (usual, other))
    if near is None:
        return usual
    gaps = [np.square(values - near).sum(axis=-1, keepdims=True) for values in (usual, other)]
    return np.where(gaps[1] < gaps[0], other, usual)


def product(second: np.ndarray, first: np.ndarray) -> np.ndarray:
    """The rotation `first`, followed by `second` about the fixed axes."""
    u, a = second[..., :3], second[..., 3:]
    v, b = first[..., :3], first[..., 3:]
    return np.concatenate([a * v + b * u + _cross(u, v), a * b - (u * v).sum(axis=-1, keepdims=True)], axis=-1)


def matrix_of(quaternion: np.ndarray) -> np.ndarray:
    """(..., 3, 3)."""
    v = quaternion[..., None, :3]
    w = quaternion[..., None, 3:]
    return (2 * w**2 - 1) * np.eye(3) + 2 * v.swapaxes(-1, -2) * v + 2 * w * _cross(np.eye(3), v)


def _of_matrix(matrix: np.ndarray) -> np.ndarray:
    """Each row of 4 q qᵀ is linear in the matrix. The row with the largest diagonal entry is the best conditioned."""
    transposed = matrix.swapaxes(-1, -2)
    trace = np.trace(matrix, axis1=-2, axis2=-1)[..., None, None]
    outer = np.empty((*matrix.shape[:-2], 4, 4))
    outer[..., :3, :3] = matrix + transposed + (1 - trace) * np.eye(3)
    outer[..., 3, :3] = outer[..., :3, 3] = (matrix - transposed)[..., [2, 0, 1], [1, 2, 0]]
    outer[..., 3:, 3:] = 1 + trace
    best = np.diagonal(outer, axis1=-2, axis2=-1).argmax(axis=-1)
    return _unit(np.take_along_axis(outer, best[..., None, None], axis=-2)[..., 0, :])


def _euler(matrix: np.ndarray, layout: str) -> np.ndarray:
    """The last angle is found from the first, so the rotation is right at gimbal lock too."""
    (i, j, k), order = _fixed_axes(layout)
    sign = 1 if (j - i) % 3 == 1 else -1
    first = np.arctan2(sign * matrix[..., k, j], matrix[..., k, k])
    middle = np.arctan2(-sign * matrix[..., k, i], np.hypot(matrix[..., k, j], matrix[..., k, k]))
    column = np.cos(first)[..., None] * matrix[..., j] - sign * np.sin(first)[..., None] * matrix[..., k]
    last = np.arctan2(-sign * column[..., i], column[..., j])
    return np.stack([first, middle, last], axis=-1)[..., order]


def _fixed_axes(layout: str) -> tuple[list[int], list[int]]:
    """The fixed axes about which it turns in turn, and where each one's angle is written."""
    letters = layout.removeprefix("euler-")
    order = [0, 1, 2] if letters.islower() else [2, 1, 0]
    return ["xyz".index(letters[place].lower()) for place in order], order


def _cross(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Several times as quick as numpy's on one vector."""
    return u[..., [1, 2, 0]] * v[..., [2, 0, 1]] - u[..., [2, 0, 1]] * v[..., [1, 2, 0]]


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 1e-6, lengths, np.nan)
