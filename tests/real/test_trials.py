"""The operator's side, through a real terminal."""

import json
import os
import pty
import select
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from delaybench.analysis.trace import read_traces
from delaybench.bench import storage
from delaybench.bench.arms.drills import Nobody
from delaybench.bench.arms.trials import evaluate_on_rig, single_series
from delaybench.errors import DelaybenchError
from delaybench.real.faults import Stopped


class Terminal:
    def __init__(self, process, descriptor):
        self.process, self._descriptor, self.text, self._seen = process, descriptor, "", 0

    def expect(self, words, answer=None):
        while (found := self.text.find(words, self._seen)) < 0:
            assert select.select([self._descriptor], [], [], 60)[0], f"no '{words}' in: {self.text}"
            self.text += os.read(self._descriptor, 4096).decode()
        self._seen = found + len(words)
        if answer is not None:
            os.write(self._descriptor, f"{answer}\n".encode())


@contextmanager
def trials(rig, out):
    ours, theirs = pty.openpty()
    options = "--task towel --method naive --method sync --policy rig_policies:Ramp --episodes 2 --time-limit 600"
    command = [sys.executable, "-c", "from delaybench.cli.main import main; main()", "robot", "trials"]
    arguments = [*command, rig.path, *options.split(), "--out", out, "--json"]
    with subprocess.Popen(arguments, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE) as process:
        try:
            yield Terminal(process, ours)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def run_one(terminal, number, mark):
    terminal.expect(f"Trial {number} of 4")
    terminal.expect("q parks and quits.", "")
    terminal.expect("Enter ends it", "")
    terminal.expect("[s/f]", "what?")
    terminal.expect("[s/f]", mark)


def test_a_blinded_series_is_marked_interrupted_and_resumed(rig, tmp_path):
    start_s = time.monotonic()
    with trials(rig, tmp_path) as terminal:
        terminal.expect("[y/N]", "")
        assert terminal.process.wait(60) == 2
    assert rig.controllers["left"].journal(start_s) == []

    with trials(rig, tmp_path) as first:
        first.expect("[y/N]", "y")
        run_one(first, 1, "s")
        first.expect("q parks and quits.", "")
        first.expect("Enter ends it")
        first.process.send_signal(signal.SIGINT)
        first.expect("braked, and not parked")
        assert first.process.wait(60) == 130

    with trials(rig, tmp_path) as second:
        second.expect("Trial 2 was cut short: interrupted by Ctrl-C")
        second.expect("[s/f/r]", "r")
        second.expect("3 of 4 trials")
        second.expect("[y/N]", "y")
        run_one(second, 2, "F")
        run_one(second, 3, "s")
        second.expect("q parks and quits.", "")
        second.expect("Enter ends it", "")
        second.expect("[s/f]")
        assert not any(name in first.text + second.text for name in ("naive", "sync"))
        second.expect("", "f")
        printed = json.loads(second.process.communicate(timeout=60)[0])

    rounds = json.loads((tmp_path / "trials.json").read_text())["rounds"]
    for summary, name in zip(printed["trials"], ("naive", "sync"), strict=True):
        marks = [order[0] == name for order in rounds]  # the first trial of each round was the success
        assert [row["success"] for row in storage.read_result(tmp_path / name).rows] == marks
        assert (summary["method"], summary["robot"], summary["successes"]) == (name, "real", sum(marks))
    (kept,) = tmp_path.glob("*/stopped/*.parquet")
    assert (kept.parent.parent.name, read_traces(kept)[0]["outcome"][0]) == (rounds[0][1], "interrupted")


def test_an_unattended_run_resumes_only_on_the_same_setup(rig, configure, evaluation, tmp_path):
    wanted = evaluation(episodes=2)
    operator = Nobody(lambda tick: tick == 14 and signal.raise_signal(signal.SIGTERM))
    with pytest.raises(Stopped, match="SIGTERM"):
        single_series(wanted, rig.path, tmp_path, operator).run()
    first = storage.trace_path(tmp_path, 0).read_bytes()

    configure(motion={"goal_time_s": 0.05})
    with pytest.raises(DelaybenchError, match="differs in goal_time_s"):
        evaluate_on_rig(wanted, rig.path, tmp_path, yes=True)
    configure()
    result = evaluate_on_rig(wanted, rig.path, tmp_path, yes=True)
    assert [(row["episode"], row["ticks"]) for row in result.rows] == [(0, 9), (1, 9)]
    assert storage.trace_path(tmp_path, 0).read_bytes() == first
    assert len(list(tmp_path.glob("stopped/*"))) == 1
