"""Reads a page of the manual: its code blocks with their markers, its links and its anchors."""

import re
import shlex
import tomllib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

# Each marker's least and most arguments. tests/doc_blocks.toml explains them.
MARKERS = {"dry": (0, 9), "add": (1, 2), "replace": (2, 2), "robot": (0, 1), "file": (1, 1), "output": (0, 0)}
TABLE = tomllib.loads(Path(__file__).with_name("doc_blocks.toml").read_text(encoding="utf-8"))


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


def blocks(page: Path, marked: dict[str, list[str]]) -> list[Block]:
    """`marked` has markers for each text that picks one block of the page."""
    found, fences = [], [token for token in _tokens(page) if token.type in ("fence", "code_block")]
    for text in marked:
        assert sum(text in each.content for each in fences) == 1, f"{page.name}: '{text}' must be in just one block"
    for token in fences:
        place = f"{page.name}:{token.map[0] + 1}"
        assert token.info, f"{place}: fence this code, and name its language; `text` is for what is not code"
        markers = [shlex.split(each) for text, listed in marked.items() if text in token.content for each in listed]
        for name, *arguments in markers:
            assert MARKERS[name][0] <= len(arguments) <= MARKERS[name][1], f"{place}: check the arguments of `{name}`"
        block = Block(place, token.info.strip(), token.content, markers)
        if block.marked("output"):
            found[-1].output = block.text
        else:
            found.append(block)
    return found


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
