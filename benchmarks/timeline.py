"""Draws the sketch of one chunk and its three delays for docs/concepts.md: python benchmarks/timeline.py"""

from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

OUT = Path(__file__).resolve().parents[1] / "docs" / "timeline.svg"
TICK_MS = 1000 / 30
CAPTURE_MS, REPLY_MS, MOVE_MS = -133, 200, 300  # from the request
START_MS, END_MS = -5 * TICK_MS, 21 * TICK_MS
OLD, NEW, DELAY, JUMP, EASED, INK = "#8a929c", "#1f5fa8", "#b45f06", "#c8372d", "#1b7f4b", "#222222"
ROWS = {"Camera": 4, "Policy": 3, "Old chunk": 2, "New chunk": 1, "Arm": 0}


def draw_events(axes: Axes) -> None:
    for row, name, start_ms, end_ms, event in [
        ("Camera", "1. Camera age", CAPTURE_MS, 0, "The image is already old when the policy gets it"),
        ("Policy", "2. Inference latency", 0, REPLY_MS, "The chunk arrives"),
        ("Arm", "3. Lag", REPLY_MS, MOVE_MS, "The arm follows the new chunk"),
    ]:
        y = ROWS[row]
        axes.barh(y, end_ms - start_ms, 0.22, start_ms, color=DELAY)
        axes.text((start_ms + end_ms) / 2, y + 0.2, name, color=DELAY, weight="bold", ha="center", va="bottom")
        axes.text(end_ms + 10, y, event, va="center", bbox={"color": "white", "pad": 1})
    for row, colour, ticks, sent in [
        ("Old chunk", OLD, np.arange(-5, 13), lambda time_ms: time_ms < REPLY_MS - 1),
        ("New chunk", NEW, np.arange(21), lambda time_ms: time_ms > REPLY_MS - 1),
    ]:
        faces = [colour if sent(tick * TICK_MS) else "white" for tick in ticks]
        axes.barh(ROWS[row], TICK_MS - 6, 0.42, ticks * TICK_MS + 3, color=faces, edgecolor=colour)
    axes.text(13 * TICK_MS + 10, ROWS["Old chunk"], "Filled commands are sent", va="center")
    axes.text(REPLY_MS / 2, ROWS["New chunk"] - 0.3, "already past: skipped", color=NEW, ha="center", va="top")
    axes.set_yticks(list(ROWS.values()), list(ROWS))
    axes.set_ylim(-0.5, 4.75)
    axes.tick_params(bottom=False)
    for time_ms, label in [(0, "Request"), (REPLY_MS, "Chunk boundary")]:
        axes.text(time_ms, 4.85, label, ha="center", weight="bold")


def draw_commands(axes: Axes) -> None:
    time_ms = np.arange(START_MS, END_MS, 2.0)
    old, new = 0.5 + time_ms / 800, 0.36 + time_ms / 1150
    before, share = time_ms < REPLY_MS, np.clip((time_ms - REPLY_MS) / 450, 0, 1)
    eased = old + (new - old) * share**3 * (10 - 15 * share + 6 * share**2)
    axes.plot(time_ms[time_ms < 13 * TICK_MS], old[time_ms < 13 * TICK_MS], ":", color=OLD)
    axes.plot(time_ms[time_ms > 0], new[time_ms > 0], ":", color=NEW)
    axes.plot(time_ms[before], old[before], color=OLD, linewidth=2.5)
    axes.plot([REPLY_MS, *time_ms[~before]], [old[before][-1], *new[~before]], color=JUMP, linewidth=2.5)
    axes.plot(time_ms[~before], eased[~before], color=EASED, linewidth=2.5)
    axes.text(20, 0.67, "old chunk", color="#5d6570")
    axes.text(60, 0.3, "new chunk", color=NEW)
    axes.text(215, 0.42, "Switching at once makes the command jump", color=JUMP, weight="bold")
    axes.text(455, 1.0, "A smooth splice does not", color=EASED, weight="bold")
    axes.set_yticks([0.65], ["One joint's\ncommand"])
    axes.set(xlim=(START_MS, END_MS), ylim=(0.22, 1.1), xlabel="Time since the request, ms")


def main() -> None:
    style = {"font.size": 10, "text.color": INK, "svg.hashsalt": "timeline", "ytick.left": False}
    with mpl.rc_context(style):
        # Its own white ground keeps it legible on a dark page.
        figure = Figure((9, 5), layout="constrained", facecolor="white")
        events, commands = figure.subplots(2, sharex=True, height_ratios=(3, 2))
        draw_events(events)
        draw_commands(commands)
        for axes in (events, commands):
            axes.spines[:].set_visible(False)
            for time_ms in (0, REPLY_MS):
                axes.axvline(time_ms, color="#bbbbbb", linewidth=1, zorder=0)
        commands.spines["bottom"].set_visible(True)
        figure.savefig(OUT, metadata={"Date": None})


if __name__ == "__main__":
    main()
