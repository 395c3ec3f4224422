"""Recipes: their parts, their older format, and parts and methods of a user's own."""

import json

import numpy as np
import pytest
from made_up import OLD_ENTRY
from support import Ramp, delaybench, run_loop

from delaybench import content
from delaybench.bench.leaderboard.entry import read_entry
from delaybench.control.method import CHUNK_METHODS
from delaybench.delays.profile import load_profile
from delaybench.errors import DelaybenchError
from delaybench.methods.loading import load_method
from delaybench.methods.parts import PARTS
from delaybench.methods.recipe import Recipe

TROSSEN = load_profile("trossen")


def recipe(tmp_path, text):
    (tmp_path / "mine.toml").write_text(text)
    return tmp_path / "mine.toml"


@pytest.mark.parametrize("name", CHUNK_METHODS)
def test_the_runtime_alone_has_the_methods_that_the_benchmark_runs(name):
    ours, theirs = CHUNK_METHODS[name](), load_method(name).parts
    assert (ours.parts(), ours.brake_s) == (theirs.parts(), theirs.brake_s)


@pytest.mark.parametrize("schedule", PARTS["schedule"])
@pytest.mark.parametrize("splice", [name for name in PARTS["splice"] if name != "stepwise"])
@pytest.mark.parametrize("send", ["nothing", "prefix-and-plan", "future-state"])
def test_any_splice_goes_with_any_schedule(schedule, splice, send, tmp_path):
    own = ", max_horizon_s = 0.5" * schedule.endswith("pace")  # a ramp has no slow point
    path = recipe(
        tmp_path, f'base = "smooth"\nsplice = "{splice}"\nschedule = {{ name = "{schedule}", send = "{send}"{own} }}'
    )
    (trace,) = run_loop(Ramp(), path, TROSSEN, s=15, episodes=[0], ticks=120)
    assert trace["chunk"].max() >= (3 if schedule == "refill" else 5)
    waits = PARTS["schedule"][schedule].blocks
    assert np.abs(trace["action.left_joint_0"] - np.arange(120))[40:].max() < (12 if waits else 1)


def test_stepwise_ensembling_moves_one_entry_for_each_reply():
    class Counter:
        """Its nth chunk is n, n + 1, and so on, however long the robot has waited."""

        calls = 0

        def predict(self, request):
            self.calls += 1
            return np.broadcast_to(self.calls - 1 + np.arange(50.0)[:, None], request.prefix.shape)

    path = content.ROOT / "policies" / "lerobot" / "lerobot-ensemble.toml"
    (trace,) = run_loop(Counter(), path, TROSSEN, episodes=[0], ticks=240)
    assert 60 < trace["chunk"].max() < 100
    np.testing.assert_allclose(trace["action.left_joint_0"][:240], trace["chunk"][:240], atol=1e-9)


def test_a_recipe_changes_only_what_it_names_of_its_base(tmp_path):
    text = 'Base = "rtc"\nsplice = "smooth"\n[sampler]\nMax-Gain = 7\ntemperature = 0\n[schedule]\ninterval_s = 1'
    mine = load_method(recipe(tmp_path, text)).recipe
    assert mine.sampler == load_method("rtc").recipe.sampler | {"max_gain": 7, "temperature": 0}
    assert (mine.schedule["send"], mine.schedule["interval_s"], mine.latency_factor) == ("plan", 1, 1.28)
    assert [load_method(name).recipe.needs() for name in ("smooth", "rtc", "vlash")] == [
        "chunks",
        "sampler",
        "retraining",
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('rule = "naive"', 'base = "naive"'),
        ('version = 1\nrule = "lowpass"\n[options]\ncutoff_hz = 2', 'base = "lowpass"\ncompensation.cutoff_hz = 2'),
        ('rule = "blend"\noptions = { queue_share = 0.2 }', 'base = "blend"\nschedule.queue_share = 0.2'),
        (
            'Rule = "bid"\nlatency_factor = 2.94\nsampling = { samples = 4 }',
            'base = "bid"\nschedule.interval_s = 1.5\nlatency_factor = 2.94\nsampler.samples = 4',
        ),
        (
            'rule = "legato"\n[training]\nprefix = true\nmax_delay_ticks = 10\noptions = { max_ramp_ticks = 9 }',
            'base = "legato"\nschedule.interval_s = 1.5\nobjective.max_ramp_ticks = 9',
        ),
    ],
)
def test_a_recipe_of_version_1_opens_as_its_parts(old, new, tmp_path):
    assert load_method(recipe(tmp_path, old)).recipe == load_method(recipe(tmp_path, new)).recipe


def test_a_stored_recipe_with_a_first_wait_runs_and_is_told_that_it_is_not_read(tmp_path, caplog):
    stored = load_method(recipe(tmp_path, 'base = "smooth"\nschedule.first_wait_s = 0.1'))
    assert stored.parts.schedule == load_method("smooth").parts.schedule
    assert "first_wait_s is no longer read" in caplog.text


def test_the_recipes_in_entries_of_0_2_0_open():
    assert read_entry(OLD_ENTRY).cells[0].recipe.sampler == {"name": "plain", "temperature": 1}
    unfaded = Recipe.model_validate({"rule": "adaptive", "options": {"reserve_ticks": 5, "ease_ticks": 0}})
    assert unfaded.splice == {"name": "fade", "fade_s": 0}
    fixed = Recipe.model_validate({"rule": "shifted", "training": {"prefix": True, "delay_ticks": 3}})
    assert fixed.schedule["delay"] == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('splice = "smoth"', "mine.toml: splice: unknown splice 'smoth'. Did you mean 'smooth'"),
        ('base = "lowpass"\ncompensation.cutoff = 3', "mine.toml: compensation: unknown key 'cutoff'.*cutoff_hz"),
        ('splice = { name = "fade", fade_s = -1 }', "mine.toml: splice: fade_s: -1.0 is out of range"),
        ('splice = { name = "fade", fade_s = "long" }', "mine.toml: splice: fade_s: Input should be a valid number"),
        ('schedule.send = "prefixes"', "send: 'prefixes' is unknown. Did you mean 'prefix'"),
        ('base = "rtc"\nsampler.schedule = "cosine"', "mine.toml: sampler: 'rtc': schedule"),
        ('sampler = "rtc"', "needs the plain objective, and a schedule with send = 'plan'"),
        ('base = "mine.toml"', "go round in a circle"),
        ('splice = "nowhere:Splice"', "'nowhere:Splice' cannot be imported"),
        ('rule = "rct"', "Did you mean 'rtc'"),
    ],
)
def test_a_wrong_recipe_is_named(text, message, tmp_path):
    with pytest.raises(DelaybenchError, match=message):
        load_method(recipe(tmp_path, text))


def test_a_class_is_a_method_with_nothing_installed_or_through_an_entry_point(tmp_path, monkeypatch):
    info = tmp_path / "own_method-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: own-method\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[delaybench.methods]\nmine = own_method:Plain\n")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{content.ROOT}")
    arguments = ["--task", "Handover", "--policy", "own_policy:make", "--episodes", 1, "--time-limit", 4, "--json"]
    runs = [
        delaybench("eval", *arguments, "--method", method, "--out", tmp_path / str(i), cwd=content.ROOT / "examples")
        for i, method in enumerate(("naive", "own_method:Rebased", "mine"))
    ]
    naive, *own = (json.loads(run.stdout) for run in runs)
    assert [summary["method"] for summary in own] == ["rebased", "mine"]
    assert max(summary["position_jump"] for summary in own) < naive["position_jump"] / 5
