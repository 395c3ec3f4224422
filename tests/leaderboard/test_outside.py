"""Tracks on someone else's task and policy."""

import json

import numpy as np
import pytest
from scipy import stats

from delaybench.analysis.trace import read_traces

SUITE = """
tasks = ["point:tests/Point-v0"]
methods = ["naive", "sync", "smooth"]
policy = "point:make_creep"
delays = [100, 200]
execution_horizons = [6]
episodes = 6
without_delay = ["naive"]

[level]

[outside_policy]
about = "A creeper"
trained_for = "no delay"

[environment]
state = "0:3"
score = "nearness"
unit = "m"
keywords = { max_episode_steps = 30 }
"""
RUN = ["run", "mine.toml", "--no-videos", "--entries", "entries", "--workers"]
BOARD = ["leaderboard", "entries", "--suite", "mine.toml"]


@pytest.fixture
def suite(tmp_path):
    def write(old="", new=""):
        (tmp_path / "mine.toml").write_text(SUITE.replace(old, new))

    write()
    return write


def nearest(folder, pattern):
    """Each episode's score, from its rewards."""
    traces = (
        trace for path in sorted(folder.glob(f"runs/mine/results/*/{pattern}/traces/*")) for trace in read_traces(path)
    )
    return np.array([1 / (2 - trace["reward"].max()) for trace in traces])


def test_an_outside_track_is_ranked_by_its_own_score(suite, command, tmp_path):
    suite("[100, 200]", '[200]\ncontrasts = [{ method = "smooth", against = "naive" }]')
    assert command(*RUN, 2)[0] == 0
    status, output, messages = command(*BOARD, "--json")
    assert status == 0, messages
    (track,) = json.loads(output)["tracks"]
    assert (track["score"], track["unit"], track["delays"]) == ("nearness", "m", ["200"])
    assert {(about["policy"], about["own_policy"]) for about in track["entries"].values()} == {("A creeper", False)}

    scores = {name: nearest(tmp_path, f"200-*/{name}") for name in track["entries"]}
    lines = {line["entry"]: line for line in track["views"][0]["standings"]}
    for name, own in scores.items():
        assert lines[name]["score"] == pytest.approx(own.mean(), rel=1e-4)
        assert lines[name]["score_interval"] == pytest.approx(stats.ttest_1samp(own, 0).confidence_interval(), rel=1e-4)
    assert lines["sync"]["rank"] > lines["naive"]["rank"]  # it waits, and so gets less far

    (contrast,) = track["views"][0]["contrasts"]
    paired = stats.ttest_rel(scores["smooth"], scores["naive"])
    assert contrast["score_change_interval"] == pytest.approx(paired.confidence_interval(), abs=1e-4)
    share = lines["smooth"]["measured_rms_jerk"] / lines["naive"]["measured_rms_jerk"]
    less = contrast["measured_rms_jerk_reduction"]
    assert contrast["measured_rms_jerk_reduction_interval"][0] < less == pytest.approx(1 - share, rel=1e-3)
    (undelayed,) = track["without_delay"]
    assert (undelayed["entry"], undelayed["trials"]) == ("naive", 6)
    assert undelayed["score"] == pytest.approx(nearest(tmp_path, "none-*/naive").mean(), rel=1e-4)

    assert command(*BOARD, "--check")[0] == 0
    assert command(*BOARD, "--verify", "smooth", "--policy", "point:make_creep", "--sample", 2)[0] == 0
    assert "4 of the 4 jobs" in command(*RUN, 1, "--unchanged")[2]


def test_entries_are_held_to_one_policy_and_to_the_suites_environment(suite, command):
    assert command(*RUN, 1)[0] == 0
    suite('"0:3"', '"0:3"\nrate_hz = 10')
    assert "environment: it is" in command(*BOARD)[2]
    suite('["naive"]', '["naive", "sync"]')
    assert "'sync' is missing tests/Point-v0, none" in command(*BOARD)[2]
    suite()
    assert command(*RUN, 1, "--method", "blend", "--policy", "point:creep")[0] == 0
    assert "blend.entry.parquet: on tests/Point-v0, its policy is not that of the other" in command(*BOARD)[2]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('policy = "point:make_creep"', "", "trains nothing. Give --policy: A creeper."),
        ('"nearness"', '"nearnes"', "info has no 'nearnes'"),
        ('v0"]', 'v0", "Handover"]', "give each its own suite"),
        ('"point:tests/Point-v0"', '"Handover"', "environment: it is for tasks that are Gymnasium ids"),
        ('[outside_policy]\nabout = "A creeper"\ntrained_for = "no delay"', "", "add an [outside_policy] table"),
        ('["naive"]', '["native"]', "without_delay: 'native' is not one of the methods"),
        ("[100, 200]", '["none"]', "'none' is among the delays already"),
    ],
)
def test_a_faulty_suite_is_explained(suite, command, old, new, message):
    suite(old, new)
    status, _, messages = command(*RUN, 1)
    assert (status, message in " ".join(messages.split())) == (2, True), messages
