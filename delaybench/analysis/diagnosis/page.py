"""The report page of `score`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from delaybench.analysis.diagnosis import figures, text
from delaybench.analysis.diagnosis.finding import Diagnosis
from delaybench.analysis.diagnosis.score import Score
from delaybench.pages import html


def write_page(path: Path, logs: Sequence[Score], comparison: Mapping[str, Any] | None) -> None:
    labels, unit = text.labels(logs), "rad" if text.in_radians(logs) else "units"
    html.write_page(
        path,
        "score.html",
        logs=[_section(label, scored, unit) for label, scored in zip(labels, logs, strict=True)],
        header=["", *labels],
        lines=text.metric_lines(logs),
        comparison_verdict=text.comparison_verdict(comparison) if comparison else None,
        comparison_header=text.COMPARISON_HEADER,
        comparison_lines=text.comparison_lines(comparison) if comparison else None,
        comparison_notes=text.comparison_notes(comparison) if comparison else [],
        shown_rows=figures.SHOWN_ROWS,
    )


def _section(label: str, scored: Score, unit: str) -> dict[str, Any]:
    return {
        "label": label,
        "scored": scored,
        "read": text.what_was_read(scored),
        "causes": [(each, text.where(each, scored), _picture(scored, each, unit)) for each in scored.diagnoses],
        "next_step": text.next_step(scored),
        "overview": html.figure_url(figures.overview_figure(scored.motion, unit)),
    }


def _picture(scored: Score, diagnosis: Diagnosis, unit: str) -> str | None:
    if not diagnosis.where:
        return None
    steps_s, episode = scored.log.episode_dt_s, diagnosis.where[0].episode
    motion = next(motion for motion in scored.motions if motion.log.dt_s == steps_s[episode])
    among_them = int(np.count_nonzero(steps_s[:episode] == steps_s[episode]))
    return html.figure_url(figures.cause_figure(motion, diagnosis, among_them, unit))
