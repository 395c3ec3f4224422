"""Clocks that go wrong, files at several rates, and commands and states that were recorded apart."""

import json

import numpy as np
import pandas as pd
import pytest
from logs.made import ACTION, JOINTS, TIME_S, assert_whole, motion, stacked, table

from delaybench.analysis.identification.cameras import measure_cameras
from delaybench.analysis.identification.mechanical import measure_lag
from delaybench.analysis.logs.reader import read_log
from delaybench.errors import DelaybenchError


def changed(rows, value, origin_s):
    time_s = origin_s + TIME_S
    time_s[rows] = value(time_s[rows])
    return time_s


CLOCKS = {
    "steps back": (slice(70, None), lambda t: t - 0.15),
    "steps back by whole ticks": (slice(70, None), lambda t: t - 10 / 30),
    "steps back an hour": (slice(70, None), lambda t: t - 3600),
    "one zero": ([70], lambda t: 0 * t),
    "three zeros": ([70, 71, 72], lambda t: 0 * t),
    "a zero at the start": ([0], lambda t: 0 * t),
    "a zero at the end": ([119], lambda t: 0 * t),
    "one far ahead": ([70], lambda t: t + 1000),
    "one repeated": ([70, 71], lambda t: t[0]),
    "some missing": ([0, 30, 31], lambda t: np.nan * t),
}


@pytest.mark.parametrize("fault", CLOCKS)
@pytest.mark.parametrize("origin_s", [0, 1.8e9])
def test_rows_in_order_stay_in_order(fault, origin_s):
    log = read_log(table(changed(*CLOCKS[fault], origin_s)))
    assert_whole(log)
    assert len(log.notes) == ((fault, origin_s) != ("a zero at the start", 0))


@pytest.mark.parametrize("seed", range(100))
def test_any_wrong_stamps_leave_the_rows_and_a_rising_clock(seed):
    rng = np.random.default_rng(seed)
    time_s = 500 + np.cumsum(rng.uniform(0.02, 0.045, 120))
    time_s[rng.choice(120, 3)] = rng.choice([0, 3.0, 900, np.nan], 3)
    time_s[[60, 61]] = time_s[[61, 60]]
    time_s[[0, -1]] = 500, 506
    log = read_log(table(time_s))
    assert stacked(log, "action").tolist() == ACTION.tolist()
    assert (np.diff(log.columns["timestamp"]) > 0).all()


def test_waits_are_left_as_they_are():
    time_s = TIME_S + 7.25 * (np.arange(120) // 5)
    log = read_log(table(time_s))
    assert log.columns["timestamp"].tolist() == time_s.tolist()
    assert (log.notes, len(log.starts), log.dt_s) == ([], 1, pytest.approx(1 / 30))


def test_a_row_that_was_written_late_is_put_back():
    assert_whole(read_log(table().iloc[[*range(50), 51, 52, 50, *range(53, 120)]]))


def test_the_time_of_day_passes_midnight():
    times = pd.Timestamp("2026-05-01 23:59:58") + pd.to_timedelta(TIME_S, "s")
    assert_whole(read_log(table(times.strftime("%H:%M:%S.%f"))))


def test_a_camera_is_not_aged_by_a_repair_of_the_clock():
    time_s = changed(*CLOCKS["steps back"], 0)
    ages_ms = measure_cameras(read_log(table(time_s, **{"capture.top": time_s - 0.02})))["top"].ages_ms
    assert ages_ms == pytest.approx(20)


def test_capture_times_may_be_dates(tmp_path):
    times = pd.Timestamp("2026-05-01 23:59:58") + pd.to_timedelta(TIME_S, "s")
    table(times, **{"capture.top": times - pd.Timedelta(20, "ms")}).to_csv(tmp_path / "log.csv")
    assert measure_cameras(read_log(tmp_path / "log.csv"))["top"].ages_ms == pytest.approx(20, abs=0.01)


def at_rate(rate_hz, seconds, unit=1):
    time_s = np.arange(seconds * rate_hz) / rate_hz
    return table(unit * time_s, motion(time_s), motion(time_s - 0.12))


def test_each_file_has_its_own_rate_and_unit(tmp_path):
    for name, frame in {"a": at_rate(30, 8), "b": at_rate(50, 8), "c": at_rate(30, 8, unit=1000)}.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    log = read_log(tmp_path)
    assert log.episode_dt_s == pytest.approx([1 / 30, 1 / 50, 1 / 30])
    assert [(part.dt_s, list(part.starts)) for part in log.by_rate()] == [(1 / 30, [0, 240]), (1 / 50, [0])]
    assert measure_lag(log).lag_ms == pytest.approx(120, abs=1)


def test_uneven_episodes_share_a_rate():
    steps_s = np.random.default_rng(0).uniform(0.02, 0.047, 120)
    assert len(read_log(table(np.cumsum(steps_s), episode=np.arange(120) // 15)).by_rate()) == 1


COMMAND_S, STATE_S = np.arange(800) / 100, 0.003 + np.arange(500) / 62.5
COMMANDS, STATES = motion(COMMAND_S), motion(STATE_S - 0.14)


def two_parquets(folder):
    for name, time_s, values in (("action", COMMAND_S, COMMANDS), ("observation.state", STATE_S, STATES)):
        cells = [[{"name": name, "value": v} for name, v in zip(JOINTS, row, strict=True)] for row in values]
        shuffled = [row[i % 3 :] + row[: i % 3] for i, row in enumerate(cells)]
        pd.DataFrame({"timestamp": time_s, name: shuffled}).to_parquet(folder / f"{name}.parquet")
    return folder


def two_csvs(folder):
    pd.DataFrame(COMMANDS, columns=JOINTS).assign(time=COMMAND_S).to_csv(folder / "commands.csv", index=False)
    pd.DataFrame(STATES, columns=JOINTS).assign(t_ms=1000 * STATE_S).to_csv(folder / "joint_states.csv", index=False)
    return folder


def one_npz(folder):
    np.savez(folder / "log.npz", action=COMMANDS, action_time=COMMAND_S, state=STATES, state_time=STATE_S)
    return folder / "log.npz"


def mixed_lines(folder):
    records = [{"t": t, "action": row} for t, row in zip(COMMAND_S, COMMANDS.tolist(), strict=True)]
    records += [{"t": t, "state": row} for t, row in zip(STATE_S, STATES.tolist(), strict=True)]
    (folder / "log.jsonl").write_text("\n".join(map(json.dumps, sorted(records, key=lambda record: record["t"]))))
    return folder / "log.jsonl"


@pytest.mark.parametrize("write", [two_parquets, two_csvs, one_npz, mixed_lines])
def test_commands_and_states_at_their_own_rates(tmp_path, write):
    log = read_log(write(tmp_path), needs=("action",))
    assert (log.dt_s, log.measured.dt_s) == pytest.approx((0.01, 0.016))
    assert stacked(log, "action") == pytest.approx(COMMANDS)
    assert stacked(log.measured, "state") == pytest.approx(STATES)
    assert stacked(log, "state")[1:-1] == pytest.approx(motion(COMMAND_S - 0.14)[1:-1], abs=1e-3)
    assert measure_lag(log).lag_ms == pytest.approx(140, abs=0.5)


def test_states_on_another_clock_are_refused():
    arrays = {"action": COMMANDS, "action_time": COMMAND_S, "state": STATES, "state_time": 1.8e9 + STATE_S}
    with pytest.raises(DelaybenchError, match="do not overlap in time"):
        read_log(arrays)
