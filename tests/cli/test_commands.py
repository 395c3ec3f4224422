"""The commands as users run them, from a folder outside the checkout."""

import json
import os
import re
import shutil

import imageio.v2 as imageio
import pandas as pd
import pytest
from support import delaybench, need_opengl

from delaybench import __version__, content

NO_OPENGL = os.environ | {"MUJOCO_GL": "off"}
OWN = ["--task", "handover", "--policy", "own_policy:make", "--episodes", "2"]
TOY_SUITE = """
tasks = ["Brief.toml"]
methods = ["sync", "naive", "shifted"]
episodes = 3
demonstrations = { episodes = 2 }
training = { steps = 5, width = 16, batch = 8 }
"""


@pytest.fixture
def folder(tmp_path):
    shutil.copy(content.ROOT / "examples" / "own_policy.py", tmp_path)
    return tmp_path


def test_a_suite_runs_without_opengl_resumes_and_refuses_a_changed_one(folder):
    task = content.TASKS.find("ConveyorPick").read_text()
    (folder / "Brief.toml").write_text(re.sub(r"time_limit_s = \S+", "time_limit_s = 5", task))
    (folder / "toy.toml").write_text(TOY_SUITE)
    first = delaybench("run", "toy.toml", "--json", "--workers", 1, cwd=folder, env=NO_OPENGL)
    assert first.returncode == 0, first.stderr
    assert len([line for line in first.stderr.splitlines() if "apt install" in line]) == 1
    results = json.loads(first.stdout)["results"]
    assert [(r["method"], r["episodes"]) for r in results] == [("sync", 3), ("naive", 3), ("shifted", 3)]
    assert results[0]["policy"] == results[1]["policy"] != results[2]["policy"]
    page = (folder / "runs/toy/report.html").read_text()
    assert all(text in page for text in ("+64.9", "+30.8", "#method:sync", "#method:naive", "data:image/png"))
    assert not re.search(r'(src|href)="(?!data:|#)', page)

    again = delaybench("run", "toy.toml", "--json", "--workers", 1, "--no-videos", cwd=folder)
    assert (again.stdout, "steps" in again.stderr) == (first.stdout, False)
    (folder / "toy.toml").write_text(TOY_SUITE.replace("steps = 5", "steps = 6"))
    changed = delaybench("run", "toy.toml", "--workers", 1, cwd=folder)
    assert (changed.returncode, "differs in budget" in changed.stderr) == (2, True)


def watch_video(page, report):
    page.goto(report.as_uri())
    video, slider = page.locator("video"), page.get_by_label("Time")
    page.wait_for_function("document.querySelector('video').duration > 1")
    slider.fill("0.5")
    assert video.evaluate("video => video.currentTime / video.duration") == pytest.approx(0.5, abs=0.02)
    shown, below = video.bounding_box(), slider.bounding_box()
    assert (video.evaluate("video => video.controls"), below["y"] >= shown["y"] + shown["height"]) == (False, True)


def test_a_users_policy_is_evaluated_reported_and_filmed(folder, request):
    need_opengl()
    with (folder / "own_policy.py").open("a") as file:
        file.write("print('chatter')\n")
    (folder / "<b>mine.toml").write_text('rule = "naive"')
    run = delaybench(
        "eval", *OWN, "--method", "<b>mine.toml", "--time-limit", 1.8, "--out", "out", "--json", cwd=folder
    )
    summary = json.loads(run.stdout)
    assert summary["success_rate"] == 0
    assert summary["jump_along_travel"] < 0 < summary["position_jump"]  # it restarts from the lagging state
    assert len((folder / "out/episodes.jsonl").read_text().splitlines()) == 2
    table = pd.read_parquet(folder / "out/traces")
    assert {"action.left_joint_0", "state.right_gripper", "chunk", "episode", "timestamp"} <= set(table)

    assert delaybench("report", "out", cwd=folder).returncode == 0
    page = (folder / "out/report.html").read_text()
    assert ("data:video/mp4" in page, "<b>mine" in page, "&lt;b&gt;mine" in page) == (True, False, True)
    if shutil.which("chromium"):
        watch_video(request.getfixturevalue("page"), folder / "out/report.html")
    assert delaybench("view", "out", "--episode", 1, "--out", "clip.mp4", cwd=folder).returncode == 0
    frames = imageio.mimread(folder / "clip.mp4")
    assert len(frames) >= 54
    assert abs(frames[0].astype(int) - frames[25]).mean() > 1


def test_check_guards_a_users_policy(folder):
    assert "--update" in delaybench("check", cwd=folder).stderr
    assert delaybench("check", *OWN, "--update", cwd=folder).returncode == 0
    assert delaybench("check", *OWN, "--method", "sync", "--update", cwd=folder).returncode == 0
    stored = json.loads((folder / "delaybench-baseline.json").read_text())
    assert [case["method"] for case in stored["cases"]] == ["naive", "sync"]
    assert delaybench("check", cwd=folder).returncode == 0
    (folder / "own_policy.py").write_text((folder / "own_policy.py").read_text().replace("0.3 *", "0.45 *"))
    run = delaybench("check", "--json", cwd=folder)
    assert (run.returncode, json.loads(run.stdout)["passed"]) == (1, False)


def test_bad_input_gives_one_message_and_no_traceback(folder):
    (folder / "fast.toml").write_text("[mechanical]\nlag_ms = 10\n")
    run = delaybench("eval", *OWN, "--delays", "fast.toml", "--out", "out", cwd=folder)
    assert (run.returncode, run.stdout, len(run.stderr.splitlines())) == (2, "", 1)
    assert "fast.toml: mechanical.lag_ms" in run.stderr
    assert not (folder / "out").exists()


def test_the_version_and_what_each_method_needs_are_shown(command):
    assert command("--version")[:2] == (0, f"delaybench {__version__}\n")
    listing = json.loads(command("list", "methods", "--json")[1])
    assert set(listing) == {"methods", "needs"}
    assert [listing["needs"][name] for name in ("smooth", "rtc", "a2c2")] == ["chunks", "sampler", "retraining"]
