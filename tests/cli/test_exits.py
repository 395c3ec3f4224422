"""However a command ends, there is no traceback, and status 1 means only that a check failed."""

import os
import signal
import stat
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import typer

from delaybench.cli import catalogue
from delaybench.learning.archive import CHECKPOINT

LATIN_1 = os.fsdecode("café".encode("latin-1"))
BRIEF = ["--task", "Handover", "--policy", "Handover-base", "--episodes", 1, "--time-limit", 1, "--workers", 1]
STARTING_WORKERS = """
from delaybench.workers import process_pool

if __name__ == "__main__":
    with process_pool(1) as pool:
        future = pool.submit(abs, -7)
        print(future.result())
else:  # a worker, in the midst of its imports
    import os, signal
    os.kill(os.getpid(), signal.SIGINT)
"""


def raising(error):
    def function(*_, **__):
        raise error

    return function


def too_large_a_tensor(*_):
    import torch

    torch.empty(2**58)


@pytest.fixture
def log():
    time_s = np.arange(600) / 30
    motion = [np.sin(t) + np.sin(2.3 * t) for t in (time_s, time_s - 0.1)]
    return pd.DataFrame({"timestamp": time_s, "action.a": motion[0], "state.a": motion[1]})


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        (lambda *_: np.empty(2**58), 2, "Out of memory"),
        (too_large_a_tensor, 2, "Out of memory"),
        (lambda *_: {}["key"], 3, "KeyError at " + __file__),
        (lambda *_: pa.OSFile(LATIN_1), 2, "Rename"),
        (raising(EOFError()), 2, "Aborted"),
        (raising(SystemExit(1)), 2, ""),
        (raising(SystemExit("gave \x1b[2Jup")), 2, "gave \\x1b[2Jup"),
        (raising(KeyboardInterrupt()), 130, ""),
        (raising(typer.Exit(1)), 1, ""),
    ],
)
def test_each_kind_of_end_has_its_status(command, monkeypatch, fault, status, message):
    monkeypatch.setattr(catalogue, "print_json", fault)
    code, _, messages = command("list", "--json")
    assert (code, message in messages, "Traceback" in messages) == (status, True, False)


def test_the_traceback_is_there_for_the_asking(command, monkeypatch):
    monkeypatch.setattr(catalogue, "print_json", lambda *_: 1 / 0)
    monkeypatch.setenv("DELAYBENCH_DEBUG", "1")
    assert "Traceback" in command("list", "--json")[2]


def test_a_sound_file_is_not_blamed_for_a_lack_of_memory(command, monkeypatch, tmp_path, log):
    log.to_parquet(tmp_path / "log.parquet")
    monkeypatch.setattr(pq, "ParquetFile", raising(pa.ArrowMemoryError("no room")))
    status, _, messages = command("identify", "log.parquet")
    assert (status, "Out of memory" in messages, "truncated" in messages) == (2, True, False)


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems refuse such names")
def test_latin_1_file_names_work(command, tmp_path, log):
    (tmp_path / f"{LATIN_1}.csv").write_text(log.to_csv(index=False))
    (tmp_path / f"{LATIN_1}.parquet").write_bytes(log.to_parquet())
    for arguments in (
        ["score", f"{LATIN_1}.csv", "--execution-horizon", 30],
        ["identify", f"{LATIN_1}.parquet"],
        ["eval", *BRIEF, "--out", LATIN_1],
        ["report", LATIN_1, "--no-videos"],
    ):
        status, _, messages = command(*arguments)
        assert status == 0, messages


@pytest.mark.parametrize("arguments", [["eval", *BRIEF], ["train", "data", "--out", "out"], ["check", "--update"]])
def test_a_huge_seed_is_refused_before_any_work(command, tmp_path, arguments):
    status, _, messages = command(*arguments, "--seed", 2**64)
    assert (status, "--seed" in messages, list(tmp_path.iterdir())) == (2, True, [])


def test_a_name_cannot_lead_out_of_the_runs_folder(command, tmp_path):
    (tmp_path / "brief.toml").write_text('tasks = ["Handover"]\nmethods = ["naive"]\nepisodes = 1')
    status, _, messages = command("run", "brief.toml", "--policy", "Handover-base", "--name", "x/../../elsewhere")
    assert (status, "--name" in messages, [path.name for path in tmp_path.iterdir()]) == (2, True, ["brief.toml"])


def test_weights_get_the_umasks_mode_and_a_replaced_file_keeps_its_own(tmp_path):
    path, usual = tmp_path / "policy.safetensors", os.umask(0o002)
    try:
        CHECKPOINT.write(path, {}, {"weights": np.zeros(1)})
        assert stat.S_IMODE(path.stat().st_mode) == 0o664
        path.chmod(0o640)
        CHECKPOINT.write(path, {}, {"weights": np.ones(1)})
        assert stat.S_IMODE(path.stat().st_mode) == 0o640
    finally:
        os.umask(usual)


def test_ctrl_c_does_not_reach_a_worker_that_is_starting(tmp_path):
    (tmp_path / "main.py").write_text(STARTING_WORKERS)
    run = subprocess.run(
        [sys.executable, tmp_path / "main.py"],
        capture_output=True,
        text=True,
        timeout=120,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job would ignore it
    )
    assert (run.stdout, run.stderr) == ("7\n", "")
