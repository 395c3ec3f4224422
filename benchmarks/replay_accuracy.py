"""Prints how well `replay` foretells a closed loop: a mock arm's log under `naive`, against each method run for real.

python -m benchmarks.replay_accuracy [--logs N] [--first-seed SEED]
"""

import argparse
import logging
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.closed_loop_logs import IN_POLICY, demonstrated, draw, run_closed_loop
from delaybench import replay
from delaybench.analysis.logs.reader import read_log
from delaybench.analysis.smoothness import rms_jerk
from delaybench.control.method import CHUNK_METHODS
from delaybench.control.plan import HELD


def compare(seed: int, folder: Path) -> np.ndarray:
    """(3, methods) the jerk in closed loop, as replayed from whole chunks, and as replayed from the commands alone."""
    case = draw(seed)
    faults = (case.faults & set(IN_POLICY[:4])) | {"chunks_disagree"}
    case, log = replace(case, faults=faults, latency_s=min(case.latency_s, 0.3)), folder / f"{seed}.jsonl"
    path, speed = demonstrated(case, ())
    true = []
    for method in CHUNK_METHODS:
        commands, _, chunk = run_closed_loop(
            replace(case, method=method), path, speed, 1, log if method == "naive" else None
        )
        true.append(rms_jerk(commands[(chunk != HELD).argmax() + case.rate_hz // 2 :, :-1], 1 / case.rate_hz))
    columns = {name: values for name, values in read_log(log).columns.items() if name != "latency_ms"}
    replays = replay(log), replay(columns, latency_ms=1000 * case.latency_s)
    return np.array([true, *([each.rms_jerk for each in one.outcomes[1:]] for one in replays)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=60)
    parser.add_argument("--first-seed", type=int, default=200_000)
    arguments = parser.parse_args()
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        jerks = np.array([compare(arguments.first_seed + i, Path(folder)) for i in range(arguments.logs)])
    for row, title in ((1, "From whole chunks"), (2, "From the commands alone")):
        best = (jerks[:, row].argmin(axis=1) == jerks[:, 0].argmin(axis=1)).sum()
        print(f"{title}: the smoothest method is right in {best} of {len(jerks)}. Replayed jerk over true jerk:")
        for method, ratios in zip(CHUNK_METHODS, (jerks[:, row] / jerks[:, 0]).T, strict=True):
            low, median, high = np.quantile(ratios, [0.1, 0.5, 0.9])
            print(f"  {method:10}{median:6.2f}  (10% to 90%: {low:.2f} to {high:.2f})")


if __name__ == "__main__":
    main()
