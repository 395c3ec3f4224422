"""What the runtime costs beside its peers, as ratios within one run: 14 joints, H = 50, 30 Hz.

pip install action-lipo ruckig
python benchmarks/runtime_cost.py
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np
import ruckig
from action_lipo import ActionLiPo

from delaybench import Runtime
from delaybench.control.controller import Controller
from delaybench.control.smooth import Smooth

JOINTS, HORIZON, RATE_HZ, TICKS = 14, 50, 30, 3000
RNG = np.random.default_rng(0)
PATH = 0.5 * np.sin(np.arange(TICKS + HORIZON)[:, None] / RATE_HZ * RNG.uniform(0.5, 3, JOINTS))
CHUNKS = [
    PATH[tick : tick + HORIZON] + RNG.normal(0, 0.01, JOINTS) + RNG.normal(0, 0.0023, (HORIZON, JOINTS))
    for tick in range(TICKS)
]


def timed(function: Callable[..., object], times_us: list[float]) -> Callable[..., object]:
    def call(*arguments: object) -> object:
        start = time.perf_counter()
        result = function(*arguments)
        times_us.append(1e6 * (time.perf_counter() - start))
        return result

    return call


def side_by_side(times_us: dict[str, list[float]]) -> None:
    """In one loop on the wall clock, with the policy in its thread. That clock runs ten times as fast as a robot's.

    Each peer is called as its README has it. Ruckig gets a new target at each tick, and never intermediate waypoints.
    """
    generator, wanted = ruckig.Ruckig(JOINTS, 1 / RATE_HZ), ruckig.InputParameter(JOINTS)
    wanted.max_velocity, wanted.max_acceleration, wanted.max_jerk = ([limit] * JOINTS for limit in (3, 10, 100))
    motion, update = ruckig.OutputParameter(JOINTS), timed(generator.update, times_us["Ruckig's update"])
    lipo, plan = ActionLiPo(solver="OSQP", chunk_size=HORIZON, action_dim=JOINTS), CHUNKS[0]
    solve = timed(lipo.solve, times_us["LiPo's solve"])
    receive, join, monotonic = Controller.receive, Smooth.join, time.monotonic
    Controller.receive, Smooth.join = timed(receive, times_us["reply"]), timed(join, times_us["splice"])
    time.monotonic = lambda: 10 * monotonic()
    with Runtime(CHUNKS.__getitem__, RATE_HZ) as runtime:
        step, state, start_s = timed(runtime.step, times_us["step"]), PATH[0], monotonic()
        for tick in range(1, TICKS // 10):
            time.sleep(max(start_s + tick / RATE_HZ / 10 - monotonic(), 0))
            wanted.target_position, wanted.target_velocity = CHUNKS[tick][0], (PATH[tick] - PATH[tick - 1]) * RATE_HZ
            if tick % 2:  # whichever comes first after the sleep finds the caches cold
                update(wanted, motion)
            state = step(tick, state)
            if not tick % 2:
                update(wanted, motion)
            motion.pass_to_input(wanted)
    Controller.receive, Smooth.join, time.monotonic = receive, join, monotonic
    for tick in range(15, TICKS // 10, 15):
        plan, _ = solve(CHUNKS[tick], plan[:25], 10)


def import_s(statement: str) -> float:
    code = f"import time; start = time.process_time(); {statement}; print(time.process_time() - start)"
    return float(subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"OMP_NUM_THREADS": "1"}))


def memory_mb(steps: int) -> list[float]:
    """The process's peak after each tenth of `steps`, with a log."""
    peaks, state = [], PATH[0]
    with (
        tempfile.TemporaryDirectory() as folder,
        Runtime(CHUNKS.__getitem__, RATE_HZ, latency_ms=100, log=folder) as runtime,
    ):
        for step in range(1, steps + 1):
            state = runtime.step(step % TICKS, state)
            if step % (steps // 10) == 0:
                peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    return peaks


def main() -> None:
    times_us: dict[str, list[float]] = {n: [] for n in ("step", "Ruckig's update", "splice", "reply", "LiPo's solve")}
    for _ in range(5):
        side_by_side(times_us)
    median = {name: float(np.median(values)) for name, values in times_us.items()}
    for name, values in times_us.items():
        print(f"{name}: median {median[name]:.0f} µs, mean {np.mean(values):.0f}, 99% {np.percentile(values, 99):.0f}")
    ruckig_us, lipo_us = median["Ruckig's update"], median["LiPo's solve"]
    print(f"A step takes {median['step'] / ruckig_us:.2f} of Ruckig's update.")
    print(f"LiPo takes {lipo_us / median['splice']:.0f} splices, or {lipo_us / median['reply']:.0f} whole replies.")
    ratios = [import_s("from delaybench import Runtime") / import_s("import numpy") for _ in range(7)]
    print(f"The import takes {np.median(ratios):.2f} of numpy's.")
    if "--quick" not in sys.argv:
        print("Peak MB over a million logged steps:", *(f"{peak:.1f}" for peak in memory_mb(1_000_000)))


if __name__ == "__main__":
    main()
