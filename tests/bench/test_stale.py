"""After an edit, a repeated command recomputes or refuses. Without one, it says what it reuses."""

import json
import shutil
import sys

import pytest

from delaybench import content, provenance
from delaybench.bench.batches import evaluate
from delaybench.bench.evaluation import Evaluation
from delaybench.bench.storage import read_result
from delaybench.provenance import StaleError, code_behind
from delaybench.tasks.definition import load_task

BRIEF = Evaluation(task="Handover", policy="Handover-base", episodes=1, time_limit_s=0.2)
SUITE = """
tasks = ["Handover"]
methods = ["naive", "sync", "legato"]
episodes = 1
demonstrations = { episodes = 1 }
training = { steps = 2, width = 16, batch = 8 }
"""


@pytest.fixture
def edit(monkeypatch):
    """Makes one of our modules read as if a statement had been added to its file."""
    read, edited = provenance._read, set()

    def read_edited(name, path):
        return provenance._parse(name, path.read_bytes() + b"\nEDITED = 1") if name in edited else read(name, path)

    monkeypatch.setattr(provenance, "_read", read_edited)
    return lambda module: edited.add(f"delaybench.{module}")


def test_the_digest_follows_imports_and_ignores_comments(tmp_path, monkeypatch):
    files = {
        "my_rule.py": "import numpy, json\nclass Mine:\n    def gain(self):\n        from my_parts import gains\n",
        "my_parts/__init__.py": "",
        "my_parts/gains.py": "from .deep.base import BASE\nGAIN = 2 * BASE\n",
        "my_parts/deep/base.py": "BASE = 1\n",
        "my_parts/unused.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    mine = __import__("my_rule").Mine()
    before = code_behind(mine)
    assert set(before) == {"my_rule", "my_parts.gains", "my_parts.deep.base"}
    assert "my_parts" not in sys.modules
    (tmp_path / "my_parts/deep/base.py").write_text('"""Words."""\n\nBASE = (1)  # and more\n')
    provenance._read_while_loaded.clear()
    assert code_behind(mine) == before
    (tmp_path / "my_parts/deep/base.py").write_text("BASE = 3\n")
    provenance._read_while_loaded.clear()
    assert [name for name, digest in code_behind(mine).items() if digest != before[name]] == ["my_parts.deep.base"]


@pytest.mark.parametrize("module", ["control.splices", "tasks.handover", "control.loop", "learning.flow"])
def test_an_evaluation_is_refused_after_an_edit(tmp_path, edit, module, capfd):
    evaluate(BRIEF, tmp_path)
    edit("learning.objectives.legato")
    evaluate(BRIEF, tmp_path)
    assert "Reusing 1 of the 1 episodes" in capfd.readouterr().err
    edit(module)
    with pytest.raises(StaleError, match=module):
        evaluate(BRIEF, tmp_path)


def test_a_tasks_prompt_and_included_models_count(tmp_path):
    shutil.copytree(content.ROOT / "examples" / "push", tmp_path, dirs_exist_ok=True)
    scene, task = tmp_path / "push.xml", tmp_path / "Push.toml"
    scene.write_text(scene.read_text().replace("</mujoco>", '<include file="more.xml"/></mujoco>'))
    (tmp_path / "more.xml").write_text("<mujoco/>")
    seen = [load_task(task).code()]
    (tmp_path / "more.xml").write_text('<mujoco><option gravity="0 0 -1"/></mujoco>')
    seen.append(load_task(task).code())
    task.write_text(task.read_text().replace('prompt = "', 'prompt = "Please '))
    assert seen[0] != seen[1] != load_task(task).code()


def test_a_result_that_records_no_code_opens_but_is_not_reused(tmp_path):
    rows = evaluate(BRIEF, tmp_path).rows
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    del manifest["code"]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert read_result(tmp_path).rows == rows
    with pytest.raises(StaleError, match="does not record"):
        evaluate(BRIEF, tmp_path)


def test_collect_and_train_say_what_they_reuse_and_refuse_what_is_stale(command, edit):
    collect = ["collect", "--task", "Handover", "--episodes", 1, "--workers", 1, "--out", "data.safetensors"]
    train = ["train", "data.safetensors", "--steps", 2, "--width", 16, "--batch", 8, "--out", "policy.safetensors"]
    for arguments, module in ((collect, "tasks.expert"), (train, "learning.augment")):
        assert "Reusing" not in command(*arguments)[2]
        edit("control.schedules")
        assert f"Reusing {arguments[-1]}" in command(*arguments)[2]
        edit(module)
        status, _, messages = command(*arguments)
        assert (status, module in messages) == (2, True)


def test_a_suite_makes_again_only_what_an_edit_touches(command, edit, tmp_path):
    (tmp_path / "s.toml").write_text(SUITE)

    def made_again():
        shutil.rmtree(tmp_path / "run/.superseded", ignore_errors=True)
        status, _, messages = command("run", "s.toml", "--out", "run", "--workers", 1, "--no-videos")
        assert status == 0, messages
        aside = tmp_path / "run/.superseded"
        return {p.stem for p in aside.rglob("*.safetensors")} | {p.parent.name for p in aside.rglob("episodes.jsonl")}

    assert made_again() == set()
    assert "Reusing 6 of the 6 jobs" in command("run", "s.toml", "--out", "run", "--workers", 1, "--no-videos")[2]
    edit("learning.objectives.legato")
    assert made_again() == {"Handover-legato", "legato"}
    assert len(json.loads(command("report", "run", "--no-videos", "--json")[1])["results"]) == 3
