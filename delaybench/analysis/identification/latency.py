"""Inference latency, from timed calls or from a log, with the cold start kept apart."""

from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from delaybench.analysis.logs.log import Log

MIN_CALLS = 5
_MAX_COLD_CALLS = 5


@dataclass(frozen=True, kw_only=True)
class Latency:
    """Either `warm_ms` or `reason` is set."""

    warm_ms: np.ndarray | None = None
    cold_start_ms: float | None = None
    cold_calls: int = 1
    reason: str | None = None


def logged_latency(log: Log) -> Latency:
    """From the `latency_ms` column at each request, and each episode's `first_latency_ms`."""
    if "latency_ms" not in log.columns:
        return Latency(reason="no --policy was given, and the log has no latency_ms column")
    episodes = []
    for span in log.spans():
        calls = log.columns["latency_ms"][span]
        calls = calls[calls >= 0]
        if not log.is_trace and len(calls) == span.stop - span.start:
            # The newest value stands in every row, or next to nothing where a queue answered.
            asked = calls > 20 * np.median(calls)
            is_queue = np.median(calls) < 1 and asked.any()
            calls = calls[asked] if is_queue else calls[np.diff(calls, prepend=-1) != 0]
        first = log.columns.get("first_latency_ms", np.zeros(0))[span]
        episodes.append(np.r_[first[first >= 0][:1], calls])
    if sum(map(len, episodes)) < 2:
        return Latency(reason="too little data: the log holds fewer than two requests")
    return separate_cold_calls(episodes, first_is_cold=False)


def separate_cold_calls(episodes: list[np.ndarray], *, first_is_cold: bool) -> Latency:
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
