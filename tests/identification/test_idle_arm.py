"""An arm that a policy leaves alone still dithers, and must not be given a lag."""

import json

from typer.testing import CliRunner

from delaybench.cli.app import app


def test_only_the_arm_that_works_is_measured(tmp_path):
    def run(*arguments):
        return json.loads(CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False).stdout)

    policy = ["--task", "ConveyorPick", "--policy", "ConveyorPick-shifted", "--episodes", 2, "--delays", "slow"]
    assert run("eval", *policy, "--out", tmp_path / "run")["method"] == "shifted"
    found = run("identify", tmp_path / "run", "--out", tmp_path / "found")
    assert {joint["lag_ms"] for name, joint in found["joints"].items() if name.startswith("left")} == {None}
    assert abs(found["lag_ms"] - 100) < 5
