"""Runs independent jobs on a pool of processes."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any, TypeVar

from delaybench.control.process import follow_parent
from delaybench.errors import DelaybenchError

Job = TypeVar("Job")
Done = TypeVar("Done")

_inherited: Callable[[Any], Any] | None = None  # in a forked worker, the function that it is to run


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_jobs(function: Callable[[Job], Done], jobs: Iterable[Job], workers: int) -> Generator[Done, None, None]:
    """`function` of each job, in order. With one worker or one job, in this process."""
    jobs = list(jobs)
    if min(workers, len(jobs)) <= 1:
        yield from map(function, jobs)
        return
    with process_pool(workers) as pool:
        yield from pool.map(function, jobs)


def can_fork() -> bool:
    return sys.platform == "linux" and not multiprocessing.current_process().daemon


def run_forked(function: Callable[[Job], Done], jobs: Iterable[Job], workers: int) -> Generator[Done, None, None]:
    """As `run_jobs`, in copies of this process. They start at once, and must use neither OpenGL nor a GPU."""
    with process_pool(workers, inherited=function) as pool:
        yield from pool.map(_run_inherited, jobs)


def _begin(function: Callable[[Any], Any] | None) -> None:
    global _inherited
    _inherited = function
    gc.freeze()  # the parent's garbage is not this process's to close
    follow_parent()


def _run_inherited(job: Any) -> Any:
    assert _inherited
    return _inherited(job)


@contextmanager
def process_pool(workers: int, inherited: Callable[[Any], Any] | None = None) -> Iterator[ProcessPoolExecutor]:
    """Its processes start when they are first needed, and stop at once on any error."""
    before = set(multiprocessing.active_children())
    pool = _Pool(workers, multiprocessing.get_context("fork" if inherited else "spawn"), _begin, (inherited,))
    try:
        yield pool
    except BrokenProcessPool:
        raise DelaybenchError("A worker died, perhaps for lack of memory. Run again, with fewer --workers.") from None
    except BaseException:
        for worker in set(multiprocessing.active_children()) - before:
            worker.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


class _Pool(ProcessPoolExecutor):
    def submit(self, function: Callable[..., Done], /, *arguments: Any, **keywords: Any) -> Future[Done]:
        with _ctrl_c_held():  # this call is where a worker is started
            return super().submit(function, *arguments, **keywords)


@contextmanager
def _ctrl_c_held() -> Iterator[None]:
    """Ctrl-C waits until the block ends, and never reaches a process started in it, even during its imports."""
    if threading.current_thread() is not threading.main_thread() or not hasattr(signal, "pthread_sigmask"):
        yield
        return
    held: list[int] = []
    # The child inherits the mask. The handler is for a signal that another of our threads takes meanwhile.
    handler = signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if held:
            signal.raise_signal(signal.SIGINT)
