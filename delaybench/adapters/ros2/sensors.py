"""The newest position of each joint and image of each camera, and whether they are fresh."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from delaybench.adapters.ros2 import images
from delaybench.adapters.ros2.settings import Settings


class _Sample(NamedTuple):
    value: Any
    stamp_s: float  # 0 if its publisher sets none
    arrival_s: float


_NEVER = _Sample(math.nan, 0.0, -math.inf)


@dataclass(frozen=True)
class Reading:
    positions: np.ndarray  # (joints,) the last known, or NaN
    stale: np.ndarray  # (joints,) bool
    images: dict[str, Any]  # the messages, not yet converted
    image_age_s: float  # of the oldest
    problem: str | None  # why the arm may not move


class Sensors:
    """Freshness goes by arrival on the node's clock, as a publisher's clock may differ. Any thread may call it."""

    def __init__(self, settings: Settings, now_s: Callable[[], float]) -> None:
        self._settings = settings
        self._now_s = now_s
        self._lock = threading.Lock()
        self._joints = dict.fromkeys(settings.state_joints, _NEVER)
        self._cameras = dict.fromkeys(settings.cameras, _NEVER)
        self._latest_s = -math.inf
        self._jumped = False

    def take_state(self, message: Any) -> None:
        """A JointState with any of the joints, in any order."""
        if len(message.name) == len(message.position):
            pairs = zip(message.name, message.position, strict=True)
            self._keep(self._joints, {name: value for name, value in pairs if math.isfinite(value)}, message.header)

    def take_image(self, camera: str, message: Any) -> None:
        self._keep(self._cameras, {camera: message}, message.header)

    def read(self) -> Reading:
        with self._lock:
            now_s = self._time_s()
            joints, cameras = self._joints.copy(), self._cameras.copy()
            jumped, self._jumped = self._jumped, False
        settings = self._settings
        stale = [name for name, sample in joints.items() if now_s - sample.arrival_s > settings.state_timeout_s]
        taken_s = min((sample.stamp_s or sample.arrival_s for sample in cameras.values()), default=now_s)
        return Reading(
            positions=np.array([sample.value for sample in joints.values()], float),
            stale=np.array([name in stale for name in joints]),
            images={name: sample.value for name, sample in cameras.items()},
            image_age_s=min(max(now_s - taken_s, 0.0), settings.image_timeout_s),
            problem="the clock jumped back" if jumped else self._problem(stale, cameras, now_s),
        )

    def _keep(self, samples: dict[str, _Sample], values: dict[str, Any], header: Any) -> None:
        """A stamp that repeats is a frozen driver's, and no news."""
        stamp_s = header.stamp.sec + 1e-9 * header.stamp.nanosec
        with self._lock:
            now_s = self._time_s()
            for name in samples.keys() & values.keys():
                if not stamp_s or stamp_s != samples[name].stamp_s:
                    samples[name] = _Sample(values[name], stamp_s, now_s)

    def _time_s(self) -> float:
        """All that came before a jump back is stale."""
        now_s = self._now_s()
        if now_s < self._latest_s:
            self._jumped = True
            for samples in (self._joints, self._cameras):
                samples.update({name: sample._replace(arrival_s=-math.inf) for name, sample in samples.items()})
        self._latest_s = now_s
        return now_s

    def _problem(self, stale: list[str], cameras: dict[str, _Sample], now_s: float) -> str | None:
        settings = self._settings
        if stale:
            return (
                f"no new position of {', '.join(stale)} came on {', '.join(settings.state_topics)} "
                f"within {settings.state_timeout_s:g} s (state_timeout_s)"
            )
        for name, sample in cameras.items():
            topic = settings.cameras[name]
            if now_s - sample.arrival_s > settings.image_timeout_s:
                return f"no new image came on {topic} within {settings.image_timeout_s:g} s (image_timeout_s)"
            if flaw := images.flaw(sample.value):
                return f"the image on {topic} {flaw}"
        return None
