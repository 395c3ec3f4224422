"""The page of `replay`."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from delaybench.analysis.diagnosis import figures
from delaybench.analysis.replay.run import Played
from delaybench.pages import html
from delaybench.pages.figures import BOUNDARY_COLOUR, COMMAND_COLOUR, literal

_SHOWN_S, _SHOWN_PLACES = 1.0, 2  # to each side of a departure; and for each method


def write_page(path: Path, replay: Any) -> None:
    names, departures = list(replay.motion.log.group("action")), []
    for outcome in replay.outcomes:
        worst = zip(replay.worst[outcome.method][:_SHOWN_PLACES], outcome.where, strict=False)
        pictures = [
            (at, html.figure_url(_departure(played, tick, at.time_s, outcome.method, names)))
            for (played, tick), at in worst
        ]
        departures += [(outcome, pictures)] * bool(pictures)
    picture = html.figure_url(_trade(replay)) if departures else None
    html.write_page(path, "replay.html", replay=replay, picture=picture, departures=departures)


def _trade(replay: Any) -> Figure:
    figure = Figure(figsize=(5.2, 3.4), layout="constrained")
    axes = figure.subplots()
    by_fidelity = any(each.fidelity is not None for each in replay.outcomes)
    heights = [(each, each.fidelity if by_fidelity else each.worst_departure) for each in replay.outcomes]
    for i, (each, height) in enumerate(pair for pair in heights if pair[1] is not None):
        style = (
            {"marker": "X", "color": "k"}
            if each is replay.outcomes[0]
            else {"marker": "osD^v<>ph"[i % 9], "alpha": 0.8}
        )
        axes.plot(each.rms_jerk, height, ls="", ms=8, label=literal(each.method[:40]), **style)
    jerks = [each.rms_jerk for each in replay.outcomes]
    if 0 < 20 * min(jerks) < max(jerks):
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set(major_formatter="{x:,.10g}", minor_formatter=NullFormatter())
    axes.set(xlabel="RMS jerk, units/s³ (less is better)", ylabel="worst departure (less is better)")
    if by_fidelity:
        axes.set(ylim=(min(axes.get_ylim()[0], 0.9), 1.01), ylabel="fidelity (more is better)")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(fontsize=9, frameon=False, loc="outside upper center", ncols=3)
    return figure


def _departure(played: Played, tick: int, at_s: float, method: str, names: list[str]) -> Figure:
    """The joint that departs most, over the chunks that reach that far."""
    stretch, reach = played.stretch, round(_SHOWN_S / played.stretch.dt_s)
    ticks, sent = np.arange(max(tick - reach, 0), min(tick + reach, len(stretch.commands))), played.aligned
    near = sent[max(tick - reach // 2, 0) : tick + reach // 10 + 1]  # the commands may lead, as fidelity allows
    latest = [stretch.answers[0], *(each for each in stretch.answers if each.arrival <= tick)][-2:]
    gaps = [(near - played.policy.positions(each, tick, 1)) * stretch.arm for each in latest]
    joint = int(np.abs(max((min(each, key=_length) for each in gaps), key=_length)).argmax())
    figure, axes = figures.panel()
    chunks_of = f"chunks of {figures.label(names[joint])}"
    for answers, style, label in ((played.continued, ":", ""), (stretch.answers, "-", chunks_of)):
        for _, origin, rows in answers:
            if len(own := ticks[(ticks >= origin) & (ticks < origin + len(rows))]):
                times_s, values = at_s + (own - tick) * stretch.dt_s, rows[own - origin, joint]
                axes.plot(times_s, values, style, color=BOUNDARY_COLOUR, lw=0.9, alpha=0.7, label=label)
                label = ""
    axes.plot(
        at_s + (ticks - tick) * stretch.dt_s, sent[ticks, joint], color=COMMAND_COLOUR, label=literal(method[:30])
    )
    axes.axvline(at_s, color="#fff0c0", linewidth=10, zorder=0)
    axes.set(xlabel="time in the log, s", ylabel="the log's units")
    figures.legend(axes)
    return figure


def _length(vector: np.ndarray) -> float:
    return float(np.linalg.norm(vector))
