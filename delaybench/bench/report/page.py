"""Assembles the report from results."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from delaybench.analysis.trace import Trace
from delaybench.bench.report import comparison, replay, setting, video
from delaybench.bench.report.comparison import Group
from delaybench.bench.report.pairing import REWARD, Pairing, largest_family
from delaybench.bench.report.trajectories import trajectory_figure
from delaybench.bench.storage import Result
from delaybench.bench.wording import ranks
from delaybench.bench.wording.conclusion import BASELINES, NEEDS, conclusion
from delaybench.bench.wording.scale import Scale
from delaybench.errors import DelaybenchError
from delaybench.pages import html, tables
from delaybench.pages.words import Cell, named
from delaybench.sim import opengl

MAX_PANELS = 4  # methods in a video or a figure
MAX_VIDEO_TICKS = 900
MAX_FIGURES = 12  # with more sections, only the first of each task has one
# Chef Robotics, "Latency-Aware VLAs with System Identification" (2026), on real arms.
PUBLISHED_REDUCTIONS = {"velocity_discontinuity": "+64.9", "acceleration_discontinuity": "+30.8"}


def write_report(results: Sequence[Result], path: Path, *, videos: bool = True, workers: int = 1) -> None:
    """One page: the conclusion, a section for each set of shared conditions, and videos for each task."""
    groups = comparison.group_results(results)
    no_video = "" if videos else "Videos were left out; the command delaybench report adds them."
    if videos and opengl.backend() is None:
        no_video = f"No videos. {opengl.NoOpenGLError()}, then run `delaybench report {path.parent}`."
        logging.getLogger(__name__).warning(no_video)
    family = largest_family(groups)
    groups = family + [group for group in groups if not any(group is member for member in family)]
    first_of_task = {group.results[0].manifest.conditions.task: group for group in reversed(groups)}
    sections: list[dict[str, Any]] = []
    for group in groups:
        is_first = any(group is first for first in first_of_task.values())
        section = _section(
            group, workers, drawn=is_first or len(groups) <= MAX_FIGURES, filmed=is_first and not no_video
        )
        sections.append(section | {"heading": setting.heading(group, groups)})
    present = {need for section in sections for need in section["needs"].values()}
    html.write_page(
        path,
        "report.html",
        overall=_ranking(family) if len(family) > 1 else sections[0],
        pooled=len(family),
        sections=sections,
        no_video=no_video,
        needs={key: title for key, title in NEEDS.items() if key in present},
        explanations=setting.explanations(groups),
    )


def _ranking(groups: Sequence[Group]) -> dict[str, Any]:
    pairing, first = Pairing(groups), groups[0]
    needs = {label: setting.recipe_of(r).needs() for label, r in zip(first.labels, first.results, strict=True)}
    lines, scale = pairing.standings, pairing.scale
    found = conclusion(lines, needs, scale)
    return {
        "conclusion": found,
        "needs": needs,
        "setting": setting.setting(groups, pairing.episodes),
        "plot": ranks.plot(lines, found, scale) | {"needs": list(needs.items())} if scale.scored else None,
        "standings": {
            "titles": ranks.standing_titles(scale),
            "lines": [ranks.standing_cells(line, needs[line["entry"]], scale) for line in lines],
            "methods": [line["entry"] for line in lines],
        },
        "contrasts": _contrasts(pairing),
    }


def _contrasts(pairing: Pairing) -> dict[str, Any]:
    found = pairing.contrasts()
    titles, lines = ranks.contrast_titles(pairing.scale), [ranks.contrast_cells(line, pairing.scale) for line in found]
    if pairing.key != REWARD and REWARD in pairing.groups[0].summaries[0]:
        gains = {(c["method"], c["against"]): ranks.gained(c, Scale(REWARD)) for c in pairing.contrasts(REWARD)}
        titles.append("Best reward gained")
        for cells, line in zip(lines, found, strict=True):
            cells.append(gains.get((line["method"], line["against"]), Cell("–")))
    published = ["Chef Robotics, on real arms", "–", *(PUBLISHED_REDUCTIONS.get(key, "–") for key in ranks.REDUCED)]
    theirs = any(label.startswith("shifted") for label in pairing.labels)
    methods = [line["method"] for line in found]
    return {"titles": titles, "lines": lines, "methods": methods, "published": published if theirs else None}


def _section(group: Group, workers: int, *, drawn: bool, filmed: bool) -> dict[str, Any]:
    ranking, first = _ranking([group]), group.results[0].manifest
    # The baselines and the best. Always their first episode, so that none is picked for how it looks.
    advised = (each["entry"] for each in ranking["conclusion"]["advice"])
    wanted = dict.fromkeys(["naive", *advised, *BASELINES, *ranking["standings"]["methods"], *group.labels])
    chosen = [label for label in wanted if label in group.labels][: MAX_PANELS * drawn]
    members = ((label, result) for label, result in zip(group.labels, group.results, strict=True) if label in chosen)
    shown = {label: (result, trace) for label, result in members if (trace := next(result.traces(), None))}
    traces = {label: trace for label, (_, trace) in shown.items()}
    return ranking | {
        "group": group,
        "real": first.conditions.robot == "real",
        "names": list(map(named, group.labels)),
        "scores": tables.summary_lines(group.summaries, radians=first.unit == "rad"),
        "roughness": (first.details.get("trained") or {}).get("roughness"),
        "figure": html.figure_url(trajectory_figure(traces, first.conditions.dt_s, first.unit)) if traces else None,
        "videos": _videos(shown, workers) if filmed and shown else {},
    }


def _videos(shown: dict[str, tuple[Result, Trace]], workers: int) -> dict[str, str]:
    try:
        replays = [
            replay.of_trace({name: column[:MAX_VIDEO_TICKS] for name, column in trace.items()}, result.manifest, label)
            for label, (result, trace) in shown.items()
        ]
        logging.getLogger(__name__).info("report: drawing %s", ", ".join(shown))
        with tempfile.TemporaryDirectory() as folder:
            paths = video.write_each(replays, Path(folder), workers)
            return {label: html.data_url("video/mp4", p.read_bytes()) for label, p in zip(shown, paths, strict=True)}
    except DelaybenchError as error:
        logging.getLogger(__name__).warning("One video is left out: %s", error)
        return {}
