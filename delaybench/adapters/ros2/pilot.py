"""Decides when the arm may move, and steps the runtime while it does."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from delaybench.adapters.ros2.policies import observation
from delaybench.adapters.ros2.sensors import Reading, Sensors
from delaybench.adapters.ros2.settings import Settings
from delaybench.control.adapter import PolicyAdapter
from delaybench.control.runtime import Runtime
from delaybench.errors import DelaybenchError, PolicyError

_STILL_S = 0.05  # an arm that has gone further than it would in this time at max_speed has been moved


class Pilot:
    """Goes from stopped to running to braking, and back. While it is stopped it sends nothing.

    One thread calls `tick`, which may wait for a first chunk. Any other may call `start` and `stop` meanwhile.
    """

    def __init__(
        self,
        settings: Settings,
        policy: Any,
        sensors: Sensors,
        send: Callable[[np.ndarray], None],
        report: Callable[[str], None],
    ) -> None:
        self._sensors, self._send, self._report = sensors, send, report
        self._observation = partial(observation, settings=settings, predicts=PolicyAdapter(policy).spec is not None)
        self._runtime = Runtime(policy, **settings.runtime)
        names = settings.state_joints
        self._arm = ~np.isin(names, settings.state_grippers)
        self._scales = np.array([channel.group.scale for channel in settings.channels])  # to the robot's own units
        speeds = dict(zip(settings.joints, np.resize(settings.runtime["max_speed"], len(settings.joints)), strict=True))
        self._still = _STILL_S * np.where(self._arm, [speeds.get(name, np.inf) for name in names], np.inf)
        self._lock = threading.RLock()
        self._sent = False  # whether any command has gone since `start`
        self._rested = False  # whether the last one ended the brake
        self._seen: Reading | None = None  # the last that had no problem
        self._failed = False  # whether the last step raised
        self._enter("stopped", "start has not been called")

    @property
    def moves(self) -> bool:
        """Whether the last command may be one that does not rest."""
        with self._lock:
            return self._phase != "stopped" and self._sent

    def start(self) -> None:
        """Raises a `DelaybenchError` that says why not."""
        with self._lock:
            if self._phase == "braking":
                raise DelaybenchError("it is still braking, or waiting for the policy")
            if self._phase == "stopped":
                if problem := self._sensors.read().problem:
                    raise DelaybenchError(problem)
                self._runtime.reset()
                self._sent = self._rested = False
                self._enter("running")

    def stop(self, reason: str) -> None:
        with self._lock:
            if self._phase == "running":
                self._runtime.stop()
                self._enter("braking", reason)

    def tick(self) -> None:
        """Once in each period."""
        with self._lock:
            reading = self._look()
            if self._phase == "stopped" or self._ends_unsent():
                return
        if (command := self._step(reading)) is None:
            return
        with self._lock:
            if not self._sent:
                self._look_again(reading)
                if self._ends_unsent():
                    return
            self._send(command * self._scales)
            self._sent = True
            if self._rested:  # so that the last two commands are the same, for positions too
                self._enter("stopped", self._reason)
            self._rested = self._phase == "braking" and self._runtime.status.phase == "stopped"

    def close(self) -> None:
        self._runtime.close()

    def _look(self) -> Reading:
        reading = self._sensors.read()
        if reading.problem:
            self.stop(reading.problem)
        else:
            self._seen = reading
        return reading

    def _look_again(self, before: Reading) -> None:
        """The first command is the pose from `before` any wait for the first chunk."""
        if (np.abs(self._look().positions - before.positions) > self._still).any():
            self.stop("the arm moved while the policy made its first chunk")

    def _ends_unsent(self) -> bool:
        if ends := self._phase == "braking" and not self._sent:
            self._enter("stopped", self._reason)
        return ends

    def _step(self, reading: Reading) -> np.ndarray | None:
        # The runtime must never take an old position for the arm's pose. A gripper's tells it of a grip to keep.
        state = np.where(reading.stale & self._arm, np.nan, reading.positions)
        assert self._seen is not None
        try:
            command = self._runtime.step(partial(self._observation, self._seen), state, age_s=reading.image_age_s)
        except Exception as error:
            reason = str(error) if isinstance(error, DelaybenchError) else f"{type(error).__name__}: {error}"
            with self._lock:
                if isinstance(error, PolicyError) or self._failed:  # it rests already, or cannot even brake
                    self._enter("stopped", reason.replace("reset()", "start"))
                self.stop(reason)
                self._failed = self._phase != "stopped"
            return None
        self._failed = False
        return command

    def _enter(self, phase: str, reason: str = "") -> None:
        self._phase, self._reason = phase, reason
        self._report(f"{phase}: {reason}" if reason else phase)
