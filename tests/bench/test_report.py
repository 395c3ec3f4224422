"""What the report concludes from made-up results, and its page in a real browser."""

import html
import re

import pytest
from made_up import MARKUP, RECIPES, TRAY_FILL, first, write_result, write_rows
from playwright.sync_api import expect

from delaybench.methods.rules import Rules


@pytest.fixture
def said(command, tmp_path):
    """The text of the report of `tmp_path/r`."""

    def text():
        status, _, messages = command("report", "r", "--no-videos")
        assert status == 0, messages
        body = (tmp_path / "r/report.html").read_text().partition("<body>")[2].partition("<script>")[0]
        return " ".join(html.unescape(re.sub("<[^>]*>", "", body)).split())

    return text


def write(folder, *methods, **changes):
    for number, (name, needs, won, jerk) in enumerate(methods):
        write_result(folder / str(number), name, first(won), jerk, recipe=RECIPES[needs], **changes)


@pytest.mark.parametrize(
    ("rival", "advice"),
    [
        (("sampler", 40, 90), "If you can change its sampler, use rival. It succeeds in 100% of episodes"),
        (("sampler", 30, 25), "use rival. It succeeds in 75% of episodes with a jerk of 25 rad/s³, which is 95% less"),
        (("sampler", 30, 49), "If you can change its sampler, rival ranks highest, but mine is close."),
        (("retraining", 10, 5), "If you can afford retraining, still use mine. The best method that needs it, rival,"),
        (("chunks", 32, 60), "Although rival succeeds in 80% with a jerk of 60, that lead in success is too small"),
    ],
)
def test_the_advice_follows_the_results(said, tmp_path, rival, advice):
    write(tmp_path / "r", ("naive", "chunks", 20, 500), ("mine", "chunks", 30, 50), ("rival", *rival))
    text = said()
    assert "If you have only the policy's chunks, use mine." in text
    assert advice in text


def test_nothing_is_advised_where_the_job_was_not_done_or_not_marked(said, tmp_path):
    write(tmp_path / "r", ("naive", "chunks", 0, 500), ("mine", "chunks", 0, 50))
    assert ("No method ever succeeded here." in said(), "If you" in said()) == (True, False)
    rows = write_result(tmp_path / "r/unmarked", "calm", first(0), 5)
    write_rows(tmp_path / "r/unmarked", [row | {"success": None, "outcome": "unmarked"} for row in rows])
    assert ("calm has the least jerk of 3 methods." in said(), "If you" in said()) == (True, False)


def test_where_nothing_succeeds_rewards_rank_even_below_zero(said, tmp_path):
    for name, reward, jerk in (("naive", -5, 500), ("mine", -9, 50)):
        rows = write_result(tmp_path / "r" / name, name, first(0), jerk)
        write_rows(tmp_path / "r" / name, [row | {"best_reward": reward} for row in rows])
    assert "naive ranks first of 2 methods. It reaches a best reward of −5.000" in said()


def test_conditions_are_ranked_together_on_the_episodes_that_all_ran(said, tmp_path):
    write(tmp_path / "r/a", ("naive", "chunks", 40, 500), ("mine", "chunks", 36, 50))
    write(tmp_path / "r/b", ("naive", "chunks", 40, 500), task=TRAY_FILL)
    write_result(tmp_path / "r/b/mine", "mine", first(16, of=20), 50, task=TRAY_FILL)
    write(tmp_path / "r/c", ("naive", "chunks", 1, 500), delays="none")
    text = said()
    # Four more failures may be chance, but eight are not.
    assert "naive ranks first of 2 methods. It succeeds in 100%" in text
    assert "mine, succeeds in 86.7%" in text
    assert "the same 60 episodes of Handover and TrayFill" in text
    assert "Handover under trossen: mine ranks first" in text
    assert "Results that are not part of this ranking Handover under none" in text


def test_results_under_earlier_rules_are_never_paired_with_todays(said, tmp_path):
    write(tmp_path / "r/new", ("naive", "chunks", 20, 500), ("mine", "chunks", 30, 50))
    write(tmp_path / "r/old", ("naive", "chunks", 40, 5), ("mine", "chunks", 1, 50), rules=Rules())
    text = said()
    assert "mine ranks first of 2 methods. It succeeds in 75%" in text
    assert "not part of this ranking Handover under trossen, rules 1: naive ranks first" in text


def test_a_method_that_borrows_a_shipped_name_is_explained_by_its_own_parts(said, tmp_path):
    write(tmp_path / "r", ("naive", "chunks", 30, 500), ("smooth", "chunks", 30, 50))
    text = said()
    assert "naiveThis baseline keeps moving" in text
    assert "smoothThis method asks for chunks at even intervals and switches to each as it arrives." in text


def test_the_filter_and_the_links(page, said, tmp_path):
    write(tmp_path / "r", ("naive", "chunks", 20, 500), (MARKUP, "retraining", 40, 50))
    said()
    page.goto((tmp_path / "r/report.html").as_uri())
    expect(page.locator("h1")).to_have_text(f"{MARKUP} ranks first of 2 methods.")
    expect(page.locator("td.better")).to_contain_text(["+50.0", "+90.0"])  # more success and less jerk have one sign
    targets = "links => links.filter(a => !document.getElementById(decodeURIComponent(a.hash.slice(1))))"
    assert page.locator("a").evaluate_all(targets) == []
    page.get_by_label("retraining").uncheck()
    expect(page.locator("svg [data-name]")).to_have_text(["naive"])
    expect(page.locator("table a.method:visible")).to_have_text(["naive", "naive"])
    page.locator("svg .dot").click()
    expect(page.locator(".readout")).to_contain_text("naive: This baseline keeps moving")
