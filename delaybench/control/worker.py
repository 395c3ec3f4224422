"""The runtime's line to its policy: one request in flight, on the wall clock or in simulated time."""

import copy
from collections.abc import Callable
from concurrent import futures
from functools import partial
from typing import Any, Protocol

import numpy as np

from delaybench.control.adapter import PolicyAdapter
from delaybench.control.calls import CallThread, PendingReply
from delaybench.control.dict_state import DictState
from delaybench.control.history import History
from delaybench.control.policy import ChunkRequest
from delaybench.errors import DelaybenchError, PolicyError
from delaybench.seeding import EpisodeId, mix, stream_keys

FIRST_TIMEOUT_S = 300.0  # a first call may load or compile a model
LEAST_TIMEOUT_S = 5.0


class SimulatedInference(Protocol):
    """One episode's, in simulated time."""

    def latency_ms(self, tick: int) -> float: ...

    def noisy(self, chunk: np.ndarray, tick: int) -> np.ndarray: ...


class PolicyWorker:
    """`wait` and `poll` raise a `PolicyError` if the policy raises, hangs, or gives no chunk."""

    def __init__(self, adapter: PolicyAdapter, *, simulated: bool, process: bool, timeout_s: float | None) -> None:
        if process and simulated:
            raise DelaybenchError("In simulated time the policy is called in line. Leave process=True out.")
        self._adapter = adapter
        self._simulated = simulated
        self._in_process = process
        self._timeout_s = timeout_s
        self.history = History(adapter.spec.history) if adapter.spec and adapter.spec.history else None
        self.pending: PendingReply | None = None  # set it to None to drop the reply
        self.asked_s = 0.0  # of the last request
        self.latency_s = 0.0  # of the last reply
        self._slowest_s: float | None = None
        self._open()

    def start(self, episode: EpisodeId, inference: SimulatedInference | None, *, resets: bool) -> None:
        """With `resets`, a policy that has a `reset` method gets that call before its next request."""
        if self._hangs or (self._process and self._process.died):
            self.close(wait_s=0)
            self._open()
        self.pending = None
        self._slowest_s = None
        self._resets = resets
        self._inference = inference
        self._key = stream_keys([episode], "policy")
        if self.history:
            self.history.clear()

    def submit(
        self,
        observation: Any,
        request: ChunkRequest,
        joints: int,
        dict_state: DictState | None,
        tick: int,
        now_s: float,
    ) -> None:
        try:
            own = copy.deepcopy(observation)
        except Exception as error:
            raise DelaybenchError(
                f"The observation cannot be copied: {error}. Give arrays, or dicts of them."
            ) from None
        call = partial(
            self._process or self._adapter.answer,
            own,
            request,
            joints=joints,
            dict_state=dict_state,
            history=self.history.before(own) if self.history else None,
            tick=tick,
            seed=int(mix(self._key, np.array([tick]))[0]) if self._adapter.spec else 0,
            resets=self._resets,
        )
        self.asked_s = now_s
        self._resets = False
        self.pending = self._thread.submit(call) if self._thread else self._withheld(call, tick)

    def wait(self) -> np.ndarray:
        """The chunk that `poll` will give for the request in flight, however long that takes."""
        assert self.pending is not None
        try:
            return self.pending.result(self._limit_s)
        except futures.TimeoutError:
            raise self._hang() from None

    def poll(self, now_s: float) -> np.ndarray | None:
        """The (H, joints) chunk that has arrived by `now_s`, once."""
        if (pending := self.pending) is None:
            return None
        if not pending.done():
            if now_s - self.asked_s > self._limit_s:
                raise self._hang()
            return None
        if pending.arrival_s > now_s + 1e-9:
            return None
        self.pending = None
        self.latency_s = pending.arrival_s - self.asked_s
        self._slowest_s = max(self.latency_s, (self._slowest_s or 0) / 2)
        return pending.result()

    def close(self, wait_s: float = 1.0) -> None:
        if self._process:
            self._process.close()
        if self._thread:
            self._thread.close(wait_s)

    def _withheld(self, call: Callable[[], np.ndarray], tick: int) -> PendingReply:
        """In simulated time the policy is called in line, and its reply arrives later."""
        inference = self._inference
        assert inference is not None
        reply = PendingReply()
        reply.settle(lambda: inference.noisy(call(), tick), lambda: self.asked_s + inference.latency_ms(tick) / 1000)
        return reply

    @property
    def _limit_s(self) -> float:
        usual_s = FIRST_TIMEOUT_S if self._slowest_s is None else max(LEAST_TIMEOUT_S, 4 * self._slowest_s)
        return self._timeout_s or usual_s

    def _hang(self) -> PolicyError:
        self._hangs = True
        return PolicyError(f"the policy hangs: it gave no reply within {self._limit_s:.3g} s (timeout_s)")

    def _open(self) -> None:
        self._hangs = False
        self._process = None
        if self._in_process:
            from delaybench.control.process import ProcessFunction  # multiprocessing is slow to import

            self._process = ProcessFunction(self._adapter.answer)
        self._thread = None if self._simulated else CallThread()
