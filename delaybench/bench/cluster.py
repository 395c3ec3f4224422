"""Runs a suite's jobs on a Ray cluster. No disk is shared: a job's files travel with it, and its results come back."""

import functools
import logging
import os
import socket
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from delaybench import config, content, files
from delaybench.bench.jobs import Job
from delaybench.bench.storage import MANIFEST
from delaybench.bench.suite_run import Runner
from delaybench.errors import DelaybenchError, explain_missing_packages
from delaybench.progress import briefly
from delaybench.provenance import package_digest

RETRIES = 3  # of a job whose worker or node has died
Parcel = dict[Path, np.ndarray]  # path on the driver's machine → its bytes


@contextmanager
def ray_runner(address: str) -> Iterator[Runner]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    with explain_missing_packages():
        import ray
    _require_listener(address)
    try:
        ray.init(address, logging_level=logging.WARNING)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise DelaybenchError(f"--ray {address}: cannot join the cluster: {error}") from None
    try:
        yield _run_on_cluster
    finally:
        ray.shutdown()


def _require_listener(address: str) -> None:
    """Ray itself retries a wrong address for many minutes."""
    if address == "auto":
        return
    mend = "Give the address that `ray start --head` printed, as HOST:PORT, or auto."
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError("it needs a host and a port")
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except (OSError, ValueError) as error:
        raise DelaybenchError(f"--ray {address}: no cluster answers ({error}). {mend}") from None


def _run_on_cluster(jobs: Sequence[Job]) -> Iterator[Job]:
    import ray

    @functools.cache
    def sent(path: Path) -> Any:
        return ray.put(np.fromfile(path, np.uint8))

    task, has_gpus = ray.remote(_run_here), ray.cluster_resources().get("GPU", 0) >= 1
    running: dict[Any, Job] = {}
    for job in jobs:
        origins = {path: _absolute(path) for path in (*job.inputs(), job.out)}
        read = [file for path in job.inputs() for file in (path.iterdir() if path.is_dir() else [path])]
        paths = list({_absolute(path) for path in (*read, *job.outputs()) if path.is_file()})
        placed = task.options(num_cpus=1, num_gpus=int(has_gpus and job.uses_gpu), max_retries=RETRIES)
        running[placed.remote(job, _fingerprint(), origins, paths, *map(sent, paths))] = job
    while running:
        (done,), _ = ray.wait(list(running))
        job = running.pop(done)
        try:
            parcel = ray.get(done)
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None) or error
            if isinstance(cause, DelaybenchError):
                raise cause from None
            raise DelaybenchError(
                f"{job.out}: the job failed on the cluster. What is finished is kept. Check that every node has this "
                f"delaybench and enough memory and disk, and run again. Ray says:\n{str(cause).strip()[-500:]}"
            ) from None
        for path, data in parcel.items():
            with files.atomic(path) as scratch:
                scratch.write_bytes(data.data)
        yield job


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - resolving links would rename files


def _run_here(
    job: Job, fingerprint: str, origins: dict[Path, Path], paths: list[Path], *contents: np.ndarray
) -> Parcel:
    """On a node: lay the files out in a scratch folder as they lie on the driver, so that their references hold.

    `origins` says where on the driver each of the job's own paths leads.
    """
    if fingerprint != _fingerprint():
        raise DelaybenchError(
            f"The node {socket.gethostname()} has another delaybench than this one, and its results could differ. "
            "Install the same on every node, and restart Ray there."
        )
    with tempfile.TemporaryDirectory(prefix="delaybench-") as folder:

        def place(path: Path) -> Path:
            return Path(folder, *path.parts[1:])

        for path, data in zip(paths, contents, strict=True):
            place(path).parent.mkdir(parents=True, exist_ok=True)
            place(path).write_bytes(data.data)
        moved = job.moved(lambda name: type(name)(place(origins[Path(name)])) if Path(name) in origins else name)
        try:
            with briefly():
                moved.run()
        except DelaybenchError as error:
            raise DelaybenchError(str(error).replace(folder, "")) from None
        if (manifest := moved.out / MANIFEST).is_file():  # its paths are to be the driver's
            files.write_text(manifest, manifest.read_text(encoding="utf-8").replace(folder, ""))
        root = origins[job.out].anchor
        return {Path(root, path.relative_to(folder)): np.fromfile(path, np.uint8) for path in moved.outputs()}


@functools.cache
def _fingerprint() -> str:
    """Of the code, the rig, and the built-in tasks and profiles, which do not travel."""
    models = [
        path for folder in ("assets", "envs", "hardware/profiles") for path in (content.ROOT / folder).glob("*.*")
    ]
    return config.digest([package_digest(), sorted(map(files.file_digest, models))])
