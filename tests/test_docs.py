"""Follows README.md and every page under docs/, and checks their links.

Each page runs from top to bottom, in a scratch copy of the clone. What a block does depends on its language:

    sh        Each line runs, and must exit with 0. There is no shell, so no pipes; `cd` and `&&` work.
    console   Likewise for each line that starts with "$ ". What follows it must be in the real output. Spacing
              is free, and "..." stands for text that is left out.
    python    It runs, and shares its names with the page's other Python blocks.
    toml      It must load as a delay profile, recipe, suite, task or rig file.
    text, diff, csv, json   Nothing runs.

tests/doc_blocks.toml changes that for some blocks.
With DOCS_FULL_SIZE=1 nothing is shrunk, and those blocks' numbers are compared too.
"""

import re
import shutil
import signal
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from doc_pages import TABLE, Block, anchors, blocks, links
from doc_reader import FULL_SIZE, Reader, shows

from delaybench.content import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK_LIMIT_S = 0 if FULL_SIZE else 120  # stops a long command that lacks its marker


def page_name(page):
    return str(page.relative_to(ROOT))


@pytest.fixture
def reader(command, capfd, tmp_path, monkeypatch):
    """At the top of a scratch clone."""
    for folder in ("assets", "benchmarks", "envs", "examples", "hardware", "plugins", "policies", "runtime"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("delaybench", "Makefile"):
        (tmp_path / name).symlink_to(ROOT / name)
    monkeypatch.syspath_prepend(tmp_path)
    handler = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("The block takes too long: shrink it."))
    yield Reader(command, capfd)
    signal.alarm(0)
    signal.signal(signal.SIGALRM, handler)
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.mark.parametrize("page", [page for page in PAGES if "```" in page.read_text()], ids=page_name)
def test_a_page_runs_from_top_to_bottom(page, reader):
    if "gym_pusht" in page.read_text():
        pytest.importorskip("gym_pusht")
    for block in blocks(page, TABLE.get(page_name(page), {})):
        signal.alarm(BLOCK_LIMIT_S)
        reader.follow(block)


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "benchmarks/README.md", ROOT / "policies/README.md"], ids=page_name
)
def test_links_lead_somewhere(page):
    def leads_somewhere(link):
        target = page.parent / unquote(link.path) if link.path else page
        if link.fragment and target.suffix == ".md" and target.exists():
            return unquote(link.fragment) in anchors(target)
        return target.exists()

    assert [link for link in links(page) if not urlsplit(link).scheme and not leads_somewhere(urlsplit(link))] == []


def test_every_page_can_be_reached_from_the_readme():
    reached, waiting = set(), [PAGES[0].resolve()]
    while waiting:
        reached.add(page := waiting.pop())
        targets = {(page.parent / urlsplit(link).path).resolve() for link in links(page)}
        waiting += [each.resolve() for each in PAGES if each.resolve() in targets - reached]
    assert [page_name(page) for page in PAGES if page.resolve() not in reached] == []


def test_the_pages_that_the_code_names_exist():
    sources = [*(ROOT / "delaybench").rglob("*.py"), *ROOT.glob("*/pyproject.toml"), *ROOT.glob("hardware/*/*.toml")]
    named = {name for source in sources for name in re.findall(r"\bdocs/[\w/-]+\.md", source.read_text())}
    assert [name for name in named if not (ROOT / name).exists()] == []


@pytest.mark.parametrize(
    ("language", "text", "markers"),
    [
        ("console", "$ delaybench --version\ndelaybench 0.0.1\n", []),
        ("sh", "delaybench score missing.csv\n", []),
        ("sh", "delaybench run quick --no-such-option\n", [["dry"]]),
        ("sh", "delaybench eval --task Handover --policy mine.safetensors --method smoth\n", [["dry"]]),
        ("sh", "make nothing\n", [["dry"]]),
        ("python", "from delaybench import Nothing\n", [["dry"]]),
        ("python", "robot.read()\n", [["robot"]]),
        ("toml", "[inference]\nlatency = 3\n", []),
    ],
)
def test_a_wrong_block_fails(language, text, markers, reader):
    with pytest.raises((Exception, pytest.fail.Exception)):
        reader.follow(Block("page:1", language, text, markers))


def test_shown_output_may_leave_text_out_but_not_change_it():
    printed = "success  85.5%\njerk 39\nThe report is runs/a"
    assert shows("success 85.5%\n...\nThe report is ...", printed)
    assert shows("success 100%", printed, numbers=False)
    assert not shows("jerk 3", printed)
    assert not shows("jerk 39 ... success", printed)
    assert not shows("failure 100%", printed, numbers=False)


def test_a_marker_must_pick_one_block_of_a_page_that_exists(tmp_path: Path):
    assert set(TABLE) <= set(map(page_name, PAGES))
    (page := tmp_path / "page.md").write_text("```sh\nmake demo\n```\n")
    with pytest.raises(AssertionError, match="'make test' must be in just one block"):
        blocks(page, {"make test": ["dry"]})
