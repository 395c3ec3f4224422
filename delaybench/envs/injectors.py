"""The three delays between a policy and any environment. Every array has a row for each of `rows`."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from delaybench.delays.ahead import Ahead
from delaybench.delays.captures import Captures
from delaybench.delays.inference import InferenceInjector
from delaybench.delays.lag import Lag
from delaybench.delays.profile import LAG_FLOOR_MS, Profile, ticks_until
from delaybench.delays.quantity import max_ms
from delaybench.envs.interface import Interface, leaf_at, with_leaf
from delaybench.seeding import EpisodeId


class Injector:
    """Those that act delay actions, and the others observations."""

    acts: ClassVar[bool] = True

    def __init__(self, profile: Profile, interface: Interface, size: int) -> None: ...

    def reset(self, rows: np.ndarray, episodes: Sequence[EpisodeId], start: Any) -> None:
        """`start` is the first pose, or for one that does not act, the first observation."""
        raise NotImplementedError

    def delayed(self, rows: np.ndarray, ticks: np.ndarray, value: Any) -> Any:
        raise NotImplementedError

    def info(self, rows: np.ndarray, ticks: np.ndarray) -> dict[str, np.ndarray]:
        return {}


class Mechanical(Injector):
    def __init__(self, profile: Profile, interface: Interface, size: int, own_lag_ms: float = LAG_FLOOR_MS) -> None:
        self._dt_s = interface.dt_s
        self._lag = Lag(profile.mechanical, size, interface.joints, interface.dt_s, own_lag_ms)

    def reset(self, rows: np.ndarray, episodes: Sequence[EpisodeId], start: np.ndarray) -> None:
        self._lag.reset(rows, episodes, start)

    def delayed(self, rows: np.ndarray, ticks: np.ndarray, value: np.ndarray) -> np.ndarray:
        """The setpoint at the tick's end."""
        self._lag.command(rows, ticks, value)
        return self._lag.setpoints(rows, self._lag.done(rows, (ticks[:, None] + 1) * self._dt_s))[:, 0]


class Inference(Injector):
    """Every tick makes a call. The newest action that has arrived is in force."""

    def __init__(self, profile: Profile, interface: Interface, size: int) -> None:
        self._profile, self._dt_s, inference = profile, interface.dt_s, profile.inference
        slowest_ms = max(max_ms(inference.latency_ms) + profile.drift.extra_latency_ms, inference.cold_start_ms or 0)
        self._kept = math.ceil(slowest_ms / 1000 / self._dt_s) + 2
        self._actions = np.zeros((size, self._kept, interface.joints))  # a ring, by the tick of the call
        self._arriving = np.zeros((size, self._kept), int)  # a ring: the newest call that arrives at each tick
        self._newest, self._waits = np.zeros(size, int), Ahead(self._drawn_waits, (size,))
        self._injectors: dict[int, InferenceInjector] = {}

    def reset(self, rows: np.ndarray, episodes: Sequence[EpisodeId], start: np.ndarray) -> None:
        for row, episode in zip(rows.tolist(), episodes, strict=True):
            self._injectors[row] = InferenceInjector(self._profile, [episode], self._dt_s)
        self._actions[rows], self._arriving[rows], self._newest[rows] = start[:, None], -1, -1
        self._waits.reset(rows)

    def delayed(self, rows: np.ndarray, ticks: np.ndarray, value: np.ndarray) -> np.ndarray:
        slots = ticks % self._kept
        self._actions[rows, slots] = value
        self._arriving[rows, (ticks + self._waits.at(rows, ticks).astype(int)) % self._kept] = ticks
        self._newest[rows] = newest = np.maximum(self._newest[rows], self._arriving[rows, slots])
        return self._actions[rows, newest % self._kept]

    def _drawn_waits(self, rows: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        drawn = [
            self._injectors[row].drawn_ms(np.zeros(1, int), own, own) for row, own in zip(rows, ticks, strict=True)
        ]
        return ticks_until(drawn, self._dt_s)


class Camera(Injector):
    """Each array of the observation is a camera, named by its key. The joint positions are never aged."""

    acts = False

    def __init__(self, profile: Profile, interface: Interface, size: int) -> None:
        self._place, self._dt_s = interface.place, interface.dt_s
        boxes = {keys: space for keys, space in interface.arrays.items() if isinstance(space, spaces.Box)}
        if self._place and self._place.whole:
            del boxes[self._place.keys]
        self._keys, names = list(boxes), tuple(keys[-1] if keys else "observation" for keys in boxes)
        self._captures = Captures(profile, names, size, self._dt_s)
        kept = self._captures.kept_steps
        self._rings = [np.zeros((size, kept, *box.shape), box.dtype) for box in boxes.values()]
        self._shown = [np.zeros((size, *box.shape), box.dtype) for box in boxes.values()]

    def reset(self, rows: np.ndarray, episodes: Sequence[EpisodeId], start: Any) -> None:
        self._captures.reset(rows, episodes)
        for keys, ring in zip(self._keys, self._rings, strict=True):
            ring[rows] = leaf_at(start, keys)[:, None]

    def delayed(self, rows: np.ndarray, ticks: np.ndarray, value: Any) -> Any:
        kept, aged = self._captures.kept_steps, value
        before = self._captures.step[rows]
        self._captures.advance(rows, ticks)
        steps = self._captures.step[rows].astype(int)
        for number, (keys, ring, shown) in enumerate(zip(self._keys, self._rings, self._shown, strict=True)):
            ring[rows, ticks % kept] = fresh = leaf_at(value, keys)
            new = steps[:, number] > before[:, number]
            shown[rows[new]] = ring[rows[new], steps[new, number] % kept]
            array = shown[rows]
            if self._place and keys == self._place.keys:
                array[:, self._place.entries] = fresh[:, self._place.entries]
            aged = with_leaf(aged, keys, array)
        return aged

    def info(self, rows: np.ndarray, ticks: np.ndarray) -> dict[str, np.ndarray]:
        return {"camera_age_s": ticks[:, None] * self._dt_s - self._captures.capture_s(rows)}
