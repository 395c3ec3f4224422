"""A quick sample of what benchmarks/score_accuracy.py measures."""

import json
import tracemalloc
from collections import Counter

import numpy as np
from diagnosis.planted import chunks, planned, table

from benchmarks.closed_loop_logs import make_log
from benchmarks.score_accuracy import judge
from delaybench import score
from delaybench.analysis.discontinuity import seam_measures
from delaybench.analysis.smoothness import rms_jerk, sparc


def test_generated_logs_are_read_rightly():
    count = sum((judge(make_log(seed, seconds=15)) for seed in range(36)), Counter())
    assert count["right"] >= 0.85 * count["faulty"]
    assert count["false"] <= 0.15 * count["logs"]


def test_a_damaged_log_still_gives_a_result():
    for seed in range(40):
        rng, frame = np.random.default_rng(seed), table(planned(chunks([30] * 9), -(seed % 3), 0.01 * (seed % 4)))
        columns = {name: frame[name].to_numpy() for name in frame} | {"episode": np.arange(270) // 90}
        kept = rng.random(len(columns["timestamp"])) < rng.choice([0.5, 0.9, 1])
        columns = {name: values[kept] for name, values in columns.items()}
        columns["action.j0"][rng.random(kept.sum()) < rng.choice([0, 0.1, 0.6])] = np.nan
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
    speed = 1 + rng.random(8000)
    assert np.isclose(sparc(np.tile(speed, 3), dt_s), sparc(speed, dt_s))


def test_a_long_log_takes_little_more_memory_than_its_numbers():
    commands = planned(chunks([30] * 3000), shift=-3, joints=12)
    frame = table(commands, states=commands)
    score(frame[:300])  # for its imports
    tracemalloc.start()
    try:
        assert "step_back" in score(frame).causes
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2.5 * 8 * frame.size
