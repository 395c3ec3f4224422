"""Writes README.md and the results under docs/ from benchmarks/templates/, so that no figure is typed by hand.

python benchmarks/figures.py            # builds the leaderboard from benchmarks/results/, in memory
python benchmarks/figures.py --check    # exits 1 if a page is out of date

The templates are Jinja's, and call the functions below, each of which takes the keywords of `view`:

    It succeeds in {{ success("smooth") }} of episodes, which is {{ ci(gain("smooth", "naive")) }} points more.

What the text only claims goes into `holds`, which writes nothing, and fails if its Python expression is false:

    {{ holds('rank("a2c2+") == 1') }}
"""

import argparse
import functools
import operator
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2

from delaybench import content
from delaybench.bench.leaderboard.board import build_board
from delaybench.bench.leaderboard.ranking import Sample, contrast
from delaybench.bench.leaderboard.tracks import Track, find_tracks
from delaybench.bench.wording.conclusion import NEEDS
from delaybench.bench.wording.scale import JERK

ROOT = Path(__file__).resolve().parents[1]
_PAGES = {"README": "README.md", "findings": "docs/results/findings.md", "chef": "docs/results/chef-robotics.md"}
PAGES = {ROOT / f"benchmarks/templates/{name}.md.j2": ROOT / page for name, page in _PAGES.items()}
MAIN_TRACK = "standard"
ABOUT = {
    "smooth": "Ours: the default of `Runtime`",
    "smooth+": "Ours: `smooth`, sampling from zero noise",
    "reflex": "Ours: `smooth` with a trained correction at every tick",
    "sync": "Baseline: stop and wait for each chunk",
    "naive": "Baseline: switch to each chunk as it arrives",
    "linear-fade": "A linear cross-fade between chunks",
    "gaussian": "A Gaussian blur of each chunk, then a cross-fade",
    "lipo": "LiPo: a cross-fade, then the least jerk near it",
    "ruckig": "Ruckig: follows each chunk under a limit on jerk",
    "ensemble": "ACT's temporal ensembling",
    "lowpass": "A low-pass filter on the commands",
    "pace": "PACE: changes chunks where the arm is slow",
    "ros2-upsampling": "ROS 2's spline through each chunk",
    "rtc": "Real-time chunking",
    "rtc-lerobot": "Real-time chunking as LeRobot runs it",
    "paint": "PAINT: samples from noise that continues the plan",
    "seam": "SEAM: pulls each denoising step towards the plan",
    "shifted": "Chef Robotics' shifted target",
    "trained-rtc": "Training-time real-time chunking",
    "xiaomi": "Xiaomi-Robotics-0's windowed attention",
    "future-rtc-offline": "FutureRTC, without its on-policy training",
    "vlash": "VLASH: plans from a future state",
    "legato": "Legato: trained to ease out of the plan",
    "remac": "REMAC: adapters for a masked prefix",
    "a2c2": "A2C2: a trained correction at every tick",
}
_VARIANTS = {content.TUNED: ", tuned", content.PLUS: ", with our smoothing"}
_AXES = {"task": "tasks", "delays": "delays", "execution_horizon": "execution_horizons"}


class Figure(float):
    """A number that knows its 95% interval and how it is written. Arithmetic gives a plain float."""

    interval: Sequence[float | None]
    form: str
    unit: str

    def __new__(cls, value: float, interval: Sequence[float | None], scale: float, form: str, unit: str = "") -> Any:
        figure = super().__new__(cls, scale * value)
        figure.interval = [None if end is None else scale * end for end in interval][:: 1 if scale > 0 else -1]
        figure.form, figure.unit = form, unit
        return figure

    def __str__(self) -> str:
        return _written(self, self.form) + self.unit


def _written(value: float | None, form: str) -> str:
    return "–" if value is None else format(float(value), form).replace("-", "−")


@functools.cache
def tracks() -> list[Track]:
    return find_tracks([ROOT / "benchmarks/results"])


@functools.cache
def board() -> dict[str, Any]:
    return build_board(tracks())


def _only(found: list[Any], what: str) -> Any:
    if not found:
        raise LookupError(f"the leaderboard has no {what}")
    return found[0]


def _track(track: str = MAIN_TRACK, **_: Any) -> dict[str, Any]:
    """Under the newest rules that it has run under."""
    return _only([each for each in board()["tracks"] if each["name"].split(" (")[0] == track], f"track {track}")


def view(
    track: str = MAIN_TRACK, task: str | None = None, delays: str | None = None, horizon: int | None = None
) -> dict[str, Any]:
    """A track's results over all tasks and profiles, or over one. The execution horizon is by default its first."""
    views = [each for each in _track(track)["views"] if (each["task"], each["delays"]) == (task, delays)]
    return _only([each for each in views if horizon in (None, each["execution_horizon"])], "such view")


def _standing(entry: str, **where: Any) -> dict[str, Any]:
    return _only([line for line in view(**where)["standings"] if line["entry"] == entry], f"entry {entry}")


def _contrast(entry: str, against: str, **where: Any) -> dict[str, Any]:
    """Of any two entries, whether or not the leaderboard shows it."""
    shown = view(**where)
    for line in shown["contrasts"]:
        if (line["method"], line["against"]) == (entry, against):
            return line
    (track,) = (each for each in tracks() if each.name == _track(**where)["name"])
    axes = [[shown[key]] if shown[key] else _track(**where)[every] for key, every in _AXES.items()]

    def sample(name: str) -> Sample:
        cells = _only([each.cells for each in track.entries if each.header.name == name], f"entry {name}")
        return Sample(name, [cell for cell in cells if all(map(operator.contains, axes, cell.place))])

    return contrast(sample(entry), sample(against))


# Figures for a sentence


def entries(**where: Any) -> list[str]:
    """Best first."""
    return [line["entry"] for line in view(**where)["standings"]]


def episodes(**where: Any) -> int:
    """Of each entry."""
    return view(**where)["trials"]


def rank(entry: str, **where: Any) -> int:
    return _standing(entry, **where)["rank"]


def needs(entry: str, **where: Any) -> str:
    return _track(**where)["entries"][entry]["needs"]


def success(entry: str, **where: Any) -> Figure:
    """In %, or the track's own score, such as Push-T's coverage."""
    line = _standing(entry, **where)
    if _track(**where)["score"] != "success":
        return Figure(line["score"], line["score_interval"], 1, ".2f")
    return Figure(line["success_rate"], line["success_interval"], 100, ".0f", "%")


def jerk(entry: str, **where: Any) -> Figure:
    line = _standing(entry, **where)
    return Figure(line[JERK], line[f"{JERK}_interval"], 1, ",.0f")


def fidelity(entry: str, **where: Any) -> Figure:
    line = _standing(entry, **where)
    return Figure(line["fidelity"], line["fidelity_interval"], 100, ".0f", "%")


def seconds(entry: str, **where: Any) -> Figure:
    """To success."""
    return Figure(_standing(entry, **where)["time_to_success_s"], (), 1, ".2f")


def tasks(**where: Any) -> list[str]:
    return _track(**where)["tasks"]


def worst_task(entry: str, **where: Any) -> str:
    return _standing(entry, **where)["worst_task"]["task"]


def gain(entry: str, against: str, **where: Any) -> Figure:
    """The paired change in success, in points, or in the track's own score."""
    line = _contrast(entry, against, **where)
    if _track(**where)["score"] != "success":
        return Figure(line["score_change"], line["score_change_interval"], 1, "z.3f")
    return Figure(line["success_change"], line["success_change_interval"], 100, "z.1f")


def less(entry: str, against: str, metric: str = JERK, **where: Any) -> Figure:
    """By how many % the metric is lower, paired."""
    line = _contrast(entry, against, **where)
    return Figure(line[f"{metric}_reduction"], line[f"{metric}_reduction_interval"], 100, "z.0f", "%")


def minus(figure: Figure) -> Figure:
    """For "loses 3 points" or "20% more jerk"."""
    return Figure(figure, figure.interval, -1, figure.form, figure.unit)


def clear(figure: Figure) -> bool:
    """Whether a change's interval leaves out zero."""
    low, high = figure.interval
    return low is not None and high is not None and low * high > 0


def ci(figure: Figure) -> str:
    return f"{figure} [{', '.join(_written(end, figure.form) for end in figure.interval)}]"


# Tables


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])


def _signed(figure: Figure) -> str:
    return ci(Figure(figure, figure.interval, 1, f"+{figure.form}", figure.unit))


def ranking(*names: str, intervals: bool = True, **where: Any) -> str:
    """Best first; or without `intervals`, the least jerk first."""
    track, show = _track(**where), ci if intervals else str
    header = ["Method", "What it is", "Needs", track["score"].capitalize(), "On its worst task"]
    faithful = view(**where)["standings"][0].get("fidelity") is not None
    rows = []
    for name in sorted(names or entries(**where), key=lambda name: (rank if intervals else jerk)(name, **where)):
        family, worst = content.family_of(name), worst_task(name, **where)
        about = ABOUT.get(name) or ABOUT[family] + _VARIANTS[name.removeprefix(family)]
        cells = [f"`{name}`", about, NEEDS[needs(name, **where)], show(success(name, **where))]
        cells += [f"{success(name, **where, task=worst)} on `{worst}`"]
        rows.append([*cells, *([fidelity(name, **where)] if faithful else []), show(jerk(name, **where))])
    return _table([*header, *["Fidelity"] * faithful, f"Jerk, {track['unit']}/s³"], rows)


def changes(title: str, pairs: dict[str, tuple[str, str]], also: dict[str, str] | None = None, **where: Any) -> str:
    """A row for each pair of an entry and its baseline. `also` adds columns: a title and a metric for each."""
    metrics = (also or {}) | {"Jerk": JERK}
    header = [title, *(f"{name}, reduction" for name in metrics), "Success, points gained"]
    rows = (
        [label, *(ci(less(*pair, metric, **where)) for metric in metrics.values()), _signed(gain(*pair, **where))]
        for label, pair in pairs.items()
    )
    return _table(header, rows)


def against_naive(tracks: dict[str, str], entry: str = "smooth") -> str:
    """A row for each title and its track, with the best-ranked other method that needs only chunks."""
    rows = []
    for title, track in tracks.items():
        rival = next(e for e in entries(track=track) if e != entry and needs(e, track=track) == "chunks")
        plain, own, theirs = (f"{success(e, track=track)} · {jerk(e, track=track)}" for e in ("naive", entry, rival))
        several = _standing(entry, track=track)["worst_task"]
        worst = f"{success(entry, track=track, task=several['task'])}" if several else "–"
        rows.append([title, plain, own, worst, _signed(gain(entry, "naive", track=track)), f"`{rival}`: {theirs}"])
    return _table(["Policy", "`naive`", f"`{entry}`", "On its worst task", "Gain on `naive`", "Strongest rival"], rows)


def by_task(entry: str, rivals: Sequence[str], **where: Any) -> str:
    """The points of success that `entry` gains on each of the `rivals`."""
    rows = (
        [
            f"`{task}`",
            success(entry, **where, task=task),
            *(_signed(gain(entry, e, **where, task=task)) for e in rivals),
        ]
        for task in tasks(**where)
    )
    return _table(["Task", f"Success of `{entry}`", *(f"Gain on `{name}`" for name in rivals)], rows)


def by_profile(names: Sequence[str], titles: dict[str, str], **where: Any) -> str:
    """Success and jerk under each profile of `titles`."""
    rows = (
        [f"`{name}`", *(f"{success(name, **where, delays=d)} · {jerk(name, **where, delays=d)}" for d in titles)]
        for name in names
    )
    return _table(["Method", *titles.values()], rows)


def speeds(*names: str, track: str = "speed") -> str:
    """Against `smooth`. The gain in time is the mean over tasks, as their lengths differ."""

    def faster(name: str, **where: Any) -> str:
        each = [
            seconds("smooth", **where, task=t) / seconds(name, **where, task=t)
            for t in tasks(**where)
            if success(name, **where, task=t)
        ]
        return f"{sum(each) / len(each):.2f}"

    rows = []
    for name in names:
        cells = [
            f"{success(name, track=track, delays=d)} · {faster(name, track=track, delays=d)}"
            for d in _track(track)["delays"]
        ]
        worst = min(tasks(track=track), key=lambda task: gain(name, "smooth", track=track, task=task))
        loss = f"{_signed(gain(name, 'smooth', track=track, task=worst))} on `{worst}`" * (name != "smooth")
        rows.append([f"`{name}`", *cells, loss, jerk(name, track=track)])
    return _table(
        ["Method", *(f"`{d}`" for d in _track(track)["delays"]), "Its worst change, points", "Jerk, rad/s³"], rows
    )


def holds(claim: str) -> str:
    if not eval(claim, globals()):
        raise LookupError(f"this no longer holds, so rewrite its text: {claim}")
    return ""


def filled(template: str) -> str:
    def written(value: Any) -> Any:
        return _written(value, ",.0f" if abs(value) >= 10 else ".1f") if type(value) is float else value

    pages = jinja2.Environment(finalize=written, undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
    return pages.from_string(template, globals()).render()


def update(pages: dict[Path, Path], *, check: bool) -> list[str]:
    """What is wrong with each template's page, after writing it unless this is a check."""
    faults = []
    for template, page in pages.items():
        try:
            text = filled(template.read_text(encoding="utf-8"))
        except (LookupError, jinja2.TemplateError) as error:
            faults.append(f"{template}: {error}")
            continue
        if not check:
            page.write_text(text, encoding="utf-8")
        elif not page.exists() or page.read_text(encoding="utf-8") != text:
            faults.append(f"{page}: is out of date. Edit {template.name}, and run python benchmarks/figures.py.")
    return faults


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--check", action="store_true", help="write nothing")
    sys.exit("\n".join(update(PAGES, check=parser.parse_args().check)) or None)
