"""Both distributions, built through their sdists. `make test-installs` installs them with pip too."""

import ast
import importlib.metadata
import os
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from delaybench import __version__, content
from delaybench.errors import DelaybenchError, explain_missing_packages, missing_package

ADD_LOGS = "pip install 'delaybench-runtime[logs]'"
USE_WHOLE = "pip uninstall delaybench-runtime"
LOAD_EVERYTHING = """
import gymnasium, delaybench
from delaybench import content
from delaybench.bench import check, suite
from delaybench.pages import html
assert content.ROOT.name == "_content"
for name in content.TASKS.names():
    gymnasium.make(f"delaybench/{name}-v0").reset(seed=0)
for name in content.SUITES.names():
    suite.load_suite(name)
assert all(content.CHECKPOINTS.find(case.policy) for case in check.read_baseline(check.BUILT_IN).cases)
assert {"report.html", "leaderboard.js", "page.css"} <= set(html._TEMPLATES.list_templates())
assert (content.ROOT / "benchmarks/results/standard/naive.entry.parquet").is_file()
"""
ALONE = """
import sys
import numpy as np
before = set(sys.modules)
from delaybench import Runtime
with Runtime(lambda _: np.ones((20, 2)), rate_hz=30, latency_ms=100, actions="positions", max_speed=2) as runtime:
    assert [runtime.step(None, [0, 0]) for _ in range(90)][-1].round(2).tolist() == [1, 1]
loaded = {name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names
assert {name for name in loaded if "cython" not in name} <= {"delaybench", "numpy", "daqp"}, loaded
"""


def unpacked(project, folder):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, project]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return unpacked(content.ROOT, tmp_path_factory.mktemp("whole"))


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    return unpacked(content.ROOT / "runtime", tmp_path_factory.mktemp("light"))


def files_of(site):
    return {path.relative_to(site) for path in (site / "delaybench").rglob("*.*") if path.suffix != ".pyc"}


def link_requirements(distribution, extra, folder):
    """Put in `folder` what pip would install for it, from this environment."""
    for requirement in map(Requirement, distribution.requires or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": extra}):
            needed = importlib.metadata.distribution(requirement.name)
            for name in {file.parts[0] for file in needed.files} - {"..", *(path.name for path in folder.iterdir())}:
                (folder / name).symlink_to(needed.locate_file(name))
            link_requirements(needed, "", folder)


class Installed:
    """A Python that has only a wheel and the packages that it declares, and runs outside the checkout."""

    def __init__(self, site, extra, folder):
        (self.distribution,) = importlib.metadata.distributions(path=[str(site)])
        self.folder = folder
        (folder / "packages").mkdir()
        link_requirements(self.distribution, extra, folder / "packages")
        self.environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), str(folder / "packages")])}

    def python(self, *arguments):
        words = [sys.executable, "-S", *arguments]
        return subprocess.run(words, cwd=self.folder, env=self.environment, capture_output=True, text=True)

    def command(self, line):
        (script,) = self.distribution.entry_points.select(group="console_scripts", name="delaybench")
        return self.python("-c", f"import {script.module} as module; module.{script.attr}()", *line.split())


def output(run):
    assert run.returncode == 0, run.stderr
    return run.stdout


def refusal(run):
    assert (run.returncode, len(run.stderr.splitlines())) == (2, 1), run.stderr
    return run.stderr


def test_the_whole_wheel_works_outside_the_checkout(whole, tmp_path):
    assert {path.name for path in whole.iterdir() if path.suffix != ".dist-info"} == {"delaybench"}
    assert list(whole.glob("delaybench/_content/benchmarks/*.py")) == []
    output(Installed(whole, "", tmp_path).python("-c", LOAD_EVERYTHING))


def test_the_light_wheel_is_the_whole_one_without_the_weights(whole, light):
    assert {path.suffix for path in files_of(whole) - files_of(light)} == {".safetensors"}
    assert files_of(light) - files_of(whole) == set()
    assert list(light.rglob("*.safetensors")) == []


def test_the_light_install_runs_the_runtime_and_says_what_the_rest_needs(light, tmp_path):
    installed = Installed(light, "", tmp_path)
    assert {path.name[:4] for path in (tmp_path / "packages").iterdir()} == {"nump", "daqp"}
    output(installed.python("-c", ALONE))
    output(installed.python("-c", "import delaybench.adapters.openpi, delaybench.adapters.lerobot"))
    output(installed.python("-c", "import delaybench.adapters.ros2.pilot"))
    assert "Source your ROS 2" in refusal(installed.python("-m", "delaybench.adapters.ros2"))
    assert __version__ in output(installed.command("--version"))
    assert ADD_LOGS in refusal(installed.command("score log.csv"))
    assert ADD_LOGS in installed.python("-c", "from delaybench import score").stderr.splitlines()[-1]
    for keyword in ("delays='trossen'", "method='seam'"):
        run = installed.python("-c", f"import delaybench; delaybench.Runtime(print, rate_hz=30, {keyword})")
        assert "pip " in run.stderr.splitlines()[-1]


def test_the_logs_extra_diagnoses_with_no_clone_and_says_what_the_simulator_needs(light, tmp_path):
    installed = Installed(light, "logs", tmp_path)
    assert not {"torch", "mujoco"} & {path.name for path in (tmp_path / "packages").iterdir()}
    assert "score" in output(installed.command("--help"))
    output(installed.command("examples"))
    assert "pauses between chunks" in output(installed.command("score examples/synthetic_log.csv"))
    assert "Mechanical lag" in output(installed.command("identify examples/synthetic_log.csv"))
    assert USE_WHOLE in refusal(installed.command("eval --task Handover --policy Handover-base"))
    assert USE_WHOLE in refusal(installed.command("view Handover"))
    (tmp_path / "policy.safetensors").touch()
    loading = installed.python("-c", "import delaybench; delaybench.load_policy('policy.safetensors')")
    assert USE_WHOLE in loading.stderr.splitlines()[-1]


def test_the_runtime_and_the_diagnosis_use_nothing_that_python_3_10_lacks():
    code = "import sys, delaybench.cli.app, delaybench.cli.examples, delaybench.cli.identify, delaybench.cli.score\n"
    code += "from delaybench import Runtime, identify, score\n"
    code += "for name, module in sys.modules.items(): name.startswith('delaybench') and print(module.__file__)"
    loaded = output(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)).splitlines()
    newer = re.compile(r"^import tomllib|^from (typing|datetime|enum) import .*\b(Self|UTC|StrEnum)\b", re.MULTILINE)
    for path in {*map(Path, loaded), *(content.ROOT / "delaybench/analysis").rglob("*.py")}:
        source = path.read_text(encoding="utf-8")
        ast.parse(source, path, feature_version=(3, 10))
        assert not newer.search(source), path
        assert not re.search(r":[+ ]?z[,.\d]", source), path  # a format option of 3.11


def test_the_advice_for_each_declared_package_installs_it():
    whole, light = (
        tomllib.loads((content.ROOT / folder / "pyproject.toml").read_text())["project"] for folder in (".", "runtime")
    )
    logs = light["optional-dependencies"]["logs"]
    assert [line for line in logs if line not in whole["dependencies"]] == ["tomli>=2.0; python_version < '3.11'"]
    advice = {line: ADD_LOGS if line in logs else USE_WHOLE for line in whole["dependencies"]}
    for extra, lines in whole["optional-dependencies"].items():
        advice |= {line: f"'{line}'" for line in lines if extra != "dev"}
    for line, command in advice.items():
        module = Requirement(line).name.replace("-", "_").replace("pillow", "PIL").removesuffix("_sdk")
        if module not in ("delaybench", "numpy", "daqp"):
            assert command in str(missing_package(module))


def test_only_a_package_that_delaybench_uses_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(DelaybenchError, match="pip install 'ray") as caught, explain_missing_packages():
        importlib.import_module("ray")
    assert isinstance(caught.value, ImportError)
    with pytest.raises(ModuleNotFoundError, match="users_own"), explain_missing_packages():
        importlib.import_module("users_own")
    with pytest.raises(ImportError, match="cannot import name"), explain_missing_packages():
        from scipy import nothing  # noqa: F401


def test_python_3_10_is_named_as_the_cause(monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 10, 0))
    with pytest.raises(DelaybenchError, match=r"Python 3\.11 or later"), explain_missing_packages():
        raise ImportError("cannot import name 'Self'", name="typing")


def test_the_examples_command_replaces_no_file(command, tmp_path):
    (tmp_path / "examples").mkdir()
    (tmp_path / "examples/toy_arm.py").write_text("mine")
    assert command("examples")[0] == 0
    assert (tmp_path / "examples/toy_arm.py").read_text() == "mine"
    assert (tmp_path / "examples/push/push.xml").read_text() == (content.ROOT / "examples/push/push.xml").read_text()


def test_the_training_loop_example_learns():
    script = content.ROOT / "examples" / "own_training_loop.py"
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    lines = subprocess.run(
        [sys.executable, script], env=one_thread, capture_output=True, text=True, check=True
    ).stdout.splitlines()
    losses = [float(line.split()[-1]) for line in lines]
    assert losses[-1] < losses[0] / 2


def test_the_runtime_imports_only_numpy_and_its_solver_in_the_whole_install_too():
    subprocess.run([sys.executable, "-c", ALONE], cwd=content.ROOT, check=True)


def test_the_environments_are_registered_whichever_is_imported_first():
    for order in ("delaybench, gymnasium", "gymnasium, delaybench"):
        subprocess.run([sys.executable, "-c", f"import {order}; gymnasium.spec('delaybench/Handover-v0')"], check=True)
