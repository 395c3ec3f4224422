"""A suite on a real Ray cluster of two nodes, on loopback."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pytest
from support import COMMAND

from delaybench.bench import cluster as ours
from delaybench.bench.stages import Stages
from delaybench.bench.suite import load_suite
from delaybench.errors import DelaybenchError


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def cluster(tmp_path):
    """Its address, the driver's environment, and each node's scratch folder. Only the second claims a GPU."""
    pytest.importorskip("ray")
    # Without this file Ray asks the clouds' metadata addresses where it runs, even with usage reporting off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    environment = os.environ | {
        "HOME": str(tmp_path),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{free_port()}",  # it would still report that it is off
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps every address on loopback
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
    }
    scratch = [tmp_path / "head", tmp_path / "second"]
    for folder in scratch:
        folder.mkdir()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as logs:  # a short path, for its sockets
        environment["RAY_TMPDIR"] = logs
        start = [sys.executable, Path(__file__).with_name("two_nodes.py"), *scratch]
        with subprocess.Popen(start, env=environment, stdin=PIPE, stdout=PIPE) as nodes:
            address = nodes.stdout.readline().decode().strip()
            assert address.startswith("127.0.0.1:")
            yield address, environment, scratch  # closing its input then shuts the cluster down


def worker_of(job_folder):
    """The process that holds a lock in a job's scratch folder."""
    for link in Path("/proc").glob("[0-9]*/fd"):
        with suppress(OSError):
            if any(str(job_folder) in str(file.readlink()) for file in link.iterdir()):
                return int(link.parent.name)
    return None


@pytest.mark.skipif(sys.platform != "linux", reason="finds the worker through /proc")
def test_results_equal_the_local_ones_although_a_worker_is_killed(toy, cluster, tmp_path):
    (suite, assert_undisturbed), (address, environment, scratch) = toy, cluster
    arguments = ["run", suite, "--ray", address, "--out", "run", "--no-videos", "--workers", "1"]
    driver = subprocess.Popen([*COMMAND, *arguments], cwd=tmp_path, env=environment, stdout=subprocess.DEVNULL)
    worked, trained, killed, deadline_s = set(), set(), None, time.monotonic() + 240
    while driver.poll() is None and time.monotonic() < deadline_s:
        for node in scratch:
            with suppress(OSError):  # jobs come and go
                worked |= {node.name for _ in node.glob("delaybench-*")}
                trained |= {node.name for _ in node.glob("delaybench-*/**/checkpoints/.*.lock")}
        if trained and not killed and (killed := worker_of(scratch[1] / "delaybench-")):
            os.kill(killed, signal.SIGKILL)
        time.sleep(0.02)
    driver.kill()
    assert (driver.wait(), killed is not None) == (0, True)
    assert (worked, trained) == ({"head", "second"}, {"second"})
    assert_undisturbed(tmp_path / "run")
    assert not any("delaybench-" in path.read_text() for path in (tmp_path / "run").rglob("manifest.json"))


def test_a_node_runs_a_built_in_task_without_the_drivers_files(tmp_path):
    driver = tmp_path / "driver"
    driver.mkdir()
    (driver / "mine.toml").write_text('base = "naive"')
    (driver / "late.toml").write_text("[inference]\nlatency_ms = 120\n")
    (driver / "suite.toml").write_text(
        'tasks = ["Handover"]\nmethods = ["mine.toml"]\ndelays = ["late.toml"]\nepisodes = 1\npolicy = "{task}-base"'
    )
    (job,) = Stages(load_suite(driver / "suite.toml"), driver / "run").cells
    paths = job.inputs()
    contents = [np.fromfile(path, np.uint8) for path in paths]
    shutil.rmtree(driver)
    parcel = ours._run_here(job, ours._fingerprint(), {path: path for path in (*paths, job.out)}, paths, *contents)
    assert job.out / "episodes.jsonl" in parcel


def test_a_node_with_other_code_is_refused():
    with pytest.raises(DelaybenchError, match="another delaybench"):
        ours._run_here(None, "another's", {}, [])


def test_an_address_where_nothing_listens_is_refused_at_once(toy, command):
    pytest.importorskip("ray")
    status, _, messages = command("run", toy[0], "--ray", f"127.0.0.1:{free_port()}")
    assert (status, "no cluster answers" in messages) == (2, True)
