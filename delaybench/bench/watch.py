"""Stops an evaluation whose policy is broken, so that its failures are never taken for scores."""

import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from delaybench.analysis.metrics import Row
from delaybench.control.policy import Policy, Request, as_chunks
from delaybench.errors import DelaybenchError, PolicyError
from delaybench.experiment.embodiment import Embodiment
from delaybench.experiment.outcomes import POLICY_ERROR
from delaybench.experiment.requests import take
from delaybench.remote.options import RemoteOptions

MAX_ERROR_SHARE = 0.5  # of the episodes; with more, they measure the fault and not the policy
FIRST_TRIES = 3  # of a policy that has never answered
STALL_FACTOR = 10  # times as long as a call is expected to take


class PolicyFailedError(DelaybenchError):
    """The policy gives no answers that could be scored."""


class _Stalled(BaseException):
    """Not an `Exception`, which the policy's own code might catch."""


def require_answers(source: str, rows: Sequence[Row]) -> None:
    errors = Counter(row["error"] for row in rows if row["outcome"] == POLICY_ERROR)
    if errors.total() > MAX_ERROR_SHARE * len(rows):
        raise PolicyFailedError(
            f"The policy '{source}' ended {errors.total()} of {len(rows)} episodes in an error, so there is no result. "
            f"The commonest: {errors.most_common(1)[0][0]}"
        )


class WatchedPolicy:
    """Passes requests on. A single fault costs its own episode; once the policy is down, it is asked no more.

    It is down if it stalls, if it fails its first requests, or if it fails one that it has answered before.
    """

    def __init__(
        self, policy: Policy, source: str, robot: Embodiment, *, ours: bool, timeouts: RemoteOptions | None
    ) -> None:
        """`ours` is for a checkpoint. `timeouts` are for a factory, as a server's client keeps its own."""
        self._policy, self._source, self._ours, self._timeouts = policy, source, ours, timeouts
        self._robot = robot
        self.answered: Request | None = None  # one request that got a chunk
        self._fault, self._failures = "", 0
        self._slowest_call_s, self._fastest_row_s = 0.0, np.inf

    def require_alive(self) -> None:
        if self._fault:
            raise PolicyFailedError(f"The policy '{self._source}' {self._fault}")

    def predict(self, request: Request) -> np.ndarray:
        self.require_alive()
        if self._timeouts and not self._slowest_call_s and len(request) > 1:
            self._call(take(request, [0]))  # tells how long a batch may take
        try:
            return self._call(request)
        except (Exception, SystemExit) as error:
            if len(request) == 1 and not self._fault:
                cause = error.__cause__ if isinstance(error, PolicyError) and error.__cause__ else error
                self._judge(f"{type(cause).__name__}: {cause}")
            raise

    def _judge(self, cause: str) -> None:
        self._failures += 1
        if self.answered is None:
            if self._failures >= FIRST_TRIES:
                self._fault = f"failed each of its first {FIRST_TRIES} requests, so there is no result. {cause}"
            return
        try:
            self._call(take(self.answered, [0]))
        except (Exception, SystemExit):
            self._fault = f"has stopped answering, so there is no result. {cause}"

    def _call(self, request: Request) -> np.ndarray:
        (limit_s, flag), start_s = self._limit(len(request)), time.monotonic()
        # The policy may write into its request.
        first, at_start = take(request, [0]) if self.answered is None else None, request.step == 0
        try:
            with _alarm(limit_s):
                chunks = as_chunks(self._policy.predict(request))
        except _Stalled:
            self._fault = f"gave no reply within {limit_s:.3g} s, so there is no result. If it is slow, raise {flag}."
            raise PolicyFailedError(self._fault) from None
        took_s = time.monotonic() - start_s
        self._slowest_call_s = max(self._slowest_call_s, took_s, 1e-9)
        self._fastest_row_s = min(self._fastest_row_s, took_s / len(request))
        if chunks.shape == request.prefix.shape and np.isfinite(chunks).all():
            # Later in an episode, a checkpoint that strays so far is a poor policy, and is scored as one.
            self._robot.check_units(chunks[at_start] if self._ours else chunks)
            self.answered = self.answered or first
        return chunks

    def _limit(self, rows: int) -> tuple[float, str]:
        """Seconds for a call, or 0 for no limit; and the option that raises them."""
        if self._timeouts is None:
            return 0, ""
        if not self._slowest_call_s:
            return self._timeouts.first_timeout_s, "--first-timeout"
        expected_s = max(self._slowest_call_s, rows * self._fastest_row_s)
        return self._timeouts.reply_timeout_s + STALL_FACTOR * expected_s, "--reply-timeout"


@contextmanager
def _alarm(limit_s: float) -> Iterator[None]:
    """By a signal, so that the policy stays on the thread that made it. Only the main thread on Unix gets one."""
    if not (limit_s and hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()):
        yield
        return

    def interrupt(*_: object) -> None:
        raise _Stalled

    handler = signal.signal(signal.SIGALRM, interrupt)
    timer = signal.setitimer(signal.ITIMER_REAL, limit_s)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
