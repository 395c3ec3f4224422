"""`delaybench.identify`: a robot's delays, from a log and from timing its policy."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from delaybench import files
from delaybench.analysis.identification import text
from delaybench.analysis.identification.findings import Findings, advise, build_profile, identify_log
from delaybench.analysis.identification.latency import MIN_CALLS
from delaybench.analysis.identification.mechanical import Mechanical
from delaybench.analysis.identification.outputs import Outputs, plan_outputs
from delaybench.analysis.identification.timing import (
    Timing,
    blank_observation,
    first_pose,
    spec_for,
    time_on_sample,
    time_policy,
)
from delaybench.analysis.logs.log import Log, LogOptions, log_options
from delaybench.analysis.logs.reader import Source, read_log
from delaybench.control.adapter import PolicyAdapter
from delaybench.control.policy import PolicySpec
from delaybench.delays import twin
from delaybench.delays.profile import Profile, load_profile
from delaybench.errors import DelaybenchError

_MAX_CONTROL_RATE_HZ = 100  # a faster log is a servo's, and a policy runs slower


@dataclass(frozen=True, kw_only=True, repr=False)
class Delays:
    """Indexed with the keys of `delaybench identify --json`; printed, it reads as the command's output."""

    log: Log | None
    findings: Findings
    profile: Profile
    dt_s: float  # of the control loop
    horizon: int
    base: str  # the profile that stands in for what was not measured
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        log = self.log
        return {
            **self.findings.as_json(),
            "roles": log.roles if log else {},
            **advise(self.profile, self.dt_s, self.horizon),
            "twin": advise(self.profile, twin.TICK_S, self.horizon),
            "log": log and {"rows": len(log), "episodes": len(log.starts), "fps": 1 / log.dt_s, "clock": log.clock},
            "notes": self.notes,
            "profile": self.profile.as_table(),
        }

    def save(self, out: str | os.PathLike[str], *, force: bool = False) -> Path:
        """Write the profile and the figure to a folder or beside a .toml path, and return the profile's path."""
        outputs = plan_outputs(Path(out), self.log.files if self.log else [], records=False, force=force)
        self.write(outputs)
        return outputs.profile

    def write(self, outputs: Outputs, comments: Sequence[str] = ()) -> bool:
        """Returns whether there was a figure to draw."""
        from delaybench.analysis.identification.figure import draw_alignment

        heading = f"Written by delaybench identify. Assumed values are those of '{self.base}'."
        files.write_text(outputs.profile, text.profile_toml(self.profile, [heading, *self.notes, *comments]))
        return self.log is not None and draw_alignment(self.log, self.findings.mechanical, outputs.figure)

    @cached_property
    def _json(self) -> dict[str, Any]:
        return self.as_json()

    def __getitem__(self, key: str) -> Any:
        return self._json[key]

    def __repr__(self) -> str:
        return text.describe(self._json, self.profile)


def identify(
    source: Source = None,
    *,
    policy: Any = None,
    observation: Any = None,
    base: str | Path | Profile = "trossen",
    columns: Mapping[str, str] | Sequence[str] | None = None,
    joints: Sequence[str] | str | None = None,
    fps: float | None = None,
    time_unit: str | None = None,
    actions: str | None = None,
    control_rate: float | None = None,
    horizon: int | None = None,
    calls: int = 50,
) -> Delays:
    """Measure mechanical lag, inference latency and camera age. Nothing is written until `save` is called.

    `source` is a path, or a table with a row for each tick. `policy` is a function, or an object with `infer` or
    `predict`, and is timed on the sample `observation`. The other keywords are the options of `delaybench identify`.
    """
    if source is None and policy is None:
        raise DelaybenchError("Nothing to measure. Give a log, or a policy to time.")
    for name, value, least in (("control_rate", control_rate, 1), ("horizon", horizon, 1), ("calls", calls, MIN_CALLS)):
        if value is not None and not least <= value <= 100_000:
            raise DelaybenchError(f"{name} is {value}; give a number from {least} to 100,000.")
    takes_requests = policy is not None and PolicyAdapter(policy, batched=True).spec is not None
    fallback, options = load_profile(base, simulated=True), log_options(columns, joints, fps, time_unit, actions)
    log = None if source is None else read_measurable(source, options, has_policy=policy is not None)
    timing = None
    if policy is not None and observation is not None:
        timing = time_on_sample(policy, observation, calls, horizon)
    elif takes_requests:
        spec = spec_for(policy, pose := first_pose(log, options.joints), horizon)
        if not spec.joints:
            raise DelaybenchError("The policy does not say what joints it has. Give a log, joints= or observation=.")
        timing = time_policy(policy, spec, blank_observation(spec, pose), calls)
    elif policy is not None:
        raise DelaybenchError("Give observation= too: one observation as the policy takes it, on which to time it.")
    name = base.description if isinstance(base, Profile) else str(base)
    return conclude(log, timing, fallback, name, log.source if log else Path("policy"), control_rate, horizon)


def read_measurable(source: Source, options: LogOptions, *, has_policy: bool) -> Log:
    log = read_log(source, options, needs=("action", "capture", "latency_ms"))
    if not (has_policy or log.group("state") or log.group("capture") or "latency_ms" in log.columns):
        raise DelaybenchError(
            f"{log.source}: has no state.<joint> columns to compare its commands with. "
            f"Map yours, such as --column 'state.*=pos_*'. {' '.join(log.notes)}".strip()
        )
    return log


def conclude(
    log: Log | None,
    timing: Timing | None,
    fallback: Profile,
    base: str,
    source: Path,
    control_rate: float | None,
    horizon: int | None,
) -> Delays:
    """`fallback` is the profile that `base` names, and `source` what the new profile is said to be from."""
    findings = identify_log(log) if log else Findings(mechanical=Mechanical(joints={}, reason="no log was given"))
    findings = replace(findings, latency=timing.latency if timing else findings.latency)
    profile, notes = build_profile(findings, fallback, f"Identified from {source.resolve().name}")
    notes = [*(log.notes if log else ()), *findings.mechanical.notes, *notes]
    if log and log.clock == "synthetic" and findings.mechanical.lag_ms is not None:
        notes.append(f"Timestamps are synthetic, so lags are right only if the loop held {1 / log.dt_s:g} Hz.")
    spec = timing.spec if timing else PolicySpec()
    dt_s = spec.dt_s or twin.TICK_S
    if control_rate:
        dt_s = 1 / control_rate
    elif log and log.group("action") and round(1 / log.dt_s) <= _MAX_CONTROL_RATE_HZ:
        dt_s = log.intended_dt_s or log.dt_s
    logged = [len(reply.commands) for reply in log.replies if reply.commands is not None] if log and not timing else []
    horizon = horizon or min(logged, default=spec.horizon)
    return Delays(log=log, findings=findings, profile=profile, dt_s=dt_s, horizon=horizon, base=base, notes=notes)
