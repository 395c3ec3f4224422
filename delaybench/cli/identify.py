"""`delaybench identify`: measures the three delays, and writes them as a profile."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from delaybench.cli.help import argument, flag, option
from delaybench.cli.log_options import Actions, Column, Fps, Joints, Unit
from delaybench.cli.output import JsonFlag, print_json, stdout_to_stderr
from delaybench.cli.remote_options import with_remote_options
from delaybench.errors import DelaybenchError, choices
from delaybench.remote.options import RemoteOptions, is_server

if TYPE_CHECKING:
    from delaybench.analysis.identification.timing import Pose, Timing
    from delaybench.control.policy import Observation

logger = logging.getLogger(__name__)
_TIMING, _RIG = "To time a policy", "To measure the Trossen rig"


@with_remote_options
def identify(
    path: Annotated[
        Path | None, argument("LOG", "A log file, a folder of logs, a LeRobot dataset or a ROS bag.")
    ] = None,
    *,
    out: Annotated[
        Path | None,
        option("PATH", "The folder or .toml file for the profile.", default="a new folder in runs/identify"),
    ] = None,
    force: Annotated[bool, flag("--force", "Replace the files at --out.")] = False,
    base: Annotated[
        str, option("PROFILE", "The delay profile that stands in for what cannot be measured.")
    ] = "trossen",
    control_rate: Annotated[
        float | None,
        option("HZ", "The rate at which the advice counts ticks.", default="the log's, or 30", min=1, max=1000),
    ] = None,
    horizon: Annotated[
        int | None,
        option("TICKS", "The chunk length that the advice assumes.", default="the policy's, or 50", min=1, max=1000),
    ] = None,
    as_json: JsonFlag = False,
    column: Column = None,
    joints: Joints = None,
    fps: Fps = None,
    time_unit: Unit = None,
    actions: Actions = None,
    policy: Annotated[
        str | None, option("SOURCE", "Time this checkpoint, ws://HOST:PORT or module:factory.", section=_TIMING)
    ] = None,
    calls: Annotated[
        int, option("N", "How many calls to time after the first.", section=_TIMING, min=5, max=100_000)
    ] = 50,
    obs: Annotated[
        str | None, option("KIND", "What the policy observes: pixels, state or joints.", section=_TIMING)
    ] = None,
    task: Annotated[
        str | None, option("NAME", "The simulated task whose state the policy is given.", section=_TIMING)
    ] = None,
    observation: Annotated[
        Path | None, option("FILE", "Give the policy this observation, saved as .npz or .json.", section=_TIMING)
    ] = None,
    robot: Annotated[
        Path | None, option("RIG.toml", "Move these arms a little, slowly, and measure them.", section=_RIG)
    ] = None,
    cameras_only: Annotated[bool, flag("--cameras-only", "Measure only the cameras, and move nothing.", _RIG)] = False,
    duration: Annotated[
        float | None,
        option("SECONDS", "How long to record.", section=_RIG, default="20, or 5 for cameras only", min=1, max=300),
    ] = None,
    yes: Annotated[bool, flag("--yes", "Move without asking first.", _RIG)] = False,
    remote: RemoteOptions,
) -> None:
    """Measure a robot's mechanical lag, inference latency and camera age.

    The lag comes from a log of commands and measured positions, and the latency from the log or from timing a policy.
    The result is a delay profile, which other commands take as --delays.

    Examples:
        delaybench identify my_log.csv
        delaybench identify my_dataset --policy ws://localhost:8000 --out my_robot.toml
    """
    from delaybench.analysis.identification.identify import conclude, read_measurable
    from delaybench.analysis.identification.outputs import new_folder, plan_outputs
    from delaybench.analysis.identification.text import describe
    from delaybench.analysis.identification.timing import first_pose
    from delaybench.analysis.logs.log import log_options
    from delaybench.analysis.logs.reader import read_log
    from delaybench.delays.profile import load_profile, profile_files

    _check_sources(path, policy, robot, cameras_only, obs)
    if observation and (not policy or obs or task):
        raise DelaybenchError("--observation is all that the timed policy gets. Give --policy, and no --obs or --task.")
    source = path or robot or Path("policy")
    fallback, options = load_profile(base, simulated=True), log_options(column, joints, fps, time_unit, actions)
    inputs = [given for given in (path, robot, *profile_files(base)) if given is not None]
    out = out or new_folder(Path("runs/identify"), source)
    outputs = plan_outputs(out, inputs, records=robot is not None, force=force)

    log = read_measurable(path, options, has_policy=bool(policy)) if path else None
    # The policy goes first, so that a fault in it is found before anything moves.
    timing, comments = None, []
    with stdout_to_stderr():
        if policy and observation:
            timing = _time_on_sample(policy, remote, observation.expanduser(), horizon, calls)
        elif policy:
            pose = {} if robot else first_pose(log, options.joints)
            timing = _time(policy, remote, robot, pose, obs, task, horizon, calls)
        if robot:
            comments = _record(robot, outputs.recording, cameras_only, yes, duration)
            log = read_log(outputs.recording)
    delays = conclude(log, timing, fallback, base, source, control_rate, horizon)
    drawn = delays.write(outputs, comments)
    result = delays.as_json() | {
        "profile_path": str(outputs.profile),
        "figure": str(outputs.figure) if drawn else None,
        "recording": str(outputs.recording) if robot else None,
    }
    if as_json:
        print_json(result)
    else:
        print(describe(result, delays.profile))


def _check_sources(
    path: Path | None, policy: str | None, robot: Path | None, cameras_only: bool, obs: str | None
) -> None:
    if not (path or policy or robot):
        raise DelaybenchError("Nothing to measure. Give a LOG, a --policy to time, or --robot RIG.toml.")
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
    pose: "Pose",
    obs: str | None,
    task: str | None,
    horizon: int | None,
    calls: int,
) -> "Timing":
    from delaybench.analysis.identification.timing import blank_observation, spec_for, time_policy
    from delaybench.bench.testbeds import TROSSEN

    with _loaded(source, remote, tuple(pose)) as policy:
        spec = spec_for(policy, pose, horizon, obs)
        # What neither the policy nor a log says is taken from the simulated rig, which the profile is for.
        cameras = TROSSEN.cameras if spec.cameras is None and not robot else spec.cameras
        spec = replace(spec, joints=spec.joints or TROSSEN.joints, cameras=cameras)
        if robot and spec.obs != "state":
            from delaybench.real.excitation import observe_rig

            observation = observe_rig(robot, spec)
        else:
            observation = blank_observation(spec, pose)
        # A policy that does not say what it reads is offered both, if it may be one for the simulated rig.
        if spec.obs == "state" or (spec.obs is None and robot is None and len(spec.joints) == len(TROSSEN.joints)):
            observation |= _simulated_state(task or spec.task or "Handover")
        return time_policy(policy, spec, observation, calls)


def _time_on_sample(source: str, remote: RemoteOptions, path: Path, horizon: int | None, calls: int) -> "Timing":
    """A server gets the sample as it is, so it may be one for any robot."""
    from delaybench.analysis.identification.timing import read_sample, time_on_sample
    from delaybench.remote.channel import Channel

    sample = read_sample(path)
    if not is_server(source):
        with _loaded(source, remote) as policy:
            return time_on_sample(policy, sample, calls, horizon)
    limits = chain([(remote.first_timeout_s, "--first-timeout")], repeat((remote.reply_timeout_s, "--reply-timeout")))
    with closing(Channel(source, remote.first_timeout_s)) as channel:
        return time_on_sample(lambda message: channel.exchange(message, *next(limits)), sample, calls, horizon)


@contextmanager
def _loaded(source: str, remote: RemoteOptions, joints: tuple[str, ...] = ()) -> Iterator[Any]:
    from delaybench.bench.policies import load_policy

    policy = load_policy(source, remote, timed=True, joints=joints)
    try:
        yield policy
    finally:
        if callable(close := getattr(policy, "close", None)):
            close()


def _simulated_state(task: str) -> "Observation":
    """Object poses exist only in the simulator."""
    import numpy as np

    from delaybench.delays.profile import Profile
    from delaybench.seeding import EpisodeId
    from delaybench.tasks.definition import load_task
    from delaybench.tasks.robot import SimulatedRobot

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
