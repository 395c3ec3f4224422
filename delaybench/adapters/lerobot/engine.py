"""`Runtime` as one of LeRobot's inference engines."""

import time
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from threading import Event
from typing import Any

import numpy as np
import torch
from lerobot.inference import InferenceEngine

from delaybench.control.runtime import Runtime
from delaybench.errors import DelaybenchError
from delaybench.remote.lerobot_chunks import Chunks, Frame

STATE = "observation.state"


class SmoothEngine(InferenceEngine):
    control_thread_owns_policy = False

    def __init__(
        self, chunks: Chunks, task: str, places: Sequence[int], shutdown: Event, rate_hz: float, **options: Any
    ) -> None:
        """`places` says where in the state each action's position is. `options` are those of `Runtime`."""
        super().__init__(task=task)
        self._places, self._shutdown = np.array(places), shutdown
        self._earlier: deque[Frame] = deque(maxlen=chunks.history)
        self._failure: str | None = None
        self.runtime = Runtime(_Policy(chunks, self.latency.record), rate_hz, **options)

    def start(self) -> None:
        """The policy's thread is running already."""

    def stop(self) -> None:
        self.runtime.close()

    def reset(self) -> None:
        self.runtime.reset()
        self._earlier.clear()
        self._discard_task_change()

    def get_action(self, obs_frame: Frame | None) -> torch.Tensor | None:
        if obs_frame is None or self._failure:
            return None
        task, _ = self._take_task()
        try:
            command = self.runtime.step(([*self._earlier, obs_frame], task), obs_frame[STATE][self._places])
        except DelaybenchError as error:
            cause = "".join(traceback.format_exception(error.__cause__)) if error.__cause__ else ""
            self._failure = f"{cause}{error}\nEach keyword is an option here, such as --strategy.max_speed=30."
            self._shutdown.set()
            return None
        self._earlier.append(obs_frame)  # no copy: LeRobot's cameras give new arrays, as its image writer needs too
        self._set_dispatched_task(task)
        return torch.from_numpy(command.astype(np.float32))

    def dispatch_allowed(self) -> bool:
        return not (self._failure or self.hold_for_planner())

    @property
    def failed(self) -> bool:
        return self._failure is not None

    @property
    def failure_traceback(self) -> str | None:
        return self._failure


class _Policy:
    """Runs in the policy's thread, and times each call for LeRobot's status line."""

    def __init__(self, chunks: Chunks, record: Callable[[float, float], None]) -> None:
        self._chunks, self._record, self.reset = chunks, record, chunks.reset

    def __call__(self, observation: tuple[list[Frame], str]) -> np.ndarray:
        start_s = time.monotonic()
        chunk = self._chunks.predict(*observation)
        end_s = time.monotonic()
        self._record(end_s - start_s, end_s)
        return chunk
