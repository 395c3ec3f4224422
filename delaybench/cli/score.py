"""`delaybench score`: the benchmark's metrics for any log of commands, and why it jerks."""

from pathlib import Path
from typing import Annotated, Any

import typer

from delaybench.cli.log_options import Column, Fps, Joints, Unit
from delaybench.cli.output import JsonFlag, print_json, print_table
from delaybench.errors import DelaybenchError


def score(
    path: Annotated[Path, typer.Argument(help="A CSV, parquet or HDF5 log, a LeRobot dataset or a result folder.")],
    other: Annotated[Path | None, typer.Argument(help="A second log, to compare with the first.")] = None,
    *,
    execution_horizon: Annotated[
        int | None, typer.Option(min=1, help="Ticks between boundaries, for a log with no chunk column.")
    ] = None,
    first_boundary: Annotated[
        int | None, typer.Option(min=0, help="The tick of each episode's first boundary (the execution horizon).")
    ] = None,
    column: Column = None,
    joints: Joints = None,
    fps: Fps = None,
    time_unit: Unit = None,
    out: Annotated[
        Path | None, typer.Option(help="A folder or an .html file for the report (a new folder in runs/score).")
    ] = None,
    report: Annotated[bool, typer.Option("--report/--no-report", help="Write the report page.")] = True,
    force: Annotated[bool, typer.Option("--force", help="Replace the report at --out.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Score a log of commands, simulated or real, and say why it jerks. With two logs, compare them."""
    from delaybench.analysis.diagnosis import text
    from delaybench.analysis.diagnosis.scored import compare, score_log
    from delaybench.analysis.identification.outputs import new_folder, require_free
    from delaybench.analysis.logs.log import log_options

    if first_boundary is not None and execution_horizon is None:
        raise DelaybenchError("--first-boundary places the boundaries of --execution-horizon. Give that too.")
    paths, options = [path, *filter(None, [other])], log_options(column, joints, fps, time_unit)
    out = (out or new_folder(Path("runs/score"), path)).expanduser()
    page = out if out.suffix.lower() in (".html", ".htm") else out / "report.html"
    if report:
        require_free(page, paths, force)

    scored = [score_log(each, options, execution_horizon, first_boundary) for each in paths]
    logs = [each.as_json() for each in scored]
    comparison = compare(*scored) if other else None
    if report:
        from delaybench.analysis.diagnosis.page import write_page

        write_page(page, scored, comparison)
    result: dict[str, Any] = (
        {"version": logs[0]["version"], "logs": logs, "comparison": comparison} if other else logs[0]
    )
    if as_json:
        print_json(result | {"report": str(page) if report else None})
        return
    print_table(["", *text.labels(scored)], text.metric_lines(scored))
    print("\n" + "\n\n".join(map(text.describe_causes, scored)), end="\n\n")
    if comparison:
        print_table(text.COMPARISON_HEADER, text.comparison_lines(comparison))
        print(*text.comparison_notes(comparison), "", sep="\n")
    if report:
        print(f"Report: {page}")
