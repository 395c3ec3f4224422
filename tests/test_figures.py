"""The script that writes the leaderboard's figures into the docs."""

import runpy

import pytest

from delaybench.bench.leaderboard import board as board_module
from delaybench.content import ROOT

SCRIPT = ROOT / "benchmarks" / "figures.py"
JERK = "measured_rms_jerk"


def standing(entry, rank, score, jerk):
    scores = {"success_rate": score, "success_interval": [score - 0.1, score + 0.05]}
    scores |= {"score": score, "score_interval": scores["success_interval"]}
    return {"entry": entry, "rank": rank, JERK: jerk, f"{JERK}_interval": [jerk - 2, None]} | scores


def track(name, score, unit):
    contrast = {
        "method": "calm",
        "against": "naive",
        f"{JERK}_reduction": 0.9,
        f"{JERK}_reduction_interval": [0.8, 0.95],
    }
    for key in ("success_change", "score_change"):
        contrast |= {key: -0.05, f"{key}_interval": [-0.12, 0.02]}
    standings = [standing("calm", 1, 0.85, 120.0), standing("naive", 2, 0.9, 1200.0)]
    view = {"task": None, "delays": None, "execution_horizon": 15, "standings": standings, "contrasts": [contrast]}
    standings[0]["worst_task"] = {"task": "Push"}
    task = view | {"task": "Push", "standings": [standing("calm", 1, 0.5, 1.0)]}
    about = {entry: {"needs": "chunks", "about": "Mine"} for entry in ("calm", "naive")}
    return {"name": name, "score": score, "unit": unit, "entries": about, "views": [view, task]}


@pytest.fixture
def update():
    function = runpy.run_path(str(SCRIPT))["update"]
    board = {"tracks": [track(function.__globals__["MAIN_TRACK"], "success", "rad"), track("pusht", "coverage", "px")]}
    function.__globals__["board"] = lambda: board
    function.__globals__["ABOUT"]["calm"] = "Mine"
    return function


def test_the_published_leaderboard_and_the_docs_show_what_the_episodes_give(command, monkeypatch):
    built = []  # once for both, as it takes long
    build = board_module.build_board
    monkeypatch.setattr(
        board_module, "build_board", lambda tracks: built.append((tracks, build(tracks))) or built[0][1]
    )
    monkeypatch.chdir(ROOT)
    status, output, messages = command("leaderboard", "--check")
    assert (status, "benchmarks/leaderboard/ show what they give" in output) == (0, True), output + messages

    script = runpy.run_path(str(SCRIPT))["update"].__globals__
    script |= {"tracks": lambda: built[0][0], "board": lambda: built[0][1]}
    assert script["update"](script["PAGES"], check=True) == []


@pytest.mark.parametrize(
    ("expression", "written"),
    [
        ('success("calm")', "85%"),
        ('success("calm", track="pusht")', "0.85"),
        ('ci(jerk("naive"))', "1,200 [1,198, –]"),
        ('ci(minus(gain("calm", "naive")))', "5.0 [−2.0, 12.0]"),
        ('jerk("naive") / jerk("calm")', "10"),
        (
            'ranking("calm", track="pusht")',
            "| `calm` | Mine | Only chunks | 0.85 [0.75, 0.90] | 0.50 on `Push` | 120 [118, –] |",
        ),
        (
            'against_naive({"Ours": MAIN_TRACK}, "calm")',
            "| Ours | 90% · 1,200 | 85% · 120 | 50% | −5.0 [−12.0, +2.0] | `naive`: 90% · 1,200 |",
        ),
    ],
)
def test_a_page_is_written_from_its_template(update, tmp_path, expression, written):
    (template := tmp_path / "page.j2").write_text(f"{{{{ {expression} }}}}\n")
    pages = {template: tmp_path / "page.md"}
    assert "out of date" in update(pages, check=True)[0]
    assert update(pages, check=False) == update(pages, check=True) == []
    assert pages[template].read_text().splitlines()[-1] == written


@pytest.mark.parametrize(
    ("text", "fault"), [("""holds('rank("naive") == 1')""", "no longer holds"), ('jerk("gone")', "has no entry gone")]
)
def test_a_false_claim_or_a_wrong_figure_is_named(update, tmp_path, text, fault):
    (template := tmp_path / "page.j2").write_text(f"{{{{ {text} }}}}")
    assert fault in update({template: tmp_path / "page.md"}, check=False)[0]
    assert not (tmp_path / "page.md").exists()
