"""A suite on a real Ray cluster of two nodes, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest
from support import COMMAND

from delaybench.bench import cluster as ours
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
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps every address on loopback
        "RAY_AUTH_MODE": "disabled",
    }
    port, nodes, scratch = free_port(), [], [tmp_path / "head", tmp_path / "second"]
    start = [Path(sys.executable).with_name("ray"), "start", "--block", "--disable-usage-stats", "--num-cpus=1"]
    start += ["--node-ip-address=127.0.0.1", "--object-store-memory=100000000", "--min-worker-port=0"]
    start += ["--max-worker-port=0", "--dashboard-agent-listen-port=0"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as logs:  # a short path, for its sockets
        head = ["--head", f"--port={port}", "--include-dashboard=false", "--num-gpus=0", f"--temp-dir={logs}"]
        try:
            for folder, own in zip(scratch, (head, [f"--address=127.0.0.1:{port}", "--num-gpus=1"]), strict=True):
                folder.mkdir()
                nodes.append(
                    subprocess.Popen(
                        [*start, *own],
                        env=environment | {"TMPDIR": str(folder), "PYTHONUNBUFFERED": "1"},
                        cwd=folder,
                        stdout=subprocess.PIPE,
                        text=True,
                        start_new_session=True,
                    )
                )
                assert any("Ray runtime started" in line for line in nodes[-1].stdout)
            yield f"127.0.0.1:{port}", environment, scratch
        finally:
            for node in nodes:
                with suppress(ProcessLookupError):
                    os.killpg(node.pid, signal.SIGKILL)
                node.wait()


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


def test_a_node_with_other_code_is_refused():
    with pytest.raises(DelaybenchError, match="another delaybench"):
        ours._run_here(None, "another's", [])


def test_an_address_where_nothing_listens_is_refused_at_once(toy, command):
    pytest.importorskip("ray")
    status, _, messages = command("run", toy[0], "--ray", f"127.0.0.1:{free_port()}")
    assert (status, "no cluster answers" in messages) == (2, True)
