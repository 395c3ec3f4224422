"""Requests in batches, and what a policy answers to them."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace

import numpy as np

from delaybench.control.adapter import policy_errors, require_finite
from delaybench.control.policy import Observation, Policy, PolicySpec, Request, as_chunks, map_arrays
from delaybench.errors import DelaybenchError, PolicyError


def take(request: Request, rows: Sequence[int] | np.ndarray) -> Request:
    """A copy that holds only `rows`."""
    return _combine(lambda array: array[np.asarray(rows)], request)


def join(requests: Sequence[Request]) -> Request:
    return _combine(lambda *arrays: np.concatenate(arrays), *requests)


def _combine(function: Callable[..., np.ndarray], *requests: Request) -> Request:
    names = [own.name for own in fields(Request)]
    return Request(**{name: map_arrays(function, *(getattr(r, name) for r in requests)) for name in names})


def row_of(batch: Observation, row: int) -> Observation:
    return map_arrays(lambda array: array[row], batch)


def padded_groups(rows: int, size: int) -> list[np.ndarray]:
    """The indices of `rows` in groups of exactly `size`. The last is filled up with the last row."""
    return [np.minimum(start + np.arange(size), rows - 1) for start in range(0, rows, size)]


def with_horizon(spec: PolicySpec, horizon: int | None, source: str) -> PolicySpec:
    """`spec` with the H that the user gave, which a checkpoint's own must equal."""
    if spec.flow is not None and horizon not in (None, spec.horizon):
        raise DelaybenchError(f"The policy '{source}' has a horizon of {spec.horizon}. Leave --horizon out.")
    return replace(spec, horizon=horizon or spec.horizon)


def predict(policy: Policy, requests: Sequence[Request]) -> np.ndarray:
    """(batch, H, joints), or a `PolicyError`. The policy gets a copy of the requests, which it may write into."""
    request = join(requests)
    shape = request.prefix.shape
    try:
        with policy_errors(passed=PolicyError):
            chunks = as_chunks(policy.predict(request))
    except PolicyError as error:
        if isinstance(error.__cause__, KeyError) and error.__cause__.args == ("pixels",):
            raise PolicyError(f"{error} (pass --obs pixels to give it images)") from error.__cause__
        raise
    if chunks.shape != shape:
        raise PolicyError(f"the policy returned shape {chunks.shape}, not {shape}: batch, --horizon, joints")
    return chunks


def predict_one(policy: Policy, request: Request) -> np.ndarray:
    """The (H, joints) chunk for a batch of one."""
    return require_finite(predict(policy, [request])[0])


def predict_each(policy: Policy, requests: Sequence[Request]) -> list[np.ndarray | PolicyError]:
    """For each batch of one, its (H, joints) chunk or its fault, which costs only its own episode.

    They are asked together, and again one by one if that fails.
    """
    try:
        chunks = predict(policy, requests)
    except PolicyError as fault:
        return [fault] if len(requests) == 1 else [predict_each(policy, [one])[0] for one in requests]
    replies: list[np.ndarray | PolicyError] = []
    for chunk in chunks:
        try:
            replies.append(require_finite(chunk))
        except PolicyError as fault:
            replies.append(fault)
    return replies
