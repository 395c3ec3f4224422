import logging
import shutil
import sys

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture
def command(monkeypatch, capfd, tmp_path):
    """Runs `delaybench ...` in this process, from `tmp_path`; gives its exit status, output and messages."""
    from delaybench.cli.main import main

    monkeypatch.chdir(tmp_path)
    logger = logging.getLogger("delaybench")

    def run(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["delaybench", *map(str, arguments)])
            patch.setattr(logger, "handlers", [])
            patch.setattr(logger, "propagate", True)
            with pytest.raises(SystemExit) as ending:
                main()
        return ending.value.code, *capfd.readouterr()

    return run


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("no Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def page(browser):
    """At a phone's width. It may raise no error, load nothing else, and be no wider than the screen."""
    page, surprises = browser.new_page(viewport={"width": 375, "height": 700}), []
    page.on("pageerror", lambda error: surprises.append(error))
    page.on("request", lambda request: request.is_navigation_request() or surprises.append(request.url))
    yield page
    assert not surprises
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.close()
