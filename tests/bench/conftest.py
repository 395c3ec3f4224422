import json
import re
import shutil

import pytest

from delaybench import content
from delaybench.bench.stages import Stages
from delaybench.bench.suite import load_suite
from delaybench.bench.suite_run import local_runner, run_stages
from delaybench.files import file_digest

TOY_SUITE = """
tasks = ["Push.toml"]
methods = ["naive", "mine.toml"]
delays = ["mine/late.toml"]
episodes = 2
training_seed = [0, 1]
demonstrations = { episodes = 2 }
training = { steps = 5, width = 16, batch = 8 }
fine_tuning = { steps = 3 }
"""


def made_in(run):
    """What must be equal in two runs of a suite."""
    made = {
        path.relative_to(run): file_digest(path) for path in run.rglob("*") if re.search("tensors$|jsonl$", path.name)
    }
    return made | {p.relative_to(run): json.loads(p.read_text())["conditions"] for p in run.rglob("manifest.json")}


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """A suite of a user's own task, recipe and profile, and a test that a run of it equals an undisturbed one."""
    folder = tmp_path_factory.mktemp("toy")
    shutil.copytree(content.ROOT / "examples" / "push", folder, dirs_exist_ok=True)
    (folder / "mine").mkdir()
    (folder / "mine/late.toml").write_text("[inference]\nlatency_ms = 120\n")
    (folder / "mine.toml").write_text('rule = "shifted"\n[training]\nprefix = true\ndelays = "mine/late.toml"\n')
    (folder / "toy.toml").write_text(TOY_SUITE)
    with local_runner(1) as runner:
        run_stages(Stages(load_suite(folder / "toy.toml"), folder / "run"), folder / "run", runner)
    expected = made_in(folder / "run")
    assert len(expected) == 2 * (1 + 3 + 2 * 2)

    def assert_undisturbed(run):
        assert made_in(run) == expected

    return folder / "toy.toml", assert_undisturbed
