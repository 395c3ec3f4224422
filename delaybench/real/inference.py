"""Inference outside the control process, so that no policy can delay a tick or take the loop down."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from multiprocessing import Pipe
from typing import Any, Self

import numpy as np

from delaybench.control.outcomes import POLICY_ERROR
from delaybench.control.policy import Corrector, Observation, PolicySpec, Request
from delaybench.control.replies import Reply
from delaybench.errors import DelaybenchError
from delaybench.real.faults import Stopped
from delaybench.real.robot import RealRobot
from delaybench.remote.images import fit
from delaybench.remote.options import RemoteOptions, is_server

_STDERR = 2


def resized(observation: Observation, size: tuple[int, int]) -> Observation:
    """A batch of one, with each image stretched to (height, width)."""
    if "pixels" not in observation:
        return observation
    pixels = {name: fit(image[0], size, "stretch")[None] for name, image in observation["pixels"].items()}
    return observation | {"pixels": pixels}


class LocalCorrector:
    """Gives a corrector the cameras' frames at the size that it was trained on."""

    def __init__(self, corrector: Corrector, image_size: tuple[int, int]) -> None:
        self._corrector, self._image_size = corrector, image_size

    def correct(
        self, observation: Observation, prompts: np.ndarray, commands: np.ndarray, entries: np.ndarray
    ) -> np.ndarray:
        return self._corrector.correct(resized(observation, self._image_size), prompts, commands, entries)


class PolicyProcess:
    """A policy in a process of its own. A thread does all the waiting, so only `wait` and `load` block."""

    def __init__(self, source: str, remote: RemoteOptions | None = None) -> None:
        self.source, self._remote, self._is_server = source, remote, is_server(source)
        self.spec = PolicySpec()
        self.about: dict[str, Any] = {}  # how a checkpoint was `trained`, and a server's `identity`
        self.due_s = np.inf  # when the answer in flight is overdue, on the monotonic clock
        self._timeout_s = 0.0
        self._answer: Future[tuple[Any, float]] | None = None

    def __enter__(self) -> Self:
        self._connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "delaybench.real.policy_worker", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.PIPE,
                stdout=_STDERR,  # standard output is for results
                start_new_session=True,  # Ctrl-C is for the control process
            )
        self._thread = ThreadPoolExecutor(1, "policy")
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(ProcessLookupError, PermissionError):  # it is gone already
            os.killpg(self.process.pid, signal.SIGKILL)  # with any children, which share its connection
        self.process.communicate()
        self._thread.shutdown()
        self._connection.close()

    def load(self, timeout_s: float) -> None:
        self._begin(lambda: (sys.path, self.source, self._remote), timeout_s)
        try:
            answer, _ = self.wait(lambda: time.sleep(0.02))
        except Stopped as stop:
            raise DelaybenchError(f"The policy '{self.source}' did not load: {stop}.") from None
        if isinstance(answer, str):
            raise DelaybenchError(answer)
        self.spec, self.about = answer

    def ask(self, request: Request, timeout_s: float) -> None:
        def fitted() -> Request:
            if self._is_server:  # its client pads or stretches the whole frame, as the user chose
                return request
            return replace(request, observation=resized(request.observation, self.spec.image_size))

        self._begin(fitted, timeout_s)

    def require_alive(self) -> None:
        if self.process.poll() is not None:
            raise Stopped(POLICY_ERROR, "the policy's process died")

    def poll(self) -> tuple[Any, float] | None:
        """The answer and when it came, once. Raises `Stopped` if the policy is dead or silent."""
        if self._answer and self._answer.done():
            answer, self._answer, self.due_s = self._answer, None, np.inf
            try:
                return answer.result()
            except (EOFError, OSError):
                raise Stopped(POLICY_ERROR, "the policy's process died") from None
        self.require_alive()
        if time.monotonic() > self.due_s:
            raise Stopped(POLICY_ERROR, f"the policy is silent: no reply within {self._timeout_s:g} s")
        return None

    def wait(self, pause: Callable[[], None]) -> tuple[Any, float]:
        while (answer := self.poll()) is None:
            pause()
        return answer

    def discard(self, pause: Callable[[], None]) -> None:
        """Let the answer that an earlier episode left in flight go by."""
        if self._answer:
            self.wait(pause)

    def _begin(self, message: Callable[[], Any], timeout_s: float) -> None:
        def exchange() -> tuple[Any, float]:
            self._connection.send(message())
            return self._connection.recv(), time.monotonic()

        self._timeout_s, self.due_s = timeout_s, time.monotonic() + timeout_s
        self._answer = self._thread.submit(exchange)


class ProcessReplies:
    """Replies that arrive when they really do. Latency runs from the tick's reading, resizing included."""

    def __init__(self, policy: PolicyProcess, robot: RealRobot) -> None:
        self._policy, self._robot, self._timeouts = policy, robot, robot.station.rig.timeouts
        self._asked_s = 0.0
        self._early: tuple[Any, float] | None = None

    def first(self, rows: np.ndarray, request: Request) -> list[Reply]:
        self._asked_s = time.monotonic()
        self._policy.ask(request, self._timeouts.first_reply_s)
        return [self._reply(*self._policy.wait(self._robot.station.hold))]

    def submit(self, rows: np.ndarray, ticks: np.ndarray, request: Request) -> None:
        self._asked_s = self._robot.read_s
        self._policy.ask(request, self._timeouts.reply_s)

    def runnable(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def arrived(self, rows: np.ndarray, ticks: np.ndarray) -> list[Reply]:
        if not len(rows):
            return []
        answer = self._early or self._policy.poll()
        # As in simulation, a reply is usable from the first tick that begins after it has come.
        self._early = answer if answer and answer[1] > self._robot.read_s else None
        return [self._reply(*answer)] if answer and not self._early else []

    def _reply(self, chunk: np.ndarray | str, arrival_s: float) -> Reply:
        return Reply(row=0, chunk=chunk, latency_ms=1000 * (arrival_s - self._asked_s))
