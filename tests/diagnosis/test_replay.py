import json
from pathlib import Path

import numpy as np
import pytest
from diagnosis.planted import at_boundaries, chunks, path, planned, run_logged, table, tapping
from typer.testing import CliRunner

from delaybench import replay
from delaybench.cli.app import app
from delaybench.errors import DelaybenchError

CHUNK = chunks([30] * 10)
EXAMPLE = Path(__file__).parents[2] / "examples" / "synthetic_log.csv"


def jerk(commands):
    return np.sqrt(np.mean(np.sum(np.diff(commands, 3, axis=0) ** 2, axis=1))) * 30**3


def outcomes(replayed):
    return {each["method"]: each for each in replayed["methods"]}


def disagreeing(seed=0):
    rng = np.random.default_rng(seed)
    return lambda tick: path(tick + np.arange(50)) + rng.normal(0, 0.02, 6)


def test_the_logged_method_comes_out_as_it_ran_and_another_as_it_would_have(tmp_path):
    sent = {name: run_logged(tmp_path / f"{name}.jsonl", disagreeing(), method=name) for name in ("naive", "smooth")}
    replayed = replay(tmp_path / "naive.jsonl", ["naive", "smooth"])
    assert replayed.played["naive"][0].commands[:250] == pytest.approx(sent["naive"][:250])
    assert outcomes(replayed)["as logged"]["rms_jerk"] == pytest.approx(jerk(sent["naive"][15:]))
    assert 0.4 < outcomes(replayed)["smooth"]["rms_jerk"] / jerk(sent["smooth"][15:]) < 2.5


def test_it_shows_where_a_heavy_filter_loses_a_tap(tmp_path):
    run_logged(tmp_path / "log.jsonl", lambda tick: tapping(tick + np.arange(50)), method="naive")
    found = outcomes(replay(tmp_path / "log.jsonl", ["smooth", "lowpass cutoff_hz=0.3"]))
    kept, lost = found["smooth"], found["lowpass cutoff_hz=0.3"]
    assert kept["fidelity"] > 0.85 > 0.4 > lost["fidelity"]
    assert lost["worst_departure"] > 0.03 > kept["worst_departure"]
    assert lost["where"][0]["time_s"] % 2 == pytest.approx(1, abs=0.4)


def test_pauses_count_as_held_commands_and_speed_and_limits_apply():
    frame = table(planned(CHUNK), at_boundaries(CHUNK, 0.2))
    found = outcomes(replay(frame, ["smooth", "smooth speed=0.5"]))
    assert [each["seconds"] for each in found.values()] == pytest.approx([11.8, 10, 20], rel=0.05)
    assert found["smooth"]["rms_jerk"] < 0.2 * found["as logged"]["rms_jerk"]
    slow = replay(frame, "smooth", max_speed=0.2)
    assert np.abs(np.diff(slow.played["smooth"][0].commands, axis=0)).max() * 30 < 0.201
    assert "max_speed=0.2," in slow.code


def test_only_the_stretch_that_is_asked_for_is_replayed():
    commands = planned(chunk := chunks([30] * 200), offset=0.01)
    (logged,) = replay(table(commands, chunk=chunk), "naive", start_s=100, seconds=5).played["as logged"]
    assert np.abs(logged.commands[0] - commands[3000]).max() < 0.05
    assert len(logged.commands) == 150


@pytest.mark.parametrize("method", ["smooth", "smooth cutoff_hz=2 speed=1.2", "blend old_weight=0.5"])
def test_the_lines_to_paste_run_with_the_logs_rate_joints_and_quaternion(method):
    commands = planned(CHUNK, shift=-4, joints=8)
    commands[:, 3:7] = (commands[:, 3:7] + 1) / np.linalg.norm(commands[:, 3:7] + 1, axis=1)[:, None]
    frame = table(commands, dt_s=1 / 49.6).rename(columns={"action.j0": "action.it's", "action.j7": "action.gripper"})
    names = {"policy": lambda observation: commands[:50]}
    exec(code := replay(frame, method, seconds=2).code, names)
    with names["runtime"] as runtime:
        assert runtime.step(None, commands[0]) == pytest.approx(commands[0])
        assert runtime.method.playback.speed == (1.2 if "speed" in method else 1)
        assert getattr(runtime.method.splice, "old_weight", 0.5) == 0.5
    assert all(text in code for text in ("rate_hz=50,", "quaternions=[3]", "grippers=['gripper']", "math.inf]"))
    assert "    actions=" not in code  # nobody said so, and it would switch off the check of the first chunk


def test_velocities_are_replayed_as_their_sums_and_never_by_a_guess():
    states = path(np.arange(301))
    frame = table(30 * np.diff(states, axis=0), states=states[:-1])
    with pytest.raises(DelaybenchError, match="--actions velocities"):
        replay(frame)
    replayed = replay(frame, "naive", actions="velocities")
    assert replayed.played["naive"][0].aligned[:280] == pytest.approx(states[1:281], abs=0.02)
    assert "actions='velocities'" in replayed.code


def test_the_command_writes_a_page_that_keeps_text_as_text(tmp_path):
    (log := tmp_path / "<b>.csv").write_text(EXAMPLE.read_text())
    line = ["replay", str(log), "--out", str(tmp_path), "--seconds", "4", "--method", "smooth"]
    result = CliRunner().invoke(app, [*line, "--json"], catch_exceptions=False)
    page = Path(json.loads(result.stdout)["report"]).read_text()
    assert all(text in page for text in ("&lt;b&gt;.csv", "open loop", "runtime = Runtime(", "<img"))
    for more, message in {
        "": "--force",
        "--force --method rtc": "needs the policy itself",
        "--force --start 99": "an earlier --start",
        "--force --max-speed fast": "give one number",
    }.items():
        with pytest.raises(DelaybenchError, match=message):
            CliRunner().invoke(app, [*line, *more.split()], catch_exceptions=False)
    with pytest.raises(DelaybenchError, match="Did you mean 'cutoff_hz'"):
        replay(log, "smooth cutoff=2")
