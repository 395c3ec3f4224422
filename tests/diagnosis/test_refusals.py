"""What `score` must not pass, and options that it must not drop."""

import numpy as np
import pytest
from diagnosis.planted import chunks, path, planned, table
from typer.testing import CliRunner

from delaybench import score
from delaybench.cli.app import app
from delaybench.errors import DelaybenchError


@pytest.fixture
def invoke(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    smooth = path(np.arange(300))
    for name, commands in {"ok": smooth, "frozen": 0 * smooth, "short": smooth[:6]}.items():
        table(commands).to_csv(f"{name}.csv", index=False)
    return lambda line: CliRunner().invoke(app, ["score", "--no-report", *line.split()], catch_exceptions=False)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("short.csv --fail-on any", "too short"),
        ("short.csv --fail-on spikes", "too short"),
        ("short.csv --baseline ok.csv --tolerance 5", "too short"),
        ("frozen.csv --fail-on any", "never change"),
        ("frozen.csv --baseline ok.csv", "never change"),
        ("frozen.csv --max command_rms_jerk=1", "never change"),
        ("ok.csv --fail-on ringing", "cannot show ringing"),
        ("ok.csv --fail-on any,ringing", "cannot show ringing"),
        ("ok.csv --fail-on ,", "names no cause"),
        ("ok.csv --max command_rms_jerk=0 --max command_rms_jerk=1e9", "given twice"),
        ("ok.csv --joints j0,j1", "--joints names the entries of a list"),
        ("ok.csv --tolerance 0.2", "applies to --baseline"),
        ("ok.csv --out page.html", "--no-report writes none"),
    ],
)
def test_refused(invoke, line, message):
    with pytest.raises(DelaybenchError, match=message):
        invoke(line)


@pytest.mark.parametrize("line", ["ok.csv --fail-on any", "ok.csv --fail-on chunks_disagree", "frozen.csv"])
def test_not_refused(invoke, line):
    assert invoke(line).exit_code == 0


def test_boundaries_that_cannot_be_measured_are_accounted_for():
    chunk = chunks([30] * 11)
    commands = planned(chunk, offset=0.05)
    commands[60] = np.nan
    scored = score(table(commands, chunk=chunk))
    assert "of 9 boundaries" in scored.diagnoses[0].evidence
    assert "1 more boundary is too near" in scored.diagnoses[0].evidence
    assert any("is missing in 1 row;" in note for note in scored.notes)
