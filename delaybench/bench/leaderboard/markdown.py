"""The leaderboard as Markdown: each track's conclusion, the main tracks' ranks, and what the names mean."""

import re
from collections.abc import Iterable, Iterator, Sequence

from delaybench.bench.leaderboard.board import Board
from delaybench.bench.leaderboard.shown import Shown, in_order
from delaybench.bench.wording import ranks
from delaybench.pages.terms import TERMS
from delaybench.pages.words import Cell, listed, sentence, written

MARK = "<!-- Built by `delaybench leaderboard`; do not edit. -->"
PICTURE = "leaderboard.svg"
_FURTHER = (
    "Ranges are 95% intervals, and a positive change is always for the better. `delaybench leaderboard` writes two "
    "more files beside this one. `index.html` filters all this by task, delay profile, policy calls and what a method "
    "needs, and `leaderboard.json` holds every figure."
)
_GLOSSARY = {"method": "Methods", "profile": "Delay profiles", "task": "Tasks", "term": "Terms"}
_COMPARED = slice(3)  # of the columns of a comparison: what is compared, the score and the jerk


def to_markdown(board: Board) -> str:
    tracks = in_order(board)
    first, *others = tracks
    parts = [
        MARK,
        "# Leaderboard",
        *_conclusion(first),
        f"![Each method's score and jerk]({PICTURE})",
        _FURTHER,
        _heading(first),
        *_ranks(first),
    ]
    for shown in others:
        parts += [_heading(shown), *_conclusion(shown), *_ranks(shown)]
    body = "\n\n".join(filter(None, parts))
    return "\n\n".join([body, *_glossary(tracks, body)]) + "\n"


def _heading(shown: Shown) -> str:
    title = f"## {'Study' if shown.is_study else 'Track'}: {_text(shown.name)}"
    about = f"{sentence(shown.track['description'])} {'' if shown.is_study else shown.policy()}".strip()
    return f"{title}\n\n{_words(about)}".strip()


def _conclusion(shown: Shown) -> Iterator[str]:
    whole = shown.wholes()[0]
    found = shown.conclusion(whole)
    yield f"**{_words(found['headline'])}** {_words(found['evidence'])}".strip()
    if not shown.is_study:
        about = {name: entry["explanation"] for name, entry in shown.track["entries"].items()}  # each is given once
        yield "\n".join(
            f"- **{_words(each['verdict'])}** {_words(each['reason'])} {_text(about.pop(each['entry'], ''))}".strip()
            for each in found["advice"]
        )
    yield _words(" ".join([shown.setting(whole)] * bool(whole["standings"]) + shown.remarks(whole)))


def _ranks(shown: Shown) -> Iterator[str]:
    """A study is told by its comparisons, where it has any and is not about time."""
    whole, *other_budgets = shown.wholes()
    if whole["standings"] and (shown.is_timed or not (shown.is_study and whole["contrasts"])):
        titles = shown.standing_titles()
        lines = [shown.standing_cells(each) for each in whole["standings"]]
        for view in other_budgets:
            titles.append(f"Rank at {shown.budget(view['execution_horizon'])}")
            there = {line["entry"]: str(line["rank"]) for line in view["standings"]}
            for cells, line in zip(lines, whole["standings"], strict=True):
                cells.append(Cell(there.get(line["entry"], "–")))
        yield _table(titles, lines)
    if whole["contrasts"]:
        compared = (ranks.contrast_cells(line, shown.scale)[_COMPARED] for line in whole["contrasts"])
        yield _table(ranks.contrast_titles(shown.scale)[_COMPARED], compared)


def _glossary(tracks: Sequence[Shown], body: str) -> Iterator[str]:
    """Of the names that `body` links, and those that their explanations link in turn."""
    known: dict[str, dict[str, dict[str, list[str]]]] = {kind: {} for kind in _GLOSSARY}  # → the tracks that say so
    for shown in tracks:
        for kind, explained in (shown.explanations() | {"term": TERMS}).items():
            for name, words in explained.items():
                known[kind].setdefault(name, {}).setdefault(words, []).append(shown.name)
    for kind, title in _GLOSSARY.items():
        items = []
        for name in sorted(name for name in known[kind] if f"(#{_anchor(kind, name)})" in body):
            (usual, _), *others = known[kind][name].items()
            also = "".join(f" In {listed(where)}: {words}" for words, where in others)
            items.append(f"- {_target(kind, name)}**{_text(name)}**: {_words(usual + also)}")
        if items:
            body += "\n".join(items)
            yield from (f"## {title}", "\n".join(items))


def _anchor(kind: str, name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", f"{kind} {name}".lower().replace("+", " plus")).strip("-")


def _target(kind: str, name: str) -> str:
    return f'<a name="{_anchor(kind, name)}"></a>'


def _table(titles: Sequence[str], lines: Iterable[Sequence[Cell]]) -> str:
    cells = ([cell.in_one_line() for cell in line] for line in lines)
    rows = [map(_words, titles), ["---"] * len(titles), *(map(_words, line) for line in cells)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _words(words: str) -> str:
    return written(words, _text, lambda kind, name: f"[{_text(name)}](#{_anchor(kind, name)})")


def _text(text: str) -> str:
    """Users' text stays text: no markup, link or HTML is read from it."""
    text = re.sub(r"[\\`*_|~$&!#@\[\]]|<(?! )", r"\\\g<0>", re.sub(r"\s+", " ", text))
    return text.replace("://", r"\://")
