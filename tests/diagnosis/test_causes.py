import numpy as np
import pandas as pd
import pytest
from diagnosis.planted import run

from delaybench.analysis.diagnosis.scored import score_log
from delaybench.analysis.logs.log import LogOptions
from delaybench.methods.shifted import Shifted
from delaybench.methods.sync import Sync
from delaybench.rig import DT_S


def table_of(traces):
    """As a user's log: only the documented columns."""
    table = pd.concat(map(pd.DataFrame, traces), ignore_index=True)
    return table.filter(regex=r"^(episode|timestamp|chunk|action\.|state\.)")


def diagnoses(table, folder, **options):
    table.to_parquet(folder / "log.parquet")
    return {found.cause: found.figures for found in score_log(folder / "log.parquet", LogOptions(**options)).diagnoses}


PLANTED = {
    "clean": ({}, []),
    "clean with a prefix": ({"rule": Shifted}, []),
    "synchronous": ({"rule": Sync, "waits": 3}, ["pauses"]),
    "replies too late": ({"latency_ms": 400}, ["pauses"]),
    "one tick back": ({"shift": -1}, ["step_back"]),
    "far back": ({"shift": -8}, ["step_back"]),
    "forward": ({"shift": 3}, ["step_forward"]),
    "chunks apart": ({"offset": 0.01}, ["chunks_disagree"]),
    "chunks that meet at an angle": ({"bend": 0.1}, ["chunks_disagree"]),
    "faint noise": ({"noise": 0.001}, ["noise_inside_chunks"]),
    "loud noise": ({"noise": 0.03}, ["noise_inside_chunks"]),
    "overruns": ({"late_share": 0.1}, ["slow_loop"]),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("case", PLANTED)
def test_names_the_planted_cause_and_no_other(tmp_path, case, seed):
    faults, causes = PLANTED[case]
    assert list(diagnoses(table_of(run(**faults, seed=seed)), tmp_path)) == causes


@pytest.mark.parametrize("shift", [-8, -3, -1, 1, 2, 5])
def test_measures_the_step_in_ticks_in_any_units(tmp_path, shift):
    table = table_of(run(shift=shift))
    table[table.columns[3:]] *= 651.9
    (figures,) = diagnoses(table, tmp_path).values()
    assert figures["ticks"] == pytest.approx(shift, abs=0.3)


def test_two_causes_are_both_named(tmp_path):
    assert set(diagnoses(table_of(run(shift=-4, noise=0.002)), tmp_path)) == {"step_back", "noise_inside_chunks"}
    assert set(diagnoses(table_of(run(shift=-4, offset=0.02)), tmp_path)) == {"step_back", "chunks_disagree"}


def test_one_joint_is_enough(tmp_path):
    for faults, causes in PLANTED.values():
        table = table_of(run(**faults, episodes=6))[["episode", "timestamp", "chunk", "action.left_joint_0"]]
        assert list(diagnoses(table, tmp_path)) == causes, faults


def test_a_loop_that_is_slow_throughout_needs_the_intended_rate(tmp_path):
    table = table_of(run(period_s=1 / 22))
    assert not diagnoses(table, tmp_path)
    assert diagnoses(table, tmp_path, fps=30)["slow_loop"]["rate_hz"] == pytest.approx(22)


def test_a_pause_is_found_however_it_was_logged(tmp_path):
    held = table_of(run(Sync, waits=3))
    blocking = held[held.chunk >= 0]
    repeating = held.assign(chunk=held.chunk.where(held.chunk >= 0).ffill())
    for table in (held, blocking, repeating):
        found = diagnoses(table, tmp_path)
        assert list(found) == ["pauses"]
        assert found["pauses"]["mean_ms"] == pytest.approx(3000 * DT_S, abs=3)


def test_lost_rows_are_neither_jerk_nor_a_slow_loop(tmp_path):
    table = table_of(run())
    assert not diagnoses(table[np.random.default_rng(0).random(len(table)) > 0.05], tmp_path)


def test_a_still_arm_has_no_diagnosis(tmp_path):
    table = table_of(run())
    table[table.columns[3:]] = 0.5
    assert not diagnoses(table, tmp_path)
