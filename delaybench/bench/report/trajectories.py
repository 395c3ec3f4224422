"""Joint trajectories with their boundaries marked, and a zoom on one."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from delaybench.analysis.discontinuity import boundary_ticks, seam_masks, seam_measures
from delaybench.analysis.logs.roles import is_arm_joint
from delaybench.analysis.metrics import arm_positions
from delaybench.analysis.trace import Trace, joint_columns
from delaybench.control.plan import HELD
from delaybench.pages.figures import BOUNDARY_COLOUR, COMMAND_COLOUR, literal

_ZOOM_TICKS = 9
_SHOWN_JOINTS = 6


def trajectory_figure(traces: Mapping[str, Trace], dt_s: float, unit: str = "rad") -> Figure:
    """A row for each labelled episode: its busiest joints, their speed, and its largest position jump."""
    figure = Figure(figsize=(12, 0.5 + 2.1 * len(traces)), layout="constrained")
    grid = figure.subplots(len(traces), 3, squeeze=False, width_ratios=(3, 3, 2))
    for (label, trace), (paths, speed, zoom) in zip(traces.items(), grid, strict=True):
        names = [name for name in joint_columns(trace, "action")[0] if is_arm_joint(name)]
        commands, time_s = arm_positions(trace, "action"), np.arange(len(trace["chunk"])) * dt_s
        for joint in np.sort(np.argsort(-np.ptp(commands, axis=0))[:_SHOWN_JOINTS]):
            paths.plot(time_s, commands[:, joint], linewidth=1.2, label=literal(names[joint]))
        paths.legend(fontsize=6, ncols=3, frameon=False, loc="upper left")
        paths.margins(y=0.3)
        paths.set_ylabel(literal(label), fontweight="bold")
        speed.plot(time_s[1:], np.linalg.norm(np.diff(commands, axis=0), axis=1) / dt_s, color=COMMAND_COLOUR)
        for axes in (paths, speed):
            _mark_boundaries(axes, trace["chunk"], dt_s)
        _zoom(zoom, trace, names, dt_s)
    for column in (0, 1):
        for axes in grid[1:, column]:
            axes.sharex(grid[0, column])
        grid[0, column].set_xlim(0, max(len(trace["chunk"]) for trace in traces.values()) * dt_s)
    top = max(axes.get_ylim()[1] for axes in grid[:, 1])
    for axes in grid[:, 1]:
        axes.set_ylim(0, top)
    titles = (f"Commands, {unit}", f"Speed of the commands, {unit}/s", f"Zoom on the largest jump, {unit}")
    for head, foot, title in zip(grid[0], grid[-1], titles, strict=True):
        head.set_title(title, fontsize=10)
        foot.set_xlabel("time, s")
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
    return figure


def _mark_boundaries(axes: Axes, chunk: np.ndarray, dt_s: float) -> None:
    span = axes.get_xaxis_transform()
    axes.vlines(boundary_ticks(chunk) * dt_s, 0, 1, transform=span, color=BOUNDARY_COLOUR, linestyle=":", linewidth=1)
    time_s = np.arange(len(chunk)) * dt_s
    axes.fill_between(time_s, 0, chunk == HELD, step="post", transform=span, color="0.88", linewidth=0)


def _zoom(axes: Axes, trace: Trace, names: list[str], dt_s: float) -> None:
    commands, chunk = arm_positions(trace, "action"), trace["chunk"]
    if not len(ticks := boundary_ticks(chunk)):
        axes.text(0.5, 0.5, "no boundary", ha="center", transform=axes.transAxes)
        return
    tick = ticks[seam_measures(commands, dt_s)["position_jump"][seam_masks(chunk)[0]].argmax()]
    joint = np.abs(np.diff(commands[tick - 2 : tick + 2], 3, axis=0)[0]).argmax()
    shown = np.arange(max(tick - _ZOOM_TICKS, 0), min(tick + _ZOOM_TICKS, len(chunk)))
    axes.plot(shown * dt_s, commands[shown, joint], ".-", color=COMMAND_COLOUR, label=literal(names[joint]))
    if (state := trace.get(f"state.{names[joint]}")) is not None:
        axes.plot(shown * dt_s, state[shown], color="0.55", linewidth=1, label="measured")
    limits = axes.get_xlim()
    _mark_boundaries(axes, chunk, dt_s)
    axes.set_xlim(limits)
    axes.legend(fontsize=7, frameon=False)
