"""GR00T's registered embodiments, with their own keys and widths, under the `actions` in the page's table."""

import re

import numpy as np
import pytest

from delaybench import PolicyError, Runtime, content

PAGE = (content.ROOT / "docs/how-to/openpi-groot.md").read_text()
TABLE = {name: eval(actions) for name, actions in re.findall(r"^\| `(\w+)`.*\| `(\{.*\})` \|$", PAGE, re.MULTILINE)}

PLACE, ANGLES = dict.fromkeys("xyz", 1), dict.fromkeys(["roll", "pitch", "yaw"], 1)
TOOL = PLACE | ANGLES | {"gripper": 1}
DROID = {"eef_9d": 9, "gripper_position": 1, "joint_position": 7}
UPPER_BODY = {"left_arm": 7, "right_arm": 7, "left_hand": 7, "right_hand": 7, "waist": 3}
G1 = {"left_leg": 6, "right_leg": 6} | UPPER_BODY
# The widths of the state and of the reply, and the rows of a chunk.
EMBODIMENTS = {
    "oxe_droid_relative_eef_relative_joint": (DROID, DROID, 40),
    "unitree_g1_full_body_with_waist_height_nav_cmd": (
        G1,
        UPPER_BODY | {"base_height_command": 1, "navigate_command": 3},
        50,
    ),
    "unitree_g1_sonic": (
        G1 | {"projected_gravity": 3},
        {"motion_token": 64, "left_hand_joints": 7, "right_hand_joints": 7},
        40,
    ),
    "libero_sim": (TOOL | {"gripper": 2}, TOOL, 16),
    "simpler_env_widowx": (TOOL | {"pad": 1}, TOOL, 8),
    "simpler_env_google": (PLACE | dict.fromkeys(["rx", "ry", "rz", "rw", "gripper"], 1), TOOL, 8),
    "behavior_r1_pro": (
        {"torso": 4, "left_arm": 7, "right_arm": 7},
        {"base": 3, "torso": 4, "left_arm": 7, "left_gripper": 1, "right_arm": 7, "right_gripper": 1},
        32,
    ),
}
RATES = {"navigate_command", "base", *PLACE, *ANGLES}  # the keys under which the robot takes velocities or deltas


def filled(widths, value, rows=1):
    return {key: np.full((1, rows, width), value, np.float32) for key, width in widths.items()}


def test_the_table_has_each_embodiment():
    assert TABLE.keys() == EMBODIMENTS.keys()


@pytest.mark.parametrize("name", EMBODIMENTS)
def test_each_key_gets_what_the_policy_asks_for_and_a_stop_zeroes_the_rates_and_holds_the_rest(name):
    state_widths, reply_widths, rows = EMBODIMENTS[name]
    state, reply = filled(state_widths, 0.4), filled(reply_widths, 0.5, rows)
    with Runtime(lambda _: (reply, {}), 15, actions=TABLE[name], latency_ms=100) as runtime:
        sent = []
        for tick in range(80):
            if tick == 60:
                runtime.stop()
            sent.append(runtime.step(None, state))
            state |= {key: sent[-1][key] for key in state.keys() & sent[-1].keys() - RATES - {"gripper"}}
    assert sent[0].keys() == reply.keys() - {"eef_9d"}
    for key, first in sent[0].items():
        assert (first.shape, first.dtype) == ((1, 1, reply_widths[key]), np.float32)
        assert first.any() == sent[-1][key].any() == (key not in RATES)
        np.testing.assert_allclose([sent[59][key], sent[-1][key] + 0.5 * (key in RATES)], 0.5, atol=0.01)


@pytest.mark.parametrize("name", list(EMBODIMENTS)[1:])
def test_without_its_actions_it_is_refused_before_any_command(name):
    state_widths, reply_widths, rows = EMBODIMENTS[name]
    with (
        Runtime(lambda _: (filled(reply_widths, 0.1, rows), {}), 15) as runtime,
        pytest.raises(PolicyError, match=r"the policy commands|'gripper' has shape"),
    ):
        runtime.step(None, filled(state_widths, 0.1))


def test_a_simulators_prefixes_are_answered_under_the_keys_of_the_actions():
    state = {f"state.{key}": [0.3] * width for key, width in EMBODIMENTS["libero_sim"][0].items()}
    reply = {f"action.{key}": value for key, value in filled(TOOL, 0.5, 16).items()}
    actions = {f"action.{key}": text for key, text in TABLE["libero_sim"].items()}
    with Runtime(lambda _: (reply, {}), 20, actions=actions, lockstep=True) as runtime:
        assert {key: part.shape for key, part in runtime.step(None, state).items()} == dict.fromkeys(reply, (1,))


def test_an_earlier_state_is_shown_to_the_policy_in_the_observations_own_form():
    def policy(observation):
        shown.append({key: part.shape for key, part in observation["state"].items()})
        return filled({"arm": 5, "gripper": 1}, 0.5, 16)

    state, shown = filled({"state.arm": 5, "state.legs": 6, "state.gripper": 1}, 0.5), []
    actions = {"arm": "positions", "gripper": "gripper"}
    with Runtime(policy, 30, actions=actions, state_key="state", latency_ms=100) as runtime:
        for _ in range(30):
            runtime.step({"state": state}, state, age_s=0.2)
    assert shown[-1] == shown[0]


@pytest.mark.parametrize("options", [{"relative": ["arm"]}, {"actions": {"arm": "offsets"}}])
def test_adding_the_state_to_a_reply_that_has_it_already_is_warned_of_and_refused(options, caplog):
    with (
        Runtime(lambda _: (filled({"arm": 5}, 1, 16), {}), 30, latency_ms=0, **options) as runtime,
        pytest.raises(PolicyError, match="is at 1, and the chunk starts at 2"),
    ):
        runtime.step(None, filled({"arm": 5}, 1))
    assert "twice its pose" in caplog.text
