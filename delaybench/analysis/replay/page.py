"""The page of `replay`."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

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
    for i, each in enumerate(each for each in replay.outcomes if each.fidelity is not None):
        style = (
            {"marker": "X", "color": "k"}
            if each is replay.outcomes[0]
            else {"marker": "osD^v<>ph"[i % 9], "alpha": 0.8}
        )
        axes.plot(each.rms_jerk, 100 * (each.fidelity or 0), ls="", ms=8, label=literal(each.method[:40]), **style)
    jerks = [each.rms_jerk for each in replay.outcomes]
    axes.set_xscale("log" if 0 < 20 * min(jerks) < max(jerks) else "linear")
    axes.set_ylim(min(axes.get_ylim()[0], 90), 101)
    axes.set(xlabel="RMS jerk, units/s³ (less is better)", ylabel="fidelity, % (more is better)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(fontsize=9, frameon=False, loc="outside upper center", ncols=3)
    return figure


def _departure(played: Played, tick: int, at_s: float, method: str, names: list[str]) -> Figure:
    """The joint that departs most, over the chunks that reach that far."""
    stretch, reach = played.stretch, round(_SHOWN_S / played.stretch.dt_s)
    ticks, sent = np.arange(max(tick - reach, 0), min(tick + reach, len(stretch.commands))), played.aligned
    _, origin, newest = [stretch.answers[0], *(each for each in stretch.answers if each.arrival <= tick)][-1]
    near = sent[max(tick - reach // 2, 0) : tick + reach // 10 + 1]  # the commands may lead, as fidelity allows
    apart = np.abs(near - newest[np.clip(tick - origin, 0, len(newest) - 1)]) * stretch.arm
    joint = int(apart[np.square(apart).sum(axis=1).argmin()].argmax())
    figure, axes = figures.panel()
    label = f"chunks of {figures.label(names[joint])}"
    for _, origin, rows in stretch.answers:
        if len(own := ticks[(ticks >= origin) & (ticks < origin + len(rows))]):
            times_s = at_s + (own - tick) * stretch.dt_s
            axes.plot(times_s, rows[own - origin, joint], color=BOUNDARY_COLOUR, lw=0.7, alpha=0.6, label=label)
            label = ""
    axes.plot(
        at_s + (ticks - tick) * stretch.dt_s, sent[ticks, joint], color=COMMAND_COLOUR, label=literal(method[:30])
    )
    axes.axvline(at_s, color="#fff0c0", linewidth=10, zorder=0)
    axes.set(xlabel="time in the log, s", ylabel="the log's units")
    figures.legend(axes)
    return figure
