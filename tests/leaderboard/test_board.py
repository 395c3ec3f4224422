"""Building and checking a leaderboard from result folders."""

import json
import shutil

import pytest
from made_up import HANDOVER, OLD_ENTRY, TRAY_FILL, first, write_result, write_rows
from support import profile

from delaybench import content
from delaybench.bench.leaderboard.board import build_board
from delaybench.bench.leaderboard.shown import in_order
from delaybench.bench.leaderboard.tracks import find_tracks
from delaybench.bench.suite import load_suite
from delaybench.methods.rules import RULES_VERSION, Level, Rules
from delaybench.rig import TROSSEN

SUITE = 'tasks = ["Handover"]\nmethods = ["naive"]\ndelays = ["trossen", "slow"]\nepisodes = 40\n'


def built(command, *arguments):
    status, output, messages = command("leaderboard", *arguments, "--json")
    assert status == 0, messages
    return json.loads(output)


def test_success_ranks_and_jerk_breaks_its_ties(command, tmp_path):
    for name, won, jerk in [("rough", 38, 400), ("smooth", 36, 50), ("weak", 20, 20), ("still", 0, 0)]:
        write_result(tmp_path / "r" / name, name, first(won), jerk)
    (track,) = built(command, "r")["tracks"]
    lines = track["views"][0]["standings"]
    assert [(x["entry"], x["rank"], x["rank_by_success"], x["pareto"]) for x in lines] == [
        ("smooth", 1, [1, 2], True),
        ("rough", 2, [1, 2], True),
        ("weak", 3, [3, 3], True),
        ("still", 4, [4, 4], False),
    ]
    best = lines[0]
    assert (best["success_rate"], best["measured_rms_jerk"], best["time_to_success_s"]) == (0.9, 50, 5)
    assert best["inference_cost_per_s"] == 2  # five calls in five seconds, each charged double
    markdown = (tmp_path / "r/leaderboard/leaderboard.md").read_text()
    assert (
        "| 1 | [smooth](#method-smooth) | 90.0 (76.9 to 96.0) | 90 (90 to 90) | 50 (48 to 52) | Only chunks |"
        in markdown
    )


@pytest.mark.parametrize(
    ("filtered", "order"),
    [
        ((36, 0.6), ["rough", "filtered"]),  # at like success
        ((36, 0.87), ["filtered", "rough"]),  # within the margin
        ((36, None), ["filtered", "rough"]),  # stored before there was a fidelity
        ((40, 0.6), ["filtered", "rough"]),  # clearly more successful
    ],
)
def test_fidelity_ranks_before_jerk_but_after_success(command, tmp_path, filtered, order):
    write_result(tmp_path / "r/rough", "rough", first(33), 400)
    write_result(tmp_path / "r/filtered", "filtered", first(filtered[0]), 20, filtered[1])
    assert [line["entry"] for line in built(command, "r")["tracks"][0]["views"][0]["standings"]] == order


def test_no_entry_ranks_above_one_that_clearly_succeeds_more_often(command, tmp_path):
    """The more an entry wins, the rougher it is. By McNemar's test, a lead of six scenes is clear."""
    wins = range(20, 40)
    for won in wins:
        write_result(tmp_path / f"r/{won}", f"m{won}", first(won), won)
    order = [int(line["entry"][1:]) for line in built(command, "r")["tracks"][0]["views"][0]["standings"]]
    assert order[0] == 34
    assert max(later - won for place, won in enumerate(order) for later in order[place:]) == 5


def test_a_figure_over_tasks_comes_with_its_worst_task_and_its_strongest_rival(command, tmp_path):
    for name, wins, jerk in [
        ("a", (40, 30), 50),
        ("a-tuned", (39, 30), 55),
        ("b", (32, 36), 70),
        ("naive", (9, 9), 400),
    ]:
        for task, won in zip((HANDOVER, TRAY_FILL), wins, strict=True):
            write_result(tmp_path / "r" / name / task.name, name, first(won), jerk, task=task)
    lines = built(command, "r")["tracks"][0]["views"][0]["standings"]
    assert [tuple(line["worst_task"].values()) for line in lines[::2]] == [("TrayFill", 0.75), ("Handover", 0.8)]
    markdown = (tmp_path / "r/leaderboard/leaderboard.md").read_text()
    assert (
        "task is [TrayFill](#task-trayfill), at 75%. Its highest-ranked rival, [b](#method-b), succeeds in 85%"
        in markdown
    )


def test_a_submitter_is_told_their_rank_first(command, tmp_path, monkeypatch):
    monkeypatch.setattr("delaybench.cli.leaderboard._ENTRIES", tmp_path / "published-ones")
    write_result(tmp_path / "published-ones/a", "naive", first(38), 400)
    write_result(tmp_path / "published-ones/b", "seeing", first(38), 400, obs="pixels")
    write_result(tmp_path / "r/mine", "mine", first(20), 50)
    _, output, _ = command("leaderboard", "published", "r")
    assert output.startswith("mine has rank 2 of 2 in state. It succeeds in 50% of episodes")
    assert "seeing" not in output


def test_a_submitter_waits_only_for_the_tracks_that_they_enter(command, tmp_path, monkeypatch):
    monkeypatch.setattr("delaybench.cli.leaderboard._ENTRIES", tmp_path / "published-ones")
    write_result(tmp_path / "published-ones/state/a", "naive", first(38), 400)
    write_result(tmp_path / "published-ones/pixels/b", "seeing", first(38), 400, obs="pixels")
    write_result(tmp_path / "r/mine", "mine", first(20), 50)
    (track,) = json.loads(command("leaderboard", "published", "r", "--json")[1])["tracks"]
    assert set(track["entries"]) == {"mine", "naive"}


def test_a_still_arm_never_wins_a_tie_and_twins_share_a_rank(command, tmp_path):
    for name, won, jerk in [("a", 1, 90), ("b", 1, 90), ("still", 0, 0)]:
        write_result(tmp_path / "r" / name, name, first(won, of=3), jerk)
    lines = built(command, "r")["tracks"][0]["views"][0]["standings"]
    assert [(line["entry"], line["rank"]) for line in lines] == [("a", 1), ("b", 1), ("still", 3)]


def test_pixels_rank_apart_and_skipping_a_hard_task_gains_nothing(command, tmp_path):
    write_result(tmp_path / "r/1", "whole", first(36), 50, policy="mine:make_Handover")
    write_result(tmp_path / "r/2", "whole", first(10), 50, task=TRAY_FILL, policy="mine:make_TrayFill")
    write_result(tmp_path / "r/3", "picky", first(40), 40)
    write_result(tmp_path / "r/4", "seeing", first(30), 50, obs="pixels")
    pixels, state = built(command, "r")["tracks"]
    assert (list(pixels["entries"]), list(state["entries"])) == (["seeing"], ["picky", "whole"])
    ranked = {view["task"]: [line["entry"] for line in view["standings"]] for view in state["views"]}
    assert ranked == {None: ["whole"], "Handover": ["picky", "whole"], "TrayFill": ["whole"]}
    assert state["views"][0]["standings"][0]["success_rate"] == 46 / 80


def test_two_policies_of_one_method_are_two_entries_on_an_uneven_grid(command, tmp_path):
    for policy in ("a:make", "b:make"):
        for number, place in enumerate([{}, {"delays": "slow"}, {"task": TRAY_FILL}]):
            write_result(tmp_path / f"r/{policy[0]}{number}", "naive", first(10 * number), 50, policy=policy, **place)
    lines = built(command, "r")["tracks"][0]["views"][0]["standings"]
    assert [(x["entry"], x["success_rate"]) for x in lines] == [("naive (a:make)", 0.25), ("naive (b:make)", 0.25)]


@pytest.mark.parametrize(
    ("rule", "sampling", "charged", "owed"),
    [
        ("bid", {"samples": 16}, 1, "2.94"),
        ("bid", {"samples": 64}, 2.94, "9.13"),
        ("bid", {"samples": 8}, 1.97, None),
        ("rtc", {"max_gain": 5.1, "jacobian": True}, 1, "1.28"),
        ("rtc", {"schedule": "linear"}, 1, "1.28"),
        ("rtc", {"max_gain": 3.0, "jacobian": False}, 1, None),
    ],
)
def test_a_costly_sampler_must_be_charged(command, tmp_path, rule, sampling, charged, owed):
    recipe = {"rule": rule, "sampling": sampling, "latency_factor": charged}
    write_result(tmp_path / "r", "free", first(30), 50, recipe=recipe)
    status, output, _ = command("leaderboard", "r", "--check")
    assert (status, f"'{rule}' costs {owed}" in output) == ((1, True) if owed else (0, False))


def test_a_policy_that_mostly_failed_is_not_ranked(command, tmp_path):
    rows = write_result(tmp_path / "r", "broken", first(0), 1)
    write_rows(tmp_path / "r", [row | {"outcome": "policy_error"} for row in rows[:21]] + rows[21:])
    status, _, messages = command("leaderboard", "r")
    assert (status, "failed in 21 of its episodes" in messages) == (2, True)


def test_profiles_with_one_delay_each_make_curves(command, tmp_path):
    sections = {
        "nothing": {},
        "late": {"inference": {"latency_ms": 200}},
        "soft": {"mechanical": {"lag_ms": 135}},
        "both": {"inference": {"latency_ms": 50}, "camera": {"age_ms": 20}},
    }
    for name, given in sections.items():
        write_result(tmp_path / "r" / name, "a", first(30), 50, delays=name, profile=profile(**given))
    curves = built(command, "r")["tracks"][0]["curves"]
    assert {source: [point["added_ms"] for point in points] for source, points in curves.items()} == {
        "inference": [0, 200],
        "mechanical": [0, 100],
    }


def test_a_suites_contrasts_are_paired(command, tmp_path):
    contrast = 'contrasts = [{ method = "shifted", against = "naive" }]'
    (tmp_path / "s.toml").write_text(f'tasks = ["Handover"]\nmethods = ["naive", "shifted"]\nepisodes = 40\n{contrast}')
    write_result(tmp_path / "r/1", "naive", first(30), 200)
    write_result(tmp_path / "r/2", "shifted", first(36), 50)
    (line,) = built(command, "r", "--suite", "s.toml")["tracks"][0]["views"][0]["contrasts"]
    assert (line["success_change"], line["success_p"]) == (0.15, 2 / 2**6)
    assert line["position_jump_reduction_interval"] == [0.75, 0.75]  # a quarter in every episode


EDITS = {
    "missing episodes: 39": lambda rows: rows[:-1],
    "repeated episodes: 0": lambda rows: [*rows, rows[0]],
    "hand-picked episodes: 77": lambda rows: [*rows[:-1], rows[0] | {"episode": 77}],
    "not what the outcome says": lambda rows: [row | {"success": True} for row in rows],
    "measured_rms_jerk is left out": lambda rows: [*rows[:-1], rows[-1] | {"measured_rms_jerk": None}],
    "position_jump is negative": lambda rows: [*rows[:-1], rows[-1] | {"position_jump": -1}],
    "it has no episodes": lambda rows: [],
}


@pytest.mark.parametrize("fault", EDITS)
def test_edited_rows_are_rejected(command, tmp_path, fault):
    write_rows(tmp_path / "r", EDITS[fault](write_result(tmp_path / "r", "a", first(30), 50)))
    status, output, _ = command("leaderboard", "r", "--check")
    assert (status, fault in output) == (1, True), output
    assert command("leaderboard", "r")[0] == 2
    assert not (tmp_path / "r/leaderboard").exists()


@pytest.mark.parametrize("suite", [[], ["--suite", "s.toml"]])
@pytest.mark.parametrize(
    "change",
    [{"seed": 7}, {"task_digest": "older"}, {"metrics_version": 2}, {"max_ticks": 999}, {"profile": profile()}],
    ids=lambda change: next(iter(change)),
)
def test_other_seeds_versions_and_conditions_are_rejected(command, tmp_path, change, suite):
    (tmp_path / "s.toml").write_text(SUITE)
    write_result(tmp_path / "r/1", "a", first(30), 50)
    write_result(tmp_path / "r/2", "a", first(30), 50, delays="slow")
    write_result(tmp_path / "r/3", "b", first(30), 50, delays="slow")
    write_result(tmp_path / "r/odd", "b", first(30), 50, **change)
    status, output, _ = command("leaderboard", "r", "--check", "--json", *suite)
    (fault,) = json.loads(output)["faults"]
    assert (status, fault.startswith("r/odd"), f"{next(iter(change))}: " in fault) == (1, True, True)


def test_a_suite_wants_every_cell_once(command, tmp_path):
    (tmp_path / "s.toml").write_text(SUITE)
    write_result(tmp_path / "r/1", "a", first(30), 50)
    write_result(tmp_path / "r/2", "a", first(35), 50)
    status, output, _ = command("leaderboard", "r", "--check", "--suite", "s.toml")
    assert (status, "repeated: r/1" in output, "missing Handover, slow, execution horizon 45" in output) == (
        1,
        True,
        True,
    )


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("leaderboard.json", "0.75,", "0.76,"),
        ("leaderboard.md", "75.0", "95.0"),
        ("index.html", "75.0", "95.0"),
        ("leaderboard.svg", "leaderboard ", "leaderboard 0"),
    ],
)
def test_the_check_recomputes_what_each_file_shows(command, tmp_path, name, old, new):
    write_result(tmp_path / "r", "a", first(30), 50)
    built(command, "r", "--out", "site")
    assert command("leaderboard", "r", "--out", "site", "--check")[0] == 0
    path = tmp_path / "site" / name
    path.write_text(path.read_text().replace(old, new))
    status, output, _ = command("leaderboard", "r", "--out", "site", "--check")
    assert (status, name in output) == (1, True)


def test_the_check_needs_only_the_markdown_and_the_picture(command, tmp_path):
    rows = write_result(tmp_path / "r", "a", first(30), 50)
    built(command, "r", "--out", "site")
    check = ["leaderboard", "r", "--out", "site", "--check"]
    for name in ("index.html", "leaderboard.json"):
        (tmp_path / "site" / name).unlink()
    assert command(*check)[0] == 0
    write_rows(tmp_path / "r", [row | {"measured_rms_jerk": 20.0} for row in rows])
    status, output, _ = command(*check)
    assert (status, "leaderboard.md does not show" in output, "leaderboard.svg does not" in output) == (1, True, True)
    (tmp_path / "site/leaderboard.md").unlink()
    assert "leaderboard.md is missing" in command(*check)[1]


def test_foreign_and_damaged_files_are_named_and_left_alone(command, tmp_path):
    write_result(tmp_path / "r", "a", first(30), 50)
    (tmp_path / "index.html").write_text("my home page")
    assert command("leaderboard", "r", "--out", ".")[0] == 2
    assert ((tmp_path / "index.html").read_text(), (tmp_path / "leaderboard.md").exists()) == ("my home page", False)
    (tmp_path / "r/cut.entry.parquet").write_bytes(b"PAR1")
    status, _, messages = command("leaderboard", "r")
    assert (status, "r/cut.entry.parquet is not a readable entry" in messages) == (2, True)


def test_results_of_0_2_0_make_a_track_apart_and_are_not_verified(command, tmp_path):
    write_result(tmp_path / "r/new", "a", first(30), 50)
    rows = write_result(tmp_path / "r/old", "b", first(40), 20)
    manifest = json.loads((tmp_path / "r/old/manifest.json").read_text())
    del manifest["conditions"]["rules"]
    (tmp_path / "r/old/manifest.json").write_text(json.dumps(manifest))
    write_rows(tmp_path / "r/old", [{k: v for k, v in row.items() if not k.startswith("splice_")} for row in rows])
    tracks = built(command, "r")["tracks"]
    assert {track["name"]: list(track["entries"]) for track in tracks} == {"state": ["a"], "state (rules 1)": ["b"]}
    status, _, messages = command("leaderboard", "r", "--verify", "b")
    assert (status, "Verify it with the delaybench that made it" in messages) == (2, True)


def test_an_entry_of_0_2_0_opens_whole_and_never_joins_todays_track_of_its_suite(command, tmp_path):
    (tmp_path / "ablation.toml").write_text(SUITE.replace(', "slow"', ""))
    write_result(tmp_path / "r/new", "naive", first(30), 50)
    shutil.copy(OLD_ENTRY, tmp_path / "r")
    new, old = built(command, "r", "--suite", "ablation.toml")["tracks"]
    assert (new["name"], list(new["entries"])) == ("ablation", ["naive"])
    assert (old["name"], list(old["entries"]), old["views"][0]["trials"]) == (
        "ablation (rules 1)",
        ["adaptive-noisy"],
        600,
    )
    assert "cannot be compared with newer results" in (tmp_path / "r/leaderboard/leaderboard.md").read_text()
    assert command("leaderboard", "r", "--suite", "ablation.toml", "--check")[0] == 0


def test_only_earlier_rules_may_lack_the_splice_metrics_or_charge_less(command, tmp_path):
    recipe = {"rule": "bid", "sampling": {"samples": 64}, "latency_factor": 8.76}  # as 0.2.0 charged it
    for name, changes, faults in (("old", {"rules": Rules()}, 0), ("new", {}, 3)):
        rows = write_result(tmp_path / name, "a", first(30), 50, recipe=recipe, **changes)
        write_rows(tmp_path / name, [{k: v for k, v in row.items() if not k.startswith("splice_")} for row in rows])
        assert len(json.loads(command("leaderboard", name, "--check", "--json")[1])["faults"]) == faults


def test_a_level_track_is_ranked_at_each_budget_and_holds_entries_to_it(command, tmp_path):
    rules = Rules(version=RULES_VERSION, max_speed=TROSSEN.max_speed, level=Level())
    for name, s, won in [("a", 15, 40), ("a", 30, 10), ("b", 15, 20), ("b", 30, 30)]:
        rows = write_result(
            tmp_path / f"r/{name}{s}", name, first(won), 50, rules=rules, timing={"execution_horizon": s}
        )
    (track,) = built(command, "r")["tracks"]
    assert {view["execution_horizon"]: view["standings"][0]["entry"] for view in track["views"]} == {15: "a", 30: "b"}
    assert "| Only chunks | – | 5.00 | – | 1 |" in (tmp_path / "r/leaderboard/leaderboard.md").read_text()
    write_rows(tmp_path / "r/b30", [row | {"requests": 6} for row in rows])  # in five seconds
    status, output, _ = command("leaderboard", "r", "--check")
    assert (status, "more calls than the budget allows" in output) == (1, True)


def test_an_entry_of_0_3_whose_conditions_had_scenes_of_their_own_still_passes(command):
    status, output, _ = command("leaderboard", OLD_ENTRY.with_name("of-0.3.1.entry.parquet"), "--check")
    assert (status, "the 576 episodes" in output) == (0, True)


def test_main_tracks_come_before_studies_and_earlier_rules_and_only_methods_are_advised():
    results = content.ROOT / "benchmarks/results"
    found = find_tracks([OLD_ENTRY, results / "speed/smooth.entry.parquet", *results.glob("standard-base/[nr]*")])
    tracks = in_order(build_board(found))
    kinds = [(shown.name, shown.is_study) for shown in tracks]
    assert kinds == [("standard-base", False), ("speed", True), ("ablation (rules 1)", True)]
    assert "(rtc: Real-time chunking" in tracks[0].explanations()["method"]["rtc+"]

    whole = tracks[0].wholes()[0]
    best = whole["standings"][0]
    tracks[0].track["entries"][best["entry"]]["own_policy"] = True  # so that its rank says nothing of its method
    assert best["entry"] not in [each["entry"] for each in tracks[0].conclusion(whole)["advice"]]
    assert tracks[0].standing_cells(best)[1].note.startswith("with a policy of its own")


def test_distinct_scenes_each_count_as_a_trial(command, tmp_path):
    (tmp_path / "s.toml").write_text(SUITE + "distinct_scenes = true\n")
    suite = load_suite(tmp_path / "s.toml")
    for delays in ("trossen", "slow"):
        write_result(tmp_path / "r" / delays, "a", first(40), 50, delays=delays, seed=suite.episode_seed(delays, 45, 0))
    line = built(command, "r", "--suite", "s.toml")["tracks"][0]["views"][0]["standings"][0]
    assert line["success_interval"][0] == pytest.approx(80 / (80 + 1.96**2), abs=1e-4)  # Wilson's, for 80 of 80
