"""What `score` prints. The page shows the same tables."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from delaybench.analysis.diagnosis.finding import Diagnosis, counted
from delaybench.analysis.diagnosis.motion import Motion
from delaybench.analysis.diagnosis.score import Score
from delaybench.analysis.logs.roles import describe_roles
from delaybench.errors import printable
from delaybench.pages.tables import SEAM_TITLES, number, summary_lines
from delaybench.pages.words import less_or_more

_CURED = {"pauses", "step_back", "step_forward", "chunks_disagree", "noise_inside_chunks"}
COMPARISON_HEADER = ("", "first", "second", "reduction [95% interval]")
_TITLES = SEAM_TITLES | {
    "position_jump": "Position jump, in the commands' units",
    "command_rms_jerk": "RMS jerk of commands",
    "measured_rms_jerk": "RMS jerk of measured joints",
    "held_time_s": "Held time, s",
    "time_to_success_s": "Time to success, s",
}


def labels(logs: Sequence[Score]) -> list[str]:
    return ["first", "second"] if len(logs) > 1 else ["log"]


def in_radians(logs: Sequence[Score]) -> bool:
    """Only delaybench's own traces have known units."""
    return all(scored.log.is_trace for scored in logs)


def metric_lines(logs: Sequence[Score]) -> list[list[str]]:
    lines = summary_lines([scored.metrics for scored in logs], radians=in_radians(logs))
    return [line for line in lines if set(line[1:]) != {"–"}]


def comparison_lines(comparison: Mapping[str, Any]) -> list[list[str]]:
    return [
        [_TITLES[name], number(metric["first"]), number(metric["second"]), _reduction(metric)]
        for name, metric in comparison["metrics"].items()
        if metric["reduction"] is not None
    ]


def comparison_verdict(comparison: Mapping[str, Any]) -> str:
    """By the measured joints, where both logs have them."""
    if comparison["notes"]:
        return " ".join(comparison["notes"])
    for key, whose in (("measured_rms_jerk", "measured joints"), ("command_rms_jerk", "commands")):
        if (metric := comparison["metrics"].get(key)) and metric["reduction"] is not None:
            low, high = metric["interval"] or (0, 0)
            chance = ", which may be chance" * (low < 0 < high)
            return f"The second log's {whose} have {less_or_more(metric['reduction'])} jerk than the first's{chance}."
    return "The jerk of the two logs cannot be compared."


def comparison_notes(comparison: Mapping[str, Any]) -> list[str]:
    changes = (("Gone", comparison["causes_gone"]), ("New", comparison["causes_new"]))
    found = [f"{word} in the second log: {', '.join(causes).replace('_', ' ')}." for word, causes in changes if causes]
    return [*found, *comparison["notes"]]


def what_was_read(scored: Score) -> list[str]:
    log, rates = scored.log, " and ".join(f"{1 / motion.dt_s:.3g}" for motion in scored.motions)
    size = f"{counted(len(log), 'row')} at {rates} Hz, in {counted(len(log.starts), 'episode')}."
    prefixes = [f"At {1 / motion.dt_s:.3g} Hz: " * (len(scored.motions) > 1) for motion in scored.motions]
    boundaries = (prefix + _boundaries(motion) for prefix, motion in zip(prefixes, scored.motions, strict=True))
    lines = [f"{size} {describe_roles(log.roles)}", *boundaries]
    if whole := scored.chunks:
        lines.append(
            f"{counted(whole.calls, 'whole chunk')} of {whole.rows} rows. Each lies {number(whole.disagreement)} from "
            f"the one before (RMS), and has noise of {number(whole.noise)}."
            + f" The commands deliver {whole.fidelity or 0:.0%} of the fine motion on which they agree, and depart "
            f"from it by up to {number(whole.worst_departure)}." * (whole.fidelity is not None)
        )
    if (count := scored["boundaries"]) != sum(len(motion.boundaries.ticks) for motion in scored.motions):
        lines.append(
            f"The metrics use {counted(count, 'boundary', 'boundaries')}, because they count both ends of each hold, "
            "and leave out any beside a gap or an episode's end."
        )
    return lines


def _boundaries(motion: Motion) -> str:
    boundaries = motion.boundaries
    if boundaries.source == "none":
        return "No chunk boundaries show. Either there are none, as in teleoperation, or they are smooth."
    text = counted(len(boundaries.ticks), "chunk boundary", "chunk boundaries")
    within = np.diff(np.searchsorted(motion.log.starts, motion.track.rows[boundaries.ticks], side="right")) == 0
    if len(gaps := np.diff(boundaries.ticks)[within]):
        span = " to ".join(dict.fromkeys(map(str, np.quantile(gaps, [0.02, 0.98], method="nearest"))))
        text += f", {span} tick{'s' * (str(span) != '1')} apart"
    sure = f" Confidence: {boundaries.confidence}." * (boundaries.confidence != "given")
    return f"{text}, {boundaries.how}.{sure}"


def where(diagnosis: Diagnosis, scored: Score) -> str:
    several = len(scored.log.starts) > 1
    return ", ".join(
        f"{place.time_s:.2f} s" + f" of episode {place.episode}" * several + f" ({place.joint})" * bool(place.joint)
        for place in diagnosis.where
    )


def next_step(scored: Score) -> str:
    return (
        "delaybench's runtime can remove pauses, steps, disagreement and noise. To see what it would make of this "
        "motion, run `delaybench replay` on the same log."
    ) * (bool(_CURED & set(scored.causes)) and not scored.log.is_trace)


def describe(scored: Score) -> str:
    """The verdict, what it rests on, and each cause."""
    lines = [_wrap(scored.verdict, ""), "", str(scored.log.source), *map(_wrap, what_was_read(scored))]
    for diagnosis in scored.diagnoses:
        lines += ["", f"* {diagnosis.title}", _wrap(diagnosis.evidence)]
        lines += [_wrap(f"Worst at: {where(diagnosis, scored)}.")] * bool(diagnosis.where)
        lines.append(_wrap(f"Try: {diagnosis.advice}"))
    lines += ["", _wrap(words, "")] if (words := next_step(scored)) else []
    if scored.notes:
        lines += ["", *(_wrap(f"Note: {note}", "") for note in scored.notes)]
    return printable("\n".join(lines))


def _reduction(metric: Mapping[str, Any]) -> str:
    text, *ends = (f"{round(each, 3) + 0.0:+.1%}" for each in (metric["reduction"], *(metric["interval"] or ())))
    if ends:
        text += f" [{ends[0]}, {ends[1]}]"
    return text


def _wrap(text: str, indent: str = "  ") -> str:
    return textwrap.fill(text, 100, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)
