"""Runs a suite's stages, here or on a cluster. What is finished is kept."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import contextmanager
from pathlib import Path

from delaybench import files
from delaybench.bench import storage
from delaybench.bench.jobs import Job
from delaybench.bench.stages import Stages
from delaybench.bench.storage import Result
from delaybench.progress import Progress, briefly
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
        todo = [{job.out: job for job in stage if not job.finished()} for stage in every]
        count = sum(map(len, every))
        done = count - sum(map(len, todo))
        work = sum(job.cost_s() for jobs in todo for job in jobs.values())
        progress = Progress(f"run {out}", count, "jobs", done, work=work)
        for stage, jobs in zip(every, todo, strict=True):
            for job in stage:
                if job.out not in jobs:
                    _run(1, job)  # refuses what another configuration left
            for job in runner(list(jobs.values())):
                done += 1
                progress.update(done, work=job.cost_s())
        return [storage.read_result(cell.out) for cell in stages.cells]


def _run(workers: int, job: Job) -> Job:
    with briefly():
        job.run(workers)
    return job
