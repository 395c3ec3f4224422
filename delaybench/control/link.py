"""The runtime's line to its policy: one request in flight, on the wall clock or in simulated time."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from delaybench.control.asking import Asker, Question, arrays_of
from delaybench.control.calls import DIED, Call, CallThread, ProcessFunction, answer
from delaybench.control.groups import Groups
from delaybench.control.history import History
from delaybench.control.parts import Ask
from delaybench.errors import DelaybenchError
from delaybench.seeding import EpisodeId, mix, stream_keys

FIRST_TIMEOUT_S = 300.0  # a first call may load or compile a model
LEAST_TIMEOUT_S = 5.0

# Makes, for one episode, what takes a call's tick and answer, and gives its latency in ms and the answer to use.
Injector = Callable[[EpisodeId], Callable[[int, Any], tuple[float, Any]]]


class Link:
    def __init__(self, asker: Asker, injector: Injector | None, *, process: bool, timeout_s: float | None) -> None:
        """With an `injector` the policy is called in line, and its reply withheld."""
        if process and injector:
            raise DelaybenchError("In simulated time the policy is called in line. Leave process=True out.")
        self._asker, self._injector, self._timeout_s = asker, injector, timeout_s
        self._in_process = process
        self._open()
        self.history = History(asker.spec.history) if asker.spec and asker.spec.history else None
        self.call: Call | None = None  # in flight; set it to None to drop the reply
        self.fault: str | None = None  # why the episode gets no more chunks
        self.asked_s = self.latency_s = 0.0  # of the last request, and the last reply
        self._slowest_s: float | None = None

    def start(self, episode: EpisodeId, *, resets: bool) -> None:
        """With `resets`, a policy that has a `reset` method gets that call before its next request."""
        if self.fault is not None and (self._hangs or self.fault == DIED):
            self.close(wait_s=0)
            self._open()
        self.call, self.fault, self._slowest_s, self._resets = None, None, None, resets
        if self.history:
            self.history.clear()
        self._key = stream_keys([episode], "policy")
        self._inject = self._injector(episode) if self._injector else None

    def submit(
        self, observation: Any, ask: Ask, *, joints: int, groups: Groups | None, tick: int, now_s: float
    ) -> None:
        try:
            own = copy.deepcopy(observation)
        except Exception as error:
            raise DelaybenchError(
                f"The observation cannot be copied: {error}. Give arrays, or dicts of them."
            ) from None
        seed = int(mix(self._key, np.array([tick]))[0]) if self._asker.spec else 0
        question = Question(
            observation=own,
            history=self.history.before(arrays_of(own)) if self.history else None,
            ask=ask,
            joints=joints,
            groups=groups,
            tick=tick,
            seed=seed,
            resets=self._resets,
        )
        self.asked_s, self._resets = now_s, False
        if self._inject:
            self.call = Call(None)
            latency_ms, self.call.answer = self._inject(tick, answer(self._asker, question))
            self.call.done_s = now_s + latency_ms / 1000
        elif self._thread:
            self.call = self._thread.submit(question)

    def wait(self) -> np.ndarray | None:
        """The chunk that `reply` will give for the call in flight, however long that takes. None after a fault."""
        if self.call and not self._injector and not self.call.done.wait(self._limit_s):
            self._give_up()
        if (call := self.call) and isinstance(call.answer, str):
            self.call, self.fault = None, call.answer
        return self.call.answer if self.call else None

    def reply(self, now_s: float) -> np.ndarray | None:
        """The (H, joints) chunk that has arrived by `now_s`, once."""
        if (call := self.call) is None:
            return None
        if (done_s := call.done_s) is None and now_s - self.asked_s > self._limit_s:
            self._give_up()
        if done_s is None or done_s > now_s + 1e-9:
            return None
        self.call, self.latency_s = None, done_s - self.asked_s
        if isinstance(call.answer, str):
            self.fault = call.answer
            return None
        self._slowest_s = max(self.latency_s, (self._slowest_s or 0) / 2)
        return call.answer

    def close(self, wait_s: float = 1.0) -> None:
        if self._process:
            self._process.close()
        if self._thread:
            self._thread.close(wait_s)

    @property
    def _limit_s(self) -> float:
        usual_s = FIRST_TIMEOUT_S if self._slowest_s is None else max(LEAST_TIMEOUT_S, 4 * self._slowest_s)
        return self._timeout_s or usual_s

    def _give_up(self) -> None:
        self._hangs = True
        self.call, self.fault = None, f"the policy hangs: it gave no reply within {self._limit_s:.3g} s (timeout_s)"

    def _open(self) -> None:
        self._process, self._hangs = ProcessFunction(self._asker) if self._in_process else None, False
        self._thread = None if self._injector else CallThread(self._process or self._asker)
