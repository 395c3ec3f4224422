"""`delaybench score`: the benchmark's metrics for any log of commands, and why it jerks."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from delaybench.cli.log_options import Column, Fps, Joints, Unit
from delaybench.cli.output import JsonFlag, print_json, print_table
from delaybench.errors import DelaybenchError, printable

_TOLERANCE = 0.2


def score(
    path: Annotated[Path, typer.Argument(help="A log, a folder of logs, a LeRobot dataset or a result folder.")],
    other: Annotated[Path | None, typer.Argument(help="A second log, to compare with the first.")] = None,
    *,
    execution_horizon: Annotated[
        int | None, typer.Option(min=1, help="Ticks between boundaries, for a log in which they leave no mark.")
    ] = None,
    first_boundary: Annotated[
        int | None, typer.Option(min=0, help="The tick of each episode's first boundary (the execution horizon).")
    ] = None,
    column: Column = None,
    joints: Joints = None,
    fps: Fps = None,
    time_unit: Unit = None,
    limit: Annotated[
        list[str] | None,
        typer.Option("--max", metavar="METRIC=VALUE", help="Exit 1 if the metric is higher. Can be repeated."),
    ] = None,
    fail_on: Annotated[
        list[str] | None, typer.Option(metavar="CAUSE|any", help="Exit 1 if the cause is found. Can be repeated.")
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(help="Exit 1 if worse than this log, or this stored .json output of --json.")
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(help=f"The share by which a metric may exceed the baseline's ({_TOLERANCE}).")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A folder or an .html file for the report (a new folder in runs/score).")
    ] = None,
    report: Annotated[bool, typer.Option("--report/--no-report", help="Write the report page.")] = True,
    force: Annotated[bool, typer.Option("--force", help="Replace the report at --out.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Score a log of commands, simulated or real, and say why it jerks. With two logs, compare them."""
    from delaybench.analysis.diagnosis import text
    from delaybench.analysis.diagnosis.comparison import compare
    from delaybench.analysis.diagnosis.gate import parse_gate, read_stored
    from delaybench.analysis.diagnosis.score import score as score_log
    from delaybench.analysis.identification.outputs import new_folder, require_free

    gate = parse_gate(limit or [], fail_on or [], _TOLERANCE if tolerance is None else tolerance)
    is_gated = bool(limit or fail_on or baseline)
    if tolerance is not None and not baseline:
        raise DelaybenchError("--tolerance applies to --baseline. Give that too, or leave it out.")
    if out and not report:
        raise DelaybenchError("--out places the report, and --no-report writes none. Give one of them.")
    if other and is_gated:
        raise DelaybenchError("--max, --fail-on and --baseline judge one log. Give the other one as --baseline.")
    paths = [path, *filter(None, [other])]
    out = (out or new_folder(Path("runs/score"), path)).expanduser()
    page = out if out.suffix.lower() in (".html", ".htm") else out / "report.html"
    if report:
        require_free(page, [*paths, *filter(None, [baseline])], force)

    score_one = partial(
        score_log,
        execution_horizon=execution_horizon,
        first_boundary=first_boundary,
        columns=column,
        joints=joints,
        fps=fps,
        time_unit=time_unit,
    )
    stored = None
    if baseline:
        stored = read_stored(baseline) if baseline.suffix.lower() == ".json" else score_one(baseline).as_json()
    scored = list(map(score_one, paths))
    comparison, failures = compare(*scored) if other else None, gate.failures(scored[0], stored)
    if report:
        from delaybench.analysis.diagnosis.page import write_page

        write_page(page, scored, comparison)
    if as_json:
        logs = [each.as_json() for each in scored]
        result: dict[str, Any] = {"version": logs[0]["version"], "logs": logs, "comparison": comparison}
        result = result if other else logs[0] | {"failures": failures if is_gated else None}
        print_json(result | {"report": str(page) if report else None})
    else:
        print("\n\n".join(map(text.describe, scored)), end="\n\n")
        print_table(["", *text.labels(scored)], text.metric_lines(scored))
        if comparison:
            print()
            print_table(text.COMPARISON_HEADER, text.comparison_lines(comparison))
            print(*text.comparison_notes(comparison), sep="\n")
        if report:
            print(printable(f"\nReport: {page}"))
        if is_gated:
            print("", *([f"Failed: {failure}." for failure in failures] or ["Passed."]), sep="\n")
    if failures:
        raise typer.Exit(1)
