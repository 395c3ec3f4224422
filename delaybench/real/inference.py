"""Inference outside the control process, so that no policy can delay a tick or take the loop down."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from delaybench.control.calls import CallThread
from delaybench.control.policy import Observation, Request
from delaybench.control.process import DIED, ProcessFunction
from delaybench.errors import DelaybenchError
from delaybench.experiment.outcomes import POLICY_ERROR
from delaybench.real.faults import Stopped
from delaybench.remote.images import fit
from delaybench.remote.options import is_server


def resized(observation: Observation, size: tuple[int, int]) -> Observation:
    """A batch of one, with each image stretched to (height, width)."""
    if "pixels" not in observation:
        return observation
    pixels = {name: fit(image[0], size, "stretch")[None] for name, image in observation["pixels"].items()}
    return observation | {"pixels": pixels}


class PolicyLine:
    """The rig's line to a policy in another process, with a deadline for each reply.

    There, `function` answers None by loading the policy, and a request with its chunk.
    """

    def __init__(self, source: str, function: Callable[[Request | None], Any]) -> None:
        self.source = source
        self._function = ProcessFunction(function)
        self.process = self._function.process
        self.due_s = np.inf  # when the reply in flight is overdue, on the monotonic clock
        self._timeout_s = 0.0
        self._in_use = threading.Lock()  # an episode may leave a call in flight
        self._thread = CallThread()

    def close(self) -> None:
        self._function.close()
        self._thread.close()

    def load(self, timeout_s: float) -> Any:
        try:
            return self.wait(lambda: self._call(None, timeout_s), lambda: time.sleep(0.02))
        except Stopped as stop:
            raise DelaybenchError(f"The policy '{self.source}' did not load: {stop}.") from None

    def predict(self, request: Request, image_size: tuple[int, int], timeout_s: float) -> np.ndarray:
        """The (H, joints) chunk. It blocks, so it is for another thread than the one that holds the arms."""
        if not is_server(self.source):  # whose client pads or stretches the whole frame, as the user chose
            request = replace(request, observation=resized(request.observation, image_size))
        return self._call(request, timeout_s)

    def require_alive(self) -> None:
        """Raises `Stopped` if the policy is dead or silent."""
        if self._function.died or not self.process.is_alive():
            raise Stopped(POLICY_ERROR, DIED)
        if time.monotonic() > self.due_s:
            raise Stopped(POLICY_ERROR, f"the policy is silent: no reply within {self._timeout_s:g} s")

    def wait(self, call: Callable[[], Any], pause: Callable[[], None]) -> Any:
        """The result of `call`, which runs in another thread while this one makes `pause` after pause."""
        pending = self._thread.submit(call)
        while not pending.done():
            self.require_alive()
            pause()
        self.require_alive()
        return pending.result()

    def discard(self, pause: Callable[[], None]) -> None:
        """Let the reply that an earlier episode left in flight go by."""
        while self._in_use.locked():
            self.require_alive()
            pause()

    def _call(self, request: Request | None, timeout_s: float) -> Any:
        with self._in_use:
            self._timeout_s = timeout_s
            self.due_s = time.monotonic() + timeout_s
            try:
                return self._function(request)
            finally:
                self.due_s = np.inf
