"""Sentences in which names are marked, so that each page can link them to their explanations."""

import re
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

Kind = Literal["method", "profile", "task", "term"]
_MARKED = re.compile(r"\0(\w+):([^\0]*)\0")  # templates/leaderboard.js reads the same marks


class Cell(NamedTuple):
    """Of a table."""

    text: str
    note: str = ""  # in small type, such as an interval
    tone: Literal["", "better", "worse"] = ""

    def in_one_line(self) -> str:
        return self.text + f" ({self.note})".replace("\n", "; ") * bool(self.note)


def named(name: str, kind: Kind = "method") -> str:
    return f"\0{kind}:{name}\0"


def term(name: str) -> str:
    """One of `terms.TERMS`, in any letter case."""
    return named(name, "term")


def written(words: str, text: Callable[[str], str], name: Callable[[str, str], str]) -> str:
    """`words` with `name(kind, name)` in place of each name, and `text` applied to the rest."""
    first, *rest = _MARKED.split(words)
    triples = zip(rest[::3], rest[1::3], rest[2::3], strict=True)
    return text(first) + "".join(name(kind, own) + text(after) for kind, own, after in triples)


def plain(words: str) -> str:
    return written(words, str, lambda _, name: name)


def listed(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def sentence(text: str) -> str:
    """With a full stop, unless it is empty or has one."""
    text = text.strip()
    return text + "." * bool(text and text[-1] not in ".!?")


def less_or_more(reduction: float) -> str:
    """Of a share by which something is lower. Nothing is said to vanish by rounding."""
    return f"{min(reduction, 0.99):.0%} less" if reduction >= 0 else f"{-reduction:,.0%} more"
