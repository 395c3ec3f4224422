"""Runs a suite's stages, here or on a cluster. What is finished is kept, and what is stale is made again."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from delaybench import files
from delaybench.bench import storage
from delaybench.bench.jobs import Job
from delaybench.bench.stages import Stages
from delaybench.bench.storage import Result
from delaybench.errors import DelaybenchError
from delaybench.progress import Progress, briefly, say_reused
from delaybench.provenance import StaleError, stamp_path
from delaybench.workers import process_pool

Runner = Callable[[Sequence[Job]], Iterator[Job]]  # runs jobs that do not need each other, and yields each when done


@contextmanager
def local_runner(workers: int, *, one_process: bool = False) -> Iterator[Runner]:
    """A pool of processes. With `one_process`, for a policy that is made only once, the cores are threads."""
    with process_pool(workers) as pool:

        def run(jobs: Sequence[Job]) -> Iterator[Job]:
            if one_process or min(workers, len(jobs)) <= 1:
                return (_run(workers, job) for job in jobs)
            cores = max(workers // len(jobs), 1)
            return (future.result() for future in as_completed([pool.submit(_run, cores, job) for job in jobs]))

        yield run


def run_stages(stages: Stages, out: Path, runner: Runner) -> list[Result]:
    every: list[Sequence[Job]] = [*stages.preparations, stages.cells]
    with storage.locked(out):
        for folder in ("demonstrations", "checkpoints", "results"):
            files.remove_scratch(out / folder)
        todo = [[job for job in stage if not job.finished()] for stage in every]
        count, remade, reused = sum(map(len, every)), set[Path](), 0
        done = count - sum(map(len, todo))
        aside = out / storage.SUPERSEDED / f"{datetime.now():%Y%m%d-%H%M%S-%f}"

        def progress_from(number: int) -> Progress:
            return Progress(f"run {out}", count, "jobs", done, work=sum(j.cost_s() for js in todo[number:] for j in js))

        progress = progress_from(0)
        for number, (stage, jobs) in enumerate(zip(every, todo, strict=True)):
            pending = {job.out for job in jobs}
            finished = [job for job in stage if job.out not in pending]
            stale = [job for job in finished if not _still_holds(job, remade)]
            reused += len(finished) - len(stale)
            if stale:
                _set_aside(stale, out, aside)
                jobs += stale
                done -= len(stale)
                progress = progress_from(number)
            remade |= {job.out for job in stale}
            for job in runner(jobs):
                done += 1
                progress.update(done, work=job.cost_s())
        if reused:
            say_reused(f"{reused} of the {count} jobs in {out}")
        return [storage.read_result(cell.out) for cell in stages.cells]


def _still_holds(job: Job, remade: set[Path]) -> bool:
    """Whether a finished job is what the present code would make. Refuses what other settings left."""
    try:
        _run(1, job)
    except DelaybenchError as error:
        if isinstance(error, StaleError) or remade & set(job.inputs()):
            return False
        raise
    return True


def _set_aside(jobs: Sequence[Job], out: Path, aside: Path) -> None:
    for path in (path for job in jobs for path in (job.out, stamp_path(job.out)) if path.exists()):
        (aside / path.relative_to(out)).parent.mkdir(parents=True, exist_ok=True)
        path.rename(aside / path.relative_to(out))
    logging.getLogger(__name__).info(
        "Running %d of the finished jobs again, as their code has changed. The old files are in %s.", len(jobs), aside
    )


def _run(workers: int, job: Job) -> Job:
    with briefly():
        job.run(workers)
    return job
