"""Draws a profile's inference delay, and the noise in its chunks."""

from collections.abc import Callable, Sequence

import numpy as np

from delaybench import seeding
from delaybench.delays.profile import Profile
from delaybench.delays.quantity import quantile_ms
from delaybench.seeding import EpisodeId


class InferenceInjector:
    """A row for each episode. Draws depend on the episode and the tick, and on nothing else."""

    def __init__(self, profile: Profile, episodes: Sequence[EpisodeId], dt_s: float, factor: float = 1.0) -> None:
        self._inference, self._drift, self._dt_s, self._factor = profile.inference, profile.drift, dt_s, factor
        self._episodes, self._keys = episodes, seeding.stream_keys(episodes, "inference")
        self._calls = np.zeros(len(episodes), int)

    def latency_ms(self, rows: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        """(rows,) of the calls made at `ticks`."""
        self._calls[rows] += 1
        return self.drawn_ms(rows, ticks, self._calls[rows] - 1)

    def drawn_ms(self, rows: np.ndarray, ticks: np.ndarray, calls: np.ndarray) -> np.ndarray:
        """The same, given how many `calls` came before each."""
        inference, drift = self._inference, self._drift
        latency_ms = quantile_ms(inference.latency_ms, seeding.uniform(self._keys[rows], ticks))
        latency_ms = inference.charged_ms(latency_ms, self._factor)
        latency_ms = latency_ms + drift.extra_latency_ms * drift.progress(ticks * self._dt_s)
        if inference.cold_start_ms is not None:
            latency_ms = np.where(calls < inference.cold_calls, inference.cold_start_ms, latency_ms)
        return latency_ms

    def noisy(self, chunk: np.ndarray, row: int, tick: int, arm: np.ndarray | None) -> np.ndarray:
        """(H, joints) `chunk` with the profile's noise on the `arm` mask, or on all."""
        if not self._inference.noise_mrad:
            return chunk
        noise = self._episodes[row].generator(f"chunk/{tick}").standard_normal(chunk.shape)
        return chunk + self._inference.noise_mrad / 1000 * (noise if arm is None else noise * arm)


class EpisodeInference:
    """The same for the runtime's one episode. It learns its (joints,) `arm` mask only at its first step."""

    def __init__(
        self, profile: Profile, episode: EpisodeId, dt_s: float, factor: float, arm: Callable[[], np.ndarray]
    ) -> None:
        self._injector = InferenceInjector(profile, [episode], dt_s, factor)
        self._arm = arm

    def latency_ms(self, tick: int) -> float:
        return float(self._injector.latency_ms(np.zeros(1, int), np.array([tick]))[0])

    def noisy(self, chunk: np.ndarray, tick: int) -> np.ndarray:
        return self._injector.noisy(chunk, 0, tick, self._arm())
