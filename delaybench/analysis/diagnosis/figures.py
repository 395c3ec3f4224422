"""The pictures on the page of `score`. Each is narrow enough to read on a phone."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from delaybench.analysis.diagnosis.finding import Diagnosis
from delaybench.analysis.diagnosis.motion import Motion
from delaybench.analysis.logs.log import Log
from delaybench.analysis.pages.figures import BOUNDARY_COLOUR, COMMAND_COLOUR, literal

SHOWN_ROWS = 600
_ZOOM_TICKS = 24  # to each side
_SHOWN_JOINTS = 6
_ABOUT_TIME = ("slow_loop", "uneven_intervals")


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    """Margins are fixed, in inches: fitting them takes as long as the drawing."""
    height = 0.9 + 1.75 * count
    figure = Figure(figsize=(5.2, height))
    margins = {"left": 0.15, "right": 0.97, "bottom": 0.48 / height, "top": 1 - 0.42 / height, "hspace": 0.12}
    panels = list(figure.subplots(count, sharex=True, squeeze=False, gridspec_kw=margins)[:, 0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.yaxis.set_major_locator(MaxNLocator(4))
        axes.ticklabel_format(useOffset=False)
    panels[-1].set_xlabel("time, s")
    return figure, panels


def _legend(axes: Axes) -> None:
    axes.legend(
        fontsize=9,
        ncols=3,
        frameon=False,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        borderaxespad=0,
        borderpad=0,
        labelspacing=0.1,
        handlelength=1.2,
    )


def _label(joint: str) -> str:
    """Matplotlib leaves out a label that starts with an underscore."""
    return literal(joint if len(joint) <= 20 else f"…{joint[-19:]}").lstrip("_")


def _times(log: Log, span: slice, rows: slice) -> np.ndarray:
    return log.columns["timestamp"][rows] - log.columns["timestamp"][span.start]


def _mark_boundaries(axes: Axes, motion: Motion, rows: slice, time_s: np.ndarray, label: str = "") -> None:
    if len(at := np.flatnonzero(np.abs(np.diff(motion.chunk[rows])) > 0) + 1):
        span = axes.get_xaxis_transform()
        axes.vlines(time_s[at], 0, 1, transform=span, color=BOUNDARY_COLOUR, linestyle=":", linewidth=1, label=label)


def cause_figure(motion: Motion, diagnosis: Diagnosis, episode: int, unit: str) -> Figure:
    """The worst place of a cause, in real time, so that a wait shows as the arm feels it."""
    log, place = motion.log, diagnosis.where[0]
    span, track = log.spans()[episode], motion.track
    row = span.start + int(np.searchsorted(_times(log, span, span), place.time_s))
    reach = round(_ZOOM_TICKS * track.scale / (track.speed or 1) * track.held_rows * track.interpolated_rows) or 1
    reach = max(reach, _ZOOM_TICKS)
    rows = slice(max(row - reach, span.start), min(row + reach, span.stop))
    time_s, commands = _times(log, span, rows), motion.commands(rows)
    figure, (axes,) = _panels(1)
    if diagnosis.cause in _ABOUT_TIME and place.joint is None:
        axes.plot(
            time_s[1:], 1000 * np.diff(time_s), ".-", color=COMMAND_COLOUR, linewidth=0.8, label="time between rows"
        )
        axes.set(ylabel="ms", ylim=(0, None))
    else:
        joint = place.joint or motion.joints[int(np.nan_to_num(np.abs(np.diff(commands, axis=0))).sum(axis=0).argmax())]
        if joint in motion.joints:
            values = commands[:, motion.joints.index(joint)]
            axes.plot(
                time_s,
                values,
                ".-",
                drawstyle="steps-post",
                color=COMMAND_COLOUR,
                markersize=3,
                linewidth=1,
                label=_label(joint),
            )
        if (state := log.columns.get(f"state.{joint}")) is not None:
            axes.plot(time_s, state[rows], color="0.5", linewidth=1, label="measured")
        axes.set_ylabel(unit)
    _mark_boundaries(axes, motion, rows, time_s, "boundary")
    _legend(axes)
    return figure


def overview_figure(motion: Motion, unit: str) -> Figure:
    """The start of the first episode that has commands, so that none is picked for how it looks."""
    span, piece = next((span, pieces[0]) for span in motion.log.spans() if (pieces := motion.pieces(span)))
    rows = slice(piece.start, min(span.stop, piece.start + SHOWN_ROWS))
    time_s, commands = _times(motion.log, span, rows), motion.commands(rows)
    figure, (paths, speed) = _panels(2)
    for joint in np.sort(np.argsort(np.nanmin(commands, axis=0) - np.nanmax(commands, axis=0))[:_SHOWN_JOINTS]):
        paths.plot(time_s, commands[:, joint], linewidth=1, label=_label(motion.joints[joint]))
    steps = np.where(motion.cut[rows][1:], np.nan, np.linalg.norm(np.diff(commands, axis=0), axis=1))
    speed.plot(time_s[1:], steps, color=COMMAND_COLOUR, linewidth=1)
    paths.set_ylabel(f"commands, {unit}")
    speed.set(ylabel=f"step per row, {unit}", ylim=(0, None))
    for axes in (paths, speed):
        _mark_boundaries(axes, motion, rows, time_s)
    _legend(paths)
    return figure
