"""Standings and paired comparisons, as the cells of a table and the points of a plot. Positive is always better."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from delaybench.bench.wording.conclusion import NEEDS
from delaybench.bench.wording.scale import JERK, Line, Scale, jerk_figure
from delaybench.pages.words import Cell, named, term

Plot = dict[str, Any]
TIME, TIME_TITLE = "time_to_success_s", "Time to success, s"
REDUCED = {
    JERK: "jerk",
    "velocity_discontinuity": "velocity discontinuity",
    "acceleration_discontinuity": "acceleration discontinuity",
    "position_jump": "position jump",
}


def standing_titles(scale: Scale) -> list[str]:
    return ["Rank", "Method", scale.title, f"{term('Fidelity')}, %", f"{term('Jerk')}, {scale.jerk_unit}", "Needs"]


def standing_cells(line: Line, need: str, scale: Scale, remark: str = "") -> list[Cell]:
    errors = line["errors"]
    return [
        Cell(str(line["rank"])),
        Cell(named(line["entry"]), "; ".join(filter(None, [remark, errors and f"{errors} episodes ended in errors"]))),
        ranged(line, "score", scale.figure) if scale.scored else Cell("not marked"),
        ranged(line, "fidelity", lambda share: f"{100 * share:.0f}"),
        ranged(line, JERK, jerk_figure),
        Cell(NEEDS[need]),
    ]


def contrast_titles(scale: Scale) -> list[str]:
    gain = "Success gained, points" if scale.is_success else f"{scale.title} gained"
    return ["Comparison", gain, *(f"Less {term(name)}, %" for name in REDUCED.values())]


def contrast_cells(line: Line, scale: Scale) -> list[Cell]:
    gain, p = gained(line, scale), line["score_p"]
    notes = filter(None, [gain.note, "p < 0.001" if p < 0.001 else f"p = {p:.2g}"])
    return [
        Cell(f"{named(line['method'])} against {named(line['against'])}", line.get("question", "")),
        gain._replace(note="\n".join(notes)) if scale.scored else Cell("–"),
        *(_change(line, f"{key}_reduction", _reduction_figure) for key in REDUCED),
    ]


def gained(line: Line, scale: Scale) -> Cell:
    return _change(line, "score_change", lambda value: signed(scale.factor * value, scale.digits))


def _reduction_figure(share: float) -> str:
    """Of a share by which a measure is lower, in %. Against a baseline of nearly zero, its size means little."""
    return signed(min(100 * share, 99.9), 1) if share > -100 else "< −10,000"


def _change(line: Line, key: str, figure: Callable[[float], str]) -> Cell:
    """Of a change for the better. It has a tone where its interval leaves out zero."""
    cell = ranged(line, key, figure)
    low, high = map(_finite, line.get(f"{key}_interval") or (None, None))
    return cell._replace(tone="better" if low and low > 0 else "worse" if high and high < 0 else "")


def ranged(line: Line, key: str, figure: Callable[[float], str]) -> Cell:
    if line[key] is None:
        return Cell("–")
    ends = [_finite(end) for end in line[f"{key}_interval"] or [None]]
    return Cell(figure(line[key]), "" if None in ends else " to ".join(figure(end or 0.0) for end in ends))


def signed(value: float, digits: int) -> str:
    return f"{value:+z,.{digits}f}".replace("-", "−")


def plot(lines: Sequence[Line], conclusion: dict[str, Any], scale: Scale, *, timed: bool = False) -> Plot:
    """For templates/plots.js. A point is a name, then its score and its jerk, each with its interval's ends.

    If it is `timed`, the time to success takes the place of the jerk.
    """

    def spread(line: Line, key: str, factor: int) -> list[float | None]:
        values = map(_finite, [line[key], *(line.get(f"{key}_interval") or (None, None))])
        return [value and float(f"{factor * value:.4g}") for value in values]

    marked = [*(line["entry"] for line in lines[:1]), *(each["entry"] for each in conclusion["advice"])]
    across = TIME if timed else JERK
    return {
        "score": scale.title,
        "jerk": TIME_TITLE if timed else f"Jerk, {scale.jerk_unit}",
        "less": "faster" if timed else "smoother",
        "top": 100 if scale.is_success else None,
        "points": [[line["entry"], spread(line, "score", scale.factor), spread(line, across, 1)] for line in lines],
        "marked": list(dict.fromkeys(filter(None, [*marked, conclusion["baseline"]]))),
    }


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
