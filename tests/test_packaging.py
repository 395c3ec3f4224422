import os
import subprocess
import sys
import zipfile

from delaybench import content

LOAD_EVERYTHING = """
import gymnasium, delaybench
from delaybench import content
from delaybench.bench import check, suite
from delaybench.analysis.pages import html
assert content.ROOT.name == "_content"
for name in content.TASKS.names():
    gymnasium.make(f"delaybench/{name}-v0").reset(seed=0)
for name in content.SUITES.names():
    suite.load_suite(name)
assert all(content.CHECKPOINTS.find(case.policy) for case in check.read_baseline(check.BUILT_IN).cases)
assert {"report.html", "leaderboard.js"} <= set(html._TEMPLATES.list_templates())
assert (content.ROOT / "benchmarks/results/standard/naive.entry.parquet").is_file()
"""


def test_the_wheel_built_through_the_sdist_works_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, content.ROOT], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.split("/")[0] for name in wheel.namelist() if ".dist-info" not in name} == {"delaybench"}
        wheel.extractall(tmp_path / "site")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([sys.executable, "-c", LOAD_EVERYTHING], cwd=tmp_path, env=environment, check=True)


def test_the_training_loop_example_learns():
    script = content.ROOT / "examples" / "own_training_loop.py"
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    lines = subprocess.run(
        [sys.executable, script], env=one_thread, capture_output=True, text=True, check=True
    ).stdout.splitlines()
    losses = [float(line.split()[-1]) for line in lines]
    assert losses[-1] < losses[0] / 2
