"""A quick sample of what benchmarks/score_accuracy.py measures."""

import json
import tracemalloc

import numpy as np
import pytest

from benchmarks.synthetic_logs import make_log
from delaybench import score
from delaybench.analysis.diagnosis import events, track
from delaybench.analysis.discontinuity import seam_measures
from delaybench.analysis.smoothness import rms_jerk, sparc


def test_generated_logs_are_read_rightly():
    named, true, hit = [], [], []
    for log in map(make_log, range(80)):
        scored = score(log.table)
        near = np.abs(np.array(scored["boundary_rows"])[:, None] - log.boundaries) <= log.habits.rows_per_tick
        assert bool(scored.causes) == bool(log.causes), log.habits
        named.append(log.causes <= set(scored.causes))
        true += near.any(axis=1).tolist()
        hit += near.any(axis=0).tolist() * log.shows_boundaries
    assert min(np.mean(named), np.mean(true), np.mean(hit)) >= 0.9


def test_a_damaged_log_still_gives_a_result():
    for seed in range(40):
        rng, columns = np.random.default_rng(seed), make_log(seed, chunks=3, episodes=3).table
        kept = rng.random(len(columns["timestamp"])) < rng.choice([0.5, 0.9, 1])
        columns = {name: values[kept] for name, values in columns.items()}
        columns["action.joint_0"][rng.random(kept.sum()) < rng.choice([0, 0.1, 0.6])] = np.nan
        if seed % 2:
            columns["chunk"] = np.where(
                rng.random(kept.sum()) < rng.random(), -1, np.arange(kept.sum()) // (seed // 2 + 1)
            )
        scored = score(columns)
        assert json.loads(json.dumps(scored.as_json(), allow_nan=False))["verdict"].endswith(".")


def test_long_episodes_score_as_the_definitions_say():
    rng, dt_s = np.random.default_rng(0), 1 / 30
    positions = rng.normal(size=(20_000, 2))
    third = np.linalg.norm(np.diff(positions, 3, axis=0), axis=1)
    assert np.isclose(rms_jerk(positions, dt_s), np.sqrt(np.mean(third**2)) / dt_s**3)
    assert np.allclose(seam_measures(positions, dt_s)["position_jump"], third[1:-1] / 2)
    for hz in (0.2, 9.9):
        speed = 1 + np.sin(2 * np.pi * hz * dt_s * np.arange(20_000)) + rng.random(20_000)
        magnitude = np.abs(np.fft.rfft(speed, 2**19))[np.fft.rfftfreq(2**19, dt_s) <= 10] / speed.sum()
        change = np.diff(magnitude[: np.flatnonzero(magnitude >= 0.05)[-1] + 1])
        assert np.isclose(sparc(speed, dt_s), -np.hypot(1 / len(change), change).sum())


@pytest.mark.parametrize("seed", range(200, 216))
def test_working_in_blocks_changes_nothing(monkeypatch, seed):
    table = make_log(seed).table
    whole = score(table).motion
    monkeypatch.setattr(track, "_BLOCK", 97)
    monkeypatch.setattr(events, "_SPIKES_AT_ONCE", 3)
    parted = score(table).motion
    for name in ("size", "contrast", "clear"):
        np.testing.assert_allclose(getattr(parted.jumps, name), getattr(whole.jumps, name), rtol=1e-9, err_msg=name)
    np.testing.assert_equal(vars(parted.spikes), vars(whole.spikes))
    assert np.array_equal(whole.track.sizes, parted.track.sizes)


def test_a_long_log_takes_little_more_memory_than_its_numbers():
    habits = {"joints": 12, "states": True, "episodes": 1, "rows_per_tick": 1, "rate_hz": 30, "chunk_ticks": 30}
    table = make_log(0, ["step_back"], chunks=3000, motion="wandering", **habits).table
    score(make_log(0).table)  # for its imports
    tracemalloc.start()
    try:
        assert "step_back" in score(table).causes
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2.5 * sum(8 * len(column) for column in table.values())
