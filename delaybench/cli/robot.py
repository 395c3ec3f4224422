"""`delaybench robot`: the rig file, its check, parking, blinded trials, and a rehearsal without a robot."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from delaybench.bench.evaluation import Evaluation
from delaybench.cli import options
from delaybench.cli.help import argument, flag, option
from delaybench.cli.output import JsonFlag, print_json, print_table
from delaybench.cli.remote_options import with_remote_options
from delaybench.errors import DelaybenchError
from delaybench.remote.options import RemoteOptions
from delaybench.seeding import MAX_SEED

Rig = Annotated[
    Path, argument("RIG.toml", "The rig file, which holds the arms' addresses, the cameras and the limits.")
]
TimeLimit = Annotated[float | None, option("SECONDS", "How long an episode may last.", "--time-limit")]
Episodes = Annotated[int, option("N", "How many episodes each method gets.")]
Yes = Annotated[bool, flag("--yes", "Move without asking first.")]
_METHOD_HELP = "A method to compare. Repeat it for each."
_POLICY_HELP = "One policy for all the methods, or one for each in their order."


def init(rig: Rig) -> None:
    """Write a rig file, in which you then fill in the arms' addresses and the cameras' serial numbers.

    Examples:
        delaybench robot init rig.toml
    """
    from delaybench import files
    from delaybench.real.rigfile import TEMPLATE

    if rig.exists():
        raise DelaybenchError(f"{rig} exists. Give a new path.")
    files.write_text(rig, TEMPLATE.read_text(encoding="utf-8"))
    print(f"Wrote {rig}. Fill in the addresses and serials, then run: delaybench robot check {rig}")


def check(
    rig: Rig,
    clear_errors: Annotated[bool, flag("--clear-errors", "Clear the errors that the controllers hold.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Check the arms' connections and versions, and the cameras. Nothing moves.

    Examples:
        delaybench robot check rig.toml
    """
    from delaybench.real.check import check_rig
    from delaybench.real.rigfile import load_rig

    report = check_rig(load_rig(rig), clear_errors=clear_errors)
    if as_json:
        print_json(report)
    else:
        _print_check(report)
    raise typer.Exit(0 if report["ok"] else 1)


def park(rig: Rig, yes: Yes = False) -> None:
    """Move the arms slowly to their sleep pose. Use it after a stop has braked them, once the workspace is clear.

    Examples:
        delaybench robot park rig.toml
    """
    from delaybench.real.park import park_rig
    from delaybench.real.signals import signals_passed_on

    with signals_passed_on():
        park_rig(rig, yes=yes)


@with_remote_options
def trials(
    rig: Rig,
    task: Annotated[str, option("LABEL", "Any label for the task. It is never sent to the policy as a prompt.")],
    method: Annotated[list[str], option("NAME", _METHOD_HELP)],
    policy: Annotated[list[str], option("SOURCE", _POLICY_HELP)],
    out: Annotated[Path, option("FOLDER", "The folder that gets the results of each method.")],
    episodes: Episodes = 10,
    delays: Annotated[str, option("PROFILE", "The delay profile that the methods plan for.")] = "trossen",
    time_limit_s: TimeLimit = None,
    prompt: Annotated[str | None, option("TEXT", "What the policy is told to do.")] = None,
    execution_horizon: options.ExecutionHorizonOption = None,
    delay_ticks: options.DelayTicksOption = None,
    horizon: options.HorizonOption = None,
    seed: Annotated[
        int,
        option(
            "N", "The seed of the policy's noise. The order of the trials does not follow from it.", min=0, max=MAX_SEED
        ),
    ] = 0,
    yes: Yes = False,
    as_json: JsonFlag = False,
    *,
    remote: RemoteOptions,
) -> None:
    """Compare methods on real arms, in a random order that the operator cannot see.

    You mark each trial as a success or a failure. Run the command again to resume.

    Examples:
        delaybench robot trials rig.toml --task Handover --policy ws://localhost:8000 \\
            --method naive --method smooth --out runs/trials
    """
    from delaybench.bench.arms.trials import run_trials
    from delaybench.real.operator import Operator

    shared = Evaluation(
        task=task,
        policy="",
        delays=delays,
        episodes=episodes,
        seed=seed,
        execution_horizon=execution_horizon,
        delay_ticks=delay_ticks,
        horizon=horizon,
        prompt=prompt,
        time_limit_s=time_limit_s,
        remote=remote,
    )
    evaluations = _paired(shared, method, policy)
    summaries = [result.summary() for result in run_trials(evaluations, rig, out, Operator(yes=yes))]
    if as_json:
        print_json({"trials": summaries})
    else:
        _print_trials(summaries)
        print(f"\nFor the report: delaybench report {out}")


@with_remote_options
def rehearse(
    method: Annotated[list[str] | None, option("NAME", _METHOD_HELP, default="sync, naive and smooth")] = None,
    policy: Annotated[list[str] | None, option("SOURCE", _POLICY_HELP, default="a scripted one")] = None,
    fault: Annotated[
        list[str] | None,
        option("NAME", "Drill only this fault, such as ctrl-c, or none. Repeat it for more.", default="all"),
    ] = None,
    episodes: Episodes = 1,
    time_limit_s: TimeLimit = 4.0,
    prompts: Annotated[bool, flag("--prompts", "Answer the operator's questions yourself.")] = False,
    out: Annotated[Path | None, option("FOLDER", "Keep the results in this folder.")] = None,
    as_json: JsonFlag = False,
    *,
    remote: RemoteOptions,
) -> None:
    """Rehearse the check, the trials and the response to each fault, on simulated controllers.

    It needs no robot, only the `rehearsal` extra.

    Examples:
        delaybench robot rehearse
        delaybench robot rehearse --policy ws://localhost:8000 --fault none --prompts
    """
    from delaybench.bench.arms import drills, rehearsal

    shared = Evaluation(task="rehearsal", policy="", episodes=episodes, time_limit_s=time_limit_s, remote=remote)
    evaluations = _paired(shared, method or ["sync", "naive", "smooth"], policy or [drills.SWAY])
    faults = dict.fromkeys(name.lower() for name in fault or drills.DRILLS if name.lower() != "none")
    report = rehearsal.rehearse(evaluations, list(faults), out, prompts=prompts)
    if as_json:
        print_json(report)
    else:
        _print_rehearsal(report)
    raise typer.Exit(0 if report["ok"] else 1)


def _paired(shared: Evaluation, methods: Sequence[str], policies: Sequence[str]) -> list[Evaluation]:
    """A single method or policy goes with each of the other."""
    count = max(len(methods), len(policies))
    if {len(methods), len(policies)} - {1, count}:
        raise DelaybenchError(
            f"There are {len(methods)} methods and {len(policies)} policies. Give one policy, or one each."
        )
    return [replace(shared, method=methods[i % len(methods)], policy=policies[i % len(policies)]) for i in range(count)]


def _verdict(part: dict[str, Any]) -> str:
    return "ok    " if part["ok"] else "FAIL  "


def _print_check(report: dict[str, Any]) -> None:
    for name, part in [*report["arms"].items(), *report["cameras"].items()]:
        print(f"{_verdict(part)}{name:18} {part['summary']}")


def _print_rehearsal(report: dict[str, Any]) -> None:
    from delaybench.bench.arms.drills import DRILLS

    _print_check(report["check"])
    print()
    _print_trials(report["trials"])
    print()
    for trial in report["trials"]:
        for problem in trial["problems"]:
            print(f"{_verdict(trial)}{Path(trial['out']).name:18} {problem}")
    for drill in report["drills"]:
        stop = "no stop" if drill["stop_ms"] is None else f"{drill['stop_ms']:4.0f} ms"
        brakes = f"{' and '.join(drill['unconfirmed'])} unconfirmed" if drill["unconfirmed"] else "both braked"
        details = "; ".join([*drill["problems"], drill["message"]])
        print(
            f"{_verdict(drill)}{drill['fault']:19}{stop}  {'-' if drill['stop_ms'] is None else brakes:16}  {details}"
        )
    if parking := report["parking"]:
        print(f"{_verdict(parking)}{'parking':18} {parking['summary']}")
    if report["ok"]:
        print(f"\nThe rehearsal passed: the check, the trials and {len(report['drills'])} of {len(DRILLS)} drills.")
    else:
        print(f"\nThe rehearsal FAILED: {', '.join(report['failed'])}. Find the cause before you move real arms.")


def _print_trials(summaries: Sequence[dict[str, Any]]) -> None:
    columns = {
        "velocity_discontinuity": "Velocity discontinuity, rad/s",
        "position_jump": "Position jump, rad",
        "measured_rms_jerk": "RMS jerk of measured joints, rad/s³",
        "held_time_s": "Held time, s",
    }
    rows = []
    for summary in summaries:
        marked = summary["episodes"] - summary["outcomes"].get("unmarked", 0)
        success = f"{summary['successes']}/{marked}" if marked else "not marked"
        values = ("-" if summary[name] is None else f"{summary[name]:.3f}" for name in columns)
        rows.append([Path(summary["out"]).name, success, *values])
    print_table(["Method", "Success", *columns.values()], rows)
