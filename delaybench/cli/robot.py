"""`delaybench robot`: the rig file, its check, parking, blinded trials, and a rehearsal without a robot."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from delaybench.cli.output import JsonFlag, print_json, print_table
from delaybench.cli.remote_options import with_remote_options
from delaybench.errors import DelaybenchError
from delaybench.remote.options import RemoteOptions
from delaybench.seeding import MAX_SEED

app = typer.Typer(help="Check or park real arms, run trials on them, or rehearse without them.", no_args_is_help=True)

Rig = Annotated[Path, typer.Argument(metavar="RIG.toml", help="The rig file.", show_default=False)]
TimeLimit = Annotated[float | None, typer.Option("--time-limit", help="Seconds for an episode.")]
Episodes = Annotated[int, typer.Option(help="Episodes for each method.")]
Yes = Annotated[bool, typer.Option("--yes", help="Move without asking first.")]
_METHOD_HELP = "A method; repeat it for each."
_POLICY_HELP = "One policy for all methods, or one for each in their order."


@app.command()
def init(rig: Rig) -> None:
    """Write a rig file to fill in."""
    from delaybench import files
    from delaybench.real.rigfile import TEMPLATE

    if rig.exists():
        raise DelaybenchError(f"{rig} exists. Give a new path.")
    files.write_text(rig, TEMPLATE.read_text(encoding="utf-8"))
    print(f"Wrote {rig}. Fill in the addresses and serials, then run: delaybench robot check {rig}")


@app.command()
def check(
    rig: Rig,
    clear_errors: Annotated[bool, typer.Option("--clear-errors", help="Clear the controllers' errors.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Verify connections, versions and cameras. Moves nothing."""
    from delaybench.real.check import check_rig
    from delaybench.real.rigfile import load_rig

    report = check_rig(load_rig(rig), clear_errors=clear_errors)
    if as_json:
        print_json(report)
    else:
        _print_check(report)
    raise typer.Exit(0 if report["ok"] else 1)


@app.command()
def park(rig: Rig, yes: Yes = False) -> None:
    """Move braked arms slowly to the sleep pose, as after a stop."""
    from delaybench.real.park import park_rig
    from delaybench.real.signals import signals_passed_on

    with signals_passed_on():
        park_rig(rig, yes=yes)


@app.command()
@with_remote_options
def trials(
    rig: Rig,
    task: Annotated[str, typer.Option(help="Any label. A server is never sent it as a prompt.")],
    method: Annotated[list[str], typer.Option(help=_METHOD_HELP)],
    policy: Annotated[list[str], typer.Option(help=_POLICY_HELP)],
    out: Annotated[Path, typer.Option(help="Gets a result folder for each method.")],
    episodes: Episodes = 10,
    delays: Annotated[str, typer.Option(help="The delay profile that the methods believe.")] = "trossen",
    time_limit_s: TimeLimit = None,
    prompt: Annotated[str | None, typer.Option(help="What the policy is told.")] = None,
    execution_horizon: Annotated[int | None, typer.Option(help="s: ticks between requests.")] = None,
    delay_ticks: Annotated[int | None, typer.Option(help="d, in place of the profile's.")] = None,
    horizon: Annotated[int | None, typer.Option(help="H, of a policy that does not declare it.")] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=MAX_SEED, help="Of the policy's noise; the order is not drawn from it.")
    ] = 0,
    yes: Yes = False,
    as_json: JsonFlag = False,
    *,
    remote: RemoteOptions,
) -> None:
    """Compare methods on the rig, interleaved in a random, blinded order. Resumes."""
    from delaybench.bench.arms.trials import run_trials
    from delaybench.bench.evaluation import Evaluation
    from delaybench.real.operator import Operator

    evaluations = [
        Evaluation(
            task=task,
            policy=source,
            method=name,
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
        for name, source in _pairs(method, policy)
    ]
    summaries = [result.summary() for result in run_trials(evaluations, rig, out, Operator(yes=yes))]
    if as_json:
        print_json({"trials": summaries})
    else:
        _print_trials(summaries)
        print(f"\nFor the report: delaybench report {out}")


@app.command()
@with_remote_options
def rehearse(
    method: Annotated[list[str] | None, typer.Option(help=f"{_METHOD_HELP} [default: sync, naive, smooth]")] = None,
    policy: Annotated[list[str] | None, typer.Option(help=f"{_POLICY_HELP} [default: scripted]")] = None,
    fault: Annotated[list[str] | None, typer.Option(help="Drill only this fault, or 'none'.")] = None,
    episodes: Episodes = 1,
    time_limit_s: TimeLimit = 4.0,
    prompts: Annotated[bool, typer.Option("--prompts", help="Take the operator's part yourself.")] = False,
    out: Annotated[Path | None, typer.Option(help="Keep the results here.")] = None,
    as_json: JsonFlag = False,
    *,
    remote: RemoteOptions,
) -> None:
    """Run a check, trials and every fault against simulated controllers on this computer."""
    from delaybench.bench.arms import drills, rehearsal
    from delaybench.bench.evaluation import Evaluation

    evaluations = [
        Evaluation(
            task="rehearsal",
            policy=source,
            method=name,
            episodes=episodes,
            time_limit_s=time_limit_s,
            remote=remote,
        )
        for name, source in _pairs(method or ["sync", "naive", "smooth"], policy or [drills.SWAY])
    ]
    faults = dict.fromkeys(name.lower() for name in fault or drills.DRILLS if name.lower() != "none")
    report = rehearsal.rehearse(evaluations, list(faults), out, prompts=prompts)
    if as_json:
        print_json(report)
    else:
        _print_rehearsal(report)
    raise typer.Exit(0 if report["ok"] else 1)


def _pairs(methods: Sequence[str], policies: Sequence[str]) -> list[tuple[str, str]]:
    """A single method or policy goes with each of the other."""
    count = max(len(methods), len(policies))
    if {len(methods), len(policies)} - {1, count}:
        raise DelaybenchError(
            f"There are {len(methods)} methods and {len(policies)} policies. Give one policy, or one each."
        )
    return [(methods[i % len(methods)], policies[i % len(policies)]) for i in range(count)]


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
    columns = ("velocity_discontinuity", "position_jump", "measured_rms_jerk", "held_time_s")
    rows = []
    for summary in summaries:
        marked = summary["episodes"] - summary["outcomes"].get("unmarked", 0)
        success = f"{summary['successes']}/{marked}" if marked else "not marked"
        values = ("-" if summary[name] is None else f"{summary[name]:.3f}" for name in columns)
        rows.append([Path(summary["out"]).name, success, *values])
    print_table(["method", "success", *columns], rows)
