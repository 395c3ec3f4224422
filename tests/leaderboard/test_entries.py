"""From a user's policy to an entry file that others can verify."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from made_up import write_rows

from delaybench import content
from delaybench.bench.leaderboard.entry import COUNTS, MEASURES
from delaybench.bench.leaderboard.verify import agree
from delaybench.bench.wording.explanations import built_in_method
from delaybench.delays.profile import load_profile
from delaybench.methods.loading import load_method
from delaybench.methods.recipe import delays_in_words

SUITE = 'tasks = ["Handover"]\nmethods = ["shifted"]\ndelays = ["trossen", "slow"]\nepisodes = 2\n'
RUN = ["run", "small.toml", "--no-videos", "--workers", 1, "--entries", "entries"]
BOARD = ["leaderboard", "entries", "--suite", "small.toml"]


@pytest.fixture(autouse=True)
def _suite(tmp_path):
    (tmp_path / "small.toml").write_text(SUITE)
    shutil.copy(content.ROOT / "examples" / "own_policy.py", tmp_path)


def test_a_factory_becomes_an_entry_and_is_run_again_only_when_given(command, tmp_path):
    mine = [*RUN, "--policy", "own_policy:make", "--name", "waver"]
    assert "--trained-for" in command(*mine)[2]
    mine += ["--trained-for", "no delay"]
    assert command(*mine)[0] == 0
    assert "--unchanged" in command(*mine)[2]
    assert command(*mine, "--unchanged")[0] == 0
    assert "differs in policy" in command(*(str(word).replace(":make", ":Waver") for word in mine), "--unchanged")[2]
    board = json.loads(command(*BOARD, "--json")[1])
    assert board["tracks"][0]["entries"]["waver"]["trained_for"] == "no delay"
    assert command(*BOARD, "--check")[0] == 0
    assert "If you trust it" in command(*BOARD, "--verify", "waver")[2]
    verdict = json.loads(command(*BOARD, "--verify", "waver", "--policy", "own_policy:make", "--json")[1])
    assert (verdict["passed"], verdict["identical"]) == (True, 4)


def test_a_checkpoints_entry_is_kept_whole_and_a_forged_one_is_caught(command, tmp_path):
    shutil.copy(content.CHECKPOINTS.find("Handover-shifted"), tmp_path / "Handover.safetensors")
    assert command(*RUN, "--policy", tmp_path / "{task}.safetensors", "--name", "mine", "--out", "run")[0] == 0
    path = tmp_path / "entries/small/mine.entry.parquet"
    table = pq.read_table(path)
    assert str(tmp_path) not in str(table["manifest"].to_pylist())
    packed, loose = (json.loads(command(*BOARD[:1], at, *BOARD[2:], "--json")[1]) for at in ("entries", "run"))
    assert [view["standings"][0] | {"entry": ""} for view in packed["tracks"][0]["views"]] == [
        view["standings"][0] | {"entry": ""} for view in loose["tracks"][0]["views"]
    ]
    assert "holds other results" in command(*RUN, "--policy", "Handover-base", "--method", "naive", "--name", "mine")[2]
    assert command(*BOARD, "--verify", "mine", "--sample", 2)[0] == 0  # the shipped weights have its digest

    column = table.schema.get_field_index("measured_rms_jerk")
    pq.write_table(table.set_column(column, table.field(column), pa.array(table[column].to_numpy() * 0.98)), path)
    assert command(*BOARD, "--verify", "mine")[0] == 1

    folder = tmp_path / "run/results/Handover/slow-s45/shifted"
    rows = [json.loads(line) for line in (folder / "episodes.jsonl").read_text().splitlines()]
    write_rows(folder, [row | {"measured_rms_jerk": 1.0} for row in rows])
    status, output, _ = command("leaderboard", "run", "--check")
    assert (status, "differ from the traces in measured_rms_jerk" in output) == (1, True)


def test_another_machines_rounding_is_allowed_for_and_no_more():
    rng = np.random.default_rng(0)
    stored = {name: rng.uniform(1, 2, 50) for name in COUNTS + MEASURES}
    stored["outcome"] = np.array(["success"] * 50)
    rounded = stored | {name: stored[name] * rng.normal(1, 1e-3, 50) for name in MEASURES}

    def failing(count):
        return {"outcome": np.where(np.arange(50) < count, "timeout", "success")}

    assert agree(stored, rounded | failing(3))
    assert not agree(stored, rounded | failing(8))
    assert not agree(stored, stored | failing(1))
    assert not agree(stored, rounded | {"held_time_s": 0.9 * stored["held_time_s"]})

    def less_jerk(count, factor):
        return {"measured_rms_jerk": stored["measured_rms_jerk"] * np.where(np.arange(50) < count, factor, 1)}

    assert agree(stored, stored | less_jerk(5, 0.997))  # as another BLAS kernel does to a few
    assert not agree(stored, stored | less_jerk(6, 0.997))
    assert not agree(stored, stored | less_jerk(1, 0.9))


@pytest.mark.parametrize(
    ("method", "words"),
    [("naive", "no delay"), ("shifted", "slow"), ("adaptive", "wide"), ("legato", "d ≤ 10"), ("dadp", "pauses")],
)
def test_a_recipe_says_which_delays_it_trains_for(method, words):
    assert delays_in_words(load_method(method).recipe.training, load_profile("slow")) == words


FLAKY = """
import os, own_policy

class Flaky(own_policy.Waver):
    def predict(self, request):
        if os.path.exists("outage"):
            raise ConnectionError("gone")
        return super().predict(request)
"""


def test_an_outage_stops_the_run_and_resuming_mends_it(command, tmp_path):
    (tmp_path / "flaky.py").write_text(FLAKY)
    (tmp_path / "outage").touch()
    mine = [*RUN, "--policy", "flaky:Flaky", "--name", "mine", "--trained-for", "no delay"]
    status, _, messages = command(*mine)
    assert (status, "ConnectionError: gone" in messages, (tmp_path / "entries").exists()) == (2, True, False)
    assert command("leaderboard", "runs")[0] == 2
    (tmp_path / "outage").unlink()
    assert command(*mine)[0] == 0
    status, output, _ = command(*BOARD)
    assert (status, "mine (with a policy of its own)" in output, "errors" in output) == (0, True, False)


def test_a_splice_is_ranked_on_shipped_weights_and_verified_only_where_they_are(command, tmp_path):
    suite = 'tasks = ["Handover", "TrayCarry"]\nmethods = ["naive"]\nepisodes = 2\nexecution_horizons = [15]\n'
    (tmp_path / "small.toml").write_text(suite + 'policy = "{task}.safetensors"\ndistinct_scenes = true\n[level]\n')
    shutil.copy(content.CHECKPOINTS.find("TrayCarry-base"), tmp_path / "TrayCarry.safetensors")
    shutil.copy(content.CHECKPOINTS.find("Handover-base"), tmp_path / "Handover.safetensors")
    (tmp_path / "fade.toml").write_text('splice = "fade"')
    assert command(*RUN, "--method", "delaybench.control.splices:Blend", "--method", "fade.toml")[0] == 0
    assert not (tmp_path / "runs/small/checkpoints").exists()
    status, output, _ = command(*BOARD)
    assert (status, "small, 2 policy calls a second" in output, "of its own" in output) == (0, True, False)
    assert command(*BOARD, "--verify", "fade")[0] == 0
    (tmp_path / "some").mkdir()
    shutil.copy(tmp_path / "Handover.safetensors", tmp_path / "some")
    status, output, messages = command(*BOARD, "--verify", "fade", "--policy", "some")
    assert (status, "Incomplete" in output, "TrayCarry" in messages) == (2, True, True)
    shutil.copy(content.CHECKPOINTS.find("Handover-shifted"), tmp_path / "Handover.safetensors")
    assert "did not run the suite's checkpoints" in command(*BOARD, "--check")[1]


def test_one_policy_meets_the_scenes_of_every_training_seed(command, tmp_path):
    suite = 'tasks = ["Handover"]\nmethods = ["naive"]\nepisodes = 2\ntraining_seed = [0, 1]\ndistinct_scenes = true\n'
    (tmp_path / "small.toml").write_text(suite)
    assert command(*RUN, "--policy", "Handover-base", "--name", "mine")[0] == 0
    (track,) = json.loads(command(*BOARD, "--json")[1])["tracks"]
    assert (track["views"][0]["trials"], track["entries"]["mine"]["own_policy"]) == (4, True)


def test_a_tuned_method_is_not_described_as_its_authors():
    tuned, published = (built_in_method(name, load_method(name).recipe) for name in ("rtc-tuned", "rtc"))
    assert ("tuned on validation scenes" in tuned, "tuned" in published) == (True, False)
