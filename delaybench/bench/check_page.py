"""The page that a failed regression check leaves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from delaybench.analysis.discontinuity import boundary_ticks
from delaybench.analysis.trace import Trace
from delaybench.bench.check import COLUMNS, Case, Finding, Measurement
from delaybench.bench.wording.explanations import method_in_words, profile_in_words, task_in_words
from delaybench.delays.profile import delays_name, load_profile
from delaybench.envs.options import is_environment
from delaybench.methods.loading import flat_recipe, method_name
from delaybench.pages import html
from delaybench.pages.figures import BOUNDARY_COLOUR, COMMAND_COLOUR, literal
from delaybench.pages.tables import number
from delaybench.pages.words import Cell


def write_check_page(path: Path, baseline: Path, cases: Sequence[tuple[Case, Measurement, list[Finding]]]) -> None:
    """A section for each of the `cases` that failed: its stored form, what was measured, and their comparison."""
    sections = [_section(*case) for case in cases if not all(finding.passed for finding in case[2])]
    html.write_page(path, "check.html", baseline=baseline, sections=sections, cases=len(cases), columns=COLUMNS[1:])


def _section(stored: Case, now: Measurement, findings: list[Finding]) -> dict[str, Any]:
    failed = [finding for finding in findings if not finding.passed]
    located = {f.metric: f.joint for f in failed if f.joint}
    before, after = stored.joints, now.case.joints
    joints = dict.fromkeys(joint for metric in located for joint in after[metric])

    def change(metric: str, joint: str) -> str:
        values = [table.get(metric, {}).get(joint) for table in (before, after)]
        return "–" if values[1] is None else " → ".join(map(number, values))

    shown = {joint: now.worst[metric, joint][1] for metric, joint in reversed(located.items())}
    return {
        "title": stored.label,
        "explanations": _explanations(stored),
        "failures": [finding.in_words() for finding in failed],
        "lines": [[Cell(text, tone="" if f.passed else "worse") for text in f.cells()[1:]] for f in findings],
        "metrics": list(located),
        "joints": [[joint, *(change(metric, joint) for metric in located)] for joint in joints],
        "figure": html.figure_url(_figure(shown, now.case)) if shown else None,
    }


def _explanations(case: Case) -> dict[str, str]:
    method = method_name(case.method)
    return {
        f"Task: {Path(case.task).stem}": task_in_words(case.task),
        f"Policy: {Path(case.policy).name}": f"It ran {case.episodes} episodes, from seed {case.seed}.",
        f"Method: {method}": method_in_words(method, recipe := flat_recipe(case.method), recipe.description),
        f"Delay profile: {delays_name(case.delays)}": profile_in_words(load_profile(case.delays)),
    }


def _figure(shown: dict[str, Trace], case: Case) -> Figure:
    figure = Figure(figsize=(5.2, 0.5 + 2 * len(shown)), layout="constrained")
    for axes, (joint, trace) in zip(figure.subplots(len(shown), squeeze=False)[:, 0], shown.items(), strict=True):
        time_s = np.arange(len(trace["chunk"])) * case.dt_s
        axes.plot(time_s, trace[f"action.{joint}"], color=COMMAND_COLOUR, linewidth=1.2, label="command")
        axes.plot(time_s, trace[f"state.{joint}"], color="0.55", linewidth=1, label="measured")
        for tick in boundary_ticks(trace["chunk"]):
            axes.axvline(tick * case.dt_s, color=BOUNDARY_COLOUR, linestyle=":", linewidth=1)
        axes.set(
            xlabel="time, s", ylabel="units" if is_environment(case.task) else "m" if "gripper" in joint else "rad"
        )
        axes.set_title(f"{literal(joint)}, episode {trace['episode'][0]}", fontsize=10, loc="left")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False)
    return figure
