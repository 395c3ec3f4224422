"""Turns what schedules ask for into a batched request."""

from collections.abc import Sequence

import numpy as np

from delaybench.control.parts import Ask
from delaybench.control.policy import Observation, Request


def compose(
    asks: Sequence[Ask],
    observation: Observation,
    *,
    ticks: np.ndarray,
    prompts: np.ndarray,
    seeds: np.ndarray,
    horizon: int,
    sampler: str,
    history: Observation | None = None,
) -> Request:
    """`observation` and the arrays have a row for each of `asks`."""
    state = observation["agent_pos"].astype(float)
    planned_length, offset = np.zeros(len(asks), int), np.array([ask.offset for ask in asks])
    for row, ask in enumerate(asks):
        if ask.state is not None:
            state[row] = ask.state
    prefix = np.repeat(state[:, None], horizon, axis=1)
    for row, ask in enumerate(asks):
        if ask.planned is not None and (length := len(ask.planned)):
            prefix[row, :length], prefix[row, length:], planned_length[row] = ask.planned, ask.planned[-1], length
    return Request(
        observation=observation | {"agent_pos": state},
        step=ticks + offset.clip(max=0),  # an observation that is all from the past is that tick's
        prompt=prompts,
        prefix=prefix,
        prefix_length=np.array([ask.prefix_length for ask in asks]),
        seed=seeds,
        hints={
            "planned_length": planned_length,
            "lead": offset.clip(min=0),
            "conditioning": np.array([ask.told for ask in asks], float),
            "sampler": np.full(len(asks), sampler, object),
            **({"history": _before(asks, state, history)} if history else {}),
        },
    )


def _before(asks: Sequence[Ask], state: np.ndarray, history: Observation) -> Observation:
    """A state from the past needs the states before it. After the usual ones, it would seem to move backwards."""
    positions = history["agent_pos"].astype(float)
    for row, ask in enumerate(asks):
        if ask.states_before is not None:
            known = np.vstack([ask.states_before, state[row]])
            earlier = known[(len(known) - 1 + np.arange(-positions.shape[1], 0)).clip(min=0)]
            positions[row] = np.where(np.isfinite(earlier), earlier, state[row])
    return history | {"agent_pos": positions}
