"""Draws command against state, before and after alignment."""

import textwrap
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from delaybench.analysis.identification.joint import JointLag
from delaybench.analysis.identification.mechanical import Mechanical, paired_joints
from delaybench.analysis.logs.log import Log
from delaybench.files import atomic

MAX_JOINTS = 16
_WINDOW_S = 4.0  # short enough for a lag of 50 ms to show
_COMMAND, _STATE = "#0072b2", "#d55e00"
_ROW_IN, _TOP_IN, _BOTTOM_IN = 1.15, 0.75, 0.5


def draw_alignment(log: Log, mechanical: Mechanical, path: Path) -> bool:
    """A row for each joint, over its liveliest seconds. False if the log has no joint to draw."""
    pairs = {name: (a, s) for name, (a, s) in paired_joints(log).items() if a is not None and s is not None}
    shown = sorted(pairs, key=lambda name: mechanical.joints[name].lag_ms is None)[:MAX_JOINTS]
    if not shown:
        return False
    height_in = _ROW_IN * len(shown) + _TOP_IN + _BOTTOM_IN
    with rc_context(
        {
            "font.size": 9,
            "text.parse_math": False,
            "axes.formatter.useoffset": False,
            "axes.spines.top": False,
            "axes.spines.right": False,
        }
    ):
        figure = Figure(figsize=(11, height_in))
        margins = {"top": 1 - _TOP_IN / height_in, "bottom": _BOTTOM_IN / height_in, "left": 0.07, "right": 0.99}
        axes = figure.subplots(len(shown), 2, squeeze=False, gridspec_kw={**margins, "hspace": 0.65, "wspace": 0.06})
        for name, (before, after) in zip([name for name in pairs if name in shown], axes, strict=True):
            _draw_joint(log, name, *pairs[name], mechanical.joints[name], before, after)
        for column, title in ((0.29, "As recorded"), (0.77, "Command delayed by the lag, and scaled")):
            figure.text(column, 1 - 0.3 / height_in, title, ha="center", size=11, weight="bold")
        for axis in axes[-1]:
            axis.set_xlabel("time in the episode, s")
        figure.legend(axes[0, 0].lines, ["command", "state"], loc="lower left", ncols=2, frameon=False)
        with atomic(path) as scratch:
            figure.savefig(scratch, format="png", dpi=100, pil_kwargs={"compress_level": 3})
    return True


def _draw_joint(
    log: Log, name: str, action: np.ndarray, state: np.ndarray, joint: JointLag, before: Axes, after: Axes
) -> None:
    episode, rows = _liveliest(log, action, max(_WINDOW_S, 8 * (joint.lag_ms or 0) / 1000))
    time_s = log.columns["timestamp"][episode] - log.columns["timestamp"][episode.start]
    action, state = action[episode], state[episode]
    _plot(before, time_s[rows], action[rows], state[rows])
    before.text(0, 1.08, name[:60], transform=before.transAxes, weight="bold")
    if joint.lag_ms is None or joint.gain is None or joint.interval_ms is None:
        after.set_axis_off()
        after.text(0.02, 0.5, textwrap.fill(f"Not measured: {joint.reason}", 75), va="center", color="0.35")
        return
    known = ~np.isnan(action)
    delayed = np.interp(time_s[rows] - joint.lag_ms / 1000, time_s[known], action[known], left=np.nan)
    after.sharey(before)
    _plot(after, time_s[rows], joint.gain * delayed + joint.offset, state[rows])
    after.yaxis.set_visible(False)
    low, high = joint.interval_ms
    after.text(0, 1.08, f"{joint.lag_ms:.1f} ms ({low:.1f} to {high:.1f})", transform=after.transAxes)


def _plot(axis: Axes, time_s: np.ndarray, command: np.ndarray, state: np.ndarray) -> None:
    for values, colour, style in ((command, _COMMAND, "-"), (state, _STATE, "--")):
        known = ~np.isnan(values)
        axis.plot(time_s[known], values[known], style, color=colour, linewidth=1.3)
    axis.locator_params(axis="x", nbins=4)
    axis.locator_params(axis="y", nbins=2)


def _liveliest(log: Log, action: np.ndarray, window_s: float) -> tuple[slice, slice]:
    """An episode's rows in the log, and the rows in that episode where the command travels furthest."""
    length = round(window_s / log.dt_s)
    known = np.flatnonzero(~np.isnan(action))
    steps = np.zeros(len(action))
    steps[known[1:]] = np.abs(np.diff(action[known]))
    steps[log.starts] = 0
    travel = np.r_[0, np.cumsum(steps)]
    stops = np.repeat([span.stop for span in log.spans()], np.diff([*log.starts, len(log)]))
    start = int(np.argmax(travel[np.minimum(np.arange(len(log)) + length, stops)] - travel[:-1]))
    episode = log.spans()[np.searchsorted(log.starts, start, "right") - 1]
    return episode, slice(start - episode.start, start - episode.start + length)
