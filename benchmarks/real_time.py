"""Times the real-robot loop against two simulated controllers and four replayed cameras.

    python benchmarks/real_time.py [--seconds 60] [--drills 0] [--json]

The policy burns 71 ms of CPU for each request. A bare process sleeps to the same kind of deadlines all the
while, to show what the machine itself can do under that load. The drivers' calls, which wait for the controllers,
are timed apart. Then each fault is injected `--drills` times, at different phases of a tick, which takes over a minute
for each round. Exits 1 if a target is missed.
"""

import argparse
import json
import logging
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import trossen_arm

from delaybench.analysis.metrics import LATE_MS
from delaybench.bench.arms.drills import DRILLS, SWAY, Nobody, problems, run_drill
from delaybench.bench.arms.rehearsal import NEAR_SLEEP
from delaybench.bench.arms.trials import single_series
from delaybench.bench.evaluation import Evaluation
from delaybench.control.plan import HELD
from delaybench.real.rehearsal.rig import SimulatedRig, simulated_rig
from delaybench.rig import DT_S, RATE_HZ

PUNCTUAL_TARGET = 0.99
STOP_TARGET_MS = 250
OWN_PART = "Both arms commanded, less the time inside the drivers"


class TimedDriver(trossen_arm.TrossenArmDriver):
    """Notes how long each tick's two calls take."""

    def __init__(self) -> None:
        super().__init__()
        self.read_ms = 0.0
        self.ticks_ms: list[tuple[float, float]] = []  # of the reading, and of the command that followed it

    def get_robot_output(self) -> Any:
        start_s, output = time.monotonic(), super().get_robot_output()
        self.read_ms = 1000 * (time.monotonic() - start_s)
        return output

    def set_all_positions(self, *arguments: Any, **options: Any) -> None:
        start_s = time.monotonic()
        super().set_all_positions(*arguments, **options)
        self.ticks_ms.append((self.read_ms, 1000 * (time.monotonic() - start_s)))


def bare_sleep_lateness_ms(seconds: float) -> np.ndarray:
    start_s, late_ms = time.monotonic() + DT_S / 2, []  # between the loop's ticks
    for tick in range(round(seconds * RATE_HZ)):
        due_s = start_s + tick * DT_S
        time.sleep(max(due_s - time.monotonic(), 0))
        late_ms.append(1000 * (time.monotonic() - due_s))
    return np.array(late_ms)


def describe(late_ms: np.ndarray) -> dict[str, float]:
    median, p99, worst = np.percentile(late_ms, [50, 99, 100])
    return {"within_5_ms": np.mean(late_ms <= LATE_MS), "median_ms": median, "p99_ms": p99, "max_ms": worst}


def time_ticks(rig: SimulatedRig, out: Path, seconds: float) -> dict:
    evaluation = Evaluation(task="real-time", policy=SWAY, episodes=1, time_limit_s=seconds)
    drivers, bare, firsts, load = [TimedDriver() for _ in rig.controllers], [], [], os.getloadavg()[0]

    def at_tick(tick: int) -> None:
        if not tick:
            bare.append(pool.submit(bare_sleep_lateness_ms, seconds))
            firsts.append(len(drivers[0].ticks_ms))

    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        patch.object(trossen_arm, "TrossenArmDriver", side_effect=drivers),
    ):
        pool.submit(bare_sleep_lateness_ms, 0).result()  # start it before the clock
        (result,) = single_series(evaluation, rig.path, out, Nobody(at_tick)).run()
        bare_ms = bare[0].result()
    (trace,) = result.traces()
    ticks, commanded_ms = len(trace["chunk"]), 1000 * (trace["command_s"] - trace["deadline_s"])
    # The two arms are called at once, so the slower counts.
    inside_ms = np.max([driver.ticks_ms[firsts[0] :][:ticks] for driver in drivers], axis=0).sum(axis=1)
    return {
        "ticks": ticks,
        "held_ticks": int((trace["chunk"] == HELD).sum()),
        "mean_latency_ms": np.nanmean(trace["latency_ms"]),
        "load_before": load,
        "lateness": {
            "A bare process wakes": describe(bare_ms),
            "The tick begins": describe(trace["late_ms"]),
            "Both arms commanded": describe(commanded_ms),
            OWN_PART: describe(commanded_ms - inside_ms),
            "The time inside the drivers alone": describe(inside_ms),
        },
    }


def time_stops(rig: SimulatedRig, out: Path, repeats: int) -> dict:
    """The slowest stop after each fault; None if a drill went wrong."""
    stops = {}
    for fault in DRILLS if repeats else ():
        outcomes = [run_drill(fault, rig, out / f"{fault}-{n}", phase=0.1 + n / repeats) for n in range(repeats)]
        stops[fault] = max(o.stop_ms for o in outcomes) if not any(map(problems, outcomes)) else None
    return stops


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--drills", type=int, default=0)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    logging.getLogger("delaybench").setLevel(logging.ERROR)
    with (
        TemporaryDirectory() as name,
        simulated_rig(Path(name), image_size=(480, 640), arms=NEAR_SLEEP) as rig,
    ):
        report = time_ticks(rig, Path(name) / "ticks", options.seconds)
        report["stop_ms"] = time_stops(rig, Path(name), options.drills)
    report["ok"] = bool(
        report["lateness"][OWN_PART]["within_5_ms"] >= PUNCTUAL_TARGET
        and report["held_ticks"] == 0
        and all(ms is not None and ms <= STOP_TARGET_MS for ms in report["stop_ms"].values())
    )
    print(json.dumps(report, indent=2) if options.json else as_text(report))
    sys.exit(0 if report["ok"] else 1)


def as_text(report: dict) -> str:
    lines = ["| After the deadline | Within 5 ms | Median | 99th percentile | Longest |", "|---|--:|--:|--:|--:|"]
    for name, late in report["lateness"].items():
        times = " | ".join(f"{late[key]:.1f} ms" for key in ("median_ms", "p99_ms", "max_ms"))
        lines.append(f"| {name} | {late['within_5_ms']:.1%} | {times} |")
    if report["stop_ms"]:
        lines += ["", "| Fault | Stopped within |", "|---|--:|"]
    for fault, ms in report["stop_ms"].items():
        lines.append(f"| {fault} | " + ("the drill failed |" if ms is None else f"{ms:.0f} ms |"))
    summary = (
        f"Of {report['ticks']:,} ticks, {report['held_ticks']} were held. Replies took {report['mean_latency_ms']:.0f} "
        f"ms on average. The load average was {report['load_before']:.1f} at the start."
    )
    return "\n".join([*lines, "", summary, "All targets met." if report["ok"] else "A target was missed."])


if __name__ == "__main__":
    main()
