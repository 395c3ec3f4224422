"""The report page of `score`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from delaybench.analysis.diagnosis import text
from delaybench.analysis.diagnosis.pieces import Motion
from delaybench.analysis.diagnosis.scored import Scored
from delaybench.analysis.diagnosis.scores import tick_s
from delaybench.analysis.pages import html
from delaybench.analysis.pages.figures import trajectory_figure
from delaybench.analysis.trace import Trace

SHOWN_TICKS = 600


def write_page(path: Path, logs: Sequence[Scored], comparison: Mapping[str, Any] | None) -> None:
    labels, unit = text.labels(logs), "rad" if text.in_radians(logs) else "units"
    excerpts = {label: _excerpt(scored.motion) for label, scored in zip(labels, logs, strict=True)}
    rates = [tick_s(scored.motion) for scored in logs]
    if np.ptp(rates) < 0.01 * rates[0]:
        figures = [trajectory_figure(excerpts, rates[0], unit)]
    else:
        figures = [
            trajectory_figure({label: excerpts[label]}, dt, unit) for label, dt in zip(labels, rates, strict=True)
        ]
    html.write_page(
        path,
        "score.html",
        logs=[(label, scored, text.heading(scored)) for label, scored in zip(labels, logs, strict=True)],
        header=["", *labels],
        lines=text.metric_lines(logs),
        comparison_header=text.COMPARISON_HEADER,
        comparison_lines=text.comparison_lines(comparison) if comparison else None,
        comparison_notes=text.comparison_notes(comparison) if comparison else [],
        figures=list(map(html.figure_url, figures)),
        shown_ticks=SHOWN_TICKS,
    )


def _excerpt(motion: Motion) -> Trace:
    """The start of the first episode that has commands, so that none is picked for how it looks."""
    pieces = next(filter(None, map(motion.pieces, motion.log.spans())))
    piece = max(pieces, key=lambda rows: min(rows.stop - rows.start, SHOWN_TICKS))
    rows = slice(piece.start, min(piece.stop, piece.start + SHOWN_TICKS))
    return {
        "chunk": motion.chunk[rows],
        **{f"action.{name}": motion.commands[rows, i] for i, name in enumerate(motion.joints)},
        **{f"state.{name}": values[rows] for name, values in motion.states.items()},
    }
