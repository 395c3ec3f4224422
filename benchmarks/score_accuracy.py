"""Prints how well `score` reads generated logs that have no chunk column.

python -m benchmarks.score_accuracy [--logs N] [--first-seed SEED] [RECORDING[@FPS] ...]

The diagnosis was tuned on seeds below 200,000 only. Each recording is of teleoperation or a script, with no chunks:
it is replayed as the motion of a third of the logs, and scored as it is, whole and episode by episode.
"""

import argparse
from collections import Counter

import numpy as np

from benchmarks.synthetic_logs import CAUSES, Recording, make_log
from delaybench import score
from delaybench.analysis.logs.log import Log

EPISODES_REPLAYED = 5  # of each recording, so that a large one does not crowd out the others


def generated(seeds: range, recordings: list[Recording]) -> None:
    count, planted, named = Counter[str](), Counter[str](), Counter[str]()
    for seed in seeds:
        log = make_log(seed, recordings=recordings)
        scored = score(log.table)
        causes, found = set(scored.causes), np.array(scored["boundary_rows"])
        near = np.abs(found[:, None] - log.boundaries) <= log.habits.rows_per_tick
        count.update(found=len(found), true=int(near.any(axis=1).sum()))
        if log.shows_boundaries:
            count.update(boundaries=len(log.boundaries), hit=int(near.any(axis=0).sum()))
        if log.causes:
            count.update(faulty=1, all_named=log.causes <= causes, all_clear=scored.verdict.startswith("No cause"))
            count.update(other=bool(causes - log.causes - {"unexplained"}))
        else:
            count.update(clean=1, false_cause=bool(causes))
        planted.update(log.causes)
        named.update(log.causes & causes)

    def line(title: str, part: int, whole: int, target: str = "") -> None:
        print(f"{title:54}{part / max(whole, 1):7.1%}{f'{part:,} of {whole:,}':>20}   {target}")

    print(f"Seeds {seeds.start:,} to {seeds.stop - 1:,}")
    line("Boundaries found within a tick, where they are marked", count["hit"], count["boundaries"], "target 95%")
    line("Found boundaries that are true", count["true"], count["found"], "target 95%")
    line("Faulty logs with every planted cause named", count["all_named"], count["faulty"], "target 95%")
    line("Faulty logs given a false all-clear", count["all_clear"], count["faulty"], "target 0")
    line("Faulty logs with a further, false cause named", count["other"], count["faulty"])
    line("Clean logs given a cause, or 'unexplained'", count["false_cause"], count["clean"], "target under 2%")
    for cause in CAUSES:
        line(f"  {cause} named", named[cause], planted[cause])


def episodes_of(log: Log) -> list[dict[str, np.ndarray]]:
    commands = {f"action.{name}": values for name, values in log.joints("action").items()}
    columns = {"timestamp": log.columns["timestamp"], **commands}
    return [{name: values[span] for name, values in columns.items()} for span in log.spans()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=4000)
    parser.add_argument("--first-seed", type=int, default=200_000)
    parser.add_argument("recordings", nargs="*")
    arguments, recordings = parser.parse_args(), []
    for path, _, fps in (given.partition("@") for given in arguments.recordings):
        whole = score(path, fps=float(fps) if fps else None)
        episodes = episodes_of(whole.log)
        invented = sum(score(episode)["boundaries"] > 0 for episode in episodes)
        print(f"{path}: {whole['boundaries']} boundaries; some in {invented} of {len(episodes)} episodes scored alone")
        print(f"  {whole.verdict}")
        recordings += [
            (np.column_stack(list(episode.values())[1:]), 1 / whole.log.dt_s)
            for episode in episodes[:EPISODES_REPLAYED]
        ]
    generated(range(arguments.first_seed, arguments.first_seed + arguments.logs), recordings)


if __name__ == "__main__":
    main()
