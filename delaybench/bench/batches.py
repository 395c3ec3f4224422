"""Writes an evaluation's result folder, a batch of episodes at a time, on the cores that it is given."""

import functools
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
from delaybench.workers import run_jobs

# Threads that each run their own episodes, one's Python beside another's physics. More would wait for the interpreter.
MAX_LANES = 4
LEAST_LANE_EPISODES = 16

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
        # Fewer batches do not repay a process.
        if fixed and workers > MAX_LANES and len(todo) >= 2 * workers and resolved.by_name:
            fresh = run_jobs(functools.partial(_batch_in_worker, resolved, out), todo, workers)
        elif fixed and workers > 1 and experiment.testbed.runs_in_threads(experiment.spec):
            fresh = _in_lanes(resolved, out, todo, workers)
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


def _in_lanes(resolved: Resolved, out: Path, parts: list[range], workers: int) -> Generator[list[Row], None, None]:
    """Whole batches go to the lanes while there is one for each. The last are cut up, so that no lane idles."""
    from delaybench.learning.threads import one_thread

    lanes = max(min(workers, MAX_LANES, resolved.options.episodes // LEAST_LANE_EPISODES), 1)
    own, stop = threading.local(), threading.Event()

    def run(piece: range) -> list[Scored]:
        if not hasattr(own, "experiment"):
            own.experiment = SimulatedExperiment(resolved, threads=workers // lanes)
        return _scored(own.experiment, piece, stop)

    cut_up = []
    for number, part in enumerate(parts):
        size = math.ceil(len(part) / (1 if number < len(parts) - len(parts) % lanes else lanes))
        cut_up.append([part[start : start + size] for start in range(0, len(part), size)])
    with one_thread(), ThreadPoolExecutor(lanes) as pool:
        try:
            done = pool.map(run, itertools.chain(*cut_up))
            for part, pieces in zip(parts, cut_up, strict=True):
                yield _stored(out, part, [episode for _ in pieces for episode in next(done)])
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def _batch_in_worker(resolved: Resolved, out: Path, part: range) -> list[Row]:
    return _batch(SimulatedExperiment(resolved), out, part)
