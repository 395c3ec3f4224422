"""A small log whose every value is known, and the check that a reader gave it back."""

import numpy as np
import pandas as pd
import pytest

TIME_S = np.arange(120) / 30
JOINTS = ["pan", "lift", "tilt"]


def motion(time_s, joints=3):
    """(rows, joints) of slow waves."""
    time_s, joint = np.asarray(time_s)[:, None], np.arange(joints)
    return np.sin((1.1 + 0.37 * joint) * time_s + joint) / 2 + np.sin((2.9 + 0.53 * joint) * time_s) / 5


ACTION, STATE = motion(TIME_S), motion(TIME_S - 0.1)


def table(time_s=TIME_S, action=ACTION, state=STATE, names=JOINTS, **others):
    columns = {"timestamp": time_s} | {f"action.{name}": action[:, i] for i, name in enumerate(names)}
    if state is not None:
        columns |= {f"state.{name}": state[:, i] for i, name in enumerate(names)}
    return pd.DataFrame(columns | others)


def stacked(log, group):
    return np.column_stack(list(log.group(group).values()))


def assert_whole(log, *, states=True, tolerance=1e-6):
    assert stacked(log, "action") == pytest.approx(ACTION, abs=tolerance)
    if states:
        assert stacked(log, "state") == pytest.approx(STATE, abs=tolerance)
    assert log.columns["timestamp"] - log.columns["timestamp"][0] == pytest.approx(TIME_S, abs=1e-5)
    assert (log.dt_s, list(log.starts)) == (pytest.approx(1 / 30, rel=1e-4), [0])
