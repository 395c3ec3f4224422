"""From a LeRobot dataset to a checkpoint, served, and evaluated in the simulator."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager

import pandas as pd
import pytest
from remote.fakes import StockServer
from typer.testing import CliRunner

from delaybench.bench.policies import load_policy
from delaybench.cli.app import app
from delaybench.errors import DelaybenchError
from delaybench.remote.server import serving

KEY = "s3cret-key-0042"
FACTORY = """
class Hold:
    def predict(self, request):
        return request.prefix

def make():
    print("loading")
    return Hold()
"""


def run(*arguments):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def evaluate(policy, out, *options):
    common = ("--task", "Handover", "--episodes", 3, "--time-limit", 2, "--workers", 1, "--json")
    return json.loads(run("eval", *common, "--policy", policy, "--out", out, *options))


@contextmanager
def served(*arguments, cwd=None):
    command = [sys.executable, "-c", "from delaybench.cli.main import main; main()", "serve", "--port", "0"]

    def allow_interrupts():  # a background job's children ignore them
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        [*command, *arguments], stdout=subprocess.PIPE, text=True, cwd=cwd, preexec_fn=allow_interrupts
    ) as server:
        try:
            yield server.stdout.readline().strip()
            server.send_signal(signal.SIGINT)
            assert server.wait(60) == 0
        finally:
            server.kill()


def test_a_served_checkpoint_gives_the_same_traces_as_a_local_one(tmp_path, monkeypatch):
    monkeypatch.setenv("DELAYBENCH_API_KEY", KEY)
    data, checkpoint = tmp_path / "data", tmp_path / "tiny.safetensors"
    options = ("--obs", "state", "--format", "lerobot", "--episodes", 1, "--workers", 1)
    run("collect", "--task", "Handover", *options, "--out", data)
    run("train", data, "--out", checkpoint, "--method", "shifted", "--steps", 5, "--batch", 8, "--width", 32)
    options = ("--method", "shifted", "--execution-horizon", 15)
    evaluate(checkpoint, tmp_path / "local", *options)
    with serving(load_policy(str(checkpoint))) as address:
        summary = evaluate(address, tmp_path / "remote", *options)
    local, remote = (pd.read_parquet(tmp_path / name / "traces") for name in ("local", "remote"))
    assert not summary["errors"]
    assert local["prefix_length"].max() > 0
    pd.testing.assert_frame_equal(local, remote, check_exact=True)
    assert not [path for path in tmp_path.rglob("*.json*") if KEY in path.read_text()]


def test_a_factory_is_served_with_its_horizon(tmp_path):
    (tmp_path / "mine.py").write_text(FACTORY)
    with served("--policy", "mine:make", "--horizon", "20", cwd=tmp_path) as address:
        assert address.startswith("ws://127.0.0.1:")
        assert load_policy(address).spec.horizon == 20
        assert not evaluate(address, tmp_path / "out", "--method", "shifted")["errors"]


def test_a_stock_server_runs_the_methods_that_need_nothing_from_it(tmp_path):
    server, options = StockServer(), ("--image-size", "32", "--remote-cameras", "cam_high")
    with server.running() as address:
        summary = evaluate(address, tmp_path / "naive", "--method", "naive", "--prompt", "wave", *options)
        with pytest.raises(DelaybenchError, match="'shifted' sends a prefix"):
            evaluate(address, tmp_path / "shifted", "--method", "shifted", *options)
    assert not summary["errors"]
    seen = server.seen[1]
    assert seen["prompt"] == "wave"
    assert seen["images"]["cam_high"].shape == (3, 32, 32)
    assert seen["images"]["cam_high"][:, 4:28].std() > 5
