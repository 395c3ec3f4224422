"""Pass or fail, for continuous integration: a log against limits, and against a stored one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, FiniteFloat, PositiveFloat, ValidationError

from delaybench.analysis.diagnosis.comparison import differences
from delaybench.analysis.diagnosis.finding import Cause
from delaybench.analysis.diagnosis.score import SCORE_VERSION, Score
from delaybench.analysis.discontinuity import SEAM_METRICS
from delaybench.analysis.metrics import METRICS_VERSION
from delaybench.errors import DelaybenchError, choices
from delaybench.pages.tables import number

_GUARDED = (*SEAM_METRICS, "command_rms_jerk", "measured_rms_jerk")  # against a baseline
LIMITED = (*_GUARDED, *(f"{name}_worst" for name in SEAM_METRICS), "held_time_s", "time_to_success_s")
# No metric sees the time between rows, so a baseline also guards these figures of the causes.
_GUARDED_FIGURES = {"pauses": "share", "stalls": "share", "slow_loop": "late_share", "uneven_intervals": "spread"}
_AT_BOUNDARIES = ("step_back", "step_forward", "chunks_disagree")


class _StoredDiagnosis(BaseModel):
    cause: str
    figures: dict[str, FiniteFloat]


class _Stored(BaseModel):
    """What is read from the output of `score --json`."""

    model_config = ConfigDict(extra="allow")

    version: int
    metrics_version: int
    fps: PositiveFloat
    joints: list[str]
    diagnoses: list[_StoredDiagnosis]
    velocity_discontinuity: FiniteFloat | None
    acceleration_discontinuity: FiniteFloat | None
    position_jump: FiniteFloat | None
    command_rms_jerk: FiniteFloat | None
    measured_rms_jerk: FiniteFloat | None


def read_stored(path: Path) -> dict[str, Any]:
    try:
        stored = _Stored.model_validate_json(path.expanduser().read_text("utf-8-sig"))
    except (ValidationError, UnicodeDecodeError):
        raise DelaybenchError(
            f"{path}: not the UTF-8 output of `delaybench score LOG --json`. Store that, or give the log itself."
        ) from None
    if stored.version > SCORE_VERSION or stored.metrics_version != METRICS_VERSION:
        raise DelaybenchError(f"{path}: was scored by another version of delaybench. Score its log again.")
    return stored.model_dump()


@dataclass(frozen=True, kw_only=True)
class Gate:
    limits: dict[str, float]
    causes: set[str]  # may hold "any"
    tolerance: float  # the share by which a metric may exceed the baseline's

    def failures(self, scored: Score, baseline: Mapping[str, Any] | None) -> list[str]:
        failed = [f"{cause} was found" for cause in scored.causes if self.causes & {cause, "any"}]
        for name, limit in self.limits.items():
            if (value := scored.metrics.get(name)) is None:
                raise DelaybenchError(
                    f"{scored.log.source}: has no {name} to hold to --max. It needs boundaries, measured positions or "
                    "outcomes that this log lacks; command_rms_jerk needs none."
                )
            if value > limit:
                failed.append(f"{name} is {number(value)}, above the limit of {limit:g}")
        failed += [] if baseline is None else self._regressions(scored, baseline)
        if not failed and (reason := self._why_unjudged(scored, has_baseline=baseline is not None)):
            raise DelaybenchError(f"{scored.log.source}: cannot pass, because {reason}")
        return failed

    def _why_unjudged(self, scored: Score, *, has_baseline: bool) -> str | None:
        if scored.log.looks_like and (self.limits or self.causes or has_baseline):
            return f"its commands seem to be {scored.log.looks_like}. Say what they are with --actions."
        if scored.is_frozen and (self.limits or self.causes or has_baseline):
            return "the arm's commands never change. Give a log in which it moves."
        if scored.is_too_short and ("any" in self.causes or has_baseline or (self.causes and not scored.causes)):
            return "it is too short, or too broken, to tell whether the motion is smooth. Give a longer log."
        # Boundaries that leave no mark have none of their faults.
        unmarked = _AT_BOUNDARIES if scored.motion.boundaries.source == "none" else ()
        if untested := [cause for cause in scored.untested if cause in self.causes and cause not in unmarked]:
            return (
                f"it cannot show {' or '.join(untested)}. Ringing needs measured positions, causes in timing need a "
                "clock's timestamps, those at boundaries need several chunks, and those in delivery need whole chunks. "
                "Log that, or change --fail-on."
            )
        return None

    def _regressions(self, scored: Score, baseline: Mapping[str, Any]) -> list[str]:
        if unlike := differences(scored, baseline):
            raise DelaybenchError(f"{scored.log.source} and --baseline: {' '.join(unlike)} Store a new baseline.")
        known = {each["cause"]: each["figures"] for each in baseline["diagnoses"]}
        failed = [f"{cause} was found, and is not in the baseline" for cause in scored.causes if cause not in known]
        pairs = {name: (scored.metrics[name], baseline[name]) for name in _GUARDED}
        for each in scored.diagnoses:
            if (figure := _GUARDED_FIGURES.get(each.cause)) and each.cause in known:
                pairs[f"{each.cause}.{figure}"] = each.figures[figure], known[each.cause].get(figure)
        for name, (value, stored) in pairs.items():
            if value is None and stored is not None and name.endswith("_jerk"):
                failed.append(f"{name} is in the baseline, but this log does not give it")
            elif value is not None and stored is not None and value > (1 + self.tolerance) * stored + 1e-9:
                failed.append(f"{name} rose from {number(stored)} to {number(value)}")
        return failed


def parse_gate(limits: Sequence[str], causes: Sequence[str], tolerance: float) -> Gate:
    """From `--max NAME=VALUE`, `--fail-on CAUSE` and `--tolerance`."""
    parsed = {}
    for limit in limits:
        name, _, value = (part.strip().lower() for part in limit.partition("="))
        if name not in LIMITED:
            raise DelaybenchError(f"--max {limit}: no such metric. {choices(name, LIMITED)}")
        if name in parsed:
            raise DelaybenchError(f"--max {name}: is given twice. Give one limit for each metric.")
        try:
            parsed[name] = float(value)
        except ValueError:
            parsed[name] = math.nan
        if not 0 <= parsed[name] < math.inf:
            raise DelaybenchError(f"--max {limit}: give a number that is 0 or more, such as --max {name}=0.5.")
    valid = ("any", *get_args(Cause))
    named = {cause for each in causes for cause in each.lower().replace(",", " ").split()}
    if causes and not named:
        raise DelaybenchError("--fail-on: names no cause. Give one, or any.")
    if unknown := sorted(named - set(valid)):
        raise DelaybenchError(f"--fail-on {unknown[0]}: no such cause. {choices(unknown[0], valid)}")
    if not 0 <= tolerance <= 5:
        raise DelaybenchError(f"--tolerance {tolerance:g}: give a share from 0 to 5, such as 0.2 for 20%.")
    return Gate(limits=parsed, causes=named, tolerance=tolerance)
