import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from diagnosis.planted import at_boundaries, chunks, planned, table
from support import evaluate
from typer.testing import CliRunner

from delaybench.analysis.discontinuity import SEAM_METRICS
from delaybench.analysis.metrics import summarise
from delaybench.bench.evaluation import Evaluation
from delaybench.cli.app import app
from delaybench.errors import DelaybenchError
from delaybench.rig import IS_ARM

CHUNK = chunks([30] * 10)
TICKS = np.arange(100)
# A ramp of 0.01 a tick with a pure step of 0.05 every 25 ticks; the gripper's larger steps must not count.
STAIRS = pd.DataFrame(
    {
        "timestamp": (TICKS / 30).round(3),
        "chunk": TICKS // 25,
        "action.elbow": 0.01 * TICKS + 0.05 * (TICKS // 25),
        "action.Gripper": TICKS // 25,
    }
)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke(*arguments):
    return CliRunner().invoke(app, ["score", *map(str, arguments)], catch_exceptions=False).stdout


def score(frame, *options):
    frame.to_csv("log.csv", index=False)
    return json.loads(invoke("log.csv", "--json", "--no-report", *options))


def assert_stairs(result, boundaries=3):
    assert result["boundaries"] == boundaries
    assert [result[name] for name in SEAM_METRICS] == pytest.approx([0, 0, 0.05], abs=1e-9)
    assert result["position_jump_floor"] == pytest.approx(0, abs=1e-9)


def test_known_answers():
    result = score(STAIRS)
    assert_stairs(result)
    assert result["fps"] == pytest.approx(30, rel=1e-3)
    assert result["measured_rms_jerk"] is None
    assert [(found["cause"], round(found["figures"]["ticks"])) for found in result["diagnoses"]] == [
        ("step_forward", 5)
    ]


def test_boundaries_from_the_execution_horizon():
    bare = STAIRS.drop(columns="chunk")
    assert_stairs(score(bare, "--execution-horizon", 25))
    assert_stairs(score(bare[10:], "--execution-horizon", 25, "--first-boundary", 15))
    assert_stairs(score(bare.drop(columns="timestamp"), "--execution-horizon", 25, "--fps", 30))
    assert_stairs(score(bare.drop([10, 11, 60]), "--execution-horizon", 25))  # lost rows still count as ticks
    assert_stairs(score(bare))


def test_nothing_is_measured_across_a_hole():
    assert_stairs(score(STAIRS.drop([10, 11, 12, 49])), boundaries=2)
    spoiled = STAIRS.copy()
    spoiled.loc[[10, 51], "action.elbow"] = np.nan
    result = score(spoiled)
    assert_stairs(result, boundaries=2)
    assert "is missing in 2 rows" in result["notes"][0]


def test_a_missing_state_costs_no_boundary():
    result = score(
        STAIRS.assign(**{"state.elbow": np.where(TICKS == 50, np.nan, (TICKS / 30) ** 3)}),
        "--time-unit",
        "ignore",
        "--fps",
        30,
    )
    assert_stairs(result)
    assert result["measured_rms_jerk"] == pytest.approx(6)


def test_one_chunk_has_no_boundary():
    result = score(STAIRS.assign(chunk=0))
    assert (result["boundaries"], result["position_jump"]) == (0, None)
    assert [found["cause"] for found in result["diagnoses"]] == ["unexplained"]


def test_an_evaluation_scores_exactly_as_it_reported():
    class Creep:
        def predict(self, request):
            return request.observation["agent_pos"][:, None] + 0.002 * np.arange(50)[:, None] * IS_ARM

    evaluation = Evaluation(task="Handover", policy="creep", episodes=2, time_limit_s=4, execution_horizon=20)
    reported = summarise(evaluate(evaluation, Path("result"), policy=Creep()).rows)
    for path in ("result", "result/traces", *Path("result/traces").glob("*.parquet")):
        result = json.loads(invoke(path, "--json", "--no-report"))
        assert {name: result[name] for name in reported} == reported
    assert [found["cause"] for found in result["diagnoses"]] == ["step_back"]  # it plans from the lagging state

    result = score(pd.read_parquet(path))  # the same traces, saved as CSV
    for name in (*SEAM_METRICS, "held_time_s", "measured_sparc", "boundaries"):
        assert result[name] == pytest.approx(reported[name])


def test_a_cause_that_a_log_cannot_show_is_not_called_gone():
    STAIRS.assign(chunk=0).to_csv("whole.csv")
    result = score(STAIRS, "whole.csv")
    assert "step_forward" in result["logs"][1]["untested"]
    assert result["comparison"]["causes_gone"] == []


def test_compares_two_logs_on_a_page_that_keeps_text_as_text():
    for name, shift in (("<b>before.csv", -4), ("after.csv", 0)):
        episodes = [table(planned(CHUNK, shift, 0.0001, seed=i), episode=i, chunk=CHUNK) for i in range(3)]
        pd.concat(episodes).to_csv(name, index=False)
    result = json.loads(invoke("<b>before.csv", "after.csv", "--json"))
    jump, (first, second) = result["comparison"]["metrics"]["position_jump"], result["logs"]
    assert jump["reduction"] == pytest.approx(1 - second["position_jump"] / first["position_jump"])
    assert 0.9 < jump["interval"][0] <= jump["reduction"] <= jump["interval"][1]
    assert result["comparison"]["causes_gone"] == ["step_back"]
    page = Path(result["report"]).read_text()
    assert "&lt;b&gt;before.csv" in page
    assert "The arm steps back" in page
    printed = invoke("<b>before.csv", "after.csv", "--out", "two.html")
    assert ("Gone in the second log: step back" in printed, f"+{jump['reduction']:.1%}" in printed) == (True, True)
    assert re.search(r"<h1[^>]*>The second log.*\d+% less jerk than the first", Path("two.html").read_text())
    with pytest.raises(DelaybenchError, match="--force"):
        invoke("after.csv", "--out", result["report"])


def test_the_verdict_comes_first():
    table(planned(CHUNK, shift=-3), at_boundaries(CHUNK, 0.2)).to_csv("log.csv", index=False)
    verdict = "The arm pauses between chunks (9 times, for 200 ms); the arm steps back at chunk boundaries (by 100 ms)."
    assert " ".join(invoke("log.csv", "--out", "page.html").split()).startswith(verdict)
    assert f">{verdict}</h1>" in Path("page.html").read_text()


def test_files_at_two_rates_are_each_read_at_their_own():
    Path("logs").mkdir()
    for name, dt_s in (("a", 1 / 30), ("b", 1 / 50)):
        table(planned(CHUNK, shift=-3), dt_s=dt_s).to_csv(f"logs/{name}.csv", index=False)
    result = json.loads(invoke("logs", "--json"))
    assert result["boundary_rows"] == [row for row in range(30, 600, 30) if row != 300]
    steps = {found["where"][0]["episode"]: found["figures"]["ms"] for found in result["diagnoses"]}
    assert steps == pytest.approx({0: -100, 1: -60}, abs=3)


def exit_code(*arguments):
    return CliRunner().invoke(app, ["score", "--no-report", *arguments], catch_exceptions=False).exit_code


def test_limits_and_baselines_decide_the_exit_status():
    logs = {
        "smooth": table(planned(CHUNK)),
        "rough": table(planned(CHUNK, offset=0.01)),
        "rougher": table(planned(CHUNK, offset=0.02)),
        "waits": table(planned(CHUNK), at_boundaries(CHUNK, 0.1)),
        "waits_longer": table(planned(CHUNK), at_boundaries(CHUNK, 0.3)),
        "other_robot": table(planned(CHUNK, joints=3)),
    }
    for name, frame in logs.items():
        frame.to_csv(f"{name}.csv", index=False)
    Path("rough.json").write_text(invoke("rough.csv", "--json", "--no-report"))
    expected = {
        "rough.csv": 0,
        "smooth.csv --fail-on any": 0,
        "rough.csv --fail-on any": 1,
        "rough.csv --fail-on pauses,stalls": 0,
        "rough.csv --max position_jump=0.05": 0,
        "rough.csv --max position_jump=0.01": 1,
        "smooth.csv --baseline rough.json": 0,
        "rough.csv --baseline rough.json": 0,
        "rougher.csv --baseline rough.json": 1,
        "rougher.csv --baseline rough.csv --tolerance 1.5": 0,
        "waits.csv --baseline smooth.csv": 1,
        "waits_longer.csv --baseline waits.csv": 1,
    }
    assert {line: exit_code(*line.split()) for line in expected} == expected
    Path("empty.json").write_text("{}")
    for line, message in {
        "rough.csv --max jerk=1": "command_rms_jerk",
        "rough.csv --max position_jump=nan": "give a number",
        "rough.csv --max measured_rms_jerk=1": "has no measured_rms_jerk",
        "rough.csv --fail-on pause": "Did you mean 'pauses'",
        "rough.csv --baseline empty.json": "empty.json: not the",
        "other_robot.csv --baseline rough.json": "different joints",
    }.items():
        with pytest.raises(DelaybenchError, match=message):
            exit_code(*line.split())
