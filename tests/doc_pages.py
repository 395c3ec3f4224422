"""Reads a page of the manual: its code blocks with their markers, its links and its anchors."""

import re
import shlex
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

# Each marker's least and most arguments, and whether it must give a reason. tests/test_docs.py explains them.
MARKERS = {
    "skip": (0, 0, True),
    "dry": (0, 9, True),
    "add": (1, 2, True),
    "replace": (2, 2, True),
    "varies": (0, 0, True),
    "robot": (0, 1, False),
    "file": (1, 1, False),
    "exit": (1, 1, False),
    "output": (0, 0, False),
}
_MARKER = re.compile(r"""<!-- test: ((?:"[^"]*"|'[^']*'|[^;"'>])+?)(?:; *(.*?))? -->""")


@dataclass
class Block:
    place: str  # page:line
    language: str
    text: str
    markers: list[list[str]]
    output: str | None = None  # what the page shows that a Python block prints

    def marked(self, name):
        """The arguments of each marker of that name."""
        return [arguments for found, *arguments in self.markers if found == name]


def _tokens(page: Path):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page: Path) -> list[Block]:
    found, markers = [], []
    for token in _tokens(page):
        place = f"{page.name}:{token.map[0] + 1}" if token.map else page.name
        if token.type == "html_block" and "test:" in token.content:
            markers.append(_marker(token.content.strip(), place))
            continue
        assert token.type != "code_block", f"{place}: fence this code, and name its language"
        assert token.type == "fence" or not markers, f"{place}: a marker must stand just above its block"
        if token.type == "fence":
            assert token.info, f"{place}: name the block's language; `text` is for what is not code"
            block, markers = Block(place, token.info.strip(), token.content, markers), []
            if block.marked("output"):
                found[-1].output = block.text
            else:
                found.append(block)
    return found


def _marker(comment, place):
    match = _MARKER.fullmatch(comment)
    assert match, f"{place}: write <!-- test: MARKER ARGUMENTS; reason -->"
    name, *arguments = shlex.split(match[1])
    assert name in MARKERS, f"{place}: the markers are {', '.join(MARKERS)}"
    least, most, needs_reason = MARKERS[name]
    assert least <= len(arguments) <= most, f"{place}: `{name}` takes {least} to {most} arguments"
    assert match[2] or not needs_reason, f"{place}: give the reason for `{name}`, after a semicolon"
    return [name, *arguments]


def links(page: Path) -> list[str]:
    inline = [child for token in _tokens(page) for child in token.children or ()]
    return [token.attrs.get("href") or token.attrs["src"] for token in inline if token.type in ("link_open", "image")]


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from the headings."""
    tokens = _tokens(page)
    headings = [tokens[i + 1] for i, token in enumerate(tokens) if token.type == "heading_open"]
    titles = ["".join(child.content for child in heading.children) for heading in headings]
    slugs = Counter(re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles)
    return {f"{slug}-{i}" if i else slug for slug, count in slugs.items() for i in range(count)}
