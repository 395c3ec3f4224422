"""Writes a leaderboard's files, and tells whether those on disk still say what the rows do."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from delaybench import config, files
from delaybench.bench.leaderboard import markdown
from delaybench.bench.leaderboard.board import DIGITS, Board
from delaybench.bench.leaderboard.markdown import PICTURE
from delaybench.bench.leaderboard.shown import SOURCES, Shown, View, in_order
from delaybench.bench.wording import ranks
from delaybench.bench.wording.conclusion import NEEDS
from delaybench.pages import html
from delaybench.pages.words import Cell, sentence

JSON = "leaderboard.json"
MARKDOWN = "leaderboard.md"
PAGE = "index.html"
_MARKS = {JSON: '"tracks":', MARKDOWN: markdown.MARK, PAGE: html.MARK, PICTURE: "delaybench leaderboard"}
_REBUILD = "Build it again with `delaybench leaderboard`."


def write_site(board: Board, folder: Path) -> None:
    """Replaces an earlier leaderboard's files, and no others."""
    from delaybench.bench.leaderboard.picture import to_svg

    for name, mark in _MARKS.items():
        files.require_ours(folder / name, mark, "leaderboard's")
    files.write_text(folder / JSON, json.dumps(board, allow_nan=False, separators=(",", ":")) + "\n")
    files.write_text(folder / PICTURE, to_svg(*_pictured(board)))
    for name, write in _WRITERS.items():
        files.write_text(folder / name, write(board))


def stale(board: Board, folder: Path) -> list[str]:
    """Faults. The JSON and the page may be absent, as a repository need not keep them.

    The JSON may differ in its last digit, as machines do. The other files must then follow from it exactly.
    """
    if absent := [name for name in (MARKDOWN, PICTURE) if not (folder / name).is_file()]:
        return [f"{folder / name} is missing. {_REBUILD}" for name in absent]
    try:
        stored = json.loads((folder / JSON).read_bytes()) if (folder / JSON).exists() else board
    except ValueError as error:
        return [f"{folder / JSON} is damaged ({error}). {_REBUILD}"]
    if difference := next(_differences(stored, board, ""), None):
        return [f"{folder / JSON}: {difference}. {_REBUILD}"]
    wrong = [
        name
        for name, write in _WRITERS.items()
        if (folder / name).exists() and (folder / name).read_bytes().splitlines() != write(stored).encode().splitlines()
    ]
    wrong += [PICTURE] * (_pictured(stored)[-1].encode() not in (folder / PICTURE).read_bytes())
    return [f"{folder / name} does not show what the episode rows give. {_REBUILD}" for name in wrong]


def _page(board: Board) -> str:
    tracks = list(map(_for_script, in_order(board)))
    # The page names no version, so that a new one alone does not make it stale.
    return html.render("leaderboard.html", version="leaderboard", tracks=tracks, needs=NEEDS)


_WRITERS = {MARKDOWN: markdown.to_markdown, PAGE: _page}


def _pictured(board: Board) -> tuple[ranks.Plot, dict[str, str], str, str]:
    """The arguments of `to_svg`. Drawings differ between machines, so the last is a digest of the others."""
    shown = in_order(board)[0]
    whole = shown.wholes()[0]
    drawn = shown.plot(whole, shown.conclusion(whole)), shown.needs, shown.title(whole)
    return *drawn, f"{_MARKS[PICTURE]} {config.digest(drawn)}"


def _for_script(shown: Shown) -> dict[str, Any]:
    """All that templates/leaderboard.js shows of a track, already in words."""
    track, scale = shown.track, shown.scale
    horizons = [[s, shown.budget(s) if track["level"] else f"{s} steps"] for s in track["execution_horizons"]]
    return {
        "name": shown.name,
        "study": shown.is_study,
        "about": f"{sentence(track['description'])} {shown.policy()}",
        "level": bool(track["level"]),
        "choices": {
            "task": [[name, name] for name in track["tasks"]],
            "delays": [[name, name] for name in track["delays"]],
            "execution_horizon": horizons,
        },
        "needs": list(shown.needs.items()),
        "summaries": [[name, about["explanation"]] for name, about in track["entries"].items()],
        "explanations": {kind: list(explained.items()) for kind, explained in shown.explanations().items()},
        "titles": {
            "standings": shown.standing_titles() + shown.further_titles(),
            "contrasts": ranks.contrast_titles(scale),
        },
        "curves": [[f"{title}, ms", track["curves"][key]] for key, title in SOURCES.items() if key in track["curves"]],
        "views": [_view(shown, view) for view in track["views"]],
    }


def _view(shown: Shown, view: View) -> dict[str, Any]:
    def brief(cells: list[Cell]) -> list[Any]:
        return [cell if cell.tone else cell[:2] if cell.note else cell.text for cell in cells]

    found = shown.conclusion(view)
    return {key: view[key] for key in ("task", "delays", "execution_horizon")} | {
        "conclusion": found,
        "setting": " ".join([shown.setting(view)] * bool(view["standings"]) + shown.remarks(view)),
        "plot": shown.plot(view, found),
        "standings": [brief(shown.standing_cells(line) + shown.further_cells(line)) for line in view["standings"]],
        "contrasts": [[line["method"], brief(ranks.contrast_cells(line, shown.scale))] for line in view["contrasts"]],
    }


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
