"""Inference outside the control process, so that no policy can delay a tick or take the loop down."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from delaybench.control.calls import CallThread, PendingReply
from delaybench.control.policy import Observation, Request
from delaybench.control.process import DIED, ProcessFunction
from delaybench.errors import DelaybenchError, PolicyError
from delaybench.experiment.correction import CorrectionInput, Corrector
from delaybench.experiment.outcomes import POLICY_ERROR
from delaybench.experiment.replies import Reply
from delaybench.real.faults import Stopped
from delaybench.real.robot import RealRobot
from delaybench.remote.images import fit
from delaybench.remote.options import is_server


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

    def correct(self, observation: Observation, prompts: np.ndarray, inputs: Sequence[CorrectionInput]) -> np.ndarray:
        return self._corrector.correct(resized(observation, self._image_size), prompts, inputs)


class PolicyLine:
    """The rig's line to a policy in another process, with deadlines. Only `wait` and `load` block.

    There, `function` answers None by loading the policy, and a request with its chunk.
    """

    def __init__(self, source: str, function: Callable[[Request | None], Any]) -> None:
        self.source = source
        self._function = ProcessFunction(function)
        self.process = self._function.process
        self._thread = CallThread()
        self.due_s = np.inf  # when the reply in flight is overdue, on the monotonic clock
        self._timeout_s = 0.0
        self._pending: PendingReply | None = None

    def close(self) -> None:
        self._function.close()
        self._thread.close()

    def load(self, timeout_s: float) -> Any:
        self._begin(lambda: self._function(None), timeout_s)
        try:
            return self.wait(lambda: time.sleep(0.02)).result()
        except Stopped as stop:
            raise DelaybenchError(f"The policy '{self.source}' did not load: {stop}.") from None

    def ask(self, request: Request, image_size: tuple[int, int], timeout_s: float) -> None:
        def call() -> np.ndarray:
            if is_server(self.source):  # its client pads or stretches the whole frame, as the user chose
                return self._function(request)
            return self._function(replace(request, observation=resized(request.observation, image_size)))

        self._begin(call, timeout_s)

    def require_alive(self) -> None:
        if self._function.died or not self.process.is_alive():
            raise Stopped(POLICY_ERROR, DIED)

    def poll(self) -> PendingReply | None:
        """The reply that has come, once. Raises `Stopped` if the policy is dead or silent."""
        done = self._pending if self._pending and self._pending.done() else None
        if done:
            self._pending = None
            self.due_s = np.inf
        self.require_alive()
        if time.monotonic() > self.due_s:
            raise Stopped(POLICY_ERROR, f"the policy is silent: no reply within {self._timeout_s:g} s")
        return done

    def wait(self, pause: Callable[[], None]) -> PendingReply:
        while (done := self.poll()) is None:
            pause()
        return done

    def discard(self, pause: Callable[[], None]) -> None:
        """Let the reply that an earlier episode left in flight go by."""
        if self._pending:
            self.wait(pause)

    def _begin(self, call: Callable[[], Any], timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self.due_s = time.monotonic() + timeout_s
        self._pending = self._thread.submit(call)


class ProcessReplies:
    """Replies that arrive when they really do. Latency runs from the tick's reading, resizing included."""

    def __init__(self, policy: PolicyLine, robot: RealRobot, image_size: tuple[int, int]) -> None:
        self._image_size = image_size
        self._policy, self._robot, self._timeouts = policy, robot, robot.station.rig.timeouts
        self._asked_s = 0.0
        self._early: PendingReply | None = None

    def first(self, requests: dict[int, Request]) -> list[Reply]:
        self._asked_s = time.monotonic()
        self._policy.ask(requests[0], self._image_size, self._timeouts.first_reply_s)
        return [self._reply(self._policy.wait(self._robot.station.hold))]

    def submit(self, row: int, tick: int, request: Request) -> None:
        self._asked_s = self._robot.read_s
        self._policy.ask(request, self._image_size, self._timeouts.reply_s)

    def runnable(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def arrived(self, rows: np.ndarray, ticks: np.ndarray) -> list[Reply]:
        if not len(rows):
            return []
        done = self._early or self._policy.poll()
        # As in simulation, a reply is usable from the first tick that begins after it has come.
        self._early = done if done and done.arrival_s > self._robot.read_s else None
        return [self._reply(done)] if done and not self._early else []

    def _reply(self, done: PendingReply) -> Reply:
        latency_ms = 1000 * (done.arrival_s - self._asked_s)
        try:
            return Reply(row=0, chunk=done.result(), latency_ms=latency_ms)
        except PolicyError as fault:
            return Reply(row=0, chunk=fault, latency_ms=latency_ms)
