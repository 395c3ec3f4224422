"""`delaybench.replay`: a log's chunks through other methods and settings."""

import os
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from delaybench.analysis.diagnosis.chunks import Stretch, pooled_fidelity, stretch_of, unbroken
from delaybench.analysis.diagnosis.finding import Place, duration, places
from delaybench.analysis.diagnosis.motion import Motion, examine
from delaybench.analysis.diagnosis.track import norm, rms
from delaybench.analysis.identification.latency import logged_latency
from delaybench.analysis.logs.log import log_options
from delaybench.analysis.logs.reader import Source, read_log
from delaybench.analysis.replay import paste, settings
from delaybench.analysis.replay.run import Played, as_logged, play
from delaybench.control.limits import KEYS
from delaybench.control.method import Method
from delaybench.control.options import require_number
from delaybench.errors import DelaybenchError, printable
from delaybench.pages.tables import number

REPLAY_VERSION = 1
LOGGED = "as logged"
_USUAL_LATENCY_S, _RESERVE_S = 0.1, 0.4  # where the log shows none; and of a chunk, beyond two latencies
_SETTLING_S = 0.5  # from rest, which the jerk leaves out


@dataclass(frozen=True, kw_only=True)
class Outcome:
    method: str
    rms_jerk: float
    fidelity: float | None
    worst_departure: float | None
    seconds: float
    where: list[Place]  # of the worst departures


@dataclass(frozen=True, kw_only=True, repr=False)
class Replay:
    """Indexed with the keys of `delaybench replay --json`; printed, it reads as the command's output."""

    motion: Motion
    played: dict[str, list[Played]]  # by method, for each stretch
    outcomes: list[Outcome]
    worst: dict[str, list[tuple[Played, int]]]  # the stretch and the tick of each of `Outcome.where`
    assumptions: list[str]
    code: str
    header = ("Method", "RMS jerk", "Fidelity", "Worst departure", "Takes")

    def as_json(self) -> dict[str, Any]:
        told = {"assumptions": self.assumptions, "notes": self.motion.log.notes, "code": self.code}
        methods = list(map(asdict, self.outcomes))
        return {"version": REPLAY_VERSION, "source": str(self.motion.log.source), "methods": methods, **told}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page."""
        from delaybench.analysis.replay.page import write_page

        write_page(Path(path).expanduser(), self)

    def lines(self) -> list[list[str]]:
        return [
            [
                o.method,
                number(o.rms_jerk),
                "–" if o.fidelity is None else f"{o.fidelity:.0%}",
                number(o.worst_departure),
                duration(o.seconds),
            ]
            for o in self.outcomes
        ]

    def __getitem__(self, key: str) -> Any:
        return self.as_json()[key]

    def __repr__(self) -> str:
        width = max(len(each.method) for each in self.outcomes)
        table = [
            f"{name:{width}}" + "".join(f"{cell:>17}" for cell in cells)
            for name, *cells in (self.header, *self.lines())
        ]
        notes = [f"Note: {note}" for note in self.motion.log.notes]
        told = (textwrap.fill(each, 100, break_on_hyphens=False) for each in (*self.assumptions, *notes))
        return printable("\n\n".join(["\n".join(table), *told, self.code]))


def replay(
    source: Source,
    methods: Sequence[str | Method] | str | None = None,
    *,
    start_s: float = 0.0,
    seconds: float = 60.0,
    latency_ms: float | None = None,
    max_speed: ArrayLike | None = None,
    max_acceleration: ArrayLike | None = None,
    max_jerk: ArrayLike | None = None,
    actions: str | None = None,
    execution_horizon: int | None = None,
    columns: Mapping[str, str] | Sequence[str] | None = None,
    joints: Sequence[str] | None = None,
    fps: float | None = None,
    time_unit: str | None = None,
) -> Replay:
    """Run a log's chunks through `methods`, such as "smooth cutoff_hz=2", by the runtime's own code.

    By default those are the built-in ones that need only chunks. The keywords are the options of `delaybench replay`.
    """
    require_number("--start", start_s, 0)
    require_number("--seconds", seconds, 1, 600)
    require_number("--latency-ms", latency_ms, 0, 60_000, optional=True)
    chosen = list(map(settings.parse, [methods] if isinstance(methods, str | Method) else methods or ()))
    chosen = chosen or settings.every_method()
    log = read_log(source, log_options(columns, joints, fps, time_unit, actions, execution_horizon), needs=("action",))
    if log.looks_like:
        raise DelaybenchError(
            f"{log.source}: seems to hold {log.looks_like}. Say what it holds, as in --actions {log.looks_like}."
        )
    if log.speed != 1:
        raise DelaybenchError(f"{log.source}: was run at speed={log.speed:g}. Give a log of the policy's own pace.")
    motion = examine(log := log.by_rate()[0], execution_horizon)
    stretches = _stretches(motion, start_s, seconds)
    first, names = stretches[0], list(log.group("action"))
    grippers = [i for i, name in enumerate(names) if log.roles[name] == "gripper" and i not in log.layout.integrated]
    layout = replace(log.layout, grippers=grippers)

    warm_ms, waits_s = logged_latency(log).warm_ms, motion.gaps.wait_s[motion.pause_ticks]
    if latency_ms is None and warm_ms is not None:
        latency_ms = float(np.median(warm_ms))
    elif latency_ms is None:
        latency_ms = 1000 * float(np.median(waits_s) if len(waits_s) else _USUAL_LATENCY_S)
    horizon = int(np.median([len(answer.rows) for each in stretches for answer in each.answers]))
    if not first.is_whole:  # the rows that were skipped while it waited, and some in reserve
        waited = min(latency_ms / 1000, 1) / first.dt_s
        horizon = round(max(min(horizon + waited, 100), 2 * waited + _RESERVE_S / first.dt_s))
    limits = {
        key: value
        for key, value in zip(KEYS, (max_speed, max_acceleration, max_jerk), strict=True)
        if value is not None
    }
    played = {LOGGED: [as_logged(each, layout, horizon) for each in stretches]}
    for choice in chosen:
        keywords = {"method": choice.method, "latency_ms": latency_ms, "max_speed": 1e100} | limits | choice.keywords
        played[choice.label] = [play(each, layout, horizon, **keywords) for each in stretches]
    judged = {label: _judge(label, each, motion) for label, each in played.items()}
    return Replay(
        motion=motion,
        played=played,
        outcomes=[outcome for outcome, _ in judged.values()],
        worst={label: worst for label, (_, worst) in judged.items()},
        assumptions=_assumptions(stretches, latency_ms, horizon),
        code=paste.code(log, stretches, chosen[0], grippers, limits),
    )


def _stretches(motion: Motion, start_s: float, seconds: float) -> list[Stretch]:
    """Times count the log's motion, from one episode to the next."""
    first, stop = (round(time_s / motion.track.dt_s) for time_s in (start_s, start_s + seconds))
    parts = [ticks[(ticks >= first) & (ticks < stop)] for ticks in unbroken(motion)]
    if not (parts := [ticks for ticks in parts if len(ticks) >= max(20, 1 / motion.track.dt_s)]):
        raise DelaybenchError(
            f"{motion.log.source}: has no unbroken second, and 20 ticks, of commands from {start_s:g} s on; it holds "
            f"{duration(len(motion.track) * motion.track.dt_s)}. Give a longer log, or an earlier --start."
        )
    if any(
        np.isnan(values[motion.track.rows[ticks]]).any()
        for ticks in parts
        for values in motion.log.group("action").values()
    ):
        raise DelaybenchError(
            f"{motion.log.source}: a gripper's command is missing in some rows. Write it in every row."
        )
    return [stretch_of(motion, ticks) for ticks in parts]


def _judge(label: str, played: list[Played], motion: Motion) -> tuple[Outcome, list[tuple[Played, int]]]:
    arm, dt_s = played[0].stretch.arm, played[0].stretch.dt_s
    thirds = np.concatenate([np.diff(each.commands[round(_SETTLING_S / dt_s) :, arm], 3, axis=0) for each in played])
    sent = [(each, found) for each in played if (found := each.fidelity()).share >= 0]
    worst = sorted(((size, each, tick) for each, f in sent for tick, size in f.worst_places), key=lambda one: -one[0])[
        :3
    ]
    outcome = Outcome(
        method=label,
        rms_jerk=rms(norm(thirds)) / dt_s**3,
        fidelity=pooled_fidelity([(each.stretch, found) for each, found in sent], motion),
        worst_departure=max((found.worst_departure for _, found in sent), default=None),
        seconds=sum(len(each.commands) for each in played) * dt_s,
        where=places(motion.log, np.array([e.stretch.rows[t] for _, e, t in worst]), np.array([w[0] for w in worst])),
    )
    return outcome, [(each, tick) for _, each, tick in worst]


def _assumptions(stretches: list[Stretch], latency_ms: float, horizon: int) -> list[str]:
    first = stretches[0]
    told = [
        f"This replays {duration(sum(len(each.commands) for each in stretches) * first.dt_s)} of motion, with chunks "
        f"of {horizon} rows at {1 / first.dt_s:.3g} Hz that take {latency_ms:.0f} ms to arrive. Figures are of the "
        "arm's commands, in the log's units. Fidelity is the share of the chunks' fine motion that is delivered. "
        "In slow motion that is mostly the chunks' own errors, so go by the worst departure.",
        "The replay is open loop. On the robot, the policy would see another motion and answer differently, and the "
        "arm would lag. So it cannot tell whether the task still succeeds. A method that asks more often than the "
        "log did gets the same plan again, so its jerk is less certain.",
    ]
    if not first.is_whole:
        told.append(
            "The log holds only the executed part of each chunk. Each is taken to go on as the later commands did, and "
            "its noise counts as motion. Log whole chunks, as Runtime(log=...) does, for a truer replay."
        )
    if 2 * latency_ms / 1000 > horizon * first.dt_s:
        told.append("A reply takes over half as long as a chunk lasts, so no method keeps up the policy's pace.")
    return told
