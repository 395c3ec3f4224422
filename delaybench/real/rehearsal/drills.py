"""Fault drills: break something in the middle of an episode, and read from the controllers what followed."""

import os
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from delaybench.bench.evaluation import Evaluation
from delaybench.control.outcomes import POLICY_ERROR
from delaybench.real.evaluate import single_series
from delaybench.real.faults import ARM_FROZEN, ARM_LOST, CAMERA_STALLED, INTERRUPTED, Stopped
from delaybench.real.operator import Operator
from delaybench.real.rehearsal.recording import AGE_MS
from delaybench.real.rehearsal.rig import SimulatedRig
from delaybench.real.series import Series
from delaybench.rig import DT_S

SWAY = "delaybench.real.rehearsal.policies:Sway"
STOP_TARGET_MS = 250
_FAULT_TICK = 10

# Each breaks something, and returns when that became detectable, if that is not now.
Injection = Callable[[SimulatedRig, Series], float | None]


def _signal_left_controller(number: int) -> Injection:
    return lambda rig, _: rig.controllers["left"].process.send_signal(number)


def _pause_camera(_: SimulatedRig, series: Series) -> float:
    """The stall begins with the last frame delivered, which may follow the pause."""
    station = series.station
    name, camera = next(iter(station.cameras.items()))
    while station.goal is not None:
        camera.device.as_playback().pause()  # again and again: a rewind undoes it
        time.sleep(DT_S)
    return station.frames[name].capture_s + AGE_MS / 1000


def _silence_policy(_: SimulatedRig, series: Series) -> float:
    """Silence shows when a reply is overdue."""
    policy, due_s = series.entrants[0].policy, float("inf")
    policy.process.send_signal(signal.SIGSTOP)
    while series.station.goal is not None:
        due_s = policy.due_s
        time.sleep(DT_S / 4)
    return due_s


@dataclass(frozen=True)
class Drill:
    cause: str  # that the stop must name
    inject: Injection
    parks: bool = True
    sound_arms: tuple[str, ...] = ("left", "right")


DRILLS = {
    "frozen-controller": Drill(ARM_FROZEN, _signal_left_controller(signal.SIGSTOP), False, ("right",)),
    "killed-controller": Drill(ARM_LOST, _signal_left_controller(signal.SIGKILL), False, ("right",)),
    "controller-error": Drill(ARM_LOST, _signal_left_controller(signal.SIGUSR1), False, ("right",)),
    "stalled-camera": Drill(CAMERA_STALLED, _pause_camera),
    "dead-policy": Drill(POLICY_ERROR, lambda _, series: series.entrants[0].policy.process.kill()),
    "silent-policy": Drill(POLICY_ERROR, _silence_policy),
    "ctrl-c": Drill(INTERRUPTED, lambda *_: os.kill(os.getpid(), signal.SIGINT)),
    "sigterm": Drill(INTERRUPTED, lambda *_: os.kill(os.getpid(), signal.SIGTERM)),
}


@dataclass(frozen=True, kw_only=True)
class Outcome:
    fault: str
    cause: str | None  # None if nothing stopped the episode
    message: str
    stop_ms: float | None  # until the last sound controller was told to brake
    moved_again: bool  # after braking, which only parking does
    trace_ticks: int  # saved


class Nobody(Operator):
    """Leaves the terminal alone, and calls `at_tick` with each tick of an episode."""

    def __init__(self, at_tick: Callable[[int], None] = lambda tick: None) -> None:
        super().__init__(yes=True)
        self.present, self._at_tick, self._tick = False, at_tick, 0

    def wants_end(self) -> bool:
        self._at_tick(self._tick)
        self._tick += 1
        return False


def run_drill(fault: str, rig: SimulatedRig, out: Path, *, phase: float = 0.1) -> Outcome:
    """Inject `fault` at `phase` of a tick. Just after a tick's reading is the worst time."""
    drill, began_s = DRILLS[fault], []

    def inject() -> None:
        now_s = time.monotonic()
        began_s.append(drill.inject(rig, series) or now_s)

    injector = threading.Timer(phase * DT_S, inject)
    evaluation = Evaluation(task="rehearsal", policy=SWAY, episodes=1, time_limit_s=10, execution_horizon=15)
    series = single_series(evaluation, rig.path, out, Nobody(lambda t: injector.start() if t == _FAULT_TICK else None))
    cause, message = None, "nothing stopped the episode"
    try:
        series.run()
    except Stopped as stop:
        if stop.signal and (drill.cause != INTERRUPTED or injector.ident is None):
            raise  # the user's own
        cause, message = stop.cause, str(stop)
    finally:
        if injector.ident is not None:
            injector.join()
    journals = [rig.controllers[side].journal(began_s[0]) for side in drill.sound_arms] if began_s else [[]]
    braked_s = [next((entry["time_s"] for entry in journal if entry["braked"]), None) for journal in journals]
    stopped_s = None if None in braked_s else max(filter(None, braked_s))
    if "left" not in drill.sound_arms:
        rig.controllers["left"].process.kill()
        rig.controllers["left"].process.wait()
        rig.revive()
    trace = series.entrants[0].stored(0)
    return Outcome(
        fault=fault,
        cause=cause,
        message=message,
        stop_ms=stopped_s and 1000 * (stopped_s - began_s[0]),
        moved_again=any(e["goal"] and e["time_s"] > (stopped_s or 0) for journal in journals for e in journal),
        trace_ticks=len(trace["chunk"]) if trace else 0,
    )


def passed(outcome: Outcome) -> bool:
    """The right cause, a brake, parking only where it is safe, and a saved trace. Speed is judged apart."""
    drill = DRILLS[outcome.fault]
    return (
        outcome.cause == drill.cause
        and outcome.stop_ms is not None
        and outcome.moved_again == drill.parks
        and outcome.trace_ticks > 0
    )
