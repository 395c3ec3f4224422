"""What `identify --robot` needs of the rig: a small motion, camera stamps, and one observation."""

import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from delaybench.analysis.trace import Trace
from delaybench.control.limits import Limits
from delaybench.control.method import Method
from delaybench.control.policy import HORIZON, Observation, PolicySpec, Request
from delaybench.delays.profile import Profile
from delaybench.delays.replies import SimulatedReplies
from delaybench.errors import DelaybenchError
from delaybench.experiment.loop import ControlLoop, Setup
from delaybench.real.camera import Camera
from delaybench.real.faults import Stopped
from delaybench.real.inference import resized
from delaybench.real.needs import suited
from delaybench.real.operator import Operator
from delaybench.real.rigfile import load_rig
from delaybench.real.robot import RealRobot, observe, run_episode
from delaybench.real.station import Station
from delaybench.real.ticker import Deadlines
from delaybench.rig import DT_S, IS_ARM, RATE_HZ, TROSSEN
from delaybench.seeding import EpisodeId

MAX_DURATION_S = 600
# Three sines: the slow one gives the lag, and the fast ones tell dead time from low-pass.
AMPLITUDES_RAD = np.array([0.06, 0.03, 0.01])
FREQUENCIES_HZ = np.array([0.31, 0.73, 1.67])
_FADE_S = 1.5


def excitation(rest: np.ndarray, limits: Limits, ticks: int) -> np.ndarray:
    """(ticks, joints) commands that start and end at `rest`, and need no clamp. Grippers stay still."""
    time_s, reach = np.arange(ticks) * DT_S, AMPLITUDES_RAD.sum()
    phases = 2.4 * np.arange(len(rest))[:, None] * np.arange(1, 4)  # so that no two joints move alike
    waves = np.sin(2 * np.pi * FREQUENCIES_HZ * time_s[:, None, None] + phases) @ AMPLITUDES_RAD
    # A joint that rests near a limit swings on the free side only.
    low, high = np.maximum(limits.low - rest, -reach), np.minimum(limits.high - rest, reach)
    offsets = ((low + high) / 2 + waves / reach * (high - low) / 2) * IS_ARM
    fade = np.sin(np.pi / 2 * np.minimum(np.minimum(time_s, time_s[::-1]) / _FADE_S, 1)) ** 2
    offsets = offsets * fade[:, None]
    steps = np.abs(np.diff(offsets, axis=0)).max(axis=0) / (0.9 * limits.max_speed * DT_S)
    return rest + offsets / np.maximum(steps, 1)


class _Playback:
    def __init__(self, commands: np.ndarray) -> None:
        self._commands = commands

    def predict(self, request: Request) -> np.ndarray:
        return self._commands.take(request.step[:, None] + np.arange(HORIZON), axis=0, mode="clip")


def record_excitation(rig_path: Path, *, yes: bool, duration_s: float = 20.0) -> Trace:
    """Swing every arm joint by at most 0.1 rad about the staging pose.

    A fault or a signal raises `Stopped`, whose `trace` is the recording so far.
    """
    ticks, rig = _ticks(duration_s), load_rig(rig_path)
    operator = Operator(yes=yes)
    recorded: list[Trace] = []
    try:
        with Station(rig).connected() as station:
            operator.confirm(
                "Both arms move slowly to the staging pose, and swing each joint about it by up to "
                f"{AMPLITUDES_RAD.sum():g} rad for {duration_s:g} s.{station.outside_note}",
                station.hold,
            )
            station.stage()
            run_episode(station, _playback_loop(station, ticks), lambda trace: recorded.append(_untimed(trace)))
    except Stopped as stop:
        stop.trace = recorded[0] if recorded else None  # whole, if only the parking was stopped
        raise
    return recorded[0]


def _playback_loop(station: Station, ticks: int) -> ControlLoop:
    assert station.goal is not None
    episodes = [EpisodeId(0, 0)]
    # A table look-up cannot delay a tick, so it needs no process of its own.
    policy = _Playback(excitation(station.goal, station.limits, ticks))
    replies = SimulatedReplies(policy, episodes, Profile(), DT_S)
    return ControlLoop(RealRobot(station), replies, Setup(method=Method(), horizon=HORIZON, dt_s=DT_S), episodes, ticks)


def _untimed(trace: Trace) -> Trace:
    """No policy was timed."""
    return trace | {key: np.full(len(trace["chunk"]), np.nan) for key in ("latency_ms", "first_latency_ms")}


def record_cameras(rig_path: Path, *, duration_s: float = 5.0) -> Trace:
    """`timestamp` and `capture.<camera>` at each tick. The arms are not contacted."""
    ticks, rig, deadlines = _ticks(duration_s), load_rig(rig_path), Deadlines()
    cameras = {name: Camera(name, settings, rig.timeouts) for name, settings in rig.cameras.items()}
    rows = []
    with ExitStack() as stack:
        for camera in cameras.values():
            stack.callback(camera.close)
            camera.connect()
        for _ in range(ticks):
            deadlines.wait()
            captures_s = [camera.read().capture_s for camera in cameras.values()]
            rows.append([time.monotonic(), *captures_s])
    names = ["timestamp", *(f"capture.{name}" for name in cameras)]
    return dict(zip(names, (np.array(rows) - rows[0][0]).T, strict=True))


def observe_rig(rig_path: Path, spec: PolicySpec) -> Observation:
    """One observation, as a policy with `spec` would get it. Moves nothing."""
    rig = load_rig(rig_path)
    spec = replace(TROSSEN, cameras=tuple(rig.cameras)).fill_spec(suited(spec, rig, "--policy"), "--policy")
    with Station(rig).connected() as station:
        return resized(observe(station, spec.cameras or ()), spec.image_size)


def describe_rig(rig_path: Path) -> dict[str, Any]:
    """Versions, gains, `goal_time_s` and each camera's clock. Moves nothing."""
    with Station(load_rig(rig_path)).connected() as station:
        return station.details


def _ticks(duration_s: float) -> int:
    if not 0.5 <= duration_s <= MAX_DURATION_S:
        raise DelaybenchError(f"The duration is {duration_s:g} s; give 0.5 to {MAX_DURATION_S}.")
    return round(duration_s * RATE_HZ)
