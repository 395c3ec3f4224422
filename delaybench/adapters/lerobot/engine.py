"""`Runtime` as one of LeRobot's inference engines."""

import time
import traceback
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
    """A pause, a planner's hold or a change of task ends the plan: it brakes, holds, and then plans afresh."""

    control_thread_owns_policy = False

    def __init__(
        self, chunks: Chunks, task: str, places: Sequence[int], shutdown: Event, rate_hz: float, **options: Any
    ) -> None:
        """The runtime's state is at those `places` in the robot's. `options` are those of `Runtime`."""
        super().__init__(task=task)
        self._places, self._shutdown = np.array(places, int), shutdown
        self._failure: str | None = None
        self._paused = False
        self._stepped = False  # since the last reset
        self._outdated = False  # the plan
        self.command: np.ndarray | None = None  # the last one
        self.runtime = Runtime(_Policy(chunks, self.latency.record), rate_hz, history=chunks.history, **options)

    def start(self) -> None:
        """The policy's thread is running already."""

    def stop(self) -> None:
        self.runtime.close()

    def reset(self) -> None:
        self._plan_afresh()
        self._discard_task_change()

    def pause(self) -> None:
        """Commands go on, as a base that is sent nothing would keep its speed. Any thread may call it."""
        self._paused = self._outdated = True

    def resume(self) -> None:
        self._paused = False

    @property
    def moves(self) -> bool:
        return self._stepped and not self._failure and self.runtime.status.phase != "stopped"

    def get_action(self, obs_frame: Frame | None) -> torch.Tensor | None:
        held = self._paused or self.hold_for_planner()
        if obs_frame is None or self._failure or (held and not self._stepped):
            return None
        task, changed = self._take_task()
        if held or changed:
            self._outdated = True
        if self._outdated and (held or self.moves):
            self.runtime.stop()
        elif self._outdated:
            self._plan_afresh()  # `reset` would lose a task that is set just now
        try:
            state = obs_frame[STATE][self._places] if len(self._places) else ()
            self.command = self.runtime.step((obs_frame, task), state)
        except DelaybenchError as error:
            cause = "".join(traceback.format_exception(error.__cause__)) if error.__cause__ else ""
            self._failure = f"{cause}{error}\nEach keyword is an option here, such as --strategy.max_speed=30."
            self._shutdown.set()
            return None
        self._stepped = True
        if not self._outdated:
            self._set_dispatched_task(task)
        return torch.from_numpy(self.command.astype(np.float32))

    def dispatch_allowed(self) -> bool:
        return not self._failure

    @property
    def failed(self) -> bool:
        return self._failure is not None

    @property
    def failure_traceback(self) -> str | None:
        return self._failure

    def _plan_afresh(self) -> None:
        self.runtime.reset()
        self._stepped = self._outdated = False


class _Policy:
    """Runs in the policy's thread, and times each call for LeRobot's status line."""

    def __init__(self, chunks: Chunks, record: Callable[[float, float], None]) -> None:
        self._chunks, self._record, self.reset = chunks, record, chunks.reset

    def __call__(self, seen: Any) -> np.ndarray:
        """`seen` is a frame and its task, or with a history a list of those."""
        frames, tasks = zip(*(seen if self._chunks.history else [seen]), strict=True)
        start_s = time.monotonic()
        chunk = self._chunks.predict(frames, tasks[-1])
        end_s = time.monotonic()
        self._record(end_s - start_s, end_s)
        return chunk
