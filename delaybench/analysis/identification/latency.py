"""Inference latency, from timing a policy or from a trace, with the cold start kept apart."""

import logging
import time
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from delaybench.analysis.logs.log import Log
from delaybench.control.policy import Observation, Policy, PolicySpec, Request, predict_each
from delaybench.errors import DelaybenchError
from delaybench.rig import JOINTS, STAGING_POSE

MIN_CALLS = 5
MAX_TIMING_S = 60.0  # a slow policy is called fewer times
_MAX_COLD_CALLS = 5

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Latency:
    """Either `warm_ms` or `reason` is set."""

    warm_ms: np.ndarray | None = None
    cold_start_ms: float | None = None
    cold_calls: int = 1
    reason: str | None = None


def blank_observation(spec: PolicySpec) -> Observation:
    """The staging pose, and images of noise at the policy's size, which cost what real ones do."""
    pose = STAGING_POSE if len(spec.joints) == len(JOINTS) else np.zeros(len(spec.joints))
    observation: Observation = {"agent_pos": pose[None].copy()}
    if spec.obs in ("pixels", None):
        rng = np.random.default_rng(0)
        shape = (1, *spec.image_size, 3)
        observation["pixels"] = {name: rng.integers(0, 256, shape, np.uint8) for name in spec.cameras}
    return observation


def time_policy(policy: Policy, spec: PolicySpec, observation: Observation, calls: int) -> Latency:
    """Time single requests, one after another, as a control loop makes them."""
    # A client may have made the first call while it connected.
    times_ms = [first] if (first := getattr(policy, "first_call_ms", None)) is not None else []
    logger.info("Timing %d calls to the policy.", calls)
    deadline_s = np.inf
    for call in range(len(times_ms), calls + 1):
        request = Request(
            observation=observation,
            step=np.array([call * spec.horizon]),
            prompt=np.array(["hold still"], object),
            prefix=np.repeat(observation["agent_pos"][:, None].astype(float), spec.horizon, axis=1),
            prefix_length=np.zeros(1, int),
            seed=np.array([call], np.uint64),
        )
        start_s = time.perf_counter()
        (chunk,) = predict_each(policy, request)
        end_s = time.perf_counter()
        if isinstance(chunk, str):
            raise DelaybenchError(
                f"Call {call + 1} of the timing failed: {chunk}. If it needs other input or returns another "
                "length, pass --obs, --task or --horizon."
            )
        times_ms.append(1000 * (end_s - start_s))
        deadline_s = min(deadline_s, end_s + MAX_TIMING_S)
        if end_s > deadline_s and call >= MIN_CALLS:
            break
    return _separate([np.array(times_ms)], first_is_cold=True)


def logged_latency(log: Log) -> Latency:
    """From the `latency_ms` column at each request, and each episode's `first_latency_ms`."""
    if "latency_ms" not in log.columns:
        return Latency(reason="no --policy was given, and the log has no latency_ms column")
    episodes = []
    for span in log.spans():
        calls = log.columns["latency_ms"][span]
        calls = calls[calls >= 0]
        if not log.is_trace and len(calls) == span.stop - span.start:
            # The newest value stands in every row, or a zero where nothing was asked.
            calls = calls[calls > 0] if (calls == 0).mean() > 0.5 else calls[np.diff(calls, prepend=-1) != 0]
        first = log.columns.get("first_latency_ms", np.zeros(0))[span]
        episodes.append(np.r_[first[first >= 0][:1], calls])
    if sum(map(len, episodes)) < 2:
        return Latency(reason="too little data: the log holds fewer than two requests")
    return _separate(episodes, first_is_cold=False)


def _separate(episodes: list[np.ndarray], *, first_is_cold: bool) -> Latency:
    """Calls are cold for as long as each episode's n-th one is clearly slower than those after it."""
    episodes = [calls for calls in episodes if len(calls)]

    def at(position: int) -> np.ndarray:
        return np.concatenate([calls[position : position + 1] for calls in episodes])

    def after(count: int) -> np.ndarray:
        return np.concatenate([calls[count:] for calls in episodes])

    def is_slow(position: int) -> bool:
        later = after(position + 1)
        if not len(later):
            return False
        # The calls that follow may be cold too; the last of each episode are the least likely to be.
        warm = np.concatenate([calls[max(position + 1, len(calls) // 2) :] for calls in episodes])
        return bool(np.median(at(position)) > max(1.8 * np.median(warm), np.quantile(warm, 0.75)) + 2)

    cold = max(len(list(takewhile(is_slow, range(_MAX_COLD_CALLS)))), int(first_is_cold))
    if cold:
        cold_ms = np.concatenate([at(position) for position in range(cold)])
        return Latency(warm_ms=after(cold), cold_start_ms=round(float(cold_ms.mean()), 1), cold_calls=cold)
    # A process that runs many episodes is cold only in the first.
    everything = after(0)
    if len(everything) > MIN_CALLS and everything[0] > 2 * everything[1:].max() + 2:
        return Latency(warm_ms=everything[1:], cold_start_ms=round(float(everything[0]), 1))
    return Latency(warm_ms=everything)
