"""Assembles the report from results."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from delaybench.analysis.pages import html, tables
from delaybench.analysis.pages.figures import trajectory_figure
from delaybench.analysis.trace import Trace
from delaybench.bench.report import comparison, replay, video
from delaybench.bench.report.comparison import Group
from delaybench.bench.storage import Result
from delaybench.errors import DelaybenchError
from delaybench.sim import opengl

MAX_PANELS = 4  # methods in a video or a figure
MAX_VIDEO_TICKS = 900


def write_report(results: Sequence[Result], path: Path, *, videos: bool = True, workers: int = 1) -> None:
    """One page with a section for each set of shared conditions, and a video for each task."""
    groups = comparison.group_results(results)
    no_video = "" if videos else "Videos were left out; the command delaybench report adds them."
    if videos and opengl.backend() is None:
        no_video = f"No videos. {opengl.NoOpenGLError()}, then run `delaybench report {path.parent}`."
        logging.getLogger(__name__).warning(no_video)
    first_of_task = {group.results[0].manifest.conditions.task: group for group in reversed(groups)}
    sections = []
    for group in groups:
        filmed = not no_video and any(group is first for first in first_of_task.values())
        sections.append(_section(group, filmed, workers))
    html.write_page(
        path,
        "report.html",
        sections=sections,
        no_video=no_video,
        published=comparison.PUBLISHED_REDUCTIONS,
        titles=tables.SEAM_TITLES | {"measured_rms_jerk": "RMS jerk of measured joints"},
    )


def _section(group: Group, filmed: bool, workers: int) -> dict[str, Any]:
    # Always the first episode, so that none is picked for how it looks.
    members = list(zip(group.labels, group.results, strict=True))
    members = members[: MAX_PANELS - 1] + members[MAX_PANELS - 1 :][-1:]
    shown = {label: (result, trace) for label, result in members if (trace := next(result.traces(), None))}
    first = group.results[0].manifest
    traces = {label: trace for label, (_, trace) in shown.items()}
    return {
        "group": group,
        "conditions": first.conditions,
        "lines": tables.summary_lines(group.summaries, radians=first.unit == "rad"),
        "rewarded": "best_reward" in group.summaries[0],
        "comparisons": group.comparisons(),
        "roughness": (first.details.get("trained") or {}).get("roughness"),
        "figure": html.figure_url(trajectory_figure(traces, first.conditions.dt_s, first.unit)) if traces else None,
        "video": _video(shown, workers) if filmed and shown else None,
    }


def _video(shown: dict[str, tuple[Result, Trace]], workers: int) -> str | None:
    try:
        replays = [
            replay.of_trace({name: column[:MAX_VIDEO_TICKS] for name, column in trace.items()}, result.manifest, label)
            for label, (result, trace) in shown.items()
        ]
        logging.getLogger(__name__).info("report: drawing %s", ", ".join(shown))
        with tempfile.TemporaryDirectory() as folder:
            video.write_video(replays, Path(folder) / "video.mp4", workers)
            return html.data_url("video/mp4", (Path(folder) / "video.mp4").read_bytes())
    except DelaybenchError as error:
        logging.getLogger(__name__).warning("One video is left out: %s", error)
        return None
