"""Draws chunks, commands, states and status in Rerun. As a program, it reads the runtime's log from its input."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import rerun as rr
import rerun.blueprint as rrb
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from delaybench.analysis.replay.replay import Replay

_PORT = 9876
_PAST_S, _AHEAD_S = 6.0, 2.0  # that each plot shows around the present
_BATCH_S = 0.1
_COLOURS = {"chunks": (240, 140, 80), "command": (80, 160, 255), "state": (170, 170, 170)}
_METHOD_COLOURS = ((90, 210, 110), (220, 100, 220), (240, 220, 80), (90, 220, 220), (240, 90, 90), (160, 130, 255))
_STATUS = ("pace", "latency_s", "lag_s", "plan_left_s")


class View:
    """A plot for each channel. `where` is as `control.view.require_viewer` gives it."""

    def __init__(self, where: str, names: Sequence[str], *, live: bool, methods: Sequence[str] = ()) -> None:
        self._stream = rr.RecordingStream("delaybench")
        self._waiting: dict[str, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
        self._names, blueprint = names, _layout(names, live=live)
        if where.lower().endswith(".rrd"):
            self._stream.save(Path(where).expanduser(), default_blueprint=blueprint)
        else:
            if not where:  # where a viewer is open already, this one leaves it the port
                viewer = [sys.executable, "-m", "rerun", "--bind=127.0.0.1", f"--port={_PORT}", "--expect-data-soon"]
                subprocess.Popen(viewer, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, start_new_session=True)
            self._stream.connect_grpc(where or f"rerun+http://127.0.0.1:{_PORT}/proxy", default_blueprint=blueprint)
        for channel in range(len(names)):
            for series, colour in (_COLOURS | dict(zip(methods, cycle(_METHOD_COLOURS)))).items():
                style = (
                    rr.SeriesPoints(marker_sizes=1, colors=colour, names=series)
                    if series == "chunks"
                    else rr.SeriesLines(colors=colour, names=series)
                )
                self._stream.log(f"channels/{channel}/{rr.escape_entity_path_part(series)}", style, static=True)

    def add(self, series: str, times_s: ArrayLike, rows: ArrayLike) -> None:
        """`rows` is (times, channels)."""
        self._waiting[series].append((np.asarray(times_s, float), np.asarray(rows, float)))

    def add_status(self, time_s: float, status: dict[str, Any], before: dict[str, Any]) -> None:
        self._stream.set_time("time", duration=time_s)
        for key in (key for key in _STATUS if status[key] is not None):
            self._stream.log(f"status/{key}", rr.Scalars(status[key]))
        if any(status[key] != before.get(key) for key in ("phase", "limits", "fault")):
            binding = [f"{key} binds on {self._names[channel]}" for key, channel in status["limits"]]
            words = "; ".join(filter(None, [status["phase"], *binding, status["fault"]]))
            self._stream.log("events", rr.TextLog(words, level="ERROR" if status["fault"] else "INFO"))

    def send(self) -> None:
        for series, parts in self._waiting.items():
            times_s, rows = (np.concatenate(each) for each in zip(*parts, strict=True))
            for channel, values in enumerate(rows.T):
                if (known := np.isfinite(values)).any():
                    self._stream.send_columns(
                        f"channels/{channel}/{rr.escape_entity_path_part(series)}",
                        [rr.TimeColumn("time", duration=times_s[known])],
                        rr.Scalars.columns(scalars=values[known]),
                    )
        self._waiting.clear()

    def close(self) -> None:
        self.send()
        self._stream.disconnect()


def _layout(names: Sequence[str], *, live: bool) -> rrb.Blueprint:
    around = (rrb.TimeRangeBoundary.cursor_relative(seconds=each) for each in (-_PAST_S, _AHEAD_S))
    shown = {"time_ranges": rrb.VisibleTimeRange("time", rr.TimeRange(*around))} if live else {}
    plots = [
        rrb.TimeSeriesView(origin=f"channels/{i}", name=name, plot_legend=rrb.PlotLegend(visible=not i), **shown)
        for i, name in enumerate(names)
    ]
    status = rrb.Horizontal(
        rrb.TimeSeriesView(origin="status", name="status", **shown), rrb.TextLogView(origin="events", name="events")
    )
    whole = rrb.Vertical(rrb.Grid(*plots), status, row_shares=[4, 1]) if live else rrb.Grid(*plots)
    return rrb.Blueprint(whole, rrb.TimePanel(timeline="time", state="collapsed"), collapse_panels=True)


def show_log(lines: Iterable[str], where: str) -> None:
    """The lines of the runtime's log. Episodes follow one another on one axis of time."""
    view = None
    header = status = tick = dict[str, Any]()
    offset_s = now_s = sent_s = 0.0
    for line in map(json.loads, lines):
        if line["type"] == "end":
            break
        if line["type"] == "header":
            header = line
            view = View(where, line["joints"] or [f"joint_{i}" for i in range(line["channels"])], live=True)
        elif view:
            if line["episode"] != tick.get("episode", 0):
                offset_s, tick = now_s + _AHEAD_S, tick | {"episode": line["episode"]}
            if line["type"] == "tick":
                tick, now_s = line, offset_s + line["timestamp"]
                view.add("command", [now_s], [line["action"]])
                view.add("state", [now_s], [line["state"]])
            elif line["type"] == "status":
                view.add_status(offset_s + line["timestamp"], line["status"], status)
                status = line["status"]
            else:
                rows = np.array(line["commands"], float)
                for key, base in (("relative", "state"), ("integrated", "action")):  # near what they were asked for
                    rows[:, header[key]] += np.array(tick.get(base, 0 * rows[0]), float)[header[key]]
                view.add("chunks", offset_s + line["request_s"] + np.arange(len(rows)) / header["rate_hz"], rows)
            if now_s - sent_s >= _BATCH_S:
                sent_s = now_s
                view.send()
    if view:
        view.close()


def show_replay(replay: "Replay", where: str) -> None:
    """On the log's own time, without its waits. Stretches follow one another."""
    log, start_s = replay.motion.log, 0.0
    view = View(where, names := list(log.group("action")), live=False, methods=(methods := list(replay.played)[1:]))
    for played in zip(*replay.played.values(), strict=True):
        stretch = played[0].stretch
        times_s = start_s + np.arange(len(stretch.commands)) * stretch.dt_s
        for _, origin, rows in stretch.answers:
            view.add("chunks", start_s + (origin + np.arange(len(rows))) * stretch.dt_s, rows)
        for series, each in zip(["command", *methods], played, strict=True):
            view.add(series, times_s, each.aligned)
        unknown = np.full(len(log), np.nan)
        view.add(
            "state", times_s, np.array([log.columns.get(f"state.{name}", unknown)[stretch.rows] for name in names]).T
        )
        start_s = times_s[-1] + _AHEAD_S
    view.close()


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(10)
    show_log(sys.stdin, sys.argv[1])
