"""The simulator's traces of the shipped policies, without their chunk column, labelled by what that column shows.

The column tells where chunks meet, but not why they jump there. So a step and a disagreement count as one cause.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.closed_loop_logs import FELT, SEAMS, Labelled, abrupt_holds, labelled
from delaybench import evaluate
from delaybench.analysis.metrics import arm_positions
from delaybench.analysis.trace import Trace, read_traces
from delaybench.control.method import CHUNK_METHODS
from delaybench.control.plan import HELD

TASKS = ("ConveyorPick", "Handover", "TrayFill", "TrayCarry", "PegTap", "Scrub")
PROFILES = ("trossen", "noisy", "remote")
EPISODES = 3  # in a log


def simulated_logs(folder: Path, seed: int) -> Iterator[Labelled]:
    for task, delays in itertools.product(TASKS, PROFILES):
        plain = None
        for method in sorted(CHUNK_METHODS, key=lambda method: method != "sync"):
            name = f"{task}-{method}-{delays}-{seed}"
            evaluate(task, f"{task}-base", method, delays, EPISODES, seed=seed, out=folder / name, workers=1)
            traces = [each for path in sorted((folder / name).glob("traces/*.parquet")) for each in read_traces(path)]
            plain = plain or _jerk(traces)
            yield _label(traces, plain, method, name)


class _Jerk(NamedTuple):
    """Mean squared third differences, over the squared travel in a tick."""

    whole: float
    inside: float  # of chunks
    noise: float


def _jerk(traces: list[Trace]) -> _Jerk:
    thirds, at_seams, sizes = [], [], []
    for trace in traces:
        sent = trace["chunk"] != HELD
        commands, chunk = arm_positions(trace, "action")[sent], trace["chunk"][sent]
        thirds.append(np.diff(commands, 3, axis=0))
        at_seams.append(chunk[3:] != chunk[:-3])
        sizes.append(np.square(np.diff(commands, axis=0)).sum(axis=1))
    third, at_seam = np.vstack(thirds) / np.sqrt(np.concatenate(sizes).mean()), np.concatenate(at_seams)
    energy, inside = np.square(third).sum(axis=1), ~at_seam[1:] & ~at_seam[:-1]
    # White noise gives successive third differences a correlation of −3/4, and smooth motion a positive one.
    zigzag = -(third[1:] * third[:-1]).sum(axis=1) / 0.75
    inside |= inside.mean() < 0.2  # every tick is at a boundary
    return _Jerk(energy.mean(), energy[1:][inside].mean(), max(zigzag[inside].mean(), 0))


def _label(traces: list[Trace], plain: _Jerk, method: str, name: str) -> Labelled:
    """`plain` is of whole chunks under `sync`. A mix of chunks has no more noise than they have; the rest is seams."""
    kept = [key for key in traces[0] if key.startswith(("action.", "state.")) or key in ("episode", "timestamp")]
    holds = np.sum([abrupt_holds(arm_positions(trace, "action"), trace["chunk"]) for trace in traces], axis=0)
    own = _jerk(traces)
    floor, noise = min(own.inside, plain.inside), min(own.noise, plain.noise)
    least = max(FELT, 2 * np.sqrt(max(floor - noise, 0)))
    seams = max(np.sqrt(max(own.whole - floor, 0)) / least, 0.1) * (method != "smooth")
    effects = dict.fromkeys(SEAMS, seams) | {"noise_inside_chunks": np.sqrt(noise) / FELT}
    table = {key: np.concatenate([trace[key] for trace in traces]) for key in kept}
    numbers = np.concatenate([np.maximum.accumulate(trace["chunk"]) for trace in traces])
    others = {"pauses"} if holds[1] >= 3 else set()
    log = labelled(table, effects, others, numbers, method=method, about=f"{name} {effects}")
    faint = {"pauses"} if holds[0] else set()
    faint |= {"stuck"} if any(trace["outcome"][0] == "timeout" for trace in traces) else set()
    return replace(log, present=log.present | faint)
