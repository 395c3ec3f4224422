"""A function in a process of its own, where it cannot hold the interpreter's lock against the control loop."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable
from typing import Any

from delaybench.control.adapter import policy_errors
from delaybench.errors import DelaybenchError, PolicyError

DIED = "the policy's process died"


class ProcessFunction:
    """Called from one thread at a time. Whatever `function` raises comes back as a `PolicyError`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            self._packed: bytes | None = pickle.dumps(function)
        except Exception as error:
            raise DelaybenchError(
                f"process=True sends the policy to another process, but it cannot be pickled: {error}. Give a "
                "function or an object of a class at the top of a module, which may load its model when first called."
            ) from None
        self.died = False
        spawning = multiprocessing.get_context("spawn")
        self._connection, theirs = spawning.Pipe()
        self.process = spawning.Process(target=_serve, args=(theirs,), name="delaybench policy", daemon=True)
        with theirs:
            self.process.start()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            if self._packed is not None:
                self._connection.send_bytes(self._packed)
                self._packed = None
            self._connection.send((arguments, keywords))
            reply = self._connection.recv()
        except (EOFError, OSError):
            self.died = True
            raise PolicyError(DIED) from None
        if isinstance(reply, PolicyError):
            raise reply
        return reply

    def close(self) -> None:
        """Also ends any processes that the function started, as they share its connection."""
        assert self.process.pid
        with contextlib.suppress(AttributeError, OSError):  # Windows, or there is no such group
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.join()


def follow_parent() -> None:
    """In a child process: leave Ctrl-C to the parent, and do not outlive it, even when it is killed."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _serve(connection: Any) -> None:
    follow_parent()
    if hasattr(os, "setsid"):
        os.setsid()
    multiprocessing.current_process().daemon = False  # or the function could start no processes of its own
    with contextlib.suppress(EOFError, ConnectionError):
        packed = connection.recv_bytes()
        function = None
        while True:
            arguments, keywords = connection.recv()
            try:
                with policy_errors(passed=PolicyError):
                    if function is None:
                        function = pickle.loads(packed)
                        packed = b""
                    reply = function(*arguments, **keywords)
            except PolicyError as error:
                reply = error
            connection.send(reply)
