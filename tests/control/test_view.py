import json

import numpy as np
import pytest

from delaybench import Runtime
from delaybench.errors import DelaybenchError


def run(steps=60, **keywords):
    state = np.zeros(2)
    with Runtime(lambda now: now + np.outer(np.arange(30), [0.01, 0]), 30, latency_ms=100, **keywords) as runtime:
        for step in range(steps):
            if step == steps - 30:
                runtime.stop()
            state = runtime.step(state, state)
    return state


def test_the_log_has_the_status_ten_times_a_second_and_at_each_new_phase(tmp_path):
    run(log=tmp_path / "log.jsonl", max_speed=0.1)
    lines = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    told = [line["status"] for line in lines if line["type"] == "status"]
    assert list(dict.fromkeys(each["phase"] for each in told)) == ["waiting", "moving", "braking", "stopped"]
    assert 20 <= len(told) <= 24
    assert any(each["limits"] == [["max_speed", 0]] and each["pace"] < 0.5 for each in told)


def test_a_viewer_that_dies_costs_no_command(tmp_path, monkeypatch, caplog):
    (tmp_path / "rerun.py").write_text("import os\nos._exit(1)\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert np.array_equal(run(900, view=tmp_path / "view.rrd"), run(900))
    assert "Writing the view stops here" in caplog.text


def test_refusals_come_before_anything_moves(tmp_path, monkeypatch):
    (tmp_path / "old.rrd").touch()
    for view, message in {"yes": "give True", tmp_path / "old.rrd": "exists already"}.items():
        with pytest.raises(DelaybenchError, match=message):
            run(view=view)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(DelaybenchError, match="pip install 'rerun-sdk"):
        run(view=True)


def test_a_file_holds_every_series(tmp_path):
    pytest.importorskip("rerun")
    run(view=tmp_path / "view.rrd", joints=["pan", "lift"])
    stored = (tmp_path / "view.rrd").read_bytes()
    assert all(name in stored for name in (b"channels/1/command", b"channels/0/chunks", b"status/pace", b"events"))
