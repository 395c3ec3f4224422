"""Writes a leaderboard's three files, and tells whether those on disk still say what the rows do."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from delaybench import files
from delaybench.analysis.pages import html
from delaybench.bench.leaderboard import markdown
from delaybench.bench.leaderboard.board import DIGITS, Board
from delaybench.bench.leaderboard.ranking import JERK

JSON, MARKDOWN, PAGE = "leaderboard.json", "leaderboard.md", "index.html"
_MARKS = {JSON: '"tracks":', MARKDOWN: markdown.MARK, PAGE: html.MARK}
_REBUILD = "Build it again with `delaybench leaderboard`."
_PLOTTED = ("entry", "pareto", "success_rate", "success_interval", JERK, f"{JERK}_interval")


def write_site(board: Board, folder: Path) -> None:
    """Replaces an earlier leaderboard's files, and no others."""
    for name, mark in _MARKS.items():
        files.require_ours(folder / name, mark, "leaderboard's")
    for name, text in _texts(board).items():
        files.write_text(folder / name, text)


def stale(board: Board, folder: Path) -> list[str]:
    """Faults. The JSON may differ in its last digit, as machines do; the others must follow from it exactly."""
    if absent := [name for name in _MARKS if not (folder / name).is_file()]:
        return [f"{folder / name} is missing. {_REBUILD}" for name in absent]
    try:
        stored = json.loads((folder / JSON).read_bytes())
    except ValueError as error:
        return [f"{folder / JSON} is damaged ({error}). {_REBUILD}"]
    if difference := next(_differences(stored, board, ""), None):
        return [f"{folder / JSON}: {difference}. {_REBUILD}"]
    return [
        f"{folder / name} does not show what {JSON} holds. {_REBUILD}"
        for name, text in _texts(stored).items()
        if name != JSON and (folder / name).read_bytes().splitlines() != text.encode().splitlines()
    ]


def _texts(board: Board) -> dict[str, str]:
    return {
        # A line for each standing keeps the file small, and its changes readable.
        JSON: json.dumps(board, allow_nan=False, separators=(",", ":")).replace('{"entry":', '\n{"entry":') + "\n",
        MARKDOWN: markdown.to_markdown(board),
        # It names no version, so that a new one alone does not make it stale.
        PAGE: html.render(
            "leaderboard.html", tracks=list(map(_shown, board["tracks"])), words=markdown, version="leaderboard"
        ),
    }


def _shown(track: dict[str, Any]) -> dict[str, Any]:
    """A track for the page's script: tables as the Markdown words them, and the numbers that it plots."""
    views = [
        view
        | {
            "standings": [
                {key: line[key] for key in _PLOTTED} | {"cells": markdown.standing_cells(track, line)}
                for line in view["standings"]
            ],
            "contrasts": [markdown.contrast_cells(line) for line in view["contrasts"]],
        }
        for view in track["views"]
    ]
    budgets = track["level"] and [f"{s}: {markdown.budget(track, s)}" for s in track["execution_horizons"]]
    return track | {"summary": markdown.summary(track), "budgets": budgets, "views": views}


def _differences(stored: Any, computed: Any, where: str) -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(computed, dict) and stored.keys() == computed.keys():
        for key in computed:
            yield from _differences(stored[key], computed[key], f"{where}.{key}".lstrip("."))
    elif isinstance(stored, list) and isinstance(computed, list) and len(stored) == len(computed):
        for index, pair in enumerate(zip(stored, computed, strict=True)):
            yield from _differences(*pair, f"{where}[{index}]")
    elif isinstance(stored, float) and isinstance(computed, float):
        if not math.isclose(stored, computed, rel_tol=1.01 * 10 ** (1 - DIGITS), abs_tol=1e-12):
            yield f"{where} is {stored}, but the episode rows give {computed}"
    elif stored != computed:
        yield f"{where or 'the whole'} is not what the episode rows give"
