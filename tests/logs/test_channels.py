"""Which channels are joints, and angles that wrap."""

import numpy as np
import pandas as pd
import pytest
from logs.made import ACTION, JOINTS, STATE, TIME_S, assert_whole, motion, stacked, table

from delaybench import rig
from delaybench.analysis.identification.mechanical import measure_lag
from delaybench.analysis.logs.reader import read_log
from delaybench.analysis.logs.roles import is_arm_joint, role_by_name
from delaybench.errors import DelaybenchError

NAMES = {
    "joint": "j0 Rotation Wrist_Pitch joint_3_right_forearm_roll panda_joint7 left_hand_x shoulder_lift wrist_3_joint",
    "gripper": "hand Jaw left_gripper leftGripper right_hand left_carriage_joint gripper_pos finger_joint",
    "finger": "hand_thumb hand_index R_pinky_proximal_joint rh_FFJ3 left_hand_joint_2 panda_finger_joint1",
    "counter": "idx index step chunk_id timestamp",
    "velocity": "elbow_vel screwdriver.vel gripper_velocity qvel_0 dq3",
    "effort": "lift.eff joint_0.ext_eff tau_2 elbow.current",
}


@pytest.mark.parametrize("role", NAMES)
def test_by_name(role):
    assert {name: role_by_name(name) for name in NAMES[role].split()} == dict.fromkeys(NAMES[role].split(), role)


def test_the_benchmarks_own_joints():
    assert [is_arm_joint(name) for name in rig.JOINTS] == 2 * [*[True] * 6, False]


MOVES = {
    "gripper": 100.0 * (np.sin(3 * TIME_S) > 0),
    "counter": np.arange(120.0) % 25,
    "velocity": np.gradient(ACTION[:, 1], TIME_S),
}


@pytest.mark.parametrize("role", MOVES)
def test_by_motion(role):
    log = read_log(table(**{"action.aux": MOVES[role]}))
    assert (log.roles["aux"], list(log.joints("action"))) == (role, JOINTS)
    assert log.notes == [f"aux moves like a {role}, and was taken for one."]
    assert list(log.counters) == ["action.aux"] * (role == "counter")


@pytest.mark.parametrize(
    "values",
    [
        np.where(TIME_S > 2, 0.7, 0.2),  # idle, but for one jump
        np.round(2000 + 40 * np.sin(TIME_S)),  # an encoder's steps
        np.zeros(120),
        np.cos(TIME_S),  # with its neighbour, a circle
    ],
)
def test_joints_that_look_like_something_else(values):
    log = read_log(table(**{"action.sine": np.sin(TIME_S), "action.aux": values}))
    assert set(log.roles.values()) == {"joint"}


@pytest.mark.parametrize("seed", range(20))
def test_no_smooth_or_jerky_arm_loses_a_joint(seed):
    rng = np.random.default_rng(seed)
    time_s = np.arange(600) / 30
    commands = motion(time_s * rng.uniform(0.3, 3) - 0.1 * (time_s // 1), 7) * rng.choice([1, 57.3])
    assert len(read_log({"timestamp": time_s, "action": commands - commands.min(axis=0)}).joints("action")) == 7


def test_the_last_channel_of_each_unnamed_arm_may_be_a_gripper():
    time_s = np.arange(600) / 30
    commands = motion(time_s, 14)
    commands[:, 6] = commands[:, 0] = 0.05 / (1 + np.exp(-20 * (np.sin(time_s) - 0.6)))
    commands[:, 13] = np.random.default_rng(0).normal(0, 1e-4, 600)
    log = read_log({"timestamp": time_s, "action": commands})
    assert [name for name, role in log.roles.items() if role != "joint"] == ["joint_6", "joint_13"]


def test_the_lag_is_the_arms_unless_there_is_only_a_hand():
    time_s = np.arange(600) / 30
    names = ["elbow", "hand_thumb", "hand_index", "hand_ring"]
    states = np.c_[motion(time_s - 0.133, 4)[:, :1], motion(time_s - 0.326, 4)[:, 1:]]
    frame = table(time_s, motion(time_s, 4), states, names)
    assert measure_lag(read_log(frame)).lag_ms == pytest.approx(133, abs=1)
    assert measure_lag(read_log(frame.drop(columns=["action.elbow", "state.elbow"]))).lag_ms == pytest.approx(
        326, abs=1
    )


def test_other_whole_numbers_are_kept_as_counters(tmp_path):
    others = {"qsize": 40 - np.arange(120) % 20, "load": TIME_S, "seed": 7, "stale": TIME_S > 3, "note": "a"}
    table(**others).to_csv(tmp_path / "log.csv", index=False)
    counters = read_log(tmp_path / "log.csv").counters
    assert {name: values.tolist() for name, values in counters.items()} == {
        n: list(others[n]) for n in ("qsize", "stale")
    }


def test_columns_named_only_after_joints_are_commands():
    names = ["joint_0_right_waist", "Elbow", "q2"]
    log = read_log(pd.DataFrame(ACTION, columns=names).assign(timestamp=TIME_S, loop_ms=TIME_S))
    assert_whole(log, states=False)
    assert "read as commands" in log.notes[0]
    with pytest.raises(DelaybenchError, match="has no action"):
        read_log({"timestamp": TIME_S, "measured_elbow": STATE[:, 0]}, needs=("action",))


@pytest.mark.parametrize(("turn", "low"), [(2 * np.pi, -np.pi), (2 * np.pi, 0), (360, -180), (4096, 0)])
def test_a_wrapping_angle_is_unwrapped(turn, low):
    scale = turn / (2 * np.pi)
    action, state = (low + scale * (values - ACTION[0] + 0.01) for values in (ACTION, STATE))
    log = read_log(table(TIME_S, (action - low) % turn + low, (state - low) % turn + low))
    assert stacked(log, "action") == pytest.approx(action)
    assert stacked(log, "state") == pytest.approx(state)


def test_a_joint_that_really_went_the_long_way_is_left():
    action = np.angle(np.exp(1j * (-3.05 - TIME_S / 10)))
    state = np.interp(TIME_S, [1, 2], [-3.1, 3.1])
    log = read_log(table(**{"action.roll": action, "state.roll": state}))
    assert log.columns["action.roll"].tolist() == action.tolist()


@pytest.mark.parametrize("resting", [-np.arange(120) % 3 - 2.0, np.ones(120)])
def test_a_jump_of_nearly_a_turn_from_rest_is_no_wrap(resting):
    action = resting + 354 * (TIME_S > 2)
    assert read_log(table(**{"action.roll": action})).columns["action.roll"].tolist() == action.tolist()


def test_numbered_commands_and_their_states_are_found():
    own = {"time": TIME_S, "cmd_1": ACTION[:, 0], "pos_1": STATE[:, 0], "cmd_2": ACTION[:, 1], "pos_2": STATE[:, 1]}
    log = read_log(pd.DataFrame(own))
    assert log.columns["action.2"] == pytest.approx(ACTION[:, 1])
    assert log.columns["state.2"] == pytest.approx(STATE[:, 1])


def test_measured_columns_beside_unmarked_ones_are_not_taken_for_commands():
    with pytest.raises(DelaybenchError, match="--column"):
        read_log(pd.DataFrame({"t": TIME_S, "j1": ACTION[:, 0], "j1_meas": STATE[:, 0]}), needs=["action"])
