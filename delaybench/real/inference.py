"""Inference outside the control process, so that no policy can delay a tick or take the loop down."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from delaybench.control.calls import DIED, Call, CallThread, Function, ProcessFunction
from delaybench.control.outcomes import POLICY_ERROR
from delaybench.control.policy import Corrector, Glance, Observation, Request
from delaybench.control.replies import Reply
from delaybench.errors import DelaybenchError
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

    def correct(self, observation: Observation, prompts: np.ndarray, glances: Sequence[Glance]) -> np.ndarray:
        return self._corrector.correct(resized(observation, self._image_size), prompts, glances)


class PolicyLine:
    """The rig's line to a policy in another process, with deadlines. Only `wait` and `load` block.

    There, `function` answers None by loading the policy, and a request with its chunk.
    """

    def __init__(self, source: str, function: Function) -> None:
        self.source, self._function = source, ProcessFunction(function)
        self.process = self._function.process
        self._thread = CallThread(lambda make_argument: self._function(make_argument()))
        self.due_s = np.inf  # when the answer in flight is overdue, on the monotonic clock
        self._timeout_s = 0.0
        self._call: Call | None = None

    def close(self) -> None:
        self._function.close()
        self._thread.close()

    def load(self, timeout_s: float) -> Any:
        self._begin(lambda: None, timeout_s)
        try:
            answer, _ = self.wait(lambda: time.sleep(0.02))
        except Stopped as stop:
            raise DelaybenchError(f"The policy '{self.source}' did not load: {stop}.") from None
        if isinstance(answer, str):
            raise DelaybenchError(answer)
        return answer

    def ask(self, request: Request, image_size: tuple[int, int], timeout_s: float) -> None:
        def fitted() -> Request:
            if is_server(self.source):  # its client pads or stretches the whole frame, as the user chose
                return request
            return replace(request, observation=resized(request.observation, image_size))

        self._begin(fitted, timeout_s)

    def require_alive(self) -> None:
        if not self.process.is_alive():
            raise Stopped(POLICY_ERROR, DIED)

    def poll(self) -> tuple[Any, float] | None:
        """The answer and when it came, once. Raises `Stopped` if the policy is dead or silent."""
        if (call := self._call) and call.done_s is not None:
            self._call, self.due_s = None, np.inf
            if isinstance(call.answer, str) and call.answer == DIED:
                raise Stopped(POLICY_ERROR, DIED)
            return call.answer, call.done_s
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
        if self._call:
            self.wait(pause)

    def _begin(self, make_argument: Callable[[], Any], timeout_s: float) -> None:
        self._timeout_s, self.due_s = timeout_s, time.monotonic() + timeout_s
        self._call = self._thread.submit(make_argument)


class ProcessReplies:
    """Replies that arrive when they really do. Latency runs from the tick's reading, resizing included."""

    def __init__(self, policy: PolicyLine, robot: RealRobot, image_size: tuple[int, int]) -> None:
        self._image_size = image_size
        self._policy, self._robot, self._timeouts = policy, robot, robot.station.rig.timeouts
        self._asked_s = 0.0
        self._early: tuple[Any, float] | None = None

    def first(self, rows: np.ndarray, request: Request) -> list[Reply]:
        self._asked_s = time.monotonic()
        self._policy.ask(request, self._image_size, self._timeouts.first_reply_s)
        return [self._reply(*self._policy.wait(self._robot.station.hold))]

    def submit(self, rows: np.ndarray, ticks: np.ndarray, request: Request) -> None:
        self._asked_s = self._robot.read_s
        self._policy.ask(request, self._image_size, self._timeouts.reply_s)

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
