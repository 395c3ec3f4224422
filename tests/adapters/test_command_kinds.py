"""What each channel of a command is, and which of those a LeRobot robot takes. It needs no LeRobot."""

import pytest

from delaybench import DelaybenchError
from delaybench.adapters.lerobot.actions import actions_of, require_taken
from delaybench.control.channels import Layout
from delaybench.control.commands import command_channels


@pytest.mark.parametrize(
    ("actions", "joints", "grippers", "expected"),
    [
        (None, ["a", "gripper"], None, "pG"),
        (None, ["a", "gripper"], ["a"], "Gp"),
        ("velocities", "abc", ["b"], "vGv"),
        ("velocities", ["a", "gripper"], None, "vv"),
        ("unused:2, positions:1, velocities:1, gripper", "abc", [], "pvG"),
        ("libero", "abcdefg", None, "ddddddG"),
        ("umi", "abcdefg", None, "ppppppG"),
    ],
)
def test_each_channel_has_a_kind_and_may_be_a_gripper(actions, joints, grippers, expected):
    channels = command_channels(actions, Layout(joints=joints, grippers=grippers))
    assert "".join("G" if channel.gripper else channel.kind[0] for channel in channels) == expected


def settled(keys, given, mode="position"):
    states = ["a.pos", "b.pos", "x"]
    actions, places = actions_of(keys, states, given, mode)
    require_taken(keys, states, command_channels(actions, Layout(joints=keys)), mode)
    return actions, places


def test_actions_are_found_in_the_state_by_name_and_the_rest_are_declared():
    assert settled(["b.pos", "a.pos"], None) == (None, [1, 0])
    assert settled(["b.pos", "x.vel"], None) == ("positions:1 state=1, velocities:1", [0, 1, 2])
    assert settled(["a.pos"], "offsets") == ("offsets", [0])
    assert settled(["a.pos"], "deltas", "delta") == ("deltas", [0])
    assert settled(["thrust"], "velocities:1") == ("velocities:1", [0, 1, 2])


@pytest.mark.parametrize(
    ("keys", "given", "mode", "message"),
    [
        ([], None, "position", "no action that ends in"),
        (["c.pos"], None, "position", "state has no 'c.pos'"),
        (["a.pos"], None, "delta", "control mode is 'delta'"),
        (["a.pos"], "positions", "delta", "takes deltas"),
        (["a.pos", "b.pos"], "deltas:1, gripper", "position", "'a.pos' takes positions, and would be sent deltas"),
        (["a.pos", "c.pos"], "positions:1, velocities:1", "position", "'c.pos' takes positions"),
        (["x"], "deltas", "eef_pose", "'x' takes positions"),
        (["x.vel"], "deltas:1", "position", "'x.vel' takes velocities"),
        (["a.pos"], "droid", "position", "8 numbers, but the robot takes 1"),
    ],
)
def test_a_key_is_sent_only_what_it_takes(keys, given, mode, message):
    with pytest.raises(DelaybenchError, match=message):
        settled(keys, given, mode)
