"""Logs with a record for each policy call."""

import json

import numpy as np
import pytest
from logs.made import motion, stacked

from delaybench import identify, score
from delaybench.analysis.logs.log import log_options
from delaybench.analysis.logs.reader import read_log
from delaybench.errors import DelaybenchError

CALLS, ROWS = np.arange(12), np.arange(20)


def asked_every(rows):
    """(calls, 20, 3) at 20 Hz, each a little off the path."""
    return np.array([motion((rows * call + ROWS) / 20) + 0.002 * (-1) ** call for call in CALLS])


def nested(call, chunk, period_s):
    timing = {"timestamp": 1000 * (1.8e9 + period_s * call), "infer_ms": 100.0}
    return {"action": {"values": chunk.tolist(), "shape": [20, 3]}, "state": {"values": [0.0] * 3}, "timing": timing}


@pytest.mark.parametrize("form", ["lines", "object", "npz", "memory"])
@pytest.mark.parametrize(("period_s", "first", "pauses"), [(0.4, 2, False), (0.5, 0, True)], ids=["async", "blocking"])
def test_the_executed_rows_are_found(tmp_path, form, period_s, first, pauses):
    chunks = asked_every(8)
    records = [nested(call, chunk, period_s) for call, chunk in enumerate(chunks)]
    source = {"time": period_s * CALLS, "latency_s": 0.1 + 0 * CALLS, "action_chunk": chunks[:, None], "fps": 20}
    if form == "lines":
        (source := tmp_path / "log.jsonl").write_text("\n".join(json.dumps(each | {"fps": 20}) for each in records))
    elif form == "object":
        (source := tmp_path / "log.json").write_text(json.dumps({"meta": {"control_hz": 20}, "steps": records}))
    elif form == "npz":
        np.savez(tmp_path / "log.npz", **source)
        source = tmp_path / "log.npz"
    sent = np.vstack([chunks[0, :first], *chunks[:, first : first + 8]])
    scored = score(source)
    assert stacked(scored.log, "action") == pytest.approx(sent)
    assert ("pauses" in scored.causes, scored["boundaries"]) == (pauses, 11)
    assert scored["chunks"]["fidelity"] is None
    assert 0.003 < scored["chunks"]["disagreement"] < 0.007
    assert identify(source)["latency_ms"] == pytest.approx(100)


def test_a_bare_array_needs_a_rate_and_takes_an_execution_horizon(tmp_path):
    np.save(path := tmp_path / "chunks.npy", asked_every(5))
    with pytest.raises(DelaybenchError, match="Pass --fps"):
        read_log(path)
    assert len(read_log(path, log_options(fps=20))) == 60
    log = read_log(path, log_options(fps=20, execution_horizon=20, joints="a,b,c"))
    assert (len(log), list(log.group("action"))) == (240, ["a", "b", "c"])


def test_offsets_are_added_to_the_state_at_their_call():
    chunks = asked_every(8)
    states = chunks[:, 0] - 0.1
    log = read_log({"action": chunks - states[:, None], "state": states}, log_options(fps=20, actions="offsets"))
    assert stacked(log, "action") == pytest.approx(np.vstack(chunks[:, :8]))


def test_a_chunk_of_other_channels_is_named(tmp_path):
    (path := tmp_path / "log.jsonl").write_text("\n".join(json.dumps({"action": [[0] * n] * 4}) for n in (3, 3, 2)))
    with pytest.raises(DelaybenchError, match=r"log.jsonl.*call 3 has the shape \(4, 2\)"):
        read_log(path, log_options(fps=20))


def test_an_oversized_array_is_refused_before_it_is_read(tmp_path):
    np.lib.format.open_memmap(tmp_path / "huge.npy", "w+", np.int8, (31_000_000, 10))
    with pytest.raises(DelaybenchError, match="over the limit"):
        read_log(tmp_path / "huge.npy", log_options(fps=20))


def test_a_blocking_loop_is_told_by_its_round_rate_and_chunks_may_be_split_over_keys():
    chunks = asked_every(8)
    source = {
        "time": 0.55 * CALLS,
        "latency_ms": 150 + 0 * CALLS,
        "action": {"arm": chunks[..., :2], "gripper": chunks[..., 2:]},
    }
    scored = score(source)
    assert (scored["fps"], scored.causes[0]) == (pytest.approx(20), "pauses")
    assert scored["roles"] == {"arm.joint_0": "joint", "arm.joint_1": "joint", "gripper": "gripper"}


def test_chunks_that_start_far_from_the_state_are_no_positions():
    chunks = asked_every(8)
    kinds = {None: chunks, "offsets": chunks - chunks[:, :1], "deltas": np.diff(chunks, axis=1)}
    for kind, rows in kinds.items():
        assert read_log({"action": rows, "state": chunks[:, 0]}, log_options(fps=20)).looks_like == kind
