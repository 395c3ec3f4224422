"""Prints how well `score` reads logs of closed loops that have no chunk column.

python -m benchmarks.score_accuracy [--logs N] [--first-seed SEED] [--traces FOLDER] [RECORDING[@FPS] ...]

The diagnosis was tuned on seeds below 200,000 only. With --traces, the simulator's traces are made there, and judged
too. Each recording is of teleoperation or a script: it is the motion of some logs, and is scored as it is.
"""

import argparse
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks.closed_loop_logs import Labelled, make_log
from delaybench import score

EPISODES_REPLAYED = 5  # of each recording, so that a large one does not crowd out the others


def judge(log: Labelled) -> Counter[str]:
    """What counts for and against `score` in one log."""
    scored = score(log.table)
    causes, found = scored.causes, np.array(scored["boundary_rows"])
    near = np.abs(found[:, None] - log.boundaries) <= scored.motion.track.dt_s / scored.log.dt_s + 0.01
    count = Counter(logs=1, false=int(bool(set(causes) - log.present)), found=len(found), true=near.any(axis=1).sum())
    if log.main:
        right = bool(causes) and causes[0] in log.main
        count.update({"faulty": 1, "right": right, "all clear": not causes})
        count.update({f"{log.method} faulty": 1, f"{log.method} right": right})
    count.update({f"{log.method} logs": 1, f"{log.method} false": count["false"]})
    count.update([f"{cause} felt" for cause in log.felt] + [f"{cause} named" for cause in log.felt & set(causes)])
    return count


def report(title: str, logs: Iterable[Labelled]) -> None:
    count = sum(map(judge, logs), Counter[str]())

    def line(title: str, part: str, whole: str) -> None:
        print(f"{title:48}{count[part] / max(count[whole], 1):7.1%}{f'{count[part]:,} of {count[whole]:,}':>18}")

    print(title)
    line("The main cause comes first, where one is felt", "right", "faulty")
    line("No cause is named, though one is felt", "all clear", "faulty")
    line("A false cause is named", "false", "logs")
    line("Found boundaries that are true", "true", "found")
    for method in sorted(key.removesuffix(" logs") for key in count if key.endswith(" logs")):
        line(f"  {method}: the main cause", f"{method} right", f"{method} faulty")
        line(f"  {method}: a false cause", f"{method} false", f"{method} logs")
    for cause in sorted(key.removesuffix(" felt") for key in count if key.endswith(" felt")):
        line(f"  {cause} is named", f"{cause} named", f"{cause} felt")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=1200)
    parser.add_argument("--first-seed", type=int, default=200_000)
    parser.add_argument("--traces", type=Path)
    parser.add_argument("recordings", nargs="*")
    arguments, recordings = parser.parse_args(), []
    for path, _, fps in (given.partition("@") for given in arguments.recordings):
        scored = score(path, fps=float(fps) if fps else None)
        print(f"{path}: {scored['boundaries']} boundaries. {scored.verdict}")
        commands = np.column_stack(list(scored.log.joints("action").values()))
        recordings += [(commands[span], 1 / scored.log.dt_s) for span in scored.log.spans()[:EPISODES_REPLAYED]]
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.logs)
    report(f"Runtime on mock arms, seeds {seeds.start:,} on", (make_log(seed, recordings) for seed in seeds))
    if arguments.traces:
        from benchmarks.simulated_logs import simulated_logs

        report("The simulator's traces", simulated_logs(arguments.traces, arguments.first_seed))


if __name__ == "__main__":
    main()
