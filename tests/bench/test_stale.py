"""After an edit, a repeated command recomputes or refuses. Without one, it says what it reuses."""

import importlib
import json
import shutil
import sys

import pytest
from support import evaluate

from delaybench import content, provenance
from delaybench.bench.evaluation import Evaluation
from delaybench.bench.storage import read_result
from delaybench.provenance import StaleError, code_behind
from delaybench.tasks.definition import load_task

BRIEF = Evaluation(task="Handover", policy="Handover-base", episodes=1, time_limit_s=0.2)
SUITE = """
tasks = ["Handover"]
methods = ["naive", "sync", "my_loss:Mine"]
episodes = 1
demonstrations = { episodes = 1 }
training = { steps = 2, width = 16, batch = 8 }
"""


@pytest.fixture
def edit(monkeypatch):
    """Makes delaybench read as another release."""
    return lambda: monkeypatch.setattr(provenance, "package_digest", lambda folders: "edited")


@pytest.fixture
def own_code(tmp_path, monkeypatch):
    """Writes a user's files, and forgets what was read of them, as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        importlib.invalidate_caches()
        provenance._read_while_loaded.clear()

    return write


def test_the_digest_covers_what_a_users_module_imports(own_code, tmp_path, monkeypatch):
    own_code(
        {
            "my_rule.py": "import numpy, json\nclass Mine:\n    def gain(self):\n        from my_parts import gains\n",
            "my_parts/gains.py": "from my_base import BASE\nGAIN = 2 * BASE\n",
            "lib/my_base.py": "BASE = 1\n",
        }
    )
    monkeypatch.syspath_prepend(tmp_path / "lib")
    mine = importlib.import_module("my_rule").Mine()
    before = code_behind(mine)
    assert set(before) == {"delaybench", "my_rule", "my_parts.gains", "my_base"}
    assert "my_parts" not in sys.modules
    own_code({"my_plots.py": "import my_rule\n"})
    assert code_behind(mine) == before
    own_code({"lib/my_base.py": "BASE = 3\n"})
    assert code_behind(mine)["my_base"] != before["my_base"]


def test_an_edit_counts_once_its_module_is_loaded_again(own_code, tmp_path):
    own_code({"my_gain.py": "GAIN = 1", "my_user.py": "import my_gain\ndef gain(): return my_gain.GAIN"})
    gain = importlib.import_module("my_user").gain
    before = code_behind(gain)
    (tmp_path / "my_gain.py").write_text("GAIN = 22")
    assert code_behind(gain) == before
    importlib.reload(sys.modules["my_gain"])
    assert code_behind(gain) != before


def test_an_evaluation_is_refused_after_an_edit(tmp_path, edit, capfd):
    evaluate(BRIEF, tmp_path)
    evaluate(BRIEF, tmp_path)
    assert "Reusing 1 of the 1 episodes" in capfd.readouterr().err
    edit()
    with pytest.raises(StaleError, match="a change to delaybench"):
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
    for arguments in collect, train:
        assert "Reusing" not in command(*arguments)[2]
        assert f"Reusing {arguments[-1]}" in command(*arguments)[2]
    edit()
    for arguments in collect, train:
        status, _, messages = command(*arguments)
        assert (status, "a change to delaybench" in messages) == (2, True)


def test_a_suite_makes_again_only_what_an_edit_touches(command, own_code, tmp_path):
    loss = "from delaybench.learning.flow import Flow\nclass Mine(Flow): pass\n"
    own_code({"s.toml": SUITE, "my_loss.py": loss})

    def made_again():
        shutil.rmtree(tmp_path / "run/.superseded", ignore_errors=True)
        status, _, messages = command("run", "s.toml", "--out", "run", "--workers", 1, "--no-videos")
        assert status == 0, messages
        aside = tmp_path / "run/.superseded"
        return {p.stem for p in aside.rglob("*.safetensors")} | {p.parent.name for p in aside.rglob("episodes.jsonl")}

    assert made_again() == set()
    assert "Reusing 6 of the 6 jobs" in command("run", "s.toml", "--out", "run", "--workers", 1, "--no-videos")[2]
    own_code({"my_loss.py": loss + "EDITED = 1"})
    assert made_again() == {"Handover-mine", "mine"}
    assert len(json.loads(command("report", "run", "--no-videos", "--json")[1])["results"]) == 3
