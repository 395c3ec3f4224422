"""States and chunks that are dictionaries, against the same run with plain arrays."""

import json
import subprocess
import sys

import numpy as np
import pytest

from delaybench import DelaybenchError, PolicyError, Runtime, content

STATE = {"arm": np.zeros((1, 1, 3)), "hand": np.zeros((1, 1, 2))}


def wave(tick, joints):
    return np.sin((tick + np.arange(20))[:, None] / (9 + np.arange(joints))) + 0.02 * np.cos(tick)


class Client:
    """Answers as GR00T's does, with its keys in another order than the state's."""

    def __init__(self, widths, shaped=lambda part: part[None], prefix=""):
        self.widths, self.shaped, self.prefix = widths, shaped, prefix

    def get_action(self, tick):
        parts = np.split(wave(tick, sum(self.widths)), np.cumsum(self.widths)[:-1], axis=1)
        return {f"{self.prefix}g{i}": self.shaped(part) for i, part in reversed(list(enumerate(parts)))}, {"ms": 1}


def plain_run(joints, **options):
    commands = [np.zeros(joints)]
    with Runtime(lambda tick: wave(tick, joints), 30, latency_ms=100, **options) as runtime:
        commands += (runtime.step(tick, commands[-1]) for tick in range(60))
    return commands[1:]


@pytest.mark.parametrize("seed", range(8))
def test_any_grouping_gives_the_commands_of_plain_arrays(seed):
    rng = np.random.default_rng(seed)
    widths, lead = rng.integers(1, 5, rng.integers(1, 5)), [(), (1,), (1, 1), (1, 3)][seed % 4]
    old = seed >= 4  # N1.5's keys, and no batch
    client = Client(widths, np.squeeze, "action.") if old else Client(widths)
    state = {f"{'state.' * old}g{i}": np.zeros((*lead, width)) for i, width in enumerate(widths)}
    with Runtime(client, 30, latency_ms=100) as runtime:
        for tick, expected in enumerate(plain_run(widths.sum())):
            command = runtime.step(tick, state)
            assert {key: part.shape for key, part in command.items()} == {
                key: (*[1] * len(lead), part.shape[-1]) for key, part in state.items()
            }
            np.testing.assert_array_equal(np.concatenate(list(command.values()), axis=None), expected)
            if lead == (1, 3):  # only the last of a history is the present
                command = {key: np.concatenate([part + 7, part - 7, part], axis=1) for key, part in command.items()}
            state = command


def test_numbers_and_float32_are_answered_in_kind_also_by_a_policy_that_gives_one_array():
    with Runtime(lambda tick: wave(tick, 3), 30, latency_ms=0, method="naive") as runtime:
        command = runtime.step(0, {"pan.pos": 0, "arm": np.zeros(2, np.float32)})
        command = runtime.step(1, command)
    assert (type(command["pan.pos"]), command["arm"].dtype) == (float, np.float32)
    np.testing.assert_allclose([command["pan.pos"], *command["arm"]], wave(0, 3)[0], atol=0.2)


def test_keys_name_the_joints_and_stand_for_their_channels(tmp_path):
    state, log = {"g0": np.zeros(3), "g1": np.zeros(2), "g2": np.zeros(1)}, tmp_path / "log.jsonl"
    with Runtime(Client([3, 2, 1]), 30, latency_ms=100, grippers="g1", relative=["g2"], log=log) as runtime:
        for tick, expected in enumerate(plain_run(6, grippers=[3, 4], relative=[5])):
            state = runtime.step(tick, state)
            np.testing.assert_array_equal(np.hstack(list(state.values())), expected)
    header = json.loads(log.read_text().splitlines()[0])
    assert (header["joints"], header["grippers"]) == (["g0_0", "g0_1", "g0_2", "g1_0", "g1_1", "g2"], [3, 4])


@pytest.mark.parametrize(
    ("state", "reply", "message"),
    [
        (STATE, {"arm": np.ones((1, 9, 3))}, "commands 'arm', and not 'arm', 'hand'"),
        (STATE, {"arm": np.ones((9, 3)), "hand": np.ones((9, 2)), "base": np.ones(9)}, "Give actions as a dictionary"),
        (STATE, {"arm": np.ones((1, 9, 2)), "hand": np.ones((1, 9, 3))}, r"'arm' has shape \(1, 9, 2\)"),
        (STATE, {"arm": np.ones((1, 9, 3)), "hand": np.ones((1, 8, 2))}, r"not \(1, 9, 2\)"),
        (STATE, {"arm": np.ones((2, 9, 3)), "hand": np.ones((2, 9, 2))}, r"\(2, 9, 3\)"),
        (STATE, {"arm": np.ones((9, 3)), "hand": np.full((9, 2), np.nan)}, "NaN"),
        (STATE, {"arm": "text", "hand": 0}, "not an array of numbers"),
        (np.zeros(3), {"arm": np.ones((9, 3))}, "give the state as a dictionary"),
    ],
)
def test_a_reply_that_does_not_match_the_state_never_reaches_the_robot(state, reply, message):
    with Runtime(lambda _: (reply, {}), 30, latency_ms=0) as runtime, pytest.raises(PolicyError, match=message):
        [runtime.step(None, state) for _ in range(3)]


@pytest.mark.parametrize(
    ("states", "message"),
    [
        ([{}], "empty"),
        ([{"arm": np.zeros((4, 1, 3))}], "one robot"),
        ([{"arm": "up"}], "'arm' must hold positions"),
        ([STATE, {"arm": STATE["arm"]}], "the first had 'arm', 'hand'"),
        ([STATE, STATE | {"arm": np.zeros((1, 1, 1))}], r"it had \(1, 1, 3\)"),
    ],
)
def test_a_bad_state_is_refused_by_its_key(states, message):
    runtime = Runtime(lambda _: None, 30, latency_ms=500, actions="positions")
    with runtime, pytest.raises(DelaybenchError, match=message):
        [runtime.step(None, state) for state in states]


def test_the_groot_example_raises_the_arm_and_closes_the_hand():
    script = content.ROOT / "examples" / "groot_loop.py"
    words = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True).stdout.split()
    assert float(words[1]) > 0.02
    assert float(words[3]) == 1
