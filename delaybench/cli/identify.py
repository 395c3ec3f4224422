"""`delaybench identify`: measures the three delays, and writes them as a profile."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from delaybench.cli.log_options import Column, Fps, Joints, Unit
from delaybench.cli.output import JsonFlag, print_json, stdout_to_stderr
from delaybench.cli.remote_options import with_remote_options
from delaybench.errors import DelaybenchError, choices
from delaybench.remote.options import RemoteOptions

if TYPE_CHECKING:
    from delaybench.analysis.identification.latency import Latency
    from delaybench.control.policy import Observation, PolicySpec

_MAX_CONTROL_RATE_HZ = 100  # a faster log is a servo's, and a policy runs slower

logger = logging.getLogger(__name__)


@with_remote_options
def identify(
    path: Annotated[
        Path | None,
        typer.Argument(metavar="[PATH]", help="A CSV, parquet or HDF5 log, a LeRobot dataset or a result folder."),
    ] = None,
    *,
    policy: Annotated[str | None, typer.Option(help="Time this checkpoint, ws:// address or module:factory.")] = None,
    robot: Annotated[
        Path | None, typer.Option(metavar="RIG.toml", help="Move this rig a little, slowly, and measure it.")
    ] = None,
    cameras_only: Annotated[bool, typer.Option("--cameras-only", help="With --robot: move nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="With --robot: do not ask before moving.")] = False,
    duration: Annotated[float | None, typer.Option(min=1, max=300, help="With --robot: seconds to record.")] = None,
    out: Annotated[Path | None, typer.Option(help="A folder or a .toml file (a new folder in runs/identify).")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the files at --out.")] = False,
    base: Annotated[str, typer.Option(help="The profile that stands in for what is not measured.")] = "trossen",
    column: Column = None,
    joints: Joints = None,
    fps: Fps = None,
    time_unit: Unit = None,
    control_rate: Annotated[
        float | None, typer.Option(min=1, max=1000, metavar="HZ", help="For d and s (the log's rate, or 30).")
    ] = None,
    horizon: Annotated[int | None, typer.Option(min=1, max=1000, help="H (the policy's, or 50).")] = None,
    calls: Annotated[int, typer.Option(min=5, max=100_000, help="Timed calls, after the first.")] = 50,
    obs: Annotated[
        str | None, typer.Option(metavar="pixels|state|joints", help="What the timed policy is given.")
    ] = None,
    task: Annotated[str | None, typer.Option(help="The task whose state the timed policy is given.")] = None,
    as_json: JsonFlag = False,
    remote: RemoteOptions,
) -> None:
    """Measure mechanical lag, inference latency and camera age, and write a delay profile."""
    from delaybench import content, files
    from delaybench.analysis.identification import text
    from delaybench.analysis.identification.figure import draw_alignment
    from delaybench.analysis.identification.findings import Findings, advise, build_profile, identify_log
    from delaybench.analysis.identification.mechanical import Mechanical
    from delaybench.analysis.identification.outputs import new_folder, plan_outputs
    from delaybench.analysis.logs.log import log_options
    from delaybench.analysis.logs.reader import read_log
    from delaybench.control.policy import PolicySpec
    from delaybench.delays.profile import load_profile
    from delaybench.rig import DT_S

    _check_sources(path, policy, robot, cameras_only, obs)
    source = path or robot or "policy"
    fallback, options = load_profile(base, simulated=True), log_options(column, joints, fps, time_unit)
    inputs = [given for given in (path, robot, content.PROFILES.find(base)) if given is not None]
    out = out or new_folder(Path("runs/identify"), source)
    outputs = plan_outputs(out, inputs, records=robot is not None, force=force)

    needs = ("action", "capture", "latency_ms")
    log = read_log(path, options, needs=needs) if path else None
    if log and not (policy or log.group("state") or log.group("capture") or "latency_ms" in log.columns):
        raise DelaybenchError(
            f"{path}: has no state.<joint> columns to compare its commands with. "
            f"Map yours, such as --column 'state.*=pos_*'. {' '.join(log.notes)}".strip()
        )
    # The policy goes first, so that a fault in it is found before anything moves.
    spec, latency, comments = PolicySpec(), None, []
    with stdout_to_stderr():
        if policy:
            spec, latency = _time(policy, remote, robot, obs, task, horizon, calls)
        if robot:
            comments = _record(robot, outputs.recording, cameras_only, yes, duration)
            log = read_log(outputs.recording)
    findings = identify_log(log) if log else Findings(mechanical=Mechanical(joints={}, reason="no log was given"))
    findings = replace(findings, latency=latency or findings.latency)

    profile, notes = build_profile(findings, fallback, f"Identified from {Path(source).resolve().name}")
    notes = [*(log.notes if log else ()), *findings.mechanical.notes, *notes]
    if log and log.clock == "synthetic" and findings.mechanical.lag_ms is not None:
        notes.append(f"Timestamps are synthetic, so lags are right only if the loop held {1 / log.dt_s:g} Hz.")
    dt_s = spec.dt_s
    if control_rate:
        dt_s = 1 / control_rate
    elif log and log.group("action") and round(1 / log.dt_s) <= _MAX_CONTROL_RATE_HZ:
        dt_s = log.intended_dt_s or log.dt_s
    advice = advise(profile, dt_s, horizon or spec.horizon)
    comments = [f"Written by delaybench identify. Assumed values are those of '{base}'.", *notes, *comments]
    files.write_text(outputs.profile, text.profile_toml(profile, comments))
    drawn = log is not None and draw_alignment(log, findings.mechanical, outputs.figure)

    result: dict[str, Any] = {
        **findings.as_json(),
        **advice,
        "twin": advise(profile, DT_S, horizon or spec.horizon),
        "log": log and {"rows": len(log), "episodes": len(log.starts), "fps": 1 / log.dt_s, "clock": log.clock},
        "notes": notes,
        "profile": profile.as_table(),
        "profile_path": str(outputs.profile),
        "figure": str(outputs.figure) if drawn else None,
        "recording": str(outputs.recording) if robot else None,
    }
    if as_json:
        print_json(result)
    else:
        print(text.describe(result, profile))


def _check_sources(
    path: Path | None, policy: str | None, robot: Path | None, cameras_only: bool, obs: str | None
) -> None:
    if not (path or policy or robot):
        raise DelaybenchError("Nothing to measure. Give a log's PATH, a --policy to time, or --robot RIG.toml.")
    if path and robot:
        raise DelaybenchError("Give a log or --robot, not both: --robot records a log of its own.")
    if cameras_only and not robot:
        raise DelaybenchError("--cameras-only reads a rig's cameras. Give --robot RIG.toml too.")
    if obs not in (None, *(kinds := ("pixels", "state", "joints"))):
        raise DelaybenchError(f"--obs {obs}: unknown. {choices(str(obs), kinds)}")


def _time(
    source: str,
    remote: RemoteOptions,
    robot: Path | None,
    obs: str | None,
    task: str | None,
    horizon: int | None,
    calls: int,
) -> tuple["PolicySpec", "Latency"]:
    from delaybench.analysis.identification.latency import blank_observation, time_policy
    from delaybench.bench.policies import load_policy
    from delaybench.control.policy import spec_of

    policy = load_policy(source, remote, timed=True)
    try:
        spec = spec_of(policy)
        given = replace(spec, obs=obs or spec.obs)
        if horizon and spec is not getattr(policy, "spec", None):
            given = replace(given, horizon=horizon)
        if robot and given.obs != "state":
            from delaybench.real.excitation import observe_rig

            observation = observe_rig(robot, given)
        else:
            observation = blank_observation(given)
        # A policy that does not say what it reads is offered both.
        if given.obs == "state" or (given.obs is None and robot is None):
            observation |= _simulated_state(task or spec.task or "Handover")
        return given, time_policy(policy, given, observation, calls)
    finally:
        if callable(close := getattr(policy, "close", None)):
            close()


def _simulated_state(task: str) -> "Observation":
    """Object poses exist only in the simulator."""
    import numpy as np

    from delaybench.delays.profile import Profile
    from delaybench.seeding import EpisodeId
    from delaybench.sim.robot import SimulatedRobot
    from delaybench.tasks.definition import load_task

    simulated = SimulatedRobot(load_task(task), Profile(), 1)
    simulated.reset([EpisodeId(0, 0, "validation")])
    return {"environment_state": simulated.observe(np.arange(1))["environment_state"]}


def _record(rig: Path, path: Path, cameras_only: bool, yes: bool, duration_s: float | None) -> list[str]:
    """Record on the rig into `path`; return a description of the rig."""
    from delaybench.analysis.trace import write_traces
    from delaybench.real import excitation
    from delaybench.real.faults import Stopped
    from delaybench.real.signals import signals_passed_on

    length = {} if duration_s is None else {"duration_s": duration_s}
    path.parent.mkdir(parents=True, exist_ok=True)  # fail before the arms move, not after
    with signals_passed_on():
        try:
            if cameras_only:
                description, trace = {}, excitation.record_cameras(rig, **length)
            else:
                description, trace = excitation.describe_rig(rig), excitation.record_excitation(rig, yes=yes, **length)
        except Stopped as stopped:
            if stopped.trace is not None:
                write_traces(path, [stopped.trace])
                logger.info("What was recorded is in %s; `delaybench identify` reads it.", path)
            raise
    write_traces(path, [trace])
    return [f"{key}: {value}" for key, value in description.items()]
