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
assert {"report.html", "leaderboard.js", "page.css"} <= set(html._TEMPLATES.list_templates())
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


ALONE = """
import sys
import numpy as np
before = set(sys.modules)
from delaybench import Runtime
with Runtime(lambda _: np.ones((20, 2)), rate_hz=30, latency_ms=100, actions="positions", max_speed=2) as runtime:
    assert [runtime.step(None, [0, 0]) for _ in range(90)][-1].round(2).tolist() == [1, 1]
loaded = {name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names
assert {name for name in loaded if "cython" not in name} <= {"delaybench", "numpy"}, loaded
"""


def test_the_runtime_needs_numpy_alone_in_either_install(tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--wheel", "--outdir", tmp_path, content.ROOT / "runtime"]
    subprocess.run(build, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    for folder in (tmp_path / "site", content.ROOT):
        subprocess.run([sys.executable, "-c", ALONE], cwd=folder, check=True)


def test_the_environments_are_registered_whichever_is_imported_first():
    for order in ("delaybench, gymnasium", "gymnasium, delaybench"):
        subprocess.run([sys.executable, "-c", f"import {order}; gymnasium.spec('delaybench/Handover-v0')"], check=True)
