"""Writes the README's picture from the leaderboard's page. Needs the dev extra and Chromium."""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

HERE = Path(__file__).resolve().parent

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium") or shutil.which("google-chrome"))
    page = browser.new_page(device_scale_factor=1.5)
    page.goto((HERE / "leaderboard" / "index.html").as_uri())
    page.locator("#pareto svg").screenshot(path=HERE.parent / "docs" / "pareto.png")
