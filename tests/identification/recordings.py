"""Recordings whose delays are known exactly, because the state is a formula of time."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from delaybench.analysis.identification.mechanical import measure_lag
from delaybench.analysis.logs.log import LogOptions
from delaybench.analysis.logs.reader import read_log

REAL = Path(__file__).parents[3] / "shared" / "recordings"
needs_real = pytest.mark.skipif(not REAL.is_dir(), reason="the real recordings are absent")


def waves(time_s, seed=0, lowpass_s=0.0):
    """A sum of sines; with `lowpass_s`, a first-order lag's steady response to it."""
    rng = np.random.default_rng(seed)
    omega, phase = 2 * np.pi * np.array([0.11, 0.29, 0.53, 1.07]) * rng.uniform(0.8, 1.2, 4), rng.uniform(0, 7, 4)
    response = np.array([0.5, 0.3, 0.15, 0.05]) / (1 + 1j * omega * lowpass_s)
    return (response * np.exp(1j * (omega * np.asarray(time_s)[:, None] + phase))).imag.sum(axis=1)


def recording(lag_s=0.1, *, seconds=20, fps=30, joints=("a", "b"), noise=1e-3, lowpass_s=0.0, seed=0, time_s=None):
    time_s = np.arange(round(seconds * fps)) / fps if time_s is None else time_s
    rng, columns = np.random.default_rng(seed), {"timestamp": time_s}
    for i, name in enumerate(joints):
        columns[f"action.{name}"] = waves(time_s, 10 * seed + i)
        state = waves(time_s - lag_s, 10 * seed + i, lowpass_s)
        columns[f"state.{name}"] = state + rng.normal(0, noise, len(time_s))
    return pd.DataFrame(columns)


def as_log(table, folder, **options):
    table.to_parquet(folder / "log.parquet", index=False)
    return read_log(folder / "log.parquet", LogOptions(**options))


def lag_of(table, folder, **options):
    return measure_lag(as_log(table, folder, **options))
