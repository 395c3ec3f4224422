"""`delaybench score`: the benchmark's metrics for any log of commands, and why it jerks."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from delaybench.cli.help import argument, flag, option
from delaybench.cli.log_options import Actions, Column, ExecutionHorizon, Fps, Joints, Unit
from delaybench.cli.output import JsonFlag, print_json, print_table
from delaybench.errors import DelaybenchError, printable

_TOLERANCE = 0.2
_GATE, _UNSEEN = "To fail a CI job, with exit status 1", "For chunk boundaries that the log does not show"


def score(
    path: Annotated[Path, argument("LOG", "A log file, a folder of logs, a LeRobot dataset or a result folder.")],
    other: Annotated[Path | None, argument("OTHER", "A second log, to compare with the first.")] = None,
    *,
    column: Column = None,
    joints: Joints = None,
    fps: Fps = None,
    time_unit: Unit = None,
    actions: Actions = None,
    execution_horizon: ExecutionHorizon = None,
    first_boundary: Annotated[
        int | None,
        option(
            "TICK",
            "The tick of each episode's first boundary.",
            section=_UNSEEN,
            default="the execution horizon",
            min=0,
        ),
    ] = None,
    limit: Annotated[
        list[str] | None,
        option("METRIC=VALUE", "Fail if this metric is higher. Repeat it for more.", "--max", section=_GATE),
    ] = None,
    fail_on: Annotated[
        list[str] | None,
        option("CAUSE", "Fail if this cause is found; `any` stands for all. Repeat it for more.", section=_GATE),
    ] = None,
    baseline: Annotated[
        Path | None,
        option("PATH", "Fail if the log is worse than this log, or than this stored output of --json.", section=_GATE),
    ] = None,
    tolerance: Annotated[
        float | None,
        option(
            "SHARE", "The share by which a metric may exceed the baseline's.", section=_GATE, default=str(_TOLERANCE)
        ),
    ] = None,
    out: Annotated[
        Path | None, option("PATH", "The folder or .html file for the report.", default="a new folder in runs/score")
    ] = None,
    report: Annotated[bool, flag("--report/--no-report", "Whether to write the report page, which takes time.")] = True,
    force: Annotated[bool, flag("--force", "Replace the report at --out.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Say why the robot in a log jerks, and by how much.

    The log needs the commands that were sent and their times, and may hold the measured positions too. It can be CSV,
    parquet, JSON lines, npz, HDF5 or a ROS bag. Given two logs, it compares them.

    Examples:
        delaybench score my_log.csv
        delaybench score before.csv after.csv
        delaybench score my_log.csv --column timestamp=t_ms --column 'action.*=cmd_*'
        delaybench score my_log.csv --fail-on any --no-report
    """
    from delaybench.analysis.diagnosis import text
    from delaybench.analysis.diagnosis.comparison import compare
    from delaybench.analysis.diagnosis.gate import parse_gate, read_stored
    from delaybench.analysis.diagnosis.score import score as score_log
    from delaybench.analysis.identification.outputs import plan_page

    gate = parse_gate(limit or [], fail_on or [], _TOLERANCE if tolerance is None else tolerance)
    is_gated = bool(limit or fail_on or baseline)
    if tolerance is not None and not baseline:
        raise DelaybenchError("--tolerance applies to --baseline. Give that too, or leave it out.")
    if other and is_gated:
        raise DelaybenchError("--max, --fail-on and --baseline judge one log. Give the other one as --baseline.")
    paths = [path, *filter(None, [other])]
    page = plan_page(out, "score", [*paths, *filter(None, [baseline])], wanted=report, force=force)

    score_one = partial(
        score_log,
        execution_horizon=execution_horizon,
        first_boundary=first_boundary,
        columns=column,
        joints=joints,
        fps=fps,
        time_unit=time_unit,
        actions=actions,
    )
    stored = None
    if baseline:
        stored = read_stored(baseline) if baseline.suffix.lower() == ".json" else score_one(baseline).as_json()
    scored = list(map(score_one, paths))
    comparison, failures = compare(*scored) if other else None, gate.failures(scored[0], stored)
    if page:
        from delaybench.analysis.diagnosis.page import write_page

        write_page(page, scored, comparison)
    if as_json:
        logs = [each.as_json() for each in scored]
        result: dict[str, Any] = {"version": logs[0]["version"], "logs": logs, "comparison": comparison}
        result = result if other else logs[0] | {"failures": failures if is_gated else None}
        print_json(result | {"report": page and str(page)})
    else:
        print("\n\n".join(map(text.describe, scored)), end="\n\n")
        print_table(["", *text.labels(scored)], text.metric_lines(scored))
        if comparison:
            print()
            print_table(text.COMPARISON_HEADER, text.comparison_lines(comparison))
            print(*text.comparison_notes(comparison), sep="\n")
        if page:
            print(printable(f"\nReport: {page}"))
        if is_gated:
            print("", *([f"Failed: {failure}." for failure in failures] or ["Passed."]), sep="\n")
    if failures:
        raise typer.Exit(1)
