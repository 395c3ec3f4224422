"""The runtime's line to its policy: one request in flight, on the wall clock or in simulated time."""

import copy
import math
from collections.abc import Callable
from concurrent import futures
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from delaybench.control.adapter import PolicyAdapter
from delaybench.control.calls import CallThread, PendingReply
from delaybench.control.description import Description
from delaybench.control.history import History
from delaybench.control.policy import ChunkRequest
from delaybench.errors import DelaybenchError, PolicyError
from delaybench.seeding import EpisodeId, mix, stream_keys

if TYPE_CHECKING:
    from delaybench.control.process import ProcessFunction

FIRST_TIMEOUT_S = 300.0  # a first call may load or compile a model
LEAST_TIMEOUT_S = 5.0
MAX_HISTORY = 1000


class SimulatedInference(Protocol):
    """One episode's, in simulated time."""

    def latency_ms(self, tick: int) -> float: ...

    def noisy(self, chunk: np.ndarray, tick: int) -> np.ndarray: ...


class PolicyWorker:
    """`wait` and `poll` raise a `PolicyError` if the policy raises, hangs, or gives no chunk."""

    def __init__(
        self, adapter: PolicyAdapter, history: int, *, simulated: bool, process: bool, timeout_s: float | None
    ) -> None:
        if process and simulated:
            raise DelaybenchError("In simulated time the policy is called in line. Leave process=True out.")
        if not (isinstance(history, int | np.integer) and 0 <= history <= MAX_HISTORY):
            raise DelaybenchError(f"history is {history!r}; give a whole number from 0 to {MAX_HISTORY}.")
        self._adapter = adapter
        self._history_ticks = history or (adapter.spec.history if adapter.spec else 0)
        self._timeout_s = timeout_s
        self.pending: PendingReply | None = None
        self.asked_s = 0.0  # of the last request
        self.latency_s: float | None = None  # of the last reply
        self._slowest_s: float | None = None
        self._hung: PendingReply | None = None  # the last call that took too long
        self._process = self._new_process() if process else None
        self._thread = None if simulated else CallThread()

    def start(self, episode: EpisodeId, inference: SimulatedInference | None, *, resets: bool) -> None:
        """With `resets`, a policy that has a `reset` method gets that call before its next request.

        A process that hangs is replaced. A thread cannot be, so the next call waits for it: two never run at once.
        """
        if self._process and (self._hangs or self._process.died):
            self._process.close()
            self._process = self._new_process()
            self._hung = None
        if not self._hangs:
            self._slowest_s = None
        self.calls = 0
        self._resets = resets
        self._inference = inference
        self._key = stream_keys([episode], "policy")
        self.drop()

    def drop(self) -> None:
        """Forget the reply in flight, and what was seen."""
        self.pending = None
        self._history = History(self._history_ticks)
        self._noted: tuple[int, Any] | None = None  # the newest tick's observation, which is not yet history

    def note(self, observe: Callable[[], Any], time: float) -> bool:
        """At each step, at `time` in ticks. Whether a request may be made: with a history, only as a tick begins."""
        if not self._history_ticks:
            return True
        tick = math.floor(time + 0.25)  # a loop at the policy's rate must not land on either side by chance
        if self._noted and tick <= self._noted[0]:
            return False
        for _ in range(min(tick - self._noted[0], self._history_ticks) if self._noted else 0):
            self._history.append(self._noted and self._noted[1])
        self._noted = tick, _copied(observe())
        return True

    def submit(
        self,
        observation: Any,
        ask: Callable[[], ChunkRequest],
        robot: Description,
        position: np.ndarray,
        tick: int,
        now_s: float,
        then: Callable[[np.ndarray], None] | None = None,
    ) -> None:
        """Ask about an `observation`, in which the robot is at (joints,) `position`.

        With `then`, the policy's thread both calls `ask` and gives `then` the chunk, before it counts as arrived.
        """
        own = _copied(observation)
        request = None if then else ask()
        history = self._history.before(self._noted[1]) if self._noted else []
        answer = self._process or self._adapter.answer
        key = self._key
        resets = self._resets

        def call() -> np.ndarray:
            seed = int(mix(key, np.array([tick]))[0]) if self._adapter.spec else 0
            facts = {"joints": robot.actions, "dict_state": robot.dict_chunk, "tick": tick, "seed": seed}
            chunk = answer(own, request or ask(), history=history, resets=resets, **facts)  # type: ignore[arg-type]
            if robot.space:
                chunk = robot.space.positions_of(chunk, position)
            if then:
                then(chunk)
            return chunk

        self.calls += 1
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
        if pending.arrival_s == math.inf:
            if now_s - self.asked_s > self._limit_s:
                raise self._hang()
            return None
        if pending.arrival_s > now_s + 1e-9:
            return None
        self.pending = None
        self.latency_s = pending.arrival_s - self.asked_s
        self._slowest_s = max(self.latency_s, (self._slowest_s or 0) / 2)
        return pending.result()

    def close(self) -> None:
        if self._process:
            self._process.close()
        if self._thread:
            self._thread.close()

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

    @property
    def _hangs(self) -> bool:
        return self._hung is not None and not self._hung.done()

    def _hang(self) -> PolicyError:
        if self._hangs:
            return PolicyError("the policy still hangs in an earlier call. With process=True it could be restarted")
        self._hung = self.pending
        return PolicyError(f"the policy hangs: it gave no reply within {self._limit_s:.3g} s (timeout_s)")

    def _new_process(self) -> "ProcessFunction":
        from delaybench.control.process import ProcessFunction  # multiprocessing is slow to import

        return ProcessFunction(self._adapter.answer)


def _copied(observation: Any) -> Any:
    try:
        return copy.deepcopy(observation)
    except Exception as error:
        raise DelaybenchError(f"The observation cannot be copied: {error}. Give arrays, or dicts of them.") from None
