"""Replies in simulated time, for the control loop."""

import time
from collections.abc import Sequence

import numpy as np

from delaybench.control.policy import Policy, Request, predict_each
from delaybench.control.replies import Reply
from delaybench.delays.inference import InferenceInjector
from delaybench.delays.profile import Profile, ticks_until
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
        self._unanswered = np.zeros(len(episodes), bool)
        self._queue: list[tuple[np.ndarray, np.ndarray, Request]] = []
        self._replies: dict[int, Reply] = {}
        self._arrival_tick = np.full(len(episodes), np.inf)

    @property
    def unanswered(self) -> list[Request]:
        return [request for _, _, request in self._queue]

    def first(self, rows: np.ndarray, request: Request) -> list[Reply]:
        return self._answer(rows, np.zeros(len(rows), int), request)

    def submit(self, rows: np.ndarray, ticks: np.ndarray, request: Request) -> None:
        self._queue.append((rows, ticks, request))
        self._unanswered[rows] = True

    def runnable(self, rows: np.ndarray) -> np.ndarray:
        if not self._queue:
            return rows
        if self._unanswered[rows].all():
            asked, when, requests = zip(*self._queue, strict=True)
            ticks = np.concatenate(when)
            replies = self._answer(np.concatenate(asked), ticks, Request.join(requests))
            for tick, reply in zip(ticks, replies, strict=True):
                self._replies[reply.row] = reply
                self._arrival_tick[reply.row] = tick + ticks_until(reply.latency_ms, self._dt_s)
            self._queue.clear()
            self._unanswered[:] = False
        return rows[~self._unanswered[rows]]

    def arrived(self, rows: np.ndarray, ticks: np.ndarray) -> list[Reply]:
        if not self._replies:
            return []
        due = rows[self._arrival_tick[rows] <= ticks]
        self._arrival_tick[due] = np.inf
        return [self._replies.pop(row) for row in due]

    def _answer(self, rows: np.ndarray, ticks: np.ndarray, request: Request) -> list[Reply]:
        if self._measured:
            chunks, latencies_ms = zip(*(self._timed(request.take([i])) for i in range(len(rows))), strict=True)
        else:
            chunks = tuple(predict_each(self._policy, request))
            latencies_ms = tuple(self._injector.latency_ms(rows, ticks).tolist())
        return [
            Reply(row=row, chunk=self._injector.noisy(chunk, row, tick, self._arm), latency_ms=ms)
            for row, tick, chunk, ms in zip(rows.tolist(), ticks.tolist(), chunks, latencies_ms, strict=True)
        ]

    def _timed(self, request: Request) -> tuple[np.ndarray | str, float]:
        start_s = time.perf_counter()
        (chunk,) = predict_each(self._policy, request)
        return chunk, 1000 * (time.perf_counter() - start_s)
