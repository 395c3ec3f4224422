"""JSON lines, numpy's files, lists in cells, tables in memory and the runtime's own log."""

import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from logs.made import ACTION, JOINTS, STATE, TIME_S, assert_whole, stacked, table

from delaybench.analysis.logs import jsonl
from delaybench.analysis.logs.log import LogOptions, log_options
from delaybench.analysis.logs.reader import read_log
from delaybench.errors import DelaybenchError

ROWS = list(zip(TIME_S.tolist(), ACTION.tolist(), STATE.tolist(), strict=True))


def write_lines(folder, records, ending=""):
    (folder / "log.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records) + ending)
    return folder / "log.jsonl"


def named(values):
    return dict(zip(JOINTS, values, strict=True))


def listed(values):
    return [{"name": name, "value": value} for name, value in named(values).items()]


LINES = {
    "lists": lambda t, a, s: {"timestamp": t, "action": a, "state": s},
    "flat": lambda t, a, s: (
        {"t": t} | {f"{k}_{n}": v for k, x in (("cmd", a), ("pos", s)) for n, v in named(x).items()}
    ),
    "nested": lambda t, a, s: {"time": t, "action": named(a), "observation": {"state": named(s)}},
    "names and values": lambda t, a, s: {"time_ms": 1000 * t, "action": listed(a), "state": listed(s)},
    "a batch of one": lambda t, a, s: {"timestamp": t, "action": [a], "state": [s]},
    "an unused key of mixed types": lambda t, a, s: {"timestamp": t, "action": a, "state": s, "info": t > 1 or ["x"]},
}


@pytest.mark.parametrize("form", LINES)
@pytest.mark.parametrize("block_bytes", [1000, 1 << 21])
def test_json_lines(tmp_path, monkeypatch, form, block_bytes):
    monkeypatch.setattr(jsonl, "_BLOCK_BYTES", block_bytes)
    log = read_log(write_lines(tmp_path, [LINES[form](*row) for row in ROWS], ending='\n{"timestamp": 4.0, "act'))
    assert_whole(log)
    assert "truncated" in log.notes[0]


def test_json_lines_with_an_outcome_on_a_last_line_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(jsonl, "_BLOCK_BYTES", 1000)
    log = read_log(write_lines(tmp_path, [*(LINES["lists"](*row) for row in ROWS), {"success": True}]))
    assert_whole(log)
    assert log.outcomes == ["success"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{'timestamp': 1}", "line 3 is not JSON"),
        ("[1, 2]", "line 3 is not JSON"),
        ('{"timestamp": 0.05, "action": [1, 2]}', "row 3 has 2 values where others have 3"),
        ('{"timestamp": 0.05, "action": [1, 2, "x"]}', "column 'action': must hold one list of numbers"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    lines = [json.dumps(LINES["lists"](*row)) for row in ROWS]
    (tmp_path / "log.jsonl").write_text("\n".join([*lines[:2], line, *lines[2:]]))
    with pytest.raises(DelaybenchError, match=message):
        read_log(tmp_path / "log.jsonl")


def test_a_json_list(tmp_path):
    (tmp_path / "log.json").write_text(json.dumps([LINES["nested"](*row) for row in ROWS], indent=1))
    assert_whole(read_log(tmp_path / "log.json"))
    with pytest.raises(DelaybenchError, match=r"name it \.jsonl"):
        read_log(write_lines(tmp_path, [{"t": 0}, {"t": 1}]).rename(tmp_path / "lines.json"))


def test_physicalai(tmp_path):
    records = [{"type": "lifecycle", "session_id": "a1", "timestamp": 1.8e9 - 3, "event": "start", "metadata": {}}]
    for step, (t, action, state) in enumerate(ROWS):
        common = {"session_id": "a1", "timestamp": 1.8e9 + t}
        if step % 40 == 0:
            reply = {"latency_s": 0.12, "offset": 0, "chunk_shape": [40, 3], "chunk": ACTION[step : step + 40].tolist()}
            records.append({"type": "inference", **common, "timestamp": 1.8e9 + t - 0.01, **reply})
        tick = {"step": step, "joint_positions": state, "action_sent": action, "stale_obs": step == 7}
        records.append({"type": "tick", **common, **tick, "loop_duration_s": 0.004, "sleep_time_s": 0.029})
    log = read_log(write_lines(tmp_path, records))
    assert_whole(log)
    assert ("chunk" not in log.columns, list(log.counters)) == (True, ["step", "stale_obs"])
    assert np.flatnonzero(log.columns["latency_ms"] == 120).tolist() == [0, 40, 80]
    assert [reply.request_s - 1.8e9 for reply in log.replies] == pytest.approx(TIME_S[::40] - 0.13, abs=1e-5)
    assert np.concatenate([reply.commands for reply in log.replies]) == pytest.approx(ACTION)


def runtime_log(folder, suffix, version=1):
    """Two episodes of three chunks. Each reply arrives just before its first entry is sent."""
    header = {"delaybench_log": version, "rate_hz": 30.0, "method": "smooth", "joints": JOINTS, "grippers": [2]}
    records, rows = [{"type": "header", **header}], []
    for episode in range(2):
        for tick, (t, action, state) in enumerate(ROWS):
            row = {"episode": episode, "timestamp": t, "chunk": tick // 40, "entry": tick % 40}
            cells = {f"{k}.{n}": v for k, x in (("action", action), ("state", state)) for n, v in named(x).items()}
            timing, commands = {"latency_ms": 90.0, "request_s": t - 0.1}, ACTION[tick : tick + 40].tolist()
            if tick % 40 == 0:
                event = {"episode": episode, "chunk": tick // 40, "arrival_s": t - 0.01, "commands": commands}
                records.append({"type": "chunk", **event, **timing})
            records.append({"type": "tick", **row, "action": action, "state": state})
            reply = timing | {"reply": json.dumps(commands)} if tick % 40 == 0 else {}
            rows.append({"delaybench_log": version, **row, **cells, **reply})
    if suffix == ".jsonl":
        return write_lines(folder, records)
    pd.DataFrame(rows).to_csv(folder / "log.csv", index=False)
    return folder / "log.csv"


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
def test_the_runtimes_log(tmp_path, suffix):
    path = runtime_log(tmp_path, suffix)
    log = read_log(path)
    assert (list(log.starts), list(log.group("action")), log.notes) == ([0, 120], JOINTS, [])
    assert stacked(log, "state") == pytest.approx(np.tile(STATE, (2, 1)))
    assert log.columns["chunk"].tolist() == 2 * (np.arange(120) // 40).tolist()
    assert log.counters["entry"].tolist() == 6 * list(range(40))
    assert np.flatnonzero(log.columns["latency_ms"] == 90).tolist() == list(range(0, 240, 40))
    assert [reply.episode for reply in log.replies] == [0, 0, 0, 1, 1, 1]
    assert [reply.request_s for reply in log.replies[3:]] == pytest.approx(TIME_S[::40] - 0.1)
    assert log.replies[4].commands == pytest.approx(ACTION[40:80])
    if suffix == ".jsonl":
        assert (log.roles["tilt"], log.intended_dt_s) == ("gripper", 1 / 30)

    text = path.read_text()
    path.write_text(text[: text.rindex("]]") - 50])  # a crash, in the midst of the last reply
    cut = read_log(path)
    assert (len(cut), len(cut.replies), "truncated" in cut.notes[0]) == (200, 5, True)
    with pytest.raises(DelaybenchError, match="format 2 is newer"):
        read_log(runtime_log(tmp_path, suffix, version=2))


@pytest.mark.parametrize(
    "cell",
    [
        lambda row: str(row.tolist()),
        lambda row: np.array2string(row, precision=9, max_line_width=20),
        lambda row: repr(row.astype(np.float32)),
        lambda row: str(list(row)),
        lambda row: str(tuple(row.tolist())),
    ],
)
@pytest.mark.parametrize("separator", ",;")
def test_lists_in_cells(tmp_path, cell, separator):
    frame = pd.DataFrame({"timestamp": TIME_S, "action": map(cell, ACTION), "state": map(cell, STATE)})
    frame.to_csv(tmp_path / "log.csv", index=False, sep=separator)
    assert_whole(read_log(tmp_path / "log.csv"))
    assert_whole(read_log(frame))


def test_npz(tmp_path):
    path = tmp_path / "log.npz"
    states = np.r_[STATE, STATE[-1:]]  # as a Gymnasium loop collects them
    np.savez_compressed(path, actions=ACTION, states=states, timestamps=TIME_S, joint_names=JOINTS, info={"a": 1})
    assert_whole(log := read_log(path))
    assert list(log.joints("state")) == JOINTS

    np.savez(path, ACTION)
    with pytest.raises(DelaybenchError, match="Pass --fps"):
        read_log(path)
    assert_whole(read_log(path, LogOptions(fps=30)), states=False)

    np.savez(path, action=ACTION, state=np.c_[STATE, TIME_S], episode_ends=[50, 120], fps=10)
    log = read_log(path)
    assert (list(log.starts), log.dt_s, log.clock) == ([0, 50], 0.1, "synthetic")
    assert stacked(log, "state") == pytest.approx(STATE)


def test_npy(tmp_path):
    np.save(tmp_path / "actions.npy", ACTION)
    assert_whole(read_log(tmp_path / "actions.npy", LogOptions(fps=30)), states=False)
    np.save(tmp_path / "states.npy", STATE)
    np.save(tmp_path / "timestamps.npy", TIME_S)
    assert_whole(read_log(tmp_path))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled(tmp_path):
    trap = np.array([Trap(tmp_path / "ran")] * 3)
    np.save(tmp_path / "a.npy", trap)
    np.savez(tmp_path / "b.npz", action=trap)
    (tmp_path / "c.npz").write_bytes(pickle.dumps(trap))
    for name in ("a.npy", "b.npz", "c.npz"):
        with pytest.raises(DelaybenchError, match="never loaded"):
            read_log(tmp_path / name, LogOptions(fps=30))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"action": ACTION[:3], "state": ACTION.reshape(3, 40, 3)}, r"shape \(40, 3\), where one list"),
        ({"action": ACTION, "timestamp": TIME_S[:100]}, "action has 120, timestamp has 100"),
        ({"action": ACTION, "episode_ends": np.array([50, 20])}, "must rise"),
        ({"action": ACTION[:0]}, "holds 0 rows"),
        ({"weights": ACTION}, "has no action"),
    ],
)
def test_arrays_that_are_no_log(arrays, message):
    with pytest.raises(DelaybenchError, match=message):
        read_log(arrays, LogOptions(fps=30), needs=("action",))


TABLES = {
    "pandas": table,
    "pandas, timed by its index": lambda: table().set_index("timestamp"),
    "pandas, with dates": lambda: table(pd.Timestamp("2026-05-01", tz="CET") + pd.to_timedelta(TIME_S, "s")),
    "pandas, with nullable types": lambda: table(note="a").convert_dtypes(),
    "pandas, with arrays in cells": lambda: pd.DataFrame({"t": TIME_S, "action": list(ACTION), "state": list(STATE)}),
    "Arrow": lambda: pa.Table.from_pandas(table()),
    "arrays": lambda: {"timestamp": TIME_S, "action": ACTION, "state": STATE},
    "lists": lambda: {"timestamp": list(TIME_S), "action": ACTION.tolist(), "observation": {"state": list(STATE)}},
    "a record array": lambda: table().to_records(index=False),
}


@pytest.mark.parametrize("form", TABLES)
def test_tables_in_memory(form):
    assert_whole(read_log(TABLES[form]()))


def test_a_table_is_not_changed():
    given = {"t_us": 1e6 * TIME_S, "action.a": np.angle(np.exp(3j * TIME_S)), "action.b": np.full(120, np.inf)}
    copies = {name: values.copy() for name, values in given.items()}
    for source in (given, pd.DataFrame(given, copy=False), pa.table(given)):
        assert read_log(source).columns["action.a"] == pytest.approx(3 * TIME_S)
    assert all((given[name] == copies[name]).all() for name in given)
    with pytest.raises(DelaybenchError, match="A int is not a log"):
        read_log(7)


def test_options_from_python():
    options = log_options({"action": "sent", "timestamp": "clock"}, JOINTS, time_unit="MS")
    log = read_log({"clock": 1000 * TIME_S, "sent": ACTION}, options)
    assert_whole(log, states=False)
    assert list(log.roles) == JOINTS


@pytest.mark.parametrize(
    ("cells", "outcomes"),
    [
        ([("", "success"), ("", "dropped"), ("", "")], ["success", "dropped", "unmarked"]),
        ([(True, True), (False, False), (False, True)], ["success", "failure", "success"]),
        ([("", 1), ("", 0), ("", 0)], ["success", "failure", "failure"]),
        ([("", "\x1b[32mSuccess\x1b[0m")] * 3, ["success"] * 3),
        ([("FAILED", "FAILED")] * 3, ["failure"] * 3),
        ([(1, 1), (2, 2), (0, 0)], None),
        ([("red", "red"), ("blue", "blue"), ("red", "red")], None),
    ],
)
def test_outcomes(tmp_path, cells, outcomes):
    column = [cell for usual, last in cells for cell in [usual] * 39 + [last]]
    table(episode=np.arange(120) // 40, outcome=column).to_csv(tmp_path / "log.csv", index=False)
    assert read_log(tmp_path / "log.csv").outcomes == outcomes
