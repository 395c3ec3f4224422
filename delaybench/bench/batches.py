"""Writes an evaluation's result folder, a batch of episodes at a time, on the cores that it is given."""

import itertools
import logging
import math
import threading
from collections import Counter
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from delaybench.analysis.metrics import Row, score_trace
from delaybench.analysis.trace import Trace, read_traces, write_traces
from delaybench.bench import storage
from delaybench.bench.experiment import Resolved
from delaybench.bench.simulated import SimulatedExperiment
from delaybench.bench.storage import Result
from delaybench.bench.watch import PolicyFailedError, require_answers
from delaybench.experiment.outcomes import POLICY_ERROR
from delaybench.progress import Progress, say_reused
from delaybench.workers import can_fork, run_forked

# A lane runs its own episodes. It is a forked process where it may be, and else a thread.
LEAST_LANE_EPISODES = 16
MAX_THREADS = 4  # more would wait for the interpreter

Scored = tuple[Trace, Row]


def evaluate(resolved: Resolved, out: Path, *, workers: int = 1, unchanged: bool = False) -> Result:
    """Write a result folder. With a checkpoint, or a policy known to be `unchanged`, an earlier try goes on.

    Only a checkpoint is copied, into threads or processes. Any other policy is made once, and the `workers` are
    the simulator's threads.
    """
    experiment = SimulatedExperiment(resolved, workers)
    episodes = resolved.options.episodes
    fixed = resolved.source.checkpoint is not None and not resolved.options.measured_latency
    with storage.claim(out, experiment.manifest(), resumable=fixed or unchanged):
        parts = experiment.batches()
        if not fixed:
            _forget_errors(out)
        kept = {part: path for part in parts if (path := storage.trace_path(out, part.start)).exists()}
        todo = [part for part in parts if part not in kept]
        if kept:
            say_reused(f"{sum(map(len, kept))} of the {episodes} episodes in {out}")
        if not todo and (result := storage.stored_result(out)):
            return _warned(result)
        lanes = min(workers, sum(map(len, todo)) // LEAST_LANE_EPISODES)
        if fixed and lanes > 1 and experiment.testbed.runs_in_threads(experiment.spec):
            forks = can_fork() and experiment.spec.obs != "pixels" and resolved.options.device == "cpu"
            fresh = _in_lanes(resolved, out, todo, lanes if forks else min(lanes, MAX_THREADS), workers, forks=forks)
        else:
            fresh = (_batch(experiment, out, part) for part in todo)
        progress = Progress(f"eval {experiment.testbed.task} {resolved.method.name}", episodes, "episodes")
        rows: list[Row] = []
        try:
            with closing(fresh):
                for part in parts:
                    rows += storage.score_file(kept[part], experiment.dt_s) if part in kept else next(fresh)
                    require_answers(resolved.source.name, rows)
                    progress.update(len(rows))
        except PolicyFailedError:
            _forget_errors(out)
            raise
        return _warned(storage.write_rows(out, rows))


def _forget_errors(out: Path) -> None:
    """Errors may have been an outage, so the batches that hold any are run again."""
    for path in storage.trace_files(out):
        if any(trace["outcome"][0] == POLICY_ERROR for trace in read_traces(path)):
            (out / storage.EPISODES).unlink(missing_ok=True)
            path.unlink()


def _warned(result: Result) -> Result:
    for message, count in Counter(row["error"] for row in result.rows if row["error"]).most_common(5):
        logging.getLogger(__name__).warning("%d of %d episodes count as failures: %s", count, len(result.rows), message)
    return result


def _batch(experiment: SimulatedExperiment, out: Path, part: range) -> list[Row]:
    return _stored(out, part, _scored(experiment, part))


def _scored(experiment: SimulatedExperiment, part: range, stop: threading.Event | None = None) -> list[Scored]:
    traces = experiment.run(experiment.options.episode_ids(part.start, part.stop), stop=stop)
    return [(trace, score_trace(trace, experiment.dt_s)) for trace in traces]


def _stored(out: Path, part: range, episodes: list[Scored]) -> list[Row]:
    write_traces(storage.trace_path(out, part.start), [trace for trace, _ in episodes])
    return [row for _, row in episodes]


def _in_lanes(
    resolved: Resolved, out: Path, parts: list[range], lanes: int, workers: int, *, forks: bool
) -> Generator[list[Row], None, None]:
    """Whole batches go to the lanes while there is one for each. The last are cut up, so that no lane idles."""
    from delaybench.learning.threads import one_thread

    own, stop = threading.local(), threading.Event()

    def run(piece: range) -> list[Scored]:
        if not hasattr(own, "experiment"):
            own.experiment = SimulatedExperiment(resolved, threads=workers // lanes)
        return _scored(own.experiment, piece, stop)

    def in_threads(pieces: list[range]) -> Generator[list[Scored], None, None]:
        with ThreadPoolExecutor(lanes) as pool:
            try:
                yield from pool.map(run, pieces)
            finally:
                stop.set()

    cut_up = []
    for number, part in enumerate(parts):
        whole = number < len(parts) - len(parts) % lanes
        size = len(part) if whole else max(math.ceil(len(part) / lanes), LEAST_LANE_EPISODES)
        cut_up.append([part[start : start + size] for start in range(0, len(part), size)])
    pieces = list(itertools.chain(*cut_up))
    with one_thread(), closing(run_forked(run, pieces, lanes) if forks else in_threads(pieces)) as done:
        for part, own_pieces in zip(parts, cut_up, strict=True):
            yield _stored(out, part, [episode for _ in own_pieces for episode in next(done)])
