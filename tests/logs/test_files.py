"""Files as people really save them."""

import numpy as np
import pandas as pd
import pytest

from delaybench.analysis.logs import file
from delaybench.analysis.logs.columns import parse_mapping
from delaybench.analysis.logs.log import LogOptions
from delaybench.analysis.logs.reader import read_log
from delaybench.errors import DelaybenchError

TIME_S = np.arange(60) / 50
TABLE = pd.DataFrame(
    {"timestamp": TIME_S, "action.a": np.sin(TIME_S - 0.5), "state.a": np.cos(TIME_S), "chunk": np.arange(60) // 20}
)
CSV = TABLE.to_csv(index=False)
HEADER, *ROWS = CSV.splitlines()


def read(folder, content, **options):
    path = folder / "log.csv"
    content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_log(path, LogOptions(**options), needs=("action",))


def assert_same(log):
    columns = {name.lower(): values for name, values in log.columns.items()}
    for name in ("action.a", "state.a", "chunk"):
        assert columns[name].tolist() == TABLE[name].tolist()
    assert columns["timestamp"] - columns["timestamp"][0] == pytest.approx(TIME_S, abs=1e-6)
    assert (log.dt_s, list(log.starts)) == (pytest.approx(0.02), [0])


def stamped(name, times):
    return TABLE.assign(timestamp=times).rename(columns={"timestamp": name})


DATES = pd.Timestamp("2026-05-01 23:59:59.5") + pd.to_timedelta(20 * np.arange(60), "ms")
SAME = {
    "as written": CSV,
    "byte-order mark and CRLF": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old Mac line ends": CSV.replace("\n", "\r"),
    "tabs": CSV.replace(",", "\t"),
    "semicolons and decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "quoted, with spaces": "\n".join(", ".join(f'"{c}"' for c in line.split(",")) for line in CSV.splitlines()),
    "title": "Run 7, exported, by, the, lab, today\n\n" + CSV,
    "numpy's header": "# " + CSV,
    "upper case": "\n".join([HEADER.upper(), *ROWS]),
    "empty rows": "\n".join([HEADER, *ROWS[:9], "", "  ", ",,,", *ROWS[9:], ",,,", ""]),
    "typographic minus": CSV.replace(",-", ",−"),
    "index and other columns": TABLE.assign(note="a, b").iloc[:, ::-1].to_csv(),
    "underscores": CSV.replace("n.a", "n_a").replace("e.a", "e_a"),
    "LeRobot's names": CSV.replace("action.a", "action.a.pos").replace("state.a", "observation.state.a.pos"),
    "milliseconds": stamped("time", 1000 * TIME_S),
    "microseconds": stamped("t", 1e6 * TIME_S),
    "epoch nanoseconds": stamped("timestamp", 1_769_159_056 * 10**9 + 20_000_000 * np.arange(60)),
    "unit in the name": stamped("Time (ms)", 1000 * TIME_S),
    "dates": stamped("timestamp", DATES),
    "shuffled": TABLE.sample(frac=1, random_state=0),
    "reversed": TABLE[::-1],
    "halves swapped": pd.concat([TABLE[30:], TABLE[:30]]),
    "rows repeated": pd.concat([TABLE[:40], TABLE[25:]]),
    "every row twice": TABLE.loc[TABLE.index.repeat(2)],
    "last line truncated": CSV + "1.2,0.6",
}


@pytest.mark.parametrize("form", SAME)
def test_reads_the_same_log(tmp_path, form):
    assert_same(read(tmp_path, SAME[form]))


REFUSED = {
    "empty": ("", "the file is empty"),
    "header only": (HEADER + "\n", "holds 0 rows"),
    "no header": ("\n".join(ROWS), "has no action"),
    "UTF-16": (CSV.encode("utf-16"), "CSV UTF-8"),
    "a word in a cell": (CSV.replace(ROWS[4], "0.08,about 3,1,0"), "'action.a', row 5 below the header: 'about 3'"),
    "a field missing": (CSV.replace(ROWS[4], "0.08,1,0"), "row 5 below the header has 3 fields"),
    "thousands or decimals": ("timestamp;action.a\n0.0;2,048\n0.1;998\n", "'2,048' is not a plain number"),
    "one name twice": (CSV.replace("state.a", "Action.A"), "are both action"),
    "no clock": (TABLE.drop(columns="timestamp"), "Pass --fps"),
    "a clock too coarse": (stamped("timestamp", TIME_S.round(1)), "have the same timestamp"),
    "seconds, milliseconds or rows": (stamped("timestamp", np.arange(60)), "--time-unit"),
    "day and month unclear": (stamped("timestamp", DATES.strftime("%d/%m/%Y %H:%M:%S.%f")), "ISO 8601"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_refuses_by_name(tmp_path, form):
    content, message = REFUSED[form]
    with pytest.raises(DelaybenchError, match=r"log\.csv") as error:
        read(tmp_path, content)
    assert message in str(error.value)


def test_options_stand_in_for_a_clock(tmp_path):
    assert_same(read(tmp_path, TABLE.drop(columns="timestamp"), fps=50))
    assert_same(read(tmp_path, stamped("timestamp", np.arange(60)), fps=50))
    assert_same(read(tmp_path, stamped("timestamp", TIME_S.round()), fps=50, time_unit="ignore"))
    assert read(tmp_path, stamped("timestamp", np.arange(60)), time_unit="ms").dt_s == pytest.approx(0.001)


def test_options_map_other_names(tmp_path):
    table = TABLE.set_axis(["clock", "a_cmd", "Q", "plan"], axis=1)
    mapping = parse_mapping(["timestamp=clock", "action.*=*_cmd", "state.a=q", "chunk=plan"])
    assert_same(read(tmp_path, table, columns=mapping))
    with pytest.raises(DelaybenchError, match="Did you mean 'clock'"):
        read(tmp_path, table, columns=mapping | {"timestamp": "clok"})
    for option in ("actoin.*=cmd_*", "timestamp", "action.*=cmd"):
        with pytest.raises(DelaybenchError, match="--column"):
            parse_mapping([option])


def test_a_clock_that_restarts_begins_an_episode(tmp_path):
    log = read(tmp_path, pd.concat([TABLE, TABLE.assign(**{"action.a": 5 + TIME_S})]))
    assert list(log.starts) == [0, 60]
    assert log.columns["action.a"][60:] == pytest.approx(5 + TIME_S)


def test_episodes_may_be_named_and_interleaved(tmp_path):
    table = pd.concat([TABLE.assign(episode="pick"), TABLE.assign(episode="place", chunk=7)]).sort_values("timestamp")
    log = read(tmp_path, table)
    assert sorted(log.columns["chunk"][span][-1] for span in log.spans()) == [2, 7]


def test_missing_values_stay_missing(tmp_path):
    rows = [*ROWS[:3], "0.06,,inf,0", "n/a,1,1,0", *ROWS[5:]]
    log = read(tmp_path, "\n".join([HEADER, *rows]))
    assert np.flatnonzero(np.isnan(log.columns["action.a"] + log.columns["state.a"])).tolist() == [3]
    assert log.columns["timestamp"] == pytest.approx(TIME_S)


def test_refuses_past_the_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(file, "MAX_VALUES", 100)
    with pytest.raises(DelaybenchError, match="over the limit"):
        read(tmp_path, CSV)
