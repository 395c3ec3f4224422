"""The error that users can mend."""

import difflib
from collections.abc import Iterable


class DelaybenchError(Exception):
    """Bad input or a missing requirement. The message names the cause and the mend."""


class PolicyError(DelaybenchError):
    """The policy raised, hung, or gave what no robot may get. The commands have come to rest."""


def choices(given: str, valid: Iterable[str]) -> str:
    """A sentence that lists the valid names and suggests the one nearest to `given`."""
    names = list(valid)
    nearest = difflib.get_close_matches(given, names, n=1)
    hint = f"Did you mean '{nearest[0]}'? " if nearest else ""
    return f"{hint}Choose from: {', '.join(names)}."


def printable(text: str) -> str:
    """`text` with all that a terminal could act on, line breaks aside, spelt out as escapes."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


class MissingPackageError(DelaybenchError):
    """An optional package is needed, and is not installed."""
