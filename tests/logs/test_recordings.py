"""Other people's recordings, against the facts that their sources give. Each has a twin on generated data."""

import numpy as np
import pandas as pd
import pytest
from identification.recordings import REAL, needs_real
from logs.made import stacked

from delaybench.analysis.logs.log import LogOptions
from delaybench.analysis.logs.reader import read_log

pytestmark = needs_real


@pytest.mark.parametrize(("name", "pauses"), [("inference_actions.csv", 34), ("inference_actions_25.csv", 0)])
def test_realman(name, pauses):
    log, table = read_log(REAL / "realman-pi0" / name), pd.read_csv(REAL / "realman-pi0" / name)
    assert (len(log.joints("action")), len(log.starts)) == (12, 1)
    assert stacked(log, "action") == pytest.approx(table.drop(columns="timestamp").to_numpy())
    assert (np.diff(log.columns["timestamp"]) > 7).sum() == pauses


def test_piper():
    log = read_log(REAL / "piper-act-chunks/action_chunks.npz", LogOptions(fps=30))
    assert [name for name, role in log.roles.items() if role != "joint"] == ["joint_6", "joint_13"]


def test_pusht():
    log = read_log(REAL / "pusht/pusht_state.npz", LogOptions(fps=10))
    assert (len(log), len(log.starts), len(log.joints("action")), len(log.joints("state"))) == (25_650, 206, 2, 2)


def test_so101_and_koch():
    assert read_log(REAL / "so101-scripted").roles["Jaw"] == "gripper"
    assert list(read_log(REAL / "koch-screwdriver-v21").roles.values()) == [*["joint"] * 5, "velocity"]
