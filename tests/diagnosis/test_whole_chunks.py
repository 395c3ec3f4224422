"""What the runtime's own logs show, as they keep each reply."""

import json
import re

import numpy as np
import pytest
from diagnosis.planted import path, run_logged, tapping

from benchmarks.closed_loop_logs import demonstrated, draw, run_closed_loop
from delaybench import Runtime, replay, score
from delaybench.control.compensations import LowPass
from delaybench.control.method import Method
from examples import toy_arm


def erring(offset, noise):
    rng = np.random.default_rng(0)
    return lambda tick: path(tick + np.arange(50)) + rng.normal(0, offset, 6) + rng.normal(0, noise, (50, 6))


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_disagreement_and_noise_are_measured_though_none_reaches_the_arm(tmp_path, suffix):
    run_logged(log := tmp_path / f"log{suffix}", erring(0.01, 0.001))
    scored = score(log)
    assert set(scored.causes) <= {"first_chunk_jump"}
    # Two chunks differ by √2 times the offset in each joint, and one direction of six is along the path.
    assert scored["chunks"]["disagreement"] == pytest.approx(0.01 * np.sqrt(2 * 5), rel=0.15)
    assert scored["chunks"]["noise"] == pytest.approx(0.001 * np.sqrt(6), rel=0.1)


@pytest.mark.parametrize(
    ("method", "latency_ms", "causes"), [("naive", 150, ["chunks_disagree"]), ("smooth", 2500, ["pauses"])]
)
def test_the_policy_is_blamed_for_its_own_faults(tmp_path, method, latency_ms, causes):
    run_logged(tmp_path / "log.csv", erring(0.02, 0), latency_ms, method=method)
    assert [cause for cause in score(tmp_path / "log.csv").causes if cause != "first_chunk_jump"] == causes


@pytest.mark.parametrize(("cutoff_hz", "causes"), [(0.5, ["motion_lost"]), (8, [])])
def test_taps_that_a_filter_takes_away(tmp_path, cutoff_hz, causes):
    method = Method(compensation=LowPass(cutoff_hz=cutoff_hz))
    run_logged(tmp_path / "log.jsonl", lambda tick: tapping(tick + np.arange(50)), method=method)
    scored = score(tmp_path / "log.jsonl")
    assert scored.causes == causes
    assert (scored["chunks"]["fidelity"] < 0.4) if causes else (scored["chunks"]["fidelity"] > 0.85)


def test_a_models_padding_is_pointed_out_and_the_advice_removes_its_noise(tmp_path):
    padding = np.random.default_rng(0).normal(0, 0.002, (20, 50, 26))
    chunks = np.dstack([[path(25 * call + np.arange(50)) for call in range(20)], padding])
    np.save(log := tmp_path / "chunks.npy", chunks)
    padded = score(log, fps=30)
    (advice,) = re.findall("--actions '(.*)'", " ".join(padded["notes"]))
    assert (advice, padded.causes) == ("positions:6, unused:26", ["noise_inside_chunks"])
    assert score(log, fps=30, actions=advice).causes == []


@pytest.mark.parametrize("seed", [102, 186])
def test_neither_noise_that_is_removed_nor_a_slower_pace_is_lost_motion(tmp_path, seed):
    case = draw(seed)
    assert (case.method, len(case.faults & {"noise_inside_chunks", "slow_replies"})) == ("smooth", 1)
    run_closed_loop(case, *demonstrated(case, ()), 1, tmp_path / "log.jsonl")
    scored = score(tmp_path / "log.jsonl")
    assert ("motion_lost" in scored.causes, scored["chunks"]["fidelity"]) == (False, None)


def test_advice_counts_the_policys_actions_and_not_a_faster_loops_ticks(tmp_path):
    options = {"control_hz": 60, "method": "naive", "latency_ms": 0, "actions": "positions"}
    with Runtime(lambda step: path(step / 2 + 2 * np.arange(40)), 15, log=tmp_path / "log.csv", **options) as runtime:
        state = path(np.zeros(1))[0]
        for step in range(2400):  # each chunk starts three actions further back
            state = runtime.step(step - 12 * (runtime.chunk + 1), state)
    (found,) = (each for each in score(tmp_path / "log.csv")["diagnoses"] if each["cause"] == "step_back")
    assert re.search(r"Skip [34] more of its actions \(at 15 Hz\)", found["advice"])  # a request falls between two


def test_chunks_that_disagree_in_their_timing_are_the_policys(tmp_path):
    robot = toy_arm.Arm()
    with Runtime(toy_arm.policy, 30, method="naive", latency_ms=250, log=tmp_path / "log.jsonl") as runtime:
        for _ in range(600):
            robot.send(runtime.step(*robot.read()))
    assert score(tmp_path / "log.jsonl").causes == ["chunks_disagree"]


def test_a_jump_that_the_runtime_made_is_not_the_policys(tmp_path):
    run_logged(log := tmp_path / "log.jsonl", erring(0, 0), method="naive")
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    for line in (line for line in lines if line["type"] == "tick" and line["chunk"] >= 3):
        line["action"][1] += 0.1
    lines[0]["delaybench_log"] = 1.0
    log.write_text("\n".join(map(json.dumps, lines)))
    assert score(log).causes == ["not_from_chunks"]
    log.write_text("\n".join(json.dumps(line) for line in lines if line["type"] != "chunk"))
    assert score(log).causes == ["chunks_disagree"]


def test_chunks_of_deltas_are_put_where_the_arm_was(tmp_path):
    with Runtime(
        lambda tick: np.diff(tapping(tick + np.arange(51)), axis=0),
        30,
        actions="deltas:6",
        latency_ms=0,
        log=tmp_path / "log.jsonl",
    ) as runtime:
        for tick in range(300):
            runtime.step(tick, None)
    found = score(tmp_path / "log.jsonl")["chunks"]
    assert (found["fidelity"] > 0.8, found["worst_departure"] < 0.03) == (True, True)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_a_fast_loops_log_keeps_the_policys_rate_and_a_clean_run_is_called_so(tmp_path, suffix):
    state, log = tapping([0])[0], tmp_path / f"log{suffix}"
    with Runtime(lambda step: tapping(step / 3 + np.arange(50)), 30, control_hz=90, latency_ms=100, log=log) as runtime:
        for step in range(1500):
            if step == 900:
                runtime.stop()
            state = runtime.step(max(step - 10, 0), state)
    assert score(log).verdict.startswith("No cause")
    assert "rate_hz=30," in replay(log, "naive", seconds=2).code
