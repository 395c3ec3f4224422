"""Calls that run off the control thread."""

import math
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from delaybench.control.adapter import policy_errors
from delaybench.errors import PolicyError


class PendingReply(Future[Any]):
    """Its `result` is the policy's reply, or raises a `PolicyError`."""

    arrival_s = math.inf  # on the monotonic clock, or in simulated time

    def settle(
        self, call: Callable[[], Any], now_s: Callable[[], float], caught: Any = (Exception, SystemExit)
    ) -> None:
        """Run `call`, which arrives at the time that `now_s` then gives."""
        try:
            with policy_errors(caught, passed=PolicyError):
                finish = partial(self.set_result, call())
        except PolicyError as error:
            finish = partial(self.set_exception, error)
        self.arrival_s = now_s()
        finish()


class CallThread:
    """Runs one call at a time, always in the same thread. Unlike an executor's, it lets Python exit while one hangs."""

    def __init__(self, name: str = "delaybench policy") -> None:
        self._waiting: queue.SimpleQueue[tuple[PendingReply, Callable[[], Any]] | None] = queue.SimpleQueue()
        self._newest = PendingReply()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def submit(self, call: Callable[[], Any]) -> PendingReply:
        """An earlier call that has not begun gives way to it."""
        self._newest.cancel()
        return self.queue(call)

    def queue(self, call: Callable[[], Any]) -> PendingReply:
        """After those that wait."""
        self._newest = PendingReply()
        self._waiting.put((self._newest, call))
        return self._newest

    def close(self) -> None:
        """Gives a call in flight a moment to end. One that hangs is left behind."""
        self._newest.cancel()
        self._waiting.put(None)
        self._thread.join(1.0)

    def _run(self) -> None:
        for reply, call in iter(self._waiting.get, None):
            if reply.set_running_or_notify_cancel():
                reply.settle(call, time.monotonic, BaseException)  # nothing else would ever hear of it
