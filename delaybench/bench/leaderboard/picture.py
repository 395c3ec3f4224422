"""The first track's plot as an SVG file, for readers of the Markdown, who get no scripts."""

import io
import math
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import Bbox

from delaybench.bench.wording.conclusion import NEEDS
from delaybench.bench.wording.ranks import Plot
from delaybench.pages.figures import literal

_STYLES = {"chunks": ("#0072b2", "o"), "sampler": ("#b26a00", "D"), "retraining": ("#9c3f8c", "s")}  # as on the page
_PLACES = [(x * r, y * r) for r in (7, 15, 26) for x, y in ((1, 0), (-1, 0), (0, 1.1), (0, -1.1), (1, 1), (-1, -1))]


def to_svg(plot: Plot, needs: dict[str, str], title: str, mark: str) -> str:
    """`mark` goes into the file's metadata."""
    figure = Figure(figsize=(8, 4.8))
    axes = figure.subplots(gridspec_kw={"left": 0.09, "right": 0.98, "bottom": 0.11, "top": 0.86})
    points = {name: (jerk[0], score[0]) for name, score, jerk in plot["points"] if jerk[0]}
    for need, (colour, marker) in _STYLES.items():
        if own := [point for name, point in points.items() if needs[name] == need]:
            axes.plot(*zip(*own, strict=True), marker, color=colour, markersize=5, label=NEEDS[need])
    axes.set(xscale="log", xlabel=f"{plot['jerk']} (less is {plot['less']})", ylabel=literal(plot["score"]))
    axes.margins(0.1)
    axes.set_ylim(top=min(axes.get_ylim()[1], (plot["top"] or math.inf) + 1))
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 3, 5)), minor_formatter=NullFormatter())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8ebf0")
    figure.suptitle(literal(f"{title}. Up and to the left is better."), x=0.09, ha="left", fontsize=11)
    if points:
        axes.legend(ncols=3, frameon=False, loc="lower left", bbox_to_anchor=(-0.02, 1), borderaxespad=0)
    taken = [_dot(axes, point) for point in points.values()]
    for name in sorted(points, key=lambda name: name not in plot["marked"]):
        _label(axes, name, points[name], _STYLES[needs[name]][0], name in plot["marked"], taken)
    text = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": "delaybench", "svg.fonttype": "path"}):
        figure.savefig(text, format="svg", metadata={"Creator": mark, "Date": None})
    return text.getvalue()


def _dot(axes: Axes, point: tuple[float, float]) -> Bbox:
    return Bbox([axes.transData.transform(point)] * 2).padded(4)


def _label(axes: Axes, name: str, point: tuple[float, float], colour: str, bold: bool, taken: list[Bbox]) -> None:
    """At the nearest place that covers nothing; if there is none, the name is left out."""
    style: dict[str, Any] = {"color": colour, "size": 8 + bold, "weight": "bold" if bold else "normal", "va": "center"}
    for x, y in _PLACES:
        side = "left" if x > 0 else "right" if x < 0 else "center"
        label = axes.annotate(literal(name), point, (x, y), textcoords="offset points", ha=side, **style)
        box = label.get_window_extent().expanded(1.08, 1)  # text is drawn a little wider than it is measured
        if axes.bbox.x0 < box.x0 < box.x1 < axes.bbox.x1 and not box.count_overlaps(taken):
            taken.append(box)
            if math.hypot(x, y) > 12:
                line = {"arrowstyle": "-", "color": colour, "linewidth": 0.5, "shrinkA": 0 if x else 5}
                axes.annotate("", point, (x, y), textcoords="offset points", arrowprops=line)
            return
        label.remove()
