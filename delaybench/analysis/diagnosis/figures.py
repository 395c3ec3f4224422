"""The pictures on the page of `score`. Each is narrow enough to read on a phone."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from delaybench.analysis.diagnosis.causes.timing import ordinary_rows
from delaybench.analysis.diagnosis.finding import Diagnosis, row_at
from delaybench.analysis.diagnosis.motion import Motion
from delaybench.analysis.logs.log import Log
from delaybench.pages.figures import BOUNDARY_COLOUR, COMMAND_COLOUR, literal

SHOWN_ROWS = 600
_ZOOM_TICKS = 24  # to each side
_SHOWN_JOINTS = 6
_WAITS, _ABOUT_TIME = ("pauses", "stalls"), ("slow_loop", "uneven_intervals")


def panel(legend_rows: int = 1) -> tuple[Figure, Axes]:
    """Margins are fixed, in inches: fitting them takes as long as the drawing."""
    top = 0.1 + 0.17 * legend_rows
    height = 2.23 + top
    figure = Figure(figsize=(5.2, height))
    axes = figure.subplots(gridspec_kw={"left": 0.15, "right": 0.97, "bottom": 0.48 / height, "top": 1 - top / height})
    axes.spines[["top", "right"]].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.ticklabel_format(useOffset=False)
    return figure, axes


def legend(axes: Axes, columns: int = 3) -> None:
    spacing = {"borderaxespad": 0.2, "borderpad": 0, "labelspacing": 0.1, "handlelength": 1.2, "columnspacing": 1}
    axes.legend(fontsize=9, ncols=columns, frameon=False, loc="lower left", bbox_to_anchor=(0, 1), **spacing)


def label(joint: str) -> str:
    """Matplotlib leaves out a label that starts with an underscore."""
    return literal(joint if len(joint) <= 26 else f"{joint[:10]}…{joint[-15:]}").lstrip("_")


def _x_axis(axes: Axes, log: Log, span: slice, rows: slice, *, shows_waits: bool = False) -> np.ndarray:
    """The time of each row; or its number, where long waits would squeeze the motion out of sight."""
    time_s = log.columns["timestamp"][rows] - log.columns["timestamp"][span.start]
    by_time = shows_waits or time_s[-1] - time_s[0] < 1.5 * len(time_s) * log.dt_s
    axes.set_xlabel("time, s" if by_time else "row of the episode")
    return time_s if by_time else np.arange(rows.start, rows.stop) - span.start


def _mark_boundaries(axes: Axes, motion: Motion, rows: slice, x: np.ndarray, name: str = "") -> None:
    if 0 < len(at := np.flatnonzero(np.abs(np.diff(motion.chunk[rows])) > 0) + 1) <= 80:  # more would hide the motion
        span = axes.get_xaxis_transform()
        axes.vlines(x[at], 0, 1, transform=span, color=BOUNDARY_COLOUR, linestyle=":", linewidth=1, label=name)


def cause_figure(motion: Motion, diagnosis: Diagnosis, episode: int, unit: str) -> Figure:
    """The log around the worst place of a cause, which is shaded."""
    log, place, track = motion.log, diagnosis.where[0], motion.track
    span, row = log.spans()[episode], row_at(log, episode, place.time_s)
    reach = round(_ZOOM_TICKS * max(track.dt_s, 1 / 30) / log.dt_s)
    rows = slice(max(row - reach, span.start), min(row + reach, span.stop))
    figure, axes = panel()
    x, commands = _x_axis(axes, log, span, rows, shows_waits=diagnosis.cause in _WAITS), motion.commands(rows)
    if diagnosis.cause in _ABOUT_TIME and place.joint is None:
        ordinary = np.isin(np.arange(rows.start, rows.stop), ordinary_rows(motion))
        steps_ms = np.where(ordinary, 1000 * motion.clock.steps_s[rows], np.nan)
        axes.plot(x, steps_ms, ".-", color=COMMAND_COLOUR, linewidth=0.8, label="time between rows")
        axes.set(ylabel="ms", ylim=(0, None))
    else:
        busiest = int(np.nansum(np.abs(np.diff(commands, axis=0)), axis=0).argmax())
        joint = place.joint or motion.joints[busiest]
        if (command := log.columns.get(f"action.{joint}")) is not None:
            style = "steps-post" if diagnosis.cause in _WAITS else "default"
            axes.plot(x, command[rows], ".-", ds=style, color=COMMAND_COLOUR, ms=3, linewidth=1, label=label(joint))
        if (state := log.columns.get(f"state.{joint}")) is not None:
            axes.plot(x, state[rows], color="0.5", linewidth=1, label="measured")
        axes.set_ylabel(unit)
    near = np.clip(row - rows.start + np.array([-1, 1]), 0, len(x) - 1)
    axes.axvspan(*x[near], color="#fff0c0", linewidth=0, zorder=0)
    _mark_boundaries(axes, motion, rows, x, "boundary")
    legend(axes)
    return figure


def overview_figure(motion: Motion, unit: str) -> Figure:
    """The start of the first episode that has commands, so that none is picked for how it looks."""
    span, piece = next((span, pieces[0]) for span in motion.log.spans() if (pieces := motion.pieces(span)))
    rows = slice(piece.start, min(span.stop, piece.start + SHOWN_ROWS))
    commands = motion.commands(rows)
    shown = np.sort(np.argsort(np.nanmin(commands, axis=0) - np.nanmax(commands, axis=0))[:_SHOWN_JOINTS])
    figure, paths = panel(legend_rows=(len(shown) + 1) // 2)
    x = _x_axis(paths, motion.log, span, rows)
    for joint in shown:
        paths.plot(x, commands[:, joint], linewidth=1, label=label(motion.joints[joint]))
    paths.set_ylabel(f"commands, {unit}")
    _mark_boundaries(paths, motion, rows, x)
    legend(paths, columns=2)
    return figure
