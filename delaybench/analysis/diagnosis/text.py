"""What `score` prints. The page shows the same tables."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from delaybench.analysis.diagnosis.scored import Scored
from delaybench.analysis.pages.tables import SEAM_TITLES, number, summary_lines

COMPARISON_HEADER = ("", "first", "second", "change [95% interval]")
_TITLES = SEAM_TITLES | {
    "position_jump": "Position jump, in the commands' units",
    "command_rms_jerk": "RMS jerk of commands",
    "measured_rms_jerk": "RMS jerk of measured joints",
    "held_time_s": "Held time, s",
    "time_to_success_s": "Time to success, s",
}


def labels(logs: Sequence[Scored]) -> list[str]:
    return ["first", "second"] if len(logs) > 1 else ["log"]


def in_radians(logs: Sequence[Scored]) -> bool:
    """Only delaybench's own traces have known units."""
    return all(scored.motion.log.is_trace for scored in logs)


def metric_lines(logs: Sequence[Scored]) -> list[list[str]]:
    return summary_lines([scored.summary for scored in logs], radians=in_radians(logs))


def comparison_lines(comparison: Mapping[str, Any]) -> list[list[str]]:
    return [
        [_TITLES[name], number(metric["first"]), number(metric["second"]), _change(metric)]
        for name, metric in comparison["metrics"].items()
        if metric["reduction"] is not None
    ]


def comparison_notes(comparison: Mapping[str, Any]) -> list[str]:
    changes = (("Gone", comparison["causes_gone"]), ("New", comparison["causes_new"]))
    found = [f"{word} in the second log: {', '.join(causes).replace('_', ' ')}." for word, causes in changes if causes]
    return [*found, *comparison["notes"]]


def heading(scored: Scored) -> str:
    log = scored.motion.log
    return f"{len(log):,} ticks at {1 / log.dt_s:.4g} Hz, arm joints: {len(scored.motion.joints)}"


def describe_causes(scored: Scored) -> str:
    lines = [f"{scored.motion.log.source} ({heading(scored)})"]
    for diagnosis in scored.diagnoses:
        lines += [f"* {diagnosis.title}", _wrap(diagnosis.evidence), _wrap(f"Try: {diagnosis.advice}")]
    if not scored.diagnoses:
        lines.append("No cause of jerk was found.")
    return "\n".join([*lines, *(f"Note: {note}" for note in scored.notes)])


def _change(metric: Mapping[str, Any]) -> str:
    text = f"{0.0 - metric['reduction']:+.1%}"
    if metric["interval"] is not None:
        text += f" [{0.0 - metric['interval'][1]:+.1%}, {0.0 - metric['interval'][0]:+.1%}]"
    return text


def _wrap(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="  ", subsequent_indent="  ")
