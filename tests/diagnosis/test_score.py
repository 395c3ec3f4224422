import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from diagnosis.planted import run
from typer.testing import CliRunner

from delaybench.analysis.discontinuity import SEAM_METRICS
from delaybench.analysis.metrics import score_trace, summarise
from delaybench.bench.evaluate import evaluate
from delaybench.bench.evaluation import Evaluation
from delaybench.cli.main import app
from delaybench.errors import DelaybenchError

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


def score(table, *options):
    table.to_csv("log.csv", index=False)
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
    with pytest.raises(DelaybenchError, match="--execution-horizon"):
        score(bare)


def test_nothing_is_measured_across_a_hole():
    assert_stairs(score(STAIRS.drop([10, 11, 12, 49])), boundaries=2)
    spoiled = STAIRS.copy()
    spoiled.loc[[10, 51], "action.elbow"] = np.nan
    result = score(spoiled)
    assert_stairs(result, boundaries=2)
    assert "2 rows lack a command" in result["notes"][0]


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


def test_traces_saved_as_csv_score_as_the_traces_do():
    traces = run(offset=0.01, latency_ms=250)
    expected = summarise([score_trace(trace, 1 / 30) for trace in traces])
    result = score(pd.concat(map(pd.DataFrame, traces)))
    shared = [name for name in expected if name in result]
    assert {*SEAM_METRICS, "held_time_s", "measured_sparc", "boundaries"} <= set(shared)
    assert {name: result[name] for name in shared} == {name: expected[name] for name in shared}


def test_an_evaluation_scores_exactly_as_it_reported():
    class Creep:
        def predict(self, request):
            return request.observation["agent_pos"][:, None] + 0.002 * np.arange(50)[:, None]

    evaluation = Evaluation(task="Handover", policy="creep", episodes=2, time_limit_s=4, execution_horizon=20)
    reported = summarise(evaluate(evaluation, Path("result"), policy=Creep()).rows)
    for path in ("result", "result/traces", *Path("result/traces").glob("*.parquet")):
        result = json.loads(invoke(path, "--json", "--no-report"))
        assert {name: result[name] for name in reported} == reported
    assert [found["cause"] for found in result["diagnoses"]] == ["step_back"]  # it plans from the lagging state


def test_a_cause_that_a_log_cannot_show_is_not_called_gone():
    STAIRS.assign(chunk=0).to_csv("whole.csv")
    result = score(STAIRS, "whole.csv")
    assert "step_forward" in result["logs"][1]["untested"]
    assert result["comparison"]["causes_gone"] == []


def test_compares_two_logs_on_a_page_that_keeps_text_as_text():
    for name, shift in (("<b>before.csv", -4), ("after.csv", 0)):
        pd.concat(map(pd.DataFrame, run(shift=shift))).to_csv(name)
    result = json.loads(invoke("<b>before.csv", "after.csv", "--json"))
    jump, (first, second) = result["comparison"]["metrics"]["position_jump"], result["logs"]
    assert jump["reduction"] == pytest.approx(1 - second["position_jump"] / first["position_jump"])
    assert 0.9 < jump["interval"][0] <= jump["reduction"] <= jump["interval"][1]
    assert result["comparison"]["causes_gone"] == ["step_back"]
    page = Path(result["report"]).read_text()
    assert "&lt;b&gt;before.csv" in page
    assert "The arm steps back" in page
    assert "Gone in the second log: step back" in invoke("<b>before.csv", "after.csv", "--no-report")
    with pytest.raises(DelaybenchError, match="--force"):
        invoke("after.csv", "--out", result["report"])
