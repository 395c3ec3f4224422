"""The page, in a real browser."""

import shutil

import pytest
from made_up import HANDOVER, TRAY_FILL, first, write_result
from playwright.sync_api import expect, sync_playwright
from support import profile

MARKUP = "<img src=x onerror=alert(1)> | [a](b) </script>"


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("no Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        page, surprises = browser.new_page(), []
        page.on("pageerror", lambda error: surprises.append(error))
        page.on("request", lambda request: "index.html" in request.url or surprises.append(request.url))
        yield page
        browser.close()
    assert not surprises


def test_filters_tracks_plots_and_links(page, command, tmp_path):
    profiles = {"nothing": profile(), "late": profile(inference={"latency_ms": 200})}
    for task, won in ((HANDOVER, {"quick": 40, "calm": 20}), (TRAY_FILL, {"quick": 10, "calm": 40})):
        for delays, given in profiles.items():
            for name, jerk in (("quick", 300), ("calm", 30)):
                successes = first(won[name] - 5 * (delays == "late"))
                folder = tmp_path / "r" / f"{task.name}{delays}{name}"
                write_result(folder, name, successes, jerk, task=task, delays=delays, profile=given)
    write_result(tmp_path / "r/seeing", MARKUP, first(30), 50, obs="pixels")
    assert command("leaderboard", "r", "--out", "site")[0] == 0
    assert "<img" not in (tmp_path / "site/leaderboard.md").read_text().replace("\\<img", "")
    page.goto((tmp_path / "site/index.html").as_uri())
    names, successes = (page.locator(f"#standings tbody td:nth-child({column})") for column in (2, 5))
    expect(names).to_have_text([f"{MARKUP} ★"])
    expect(page.locator("#curves-section")).to_be_hidden()

    page.get_by_role("button", name="state").click()
    expect(names).to_have_text(["calm ★", "quick"])
    expect(page.locator("#pareto circle.front")).to_have_count(1)
    page.get_by_label("Task").select_option("Handover")
    expect(names).to_have_text(["quick ★", "calm ★"])
    page.get_by_label("Profile").select_option("late")
    expect(successes).to_contain_text(["87.5", "37.5"])
    quick, calm = (dot.bounding_box() for dot in page.locator("#pareto circle").all())
    assert (quick["x"] > calm["x"], quick["y"] < calm["y"]) == (True, True)
    start, end = (dot.bounding_box() for dot in page.locator("#curves svg").first.locator("circle").all()[:2])
    assert (start["x"] < end["x"], start["y"] < end["y"]) == (True, True)  # success falls with the delay

    page.reload()
    expect(successes).to_contain_text(["87.5", "37.5"])
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
