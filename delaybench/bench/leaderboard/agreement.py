"""Whether the main tracks, which differ in their policies, agree."""

from typing import Any

from delaybench.analysis.pages.words import Cell, less_or_more, listed, named, term
from delaybench.bench.leaderboard.board import Board
from delaybench.bench.leaderboard.shown import MAIN, Shown, in_order
from delaybench.bench.wording import ranks
from delaybench.bench.wording.scale import JERK, Line, fixed, jerk_figure


def across_tracks(board: Board) -> dict[str, Any] | None:
    """Gives `findings` in sentences, and `tables`, each as its titles and its lines."""
    main = {shown.name: shown for shown in in_order(board) if shown.kind == MAIN and shown.wholes()[0]["standings"]}
    if len(main) < 2:
        return None
    titles = ["Track", "Without delay", f"Best with only {term('chunks')}", "Best of all"]
    titles += [f"Less {term('jerk')} with smooth than naive, %", "Score gained by smooth over naive"]
    lines = list(map(_overview, main.values()))
    kept = [i for i in range(len(titles)) if any(line[i].text != "–" for line in lines)]
    tables = [([titles[i] for i in kept], [[line[i] for i in kept] for line in lines])]
    pairs = [pair for pair in board["correlations"] if set(pair["tracks"]) <= main.keys()]
    if pairs:
        titles = ["Tracks", "Methods in both", *(f"{term('Rank correlation')} by {by}" for by in ("jerk", "score"))]
        tables.append((titles, list(map(_correlation_cells, pairs))))
    return {"findings": [*_targets_in_words(list(main.values())), *_agreement(pairs)], "tables": tables}


def _target(shown: Shown) -> Line | None:
    """smooth against naive in the track's first whole view, with the jerk as a reduction."""
    horizon = shown.wholes()[0]["execution_horizon"]
    for line in shown.track["targets"]:
        if line["execution_horizon"] == horizon and line["jerk_share"] is not None:
            ends = [None if share is None else 1 - share for share in reversed(line["jerk_share_interval"])]
            return dict(line, reduction=1 - line["jerk_share"], reduction_interval=ends)
    return None


def _overview(shown: Shown) -> list[Cell]:
    lines, scale, target = shown.wholes()[0]["standings"], shown.scale, _target(shown)

    def scored(line: Line) -> str:
        return f"{scale.figure(line['score'])}{'%' * scale.is_success} {scale.name}"

    def figures(line: Line | None) -> Cell:
        jerk = line and line[JERK] is not None and f", {jerk_figure(line[JERK])} {scale.jerk_unit}"
        return Cell(named(line["entry"]), scored(line) + (jerk or "")) if line else Cell("–")

    cells = [
        Cell(named(shown.name, "track"), shown.track["description"].partition(". ")[0]),
        Cell(next(map(scored, shown.without_delay(None)), "–")),
        figures(next((line for line in lines if shown.needs[line["entry"]] == "chunks"), None)),
        figures(lines[0]),
    ]
    if not target:
        return [*cells, Cell("–"), Cell("–")]
    gain = ranks.gained(target, scale)
    return [*cells, ranks.reduced(target, "reduction"), gain._replace(text=gain.text + " points" * scale.is_success)]


def _targets_in_words(main: list[Shown]) -> list[str]:
    targets = [(shown, target) for shown in main if (target := _target(shown))]
    if len(targets) < 2:
        return []
    least, *_, most = sorted(target["reduction"] for _, target in targets)
    by_tone: dict[str, list[str]] = {}
    for shown, target in targets:
        by_tone.setdefault(ranks.gained(target, shown.scale).tone, []).append(named(shown.name, "track"))
    words = {"better": "clearly higher", "": "not clearly different", "worse": "clearly lower"}
    ours, baseline = (named(name) for name in ("smooth", "naive"))
    span = " to ".join(dict.fromkeys(map(less_or_more, (least, most))))
    return [
        f"On {len(targets)} tracks, {ours} has {'from ' * (' to ' in span)}{span} jerk than {baseline}.",
        *(f"Its score is {words[tone]} on {listed(by_tone[tone])}." for tone in words if tone in by_tone),
    ]


def _agreement(pairs: list[Line]) -> list[str]:
    found = []
    for key in ("jerk", "score"):
        if values := sorted(pair[key] for pair in pairs if pair[key] is not None):
            span = " to ".join(dict.fromkeys(_rho(value) for value in (values[0], values[-1])))
            how = "agree well" if values[0] >= 0.7 else "agree in part" if values[-1] >= 0.4 else "do not agree"
            found.append(f"On the methods' order by {key}, the tracks {how} ({term('rank correlation')} {span}).")
    return found


def _correlation_cells(pair: Line) -> list[Cell]:
    tracks = listed(named(name, "track") for name in pair["tracks"])
    return [Cell(tracks), Cell(str(len(pair["entries"]))), Cell(_rho(pair["jerk"])), Cell(_rho(pair["score"]))]


def _rho(value: float | None) -> str:
    return fixed(value, 2)
