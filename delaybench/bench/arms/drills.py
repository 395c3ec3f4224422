"""Fault drills: break something in the middle of an episode, and read from the controllers what followed."""

import os
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from delaybench.bench.arms.series import Series
from delaybench.bench.arms.trials import single_series
from delaybench.bench.evaluation import Evaluation
from delaybench.bench.testbeds import TROSSEN
from delaybench.experiment.outcomes import POLICY_ERROR
from delaybench.real.faults import ARM_BLOCKED, ARM_FROZEN, ARM_LOST, CAMERA_STALLED, INTERRUPTED, LOOP_STALLED, Stopped
from delaybench.real.operator import Operator
from delaybench.real.rehearsal.recording import AGE_MS
from delaybench.real.rehearsal.rig import SimulatedRig

_POLICIES = "delaybench.real.rehearsal.policies"
SWAY = f"{_POLICIES}:Sway"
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
        time.sleep(TROSSEN.dt_s)
    return station.frames[name].capture_s + AGE_MS / 1000


def _silence_policy(_: SimulatedRig, series: Series) -> float:
    """Silence shows when a reply is overdue."""
    policy, due_s = series.entrants[0].policy, float("inf")
    assert policy.process.pid
    os.kill(policy.process.pid, signal.SIGSTOP)
    while series.station.goal is not None:
        due_s = policy.due_s
        time.sleep(TROSSEN.dt_s / 4)
    return due_s


def _last_reading_s(series: Series) -> float:
    """Wait for the stop. A fault that shows in a command or a reading is timed from the start of that tick."""
    while series.station.goal is not None:
        time.sleep(TROSSEN.dt_s)
    return series.station.ticked_s


def _jam_left_arm(rig: SimulatedRig, series: Series) -> float:
    process = rig.controllers["left"].process
    process.send_signal(signal.SIGUSR2)
    began_s = _last_reading_s(series)
    process.send_signal(signal.SIGUSR2)
    return began_s


@dataclass(frozen=True)
class Drill:
    cause: str  # that the stop must name
    inject: Injection = lambda *_: None
    words: str = ""  # that its message must hold
    policy: str = SWAY
    watchdog: str = ""  # the timeout that it puts to the test
    breaks_left: bool = False  # whose controller then cannot confirm a brake


DRILLS = {
    "frozen-controller": Drill(
        ARM_FROZEN, _signal_left_controller(signal.SIGSTOP), "left arm", watchdog="arm_silence_s", breaks_left=True
    ),
    "killed-controller": Drill(ARM_LOST, _signal_left_controller(signal.SIGKILL), "left arm", breaks_left=True),
    "controller-error": Drill(ARM_LOST, _signal_left_controller(signal.SIGUSR1), "left arm", breaks_left=True),
    "blocked-arm": Drill(ARM_BLOCKED, _jam_left_arm, "left_", f"{_POLICIES}:Reaches"),
    "stalled-camera": Drill(CAMERA_STALLED, _pause_camera, watchdog="camera_silence_s"),
    "stalled-loop": Drill(LOOP_STALLED, watchdog="loop_stall_s"),
    "dead-policy": Drill(POLICY_ERROR, lambda _, series: series.entrants[0].policy.process.kill(), "died"),
    "silent-policy": Drill(POLICY_ERROR, _silence_policy, "silent", watchdog="reply_s"),
    "nan-policy": Drill(POLICY_ERROR, lambda _, series: _last_reading_s(series), "NaN", f"{_POLICIES}:TurnsNaN"),
    "leaping-policy": Drill(POLICY_ERROR, lambda _, series: _last_reading_s(series), "leaps", f"{_POLICIES}:Leaps"),
    "ctrl-c": Drill(INTERRUPTED, lambda *_: os.kill(os.getpid(), signal.SIGINT), "Ctrl-C"),
    "sigterm": Drill(INTERRUPTED, lambda *_: os.kill(os.getpid(), signal.SIGTERM), "SIGTERM"),
}


@dataclass(frozen=True, kw_only=True)
class Outcome:
    fault: str
    injected: bool  # False if something else stopped the run first
    cause: str | None  # None if nothing stopped the episode
    message: str
    stop_ms: float | None  # until the last sound controller was told to brake
    unconfirmed: list[str]  # the sides whose controller did not confirm its brake
    moved_again: bool  # after braking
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

    def at_tick(tick: int) -> None:
        # A policy's own fault comes with its second chunk, which may be early.
        if tick == (_FAULT_TICK if drill.policy == SWAY else 0):
            if drill.cause == LOOP_STALLED:
                time.sleep(series.station.rig.timeouts.loop_stall_s + TROSSEN.dt_s)
                inject()
            else:
                injector.start()

    injector = threading.Timer(phase * TROSSEN.dt_s, inject)
    evaluation = Evaluation(task="rehearsal", policy=drill.policy, episodes=1, time_limit_s=10, execution_horizon=15)
    series = single_series(evaluation, rig.path, out, Nobody(at_tick))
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
    sound = [side for side in rig.controllers if not (drill.breaks_left and side == "left")]
    journals = [rig.controllers[side].journal(began_s[0]) for side in sound] if began_s else [[]]
    braked_s = [next((entry["time_s"] for entry in journal if entry["braked"]), None) for journal in journals]
    stopped_s = None if None in braked_s else max(filter(None, braked_s))
    if drill.breaks_left:
        rig.controllers["left"].process.kill()
        rig.controllers["left"].process.wait()
        rig.revive()
    trace = series.entrants[0].stored(0)
    return Outcome(
        fault=fault,
        injected=bool(began_s),
        cause=cause,
        message=message,
        stop_ms=stopped_s and 1000 * (stopped_s - began_s[0]),
        unconfirmed=series.station.unconfirmed,
        moved_again=any(e["goal"] and e["time_s"] > (stopped_s or np.inf) for journal in journals for e in journal),
        trace_ticks=len(trace["chunk"]) if trace else 0,
    )


def problems(outcome: Outcome) -> list[str]:
    """What went wrong in a drill. Speed is judged apart, since it depends on the computer's load."""
    drill = DRILLS[outcome.fault]
    broken = {"left"} if drill.breaks_left else set()
    found = {
        f"expected {drill.cause}": outcome.cause != drill.cause or drill.words not in outcome.message,
        "a sound controller was not told to brake": outcome.stop_ms is None,
        "a sound controller did not confirm its brake": bool({*outcome.unconfirmed} - broken),
        "the broken controller was reported as braked": drill.breaks_left and "left" not in outcome.unconfirmed,
        "the arms moved after the stop": outcome.moved_again,
        "no trace was saved": not outcome.trace_ticks,
    }
    return [problem for problem, present in found.items() if present]
