"""Training against delay, for any torch training loop: delay sampling, both augmentations, the prefix loss.

Histories are (batch, history, ...), oldest first, one row a tick, with the example's own tick last.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from delaybench.delays.profile import Profile, composite_ticks
from delaybench.delays.quantity import max_ms, quantile_ms

DEFAULT_DT_S = 1 / 30  # give `dt_s` for data at any other rate


@dataclass(frozen=True)
class Delays:
    """One draw for each example."""

    ticks: Tensor  # (batch,) the composite d
    lag_s: Tensor  # (batch,)
    age_s: Tensor  # (batch, cameras)


def draw_delays(
    profile: Profile,
    batch: int,
    rng: np.random.Generator,
    *,
    cameras: Sequence[str] = ("camera",),
    dt_s: float = DEFAULT_DT_S,
    no_prefix_share: float = 0.2,
    composite: bool = True,
    device: torch.device | str = "cpu",
) -> Delays:
    """Draw all three delays from `profile`. A share of examples gets d = 0, as first chunks have no prefix.

    Unless `composite`, d covers the inference delay alone.
    """
    latency_ms = quantile_ms(profile.inference.latency_ms, rng.random(batch))
    lag_ms = quantile_ms(profile.mechanical.lag_ms, rng.random(batch))
    age_ms = np.stack([quantile_ms(profile.camera_named(name).age_ms, rng.random(batch)) for name in cameras], 1)
    ticks = composite_ticks(latency_ms, composite * (lag_ms + age_ms[:, age_ms.mean(axis=0).argmax()]), dt_s)
    ticks = ticks * (rng.random(batch) >= no_prefix_share)
    seconds = (torch.tensor(ms / 1000, dtype=torch.float32, device=device) for ms in (lag_ms, age_ms))
    return Delays(torch.tensor(ticks, device=device), *seconds)


def history_ticks(profile: Profile, dt_s: float = DEFAULT_DT_S) -> int:
    """How many rows a history needs for any draw from `profile`."""
    longest_ms = max(map(max_ms, [profile.mechanical.lag_ms, *profile.ages_ms()]))
    return math.ceil(longest_ms / 1000 / dt_s) + 2


def lagged_state(states: Tensor, lag_s: Tensor, dt_s: float = DEFAULT_DT_S) -> Tensor:
    """Follower-lag injection: (batch, history, joints) → the (batch, joints) state `lag_s` earlier."""
    history = states.shape[1]
    position = (history - 1 - lag_s / dt_s).clamp(min=0)
    weights = (1 - (torch.arange(history, device=states.device) - position[:, None]).abs()).clamp(min=0)
    return (weights[:, :, None] * states).sum(dim=1)


def perturbed_frames(frame_age_s: Tensor, age_s: Tensor) -> Tensor:
    """Camera perturbation: for each camera, the newest frame captured at least `age_s` ago, else the oldest.

    `frame_age_s` (batch, history, cameras) is how long before the example's tick each frame was captured.
    Returns (batch, cameras) indices into the history.
    """
    old_enough = frame_age_s >= age_s[:, None] - 1e-6
    return (old_enough.sum(dim=1) - 1).clamp(min=0)


def prefix_mask(delay_ticks: Tensor, horizon: int) -> Tensor:
    """(batch, H) true for the first d entries."""
    return torch.arange(horizon, device=delay_ticks.device) < delay_ticks[:, None]


def noisy_chunk(actions: Tensor, noise: Tensor, tau: Tensor, delay_ticks: Tensor) -> tuple[Tensor, Tensor]:
    """x = (1 − τ)·noise + τ·actions, with the first d entries clean at τ = 1. Here τ = 0 is noise.

    Takes (batch, H, joints) chunks and (batch,) τ. Returns x, and the (batch, H) flow time of each action.
    """
    times = torch.where(prefix_mask(delay_ticks, actions.shape[1]), 1.0, tau[:, None])
    return torch.lerp(noise, actions, times[:, :, None]), times


def postfix_loss(prediction: Tensor, target: Tensor, delay_ticks: Tensor) -> Tensor:
    """Mean squared error over the entries from d on, pooled across the batch.

    The target is `actions − noise` for a network that predicts the flow's velocity, or `actions` for one that
    predicts the clean chunk. It is not offset by d: entry i always belongs to the example's tick + i.
    """
    postfix = ~prefix_mask(delay_ticks, target.shape[1])
    return ((prediction - target).square().mean(dim=2) * postfix).sum() / postfix.sum().clamp(min=1)
