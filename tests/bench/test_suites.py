import errno
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from support import COMMAND

from delaybench import content
from delaybench.bench.stages import Stages, uninstalled_methods
from delaybench.bench.storage import find_results
from delaybench.bench.suite import load_suite
from delaybench.progress import Progress


def finished(run):
    kinds = ("*.safetensors", "episodes.jsonl")
    return {path: path.stat().st_mtime_ns for kind in kinds for path in run.rglob(kind)}


def test_a_run_survives_kill_9_with_nothing_finished_lost(toy, tmp_path, command):
    suite, assert_undisturbed = toy
    run = tmp_path / "run"
    process = subprocess.Popen([*COMMAND, "run", suite, "--out", run, "--workers", "1"], stderr=subprocess.DEVNULL)
    while not list(run.glob("checkpoints/*-mine.safetensors")) and process.poll() is None:
        time.sleep(0.005)
    process.kill()
    assert process.wait() == -9
    (run / "checkpoints/.cut.safetensors.1.partial").write_text("half")
    before = finished(run)
    status, _, messages = command("run", suite, "--out", run, "--workers", 2, "--no-videos")
    assert (status, f"{len(before)}/12 jobs" in messages, "12/12 jobs" in messages) == (0, True, True)
    assert before.items() < finished(run).items()
    assert not list(run.rglob("*.partial"))
    assert_undisturbed(run)


@pytest.mark.parametrize("room", [4, 12])
def test_a_run_survives_a_full_disk(toy, tmp_path, command, monkeypatch, room):
    suite, assert_undisturbed = toy
    arguments, writes = ["run", suite, "--out", "run", "--workers", 1, "--no-videos"], iter(range(room))

    def fsync(_):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        status, _, messages = command(*arguments)
    assert (status, "free some space" in messages) == (2, True)
    before = finished(tmp_path / "run")
    assert command(*arguments)[0] == 0
    assert before.items() < finished(tmp_path / "run").items()
    assert_undisturbed(tmp_path / "run")


def test_a_grown_suite_reuses_what_is_unchanged_and_a_changed_one_is_refused(toy, tmp_path, command):
    suite, _ = toy
    arguments = ["--out", "run", "--workers", 1, "--no-videos", "--entries", "entries"]
    assert command("run", suite, "--method", "naive", *arguments)[0] == 0
    before = finished(tmp_path / "run")
    assert command("run", suite, *arguments)[0] == 0
    after = finished(tmp_path / "run")
    assert (before.items() < after.items(), len(after) - len(before)) == (True, 4)
    (track,) = json.loads(command("leaderboard", "entries", "--suite", suite, "--json")[1])["tracks"]
    assert (track["training_seeds"], track["views"][0]["trials"]) == (2, 4)

    changed = suite.with_name("changed.toml")
    for old, new, words in [
        ("episodes = 2\n", "episodes = 3\n", "differs in episodes"),
        ("steps = 3", "steps = 4", "differs in budget"),
        ("episodes = 2 }", "episodes = 2, stray_m = 0.01 }", "holds demonstrations of another"),
    ]:
        changed.write_text(suite.read_text().replace(old, new))
        status, _, messages = command("run", changed, *arguments)
        assert (status, words in messages, finished(tmp_path / "run")) == (2, True, after)


def test_the_published_suites_share_what_they_can(tmp_path):
    jobs = {}
    studies = ("robustness", "parts", "sweep", "shifted-claims", "shifted-backbone", "shifted-augmentations")
    for name in ("standard", "ablation", *studies):
        suite = load_suite(name)
        missing = uninstalled_methods(suite)
        stages = Stages(load_suite(name, [m for m in suite.methods if m not in missing]), tmp_path)
        for job in (job for stage in [*stages.preparations, stages.cells * (name != "ablation")] for job in stage):
            assert jobs.setdefault(job.out, job) == job
    suites = [load_suite(name) for name in ("standard", "vla")]
    entered = {Path(method).stem for suite in suites for method in suite.methods}
    assert set(content.METHODS.names()) - entered == {"shifted-wide"}


def test_the_time_left_weighs_jobs_by_their_work(monkeypatch, capsys):
    monkeypatch.setattr(time, "monotonic", iter([0, 60]).__next__)
    Progress("run", 10, "jobs", done=2, work=400).update(3, work=100)
    assert capsys.readouterr().err.splitlines()[-1] == "run: 3/10 jobs, 0:03:00 left"


def test_a_run_with_fewer_episodes_shares_the_training_and_passes_for_nothing_more(toy, tmp_path, command):
    suite, assert_undisturbed = toy
    run, arguments = tmp_path / "run", ["run", suite, "--out", "run", "--workers", 1, "--no-videos", "--json"]

    def episodes(*words):
        status, output, messages = command(*words)
        assert status == 0, messages
        return [summary["episodes"] for summary in json.loads(output)["results"]]

    def found():
        return [len(result.rows) for result in find_results(run)]

    status, _, messages = command(*arguments, "--episodes", 1, "--entries", "entries")
    assert (status, "needs its 2 episodes" in messages, run.exists()) == (2, True, False)
    assert episodes(*arguments, "--episodes", 1) == found() == [1] * 4
    status, output, _ = command("leaderboard", "run", "--suite", suite, "--check")
    assert (status, "episodes is 1, where the suite has 2" in output) == (1, True)

    reduced = finished(run)
    assert episodes(*arguments) == found() == [2] * 4
    assert reduced.items() < finished(run).items()
    shutil.rmtree(run / "results/with-1-episodes")
    assert_undisturbed(run)
