"""Calls a policy off the control thread: in a thread, and by choice from there in a process."""

import contextlib
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from delaybench.control.policy import raised
from delaybench.errors import DelaybenchError

DIED = "the policy's process died"

Function = Callable[[Any], Any]  # it returns a string to say why it has no answer


class Call:
    """One call. The control thread only ever looks at it."""

    def __init__(self, argument: Any) -> None:
        self.argument = argument
        self.answer: Any = None
        self.done_s: float | None = None  # on the monotonic clock; set after `answer`
        self.done = threading.Event()


class CallThread:
    """Runs one call at a time, always in the same thread. A call that has not begun gives way to a newer one."""

    def __init__(self, function: Function) -> None:
        self._function, self._closed = function, False
        self._waiting: deque[Call] = deque(maxlen=1)
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name="delaybench policy", daemon=True)
        self._thread.start()

    def submit(self, argument: Any) -> Call:
        self._waiting.append(call := Call(argument))
        self._wake.set()
        return call

    def close(self, wait_s: float = 1.0) -> None:
        """Gives a call in flight a moment to end. One that hangs is left behind."""
        self._closed = True
        self._wake.set()
        self._thread.join(wait_s)

    def _run(self) -> None:
        while self._wake.wait() and not self._closed:
            self._wake.clear()
            while self._waiting and not self._closed:
                call = self._waiting.popleft()
                try:
                    call.answer = self._function(call.argument)
                except BaseException as error:  # nothing else would ever hear of it
                    call.answer = Fault(raised(error), error)
                call.argument, call.done_s = None, time.monotonic()
                call.done.set()
            if self._closed:
                return


def answer(function: Function, argument: Any) -> Any:
    try:
        return function(argument)
    except (Exception, SystemExit) as error:
        return Fault(raised(error), error)


class Fault(str):
    """Why there is no answer, with the exception if there was one in this process."""

    cause: BaseException | None

    def __new__(cls, message: str, cause: BaseException | None = None) -> "Fault":
        fault = super().__new__(cls, message)
        fault.cause = cause
        return fault

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Fault, (str(self),)


class ProcessFunction:
    """`function` in a process of its own, where it cannot hold the interpreter's lock against the control loop."""

    def __init__(self, function: Function) -> None:
        import multiprocessing
        import pickle

        try:
            packed = pickle.dumps(function)
        except Exception as error:
            raise DelaybenchError(
                f"process=True sends the policy to another process, but it cannot be pickled: {error}. Give a "
                "function or an object of a class at the top of a module, which may load its model when first called."
            ) from None
        spawning = multiprocessing.get_context("spawn")
        self._connection, theirs = spawning.Pipe()
        self._packed: bytes | None = packed
        self.process = spawning.Process(target=_serve, args=(theirs,), name="delaybench policy", daemon=True)
        with theirs:
            self.process.start()

    def __call__(self, argument: Any) -> Any:
        try:
            if self._packed is not None:
                self._connection.send_bytes(self._packed)
                self._packed = None
            self._connection.send(argument)
            return self._connection.recv()
        except (EOFError, OSError):
            return Fault(DIED)

    def close(self) -> None:
        """Also ends any processes that the function started, as they share its connection."""
        assert self.process.pid
        with contextlib.suppress(AttributeError, OSError):  # Windows, or there is no such group
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.join()


def _serve(connection: Any) -> None:
    import multiprocessing

    def follow_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the control process
    if hasattr(os, "setsid"):
        os.setsid()
    multiprocessing.current_process().daemon = False  # or the function could start no processes of its own
    threading.Thread(target=follow_parent, daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError):
        function = answer(lambda _: connection.recv(), None)
        while True:
            argument = connection.recv()
            connection.send(function if isinstance(function, Fault) else answer(function, argument))
