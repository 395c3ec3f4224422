"""No failure looks like a result, and nothing that was asked for is dropped."""

import json
import time
from dataclasses import replace

import numpy as np
import pytest
from support import Still, evaluate

from delaybench.bench.evaluation import Evaluation
from delaybench.bench.storage import find_results, read_result, trace_files
from delaybench.bench.watch import PolicyFailedError
from delaybench.errors import DelaybenchError
from delaybench.remote.options import RemoteOptions
from delaybench.remote.server import serving

OWN = Evaluation(task="Handover", policy="mine:make", episodes=20, time_limit_s=1, execution_horizon=5)
IMPATIENT = RemoteOptions(reply_timeout_s=0.2, first_timeout_s=0.5)


class Faulty:
    """Holds still for `good` calls, then answers with `fault`."""

    def __init__(self, fault, good=0):
        self.fault, self.good, self.calls = fault, good, 0

    def predict(self, request):
        self.calls += 1
        return request.prefix if self.calls <= self.good else self.fault(request)


def normalised_gripper(request):
    return np.where(np.arange(14) == 13, 0.9, request.prefix)


@pytest.mark.parametrize("good", [0, 3])
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda _: 1 / 0, "ZeroDivisionError"),
        (lambda request: np.degrees(request.prefix), "not degrees"),
        (normalised_gripper, "0.9 for right_gripper"),
        (lambda _: time.sleep(1000), "gave no reply within"),
    ],
)
def test_a_broken_policy_stops_early_and_leaves_no_result(tmp_path, fault, words, good):
    policy = Faulty(fault, good)
    with pytest.raises(PolicyFailedError, match=words):
        evaluate(replace(OWN, remote=IMPATIENT), tmp_path, policy=policy)
    assert policy.calls <= good + 4
    with pytest.raises(DelaybenchError, match="no finished evaluation"):
        find_results(tmp_path)
    assert len(evaluate(replace(OWN, episodes=1), tmp_path, policy=Still()).rows) == 1  # the folder is free again


def test_a_policy_that_returns_nan_leaves_no_result(tmp_path):
    with pytest.raises(PolicyFailedError, match="20 of 20 episodes"):
        evaluate(OWN, tmp_path, policy=Faulty(lambda request: np.nan * request.prefix))
    assert not trace_files(tmp_path)


def test_a_fault_in_a_few_scenes_costs_only_their_episodes(tmp_path):
    def picky(request):
        assert not ((request.step == 0) & (request.seed % 5 == 0)).any()
        return request.prefix

    outcomes = evaluate(OWN, tmp_path, policy=Faulty(picky)).summary()["outcomes"]
    assert 0 < outcomes["policy_error"] < outcomes["timeout"]


def test_a_stalled_server_is_not_waited_for_in_every_episode(command):
    policy = Faulty(lambda request: time.sleep(0.3) or request.prefix, good=1)
    with serving(policy) as address:
        options = ["--episodes", 20, "--execution-horizon", 5, "--obs", "state", "--reply-timeout", 0.1]
        status, _, messages = command("eval", "--task", "Handover", "--policy", address, *options)
    assert (status, "stopped answering" in messages, policy.calls < 6) == (2, True, True)


@pytest.mark.parametrize("cut", [lambda text: "", lambda text: text[:-30], lambda text: text.partition("\n")[0]])
def test_damaged_rows_are_rebuilt_from_the_traces_or_refused(tmp_path, cut):
    brief, path = replace(OWN, policy="Handover-base", episodes=3, time_limit_s=0.3), tmp_path / "episodes.jsonl"
    rows, whole = evaluate(brief, tmp_path).rows, path.read_text()
    path.write_text(cut(whole))
    assert read_result(tmp_path).rows == rows
    assert (evaluate(brief, tmp_path).rows, path.read_text()) == (rows, whole)
    path.write_text(cut(whole))
    trace_files(tmp_path)[0].unlink()
    with pytest.raises(DelaybenchError, match="only 0 of its 3 episodes"):
        read_result(tmp_path)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("eval --task Handover --policy Handover-base --method naive --method=sync", "--method is given 2 times"),
        ("collect --task Handover --task TrayFill --out x", "--task is given 2 times"),
        ("robot trials rig.toml --task a --task b", "--task is given 2 times"),
        ("eval --task Handover --policy Handover-base --image-size 32", "--image-size would have no effect"),
        ("run quick --unchanged", "--unchanged would have no effect"),
        ("run quick --policy nowhere:policy --device cpu", "--device would have no effect"),
        ("leaderboard --seed 0", "--seed would have no effect"),
    ],
)
def test_an_option_is_never_dropped(command, line, words):
    status, _, messages = command(*line.split())
    assert (status, words in messages) == (2, True)


def test_ones_own_policy_runs_every_method_of_the_suite_that_it_can(command, tmp_path):
    (tmp_path / "s.toml").write_text('tasks = ["Handover"]\nmethods = ["sync", "naive", "shifted"]\nepisodes = 1')
    _, output, messages = command("run", "s.toml", "--policy", "Handover-base", "--no-videos", "--workers", 1, "--json")
    assert [result["method"] for result in json.loads(output)["results"]] == ["sync", "naive"]
    assert "shifted is left out" in messages
