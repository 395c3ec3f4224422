"""The one optimisation. For each joint, over the control points x of a spline:

    minimise    ‖x − wanted‖² + λ‖Δ³x − agreed‖²                          (smooth, and faithful)
    subject to  the three points before x are those already committed    (continuous)
                low ≤ x ≤ high; for velocities and deltas, Δx likewise   (in range)
                |Δx|, |Δ²x| and |Δ³x| within their limits, and at rest   (within limits, and it stops well)

`agreed` is the jerk that belongs to the motion, which costs nothing. Where it is Δ³ of `wanted`, x is `wanted`. Where
it is zero, λ = (2 sin(π · cutoff))⁻⁶ halves motion at the cut-off, and delays none, because the future is known.
"""

import functools
import math
from typing import NamedTuple

import daqp
import numpy as np

HEAD = 3  # committed points
_UNBOUNDED = 1e30  # as daqp writes it


class _Problem(NamedTuple):
    """For n points. `given` is the head, then `wanted`, then `agreed`: (3 + 2 n,)."""

    hessian: np.ndarray  # (variables, variables)
    pull: np.ndarray  # (variables, 3 + 2 n): `given` → minus the gradient at zero
    solution: np.ndarray  # (n, 3 + 2 n): `given` → the path, where no bound binds
    tied: np.ndarray  # (n, variables): the variables → the points
    differences: np.ndarray  # (3 n, 3 + n): the head and the path → its first, second and third differences


def _stiffness(cutoff: float) -> float:
    return (2 * math.sin(math.pi * cutoff)) ** -6


@functools.lru_cache(maxsize=128)
def _problem(count: int, cutoff: float, rests: bool) -> _Problem:
    differences = np.vstack([np.diff(np.eye(HEAD + count), order, axis=0)[-count:] for order in (1, 2, 3)])
    variables = count - 2 if rests else count  # at rest, the last three points are one
    tied = np.eye(variables)[np.minimum(np.arange(count), variables - 1)]
    jerk = differences[-count:, HEAD:] @ tied
    weighted = _stiffness(cutoff) * jerk.T
    hessian = tied.T @ tied + weighted @ jerk
    pull = np.hstack([-weighted @ differences[-count:, :HEAD], tied.T, weighted])
    return _Problem(hessian, pull, tied @ np.linalg.solve(hessian, pull), tied, differences)


@functools.lru_cache(maxsize=128)
def detail(count: int, cutoff: float) -> np.ndarray:
    """(count, count): points → what the optimisation would take out of them, with no head and nothing agreed."""
    third = np.diff(np.eye(count), 3, axis=0)
    return np.eye(count) - np.linalg.inv(np.eye(count) + _stiffness(cutoff) * third.T @ third)


def response(count: int, cutoff: float) -> np.ndarray:
    """(count, 3 + count): the head and the wanted points → the path, with no bounds and nothing agreed."""
    return _problem(count, cutoff, False).solution[:, : HEAD + count]


def least_jerk(
    head: np.ndarray,
    wanted: np.ndarray,
    agreed: np.ndarray,
    cutoff: float,
    bounds: tuple[np.ndarray, np.ndarray],
    limits: np.ndarray | None = None,
    steps: np.ndarray | None = None,
) -> np.ndarray | None:
    """The (n, joints) path after the (3, joints) `head`. `cutoff` is in cycles a point.

    `wanted` and `agreed` are (n, joints), and so may each of the `bounds` be. With (3, joints) `limits` on the three
    differences, the path also ends at rest, and is None if there is no such path. Without them, (2, joints) `steps`
    may give the least and the most first difference.
    """
    count = len(wanted)
    problem = _problem(count, cutoff, limits is not None)
    # Counted from the last committed point, so that a joint which rests stays where it is to the last bit.
    origin = head[-1]
    given = np.vstack([head - origin, wanted - origin, agreed])
    path = problem.solution @ given
    lower, upper = (np.broadcast_to(bound - origin, path.shape) for bound in bounds)
    excess = np.maximum(lower - path, path - upper).max(axis=0)
    rows = np.zeros((0, count))
    ranges = None if steps is None else steps[:, None]  # (2, orders, joints)
    ranges = ranges if limits is None else np.array([-limits, limits])
    if ranges is not None:
        least, most = np.repeat(ranges, count, axis=1)
        rows = problem.differences[: len(most), HEAD:]
        from_head = problem.differences[: len(most), :HEAD] @ given[:HEAD]
        found = rows @ path + from_head
        excess = np.maximum(excess, np.maximum(least - found, found - most).max(axis=0))
        variables = problem.tied.shape[1]
        lower = np.vstack([lower[:variables], least - from_head])
        upper = np.vstack([upper[:variables], most - from_head])
    sizes = np.maximum(np.abs(given).max(axis=0), excess)
    for joint in np.flatnonzero(excess > 1e-12 * sizes):
        size = sizes[joint]  # the solver's tolerances are for numbers near 1
        gradient = -problem.pull @ given[:, joint] / size
        ends = np.clip(np.array([upper[:, joint], lower[:, joint]]) / size, -_UNBOUNDED, _UNBOUNDED)
        found, _, status, _ = daqp.solve(problem.hessian, gradient, rows @ problem.tied, *ends, primal_tol=1e-10)
        if status > 0:
            path[:, joint] = size * (problem.tied @ found)
        elif limits is not None:
            return None
    return np.minimum(np.maximum(origin + path, bounds[0]), bounds[1])
