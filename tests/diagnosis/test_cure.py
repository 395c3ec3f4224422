from pathlib import Path

import numpy as np
import pytest
from diagnosis.planted import at_boundaries, chunks, path, planned, table
from typer.testing import CliRunner

from delaybench import Runtime, score
from delaybench.cli.app import app

CHUNK = chunks([30] * 20)
ROWS = np.arange(len(CHUNK))
EXAMPLE = Path(__file__).parents[2] / "examples" / "synthetic_log.csv"


def jerk(commands):
    return np.sqrt(np.mean(np.sum(np.diff(commands, 3, axis=0) ** 2, axis=1))) * 30**3


@pytest.mark.parametrize("faults", [{"shift": -4}, {"offset": 0.02}, {"offset": 0.02, "noise": 0.002}], ids=str)
def test_the_replay_is_smoother_and_keeps_to_the_path(faults):
    commands = planned(CHUNK, **faults)
    scored = score(table(commands))
    assert scored["cure"]["rms_jerk_before"] == pytest.approx(jerk(commands))
    assert scored["cure"]["rms_jerk_after"] == pytest.approx(jerk(scored.cure.after))
    assert scored["cure"]["reduction"] > 0.8
    assert np.abs(scored.cure.after - commands).max() < 0.1


def test_pauses_count_as_held_commands_before_and_are_gone_after():
    cure = score(table(planned(CHUNK), at_boundaries(CHUNK, 0.2))).cure
    assert (len(cure.before), len(cure.after)) == (600 + 19 * 6, 600)
    assert cure.latency_ms == pytest.approx(200, abs=2)
    assert np.linalg.norm(np.diff(cure.after, axis=0), axis=1).min() > 0.005


def test_a_long_log_is_replayed_only_around_its_worst_place():
    chunk = chunks([30] * 200)
    commands = planned(chunk) + 0.3 * (chunk >= 150)[:, None]
    cure = score(table(commands, chunk=chunk)).cure
    assert np.array_equal(cure.logged, commands[4200:4800])


def test_it_is_not_offered_for_what_it_does_not_cure():
    stall, ringing = 5.0 * (ROWS == 100), 0.01 * np.sin(ROWS * 1.7)[:, None]
    for frame in (table(path(ROWS), stall), table(path(ROWS), states=path(ROWS) + ringing), table(path(ROWS // 3 * 3))):
        scored = score(frame.assign(chunk=CHUNK))
        assert scored.causes
        assert scored.cure is None
    slow = score(table(planned(CHUNK), at_boundaries(CHUNK, 7)))
    assert slow["cure"] is None
    assert "too long for these chunks" in slow.cure
    assert score(table(planned(CHUNK, shift=-4), stall))["cure"]["causes"] == ["step_back"]


def test_the_lines_to_paste_run_with_the_logs_rate_and_joints():
    frame = table(planned(CHUNK, shift=-4, joints=12), dt_s=1 / 49.6)
    frame = frame.rename(columns={"action.j0": 'action.it\'s "odd"', "action.j11": "action.gripper"})
    code, sent = score(frame)["cure"]["code"], []

    class Robot:
        send = sent.append

        def read(self):
            names["running"] = len(sent) < 2
            return None, np.zeros(12)

    names = {"policy": lambda observation: np.zeros((50, 12)), "robot": Robot(), "running": True}
    exec(code, names)
    assert "rate_hz=50," in code
    assert (names["joints"][0], names["grippers"], np.shape(sent)) == ('it\'s "odd"', ["gripper"], (3, 12))


def test_the_sample_log_gets_its_cure(tmp_path):
    result = CliRunner().invoke(app, ["score", str(EXAMPLE), "--out", str(tmp_path)], catch_exceptions=False)
    assert not score(EXAMPLE).notes  # beside the jerk at its boundaries, the encoder's is small
    for text in (result.stdout, (tmp_path / "report.html").read_text()):
        assert "open loop" in text
        assert "with Runtime(policy, rate_hz=30" in text


@pytest.mark.parametrize(
    ("method", "latency_ms", "causes"),
    [("naive", 150, ["chunks_disagree"]), ("smooth", 150, []), ("smooth", 2500, ["pauses"])],
)
def test_the_runtimes_own_logs(tmp_path, method, latency_ms, causes):
    rng, state = np.random.default_rng(0), path(0)

    def policy(tick):
        return path(tick + np.arange(50)) + rng.normal(0, 0.02, 6)

    with Runtime(policy, 30, method=method, latency_ms=latency_ms, log=tmp_path / "log.csv") as runtime:
        for tick in range(600):
            state = (state + runtime.step(tick, state)) / 2
    assert [cause for cause in score(tmp_path / "log.csv").causes if cause != "first_chunk_jump"] == causes
