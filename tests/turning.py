"""Rotations in each layout, by SciPy alone."""

import itertools

import numpy as np
from scipy.spatial.transform import Rotation

EULER = ["euler-" + "".join(axes) for letters in ("xyz", "XYZ") for axes in itertools.permutations(letters)]
LAYOUTS = ["rotvec", "quaternion-xyzw", "quaternion-wxyz", "6d-rows", "6d-columns", "6d-interleaved", *EULER]


def as_layout(turn, layout):
    if layout.startswith("6d"):
        matrix = turn.as_matrix()
        parts = {"6d-rows": matrix[..., :2, :], "6d-columns": matrix.swapaxes(-1, -2)[..., :2, :]}
        return parts.get(layout, matrix[..., :2]).reshape(*matrix.shape[:-2], 6)
    if layout.startswith("quaternion"):
        return np.roll(turn.as_quat(), layout.endswith("wxyz"), axis=-1)
    return turn.as_rotvec() if layout == "rotvec" else turn.as_euler(layout[6:])


def from_layout(values, layout):
    values = np.array(values, float)
    if layout.startswith("6d"):
        a, b = (values[..., ::2], values[..., 1::2]) if layout == "6d-interleaved" else np.split(values, 2, axis=-1)
        return Rotation.from_matrix(np.stack([a, b, np.cross(a, b)], axis=-2 if layout == "6d-rows" else -1))
    if layout.startswith("quaternion"):
        return Rotation.from_quat(np.roll(values, -layout.endswith("wxyz"), axis=-1))
    return Rotation.from_rotvec(values) if layout == "rotvec" else Rotation.from_euler(layout[6:], values)
