"""Summaries as rows of text, for the terminal and the page alike."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

Row = Mapping[str, Any]

SEAM_TITLES = {
    "velocity_discontinuity": "Velocity discontinuity",
    "acceleration_discontinuity": "Acceleration discontinuity",
    "position_jump": "Position jump",
}
HEADLINE = (
    "success_rate",
    "score",
    "best_reward",
    "time_to_success_s",
    "held_time_s",
    *SEAM_TITLES,
    "measured_rms_jerk",
    "fidelity",
)


def number(value: float | None, scale: float = 1.0) -> str:
    """Three significant digits, with no exponent for the sizes that occur."""
    if value is None:
        return "–"
    value *= scale
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{round(value, 6) + 0.0:.3g}"


def _success(summary: Row) -> str:
    if summary["success_rate"] is None:
        return "not marked"
    low, high = summary["success_interval"]
    return f"{100 * summary['success_rate']:.0f}% [{100 * low:.0f}, {100 * high:.0f}]"


def _plain(key: str, scale: float = 1.0) -> Callable[[Row], str]:
    return lambda summary: number(summary.get(key), scale)


def _seam(key: str, scale: float) -> Callable[[Row], str]:
    return lambda summary: f"{number(summary[key], scale)} ({number(summary[f'{key}_floor'], scale)})"


def summary_lines(
    summaries: Sequence[Row], only: Collection[str] | None = None, *, radians: bool = True
) -> list[list[str]]:
    """A line for each metric that some summary has: its title, then a cell for each summary.

    Without `radians`, values stay in the log's own units.
    """
    unit, jump_unit, jump_scale = ("rad", "mrad", 1000) if radians else ("units", "units", 1)
    seams = zip(SEAM_TITLES.items(), (f"{unit}/s", f"{unit}/s²", jump_unit), (1, 1, jump_scale), strict=True)
    cells: dict[str, tuple[str, Callable[[Row], str]]] = {"success_rate": ("Success [95% interval]", _success)}
    for key, title in (("score", "Score"), ("best_reward", "Best reward"), ("total_reward", "Total reward")):
        cells[key] = (title, _plain(key))
    for key, title in (("time_to_success_s", "Time to success, s"), ("held_time_s", "Held time, s")):
        cells[key] = (title, _plain(key))
    plain: dict[str, tuple[str, float]] = {}
    for (key, title), its_unit, scale in seams:
        cells[key] = (f"{title} (inside chunks), {its_unit}", _seam(key, scale))
        plain[f"{key}_worst"] = (f"Worst {title.lower()}, {its_unit}", scale)
    plain |= {
        "splice_velocity_discontinuity": (f"Velocity discontinuity, peak after a boundary, {unit}/s", 1),
        "splice_acceleration_discontinuity": (f"Acceleration discontinuity, peak after a boundary, {unit}/s²", 1),
        "jump_along_travel": (f"Jump along the direction of travel, {jump_unit}", jump_scale),
        "command_rms_jerk": (f"RMS jerk of commands, {unit}/s³", 1),
        "measured_rms_jerk": (f"RMS jerk of measured joints, {unit}/s³", 1),
        "fidelity": ("Fidelity, %", 100),
        "worst_departure": (f"Worst departure from agreed motion, {jump_unit}", jump_scale),
        "command_sparc": ("SPARC of commands", 1),
        "measured_sparc": ("SPARC of measured joints", 1),
        "episodes": ("Episodes", 1),
        "boundaries": ("Boundaries", 1),
        "late_replies": ("Replies later than their prefix", 1),
        "unused_replies": ("Replies too late to use", 1),
        "position_clamps": ("Commands clamped in position", 1),
        "speed_clamps": ("Commands clamped in speed", 1),
        "late_ticks": ("Late ticks", 1),
    }
    cells |= {key: (title, _plain(key, scale)) for key, (title, scale) in plain.items()}
    cells["outcomes"] = (
        "Outcomes",
        lambda s: ", ".join(f"{count} {name}" for name, count in s["outcomes"].items()),
    )
    return [
        [title, *(cell(summary) if key in summary else "–" for summary in summaries)]
        for key, (title, cell) in cells.items()
        if (only is None or key in only) and any(key in summary for summary in summaries)
    ]
