"""The leaderboard as Markdown: each track as a whole, and its success by profile and by task."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from delaybench.bench.leaderboard.board import Board
from delaybench.bench.leaderboard.ranking import JERK, REDUCED

MARK = "<!-- Built by `delaybench leaderboard`; do not edit. -->"
SOURCES = {"inference": "Inference latency", "mechanical": "Lag above the floor", "camera": "Camera age"}
RULES = (
    "Entries are ranked by success. A tie (A, B, …) holds those that are not clearly less successful than the best of "
    "it, and is ordered by the RMS jerk of the measured joints. Each is tested against that best one alone, so two "
    "others may still differ: “By success” is the range of ranks that all the paired tests allow. ★ marks the Pareto "
    "front of success and jerk, and † a policy that the suite did not train. Intervals are 95%. A discontinuity is "
    "the mean at the chunk boundary and, in brackets, the mean of each splice's worst. Inference cost is the calls a "
    "second times the sampler's cost; + adds a small head at every tick."
)
STANDINGS = (
    "Rank",
    "Entry",
    "Tie",
    "By success",
    "Success, %",
    "Jerk, rad/s³",
    "Velocity discontinuity, rad/s",
    "Acceleration discontinuity, rad/s²",
    "Time to success, s",
    "Calls a second",
    "Inference cost",
    "Needs",
    "Trained for",
)
CONTRASTS = ("Question", "Entry", "Against", "Success, points", "p", "Velocity", "Acceleration", "Jump", "Jerk")
CONTRAST_NOTE = (
    "Paired changes from the entry that it is held against: in success, then in % in the three boundary measures and "
    "the measured jerk. They are not corrected for their number."
)


def to_markdown(board: Board) -> str:
    parts = [MARK, "# Leaderboard", RULES + " `index.html` has filters and plots, and `leaderboard.json` every figure."]
    return "\n\n".join(parts + [part for track in board["tracks"] for part in _track(track)]) + "\n"


def summary(track: dict[str, Any]) -> str:
    """What a track is, in a sentence or two."""
    seeds = track["training_seeds"]
    counted = f"{track['episodes']} paired episodes a cell" + f", {seeds} training seeds" * (seeds > 1)
    horizons = " and ".join(map(str, track["execution_horizons"]))
    grid = f"{', '.join(track['tasks'])}; {', '.join(track['delays'])}; s = {horizons}; {counted}"
    sentences = [track["description"], grid]
    if level := track["level"]:
        alike = f"a reserve of {level['reserve_s']:g} s and a brake of {level['brake_s']:g} s"
        sentences.append(f"Every entry gets at most one call for each s ticks, {alike}")
    if track["release"]:
        sentences.append(
            f"These ran under the rules of delaybench {track['release']}, with no speed limits and unequal calls, "
            "reserves and brakes, so they cannot be compared with newer results"
        )
    return " ".join(f"{sentence}." for sentence in sentences if sentence)


def budget(track: dict[str, Any], execution_horizon: int) -> str:
    """Of a level track."""
    calls = f"{1 / (execution_horizon * track['dt_s']):.2g}"
    return f"{calls} call{'s' * (calls != '1')} a second"


def wholes(track: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """The views over every task and profile, with a title for each: one or, in a level track, one for each budget."""
    views = [view for view in track["views"] if view["task"] is None and view["delays"] is None]
    if not track["level"]:
        return [(track["name"], views[0])]
    return [(f"{track['name']}, {budget(track, view['execution_horizon'])}", view) for view in views]


def standing_cells(track: dict[str, Any], line: dict[str, Any]) -> list[str]:
    """Under `STANDINGS`."""
    about, (best, worst), tie = track["entries"][line["entry"]], line["rank_by_success"], line["tie"]
    errors = line["errors"]
    return [
        str(line["rank"]),
        line["entry"] + " †" * about["own_policy"] + " ★" * line["pareto"],
        chr(ord("A") + tie - 1) if tie <= 26 else str(tie),
        f"{best}–{worst}" if best < worst else str(best),
        _ranged(line, "success_rate", "success_interval", 100, ".1f") + f" (errors: {errors})" * bool(errors),
        _ranged(line, JERK, f"{JERK}_interval", 1, ".0f"),
        _discontinuity(line, "velocity_discontinuity", ".2f"),
        _discontinuity(line, "acceleration_discontinuity", ".1f"),
        _number(line["time_to_success_s"], 1, ".2f"),
        _number(line["calls_per_s"], 1, ".2f"),
        _number(line["inference_cost_per_s"], 1, ".2f") + " +" * about["corrects_every_tick"],
        about["needs"],
        about["trained_for"],
    ]


def contrast_cells(line: dict[str, Any]) -> list[str]:
    """Under `CONTRASTS`."""
    p = line["success_p"]
    return [
        line["question"],
        line["method"],
        line["against"],
        _ranged(line, "success_change", "success_change_interval", 100, "+.1f"),
        "< 0.001" if p < 0.001 else f"{p:.2g}",
        *(_ranged(line, f"{name}_reduction", f"{name}_reduction_interval", -100, "+.0f") for name in REDUCED),
    ]


def _track(track: dict[str, Any]) -> Iterator[str]:
    yield f"## {_text(track['name'])}"
    yield _text(summary(track))
    for title, whole in wholes(track):
        if track["level"]:
            yield f"### {_text(title)}"
        yield from _tables(track, whole)
    yield _notes(track)


def _tables(track: dict[str, Any], whole: dict[str, Any]) -> Iterator[str]:
    within = whole["execution_horizon"]  # None, unless it is a budget
    views = {
        (v["task"], v["delays"], None if within else v["execution_horizon"]): v
        for v in track["views"]
        if within in (None, v["execution_horizon"])
    }
    if whole["standings"]:
        yield _table(STANDINGS, (standing_cells(track, line) for line in whole["standings"]))
    if whole["unranked"]:
        yield _text(f"Not ranked over everything, as cells are missing: {', '.join(whole['unranked'])}.")
    names = [line["entry"] for line in whole["standings"]] + whole["unranked"]

    def breakdown(title: str, columns: dict[str, dict[str, Any]]) -> Iterator[str]:
        cells = [{line["entry"]: _brief(line) for line in view["standings"]} for view in columns.values()]
        yield f"{title}: success in %, then jerk in rad/s³."
        yield _table(["Entry", *columns], ([name, *(column.get(name, "") for column in cells)] for name in names))

    for source, points in track["curves"].items():
        columns = {f"{point['added_ms']:g} ms": views[None, point["delays"], None] for point in points}
        yield from breakdown(f"{SOURCES[source]} alone", columns)
    on_curves = {point["delays"] for points in track["curves"].values() for point in points}
    single = {
        f"s = {value}" if isinstance(value, int) else value: view
        for key, view in views.items()
        for value in key
        if key.count(None) == 2 and value is not None and not (value == key[1] and value in on_curves)
    }
    if single:
        yield from breakdown("By condition", single)
    if whole["contrasts"]:
        yield CONTRAST_NOTE
        yield _table(CONTRASTS, map(contrast_cells, whole["contrasts"]))


def _notes(track: dict[str, Any]) -> str:
    policies: dict[str, list[str]] = {}
    for name, about in track["entries"].items():
        policies.setdefault(about["policy"], []).append(name)
    notes = [f"Policy ({'all' if len(policies) == 1 else ', '.join(of)}): {words}" for words, of in policies.items()]
    notes += [f"{name}: {about['about']}" for name, about in track["entries"].items() if about["about"]]
    return "\n".join(f"- {_text(note)}" for note in notes)


def _brief(line: dict[str, Any]) -> str:
    return f"{100 * line['success_rate']:.0f} · {_number(line[JERK], 1, '.0f')}"


def _discontinuity(line: dict[str, Any], name: str, form: str) -> str:
    worst = line[f"splice_{name}"]
    return _number(line[name], 1, form) + f" ({_number(worst, 1, form)})" * (worst is not None)


def _number(value: float | None, scale: float, form: str) -> str:
    return "–" if value is None else format(scale * value, form.replace(".", "z."))


def _ranged(line: dict[str, Any], key: str, interval_key: str, scale: float, form: str) -> str:
    if line[key] is None:
        return "–"
    ends = line[interval_key][:: 1 if scale > 0 else -1]
    return f"{_number(line[key], scale, form)} [{', '.join(_number(end, scale, form) for end in ends)}]"


def _table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rows = [map(_text, header), ["---"] * len(header), *(map(_text, line) for line in lines)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _text(text: str) -> str:
    """Users' text stays text: no markup, link or HTML is read from it."""
    text = re.sub(r"[\\`*_|~$&!#@]|<(?! )|\](?=[(\[])", r"\\\g<0>", " ".join(text.split()))
    return text.replace("://", r"\://")
