"""Replies in simulated time, for the control loop."""

import time
from collections.abc import Sequence

import numpy as np

from delaybench.control.policy import Policy, Request
from delaybench.delays.inference import InferenceInjector
from delaybench.delays.profile import Profile, ticks_until
from delaybench.errors import PolicyError
from delaybench.experiment.replies import Reply
from delaybench.experiment.requests import predict_each
from delaybench.seeding import EpisodeId


class SimulatedReplies:
    """Replies that take the profile's latency in simulated time, however long the policy really takes.

    A row that has asked stands still until all the others have too. Episodes keep their own clocks, so this
    changes nothing in them, and the policy gets one full batch in place of many small ones.
    """

    def __init__(
        self,
        policy: Policy,
        episodes: Sequence[EpisodeId],
        profile: Profile,
        dt_s: float,
        *,
        latency_factor: float = 1.0,
        measured: bool = False,
        arm: np.ndarray | None = None,
    ) -> None:
        """With `measured`, each request is timed alone on the wall clock, and that is its latency.

        The profile's noise goes on the joints of the `arm` mask, by default all.
        """
        self._policy, self._dt_s, self._measured = policy, dt_s, measured
        self._injector, self._arm = InferenceInjector(profile, episodes, dt_s, latency_factor), arm
        self.unanswered: dict[int, Request] = {}  # by row
        self._waits = np.zeros(len(episodes), bool)  # the same rows, as a mask
        self._asked_tick = np.zeros(len(episodes), int)
        self._replies: dict[int, Reply] = {}
        self._arrival_tick = np.full(len(episodes), np.inf)

    def first(self, requests: dict[int, Request]) -> list[Reply]:
        return self._answer(requests)

    def submit(self, row: int, tick: int, request: Request) -> None:
        self.unanswered[row] = request
        self._waits[row] = True
        self._asked_tick[row] = tick

    def runnable(self, rows: np.ndarray) -> np.ndarray:
        if not self.unanswered:
            return rows
        if self._waits[rows].all():
            for reply in self._answer(self.unanswered):
                self._replies[reply.row] = reply
                self._arrival_tick[reply.row] = self._asked_tick[reply.row] + ticks_until(reply.latency_ms, self._dt_s)
            self.unanswered.clear()
            self._waits[:] = False
        return rows[~self._waits[rows]]

    def arrived(self, rows: np.ndarray, ticks: np.ndarray) -> list[Reply]:
        if not self._replies:
            return []
        due = rows[self._arrival_tick[rows] <= ticks]
        self._arrival_tick[due] = np.inf
        return [self._replies.pop(row) for row in due]

    def _answer(self, requests: dict[int, Request]) -> list[Reply]:
        rows = np.array(list(requests))
        ticks = self._asked_tick[rows]
        if self._measured:
            answers = list(map(self._timed, requests.values()))
        else:
            chunks = predict_each(self._policy, list(requests.values()))
            answers = list(zip(chunks, self._injector.latency_ms(rows, ticks).tolist(), strict=True))
        replies = []
        for row, tick, (chunk, latency_ms) in zip(requests, ticks.tolist(), answers, strict=True):
            noisy = chunk if isinstance(chunk, PolicyError) else self._injector.noisy(chunk, row, tick, self._arm)
            replies.append(Reply(row=row, chunk=noisy, latency_ms=latency_ms))
        return replies

    def _timed(self, request: Request) -> tuple[np.ndarray | PolicyError, float]:
        start_s = time.perf_counter()
        (chunk,) = predict_each(self._policy, [request])
        return chunk, 1000 * (time.perf_counter() - start_s)
