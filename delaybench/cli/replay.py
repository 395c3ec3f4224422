"""`delaybench replay`: what other methods would have made of a log's chunks."""

from pathlib import Path
from typing import Annotated

from delaybench.cli.help import argument, flag, option
from delaybench.cli.log_options import Actions, Column, ExecutionHorizon, Fps, Joints, Unit
from delaybench.cli.output import JsonFlag, print_json
from delaybench.errors import DelaybenchError, printable

_LIMITS = "To keep to your robot's limits, each one number or one for each channel"


def replay(
    path: Annotated[Path, argument("LOG", "A log file, a folder of logs, a LeRobot dataset or a ROS bag.")],
    *,
    method: Annotated[
        list[str] | None,
        option(
            "'NAME KEY=VALUE'",
            "A method and any settings. Repeat it for more. The code to paste is for the first.",
            default="the built-in methods that need only chunks",
        ),
    ] = None,
    start: Annotated[float, option("SECONDS", "Where to begin, counted through all episodes.")] = 0,
    seconds: Annotated[float, option("SECONDS", "How much of the log to replay, up to ten minutes.")] = 60,
    latency_ms: Annotated[float | None, option("MS", "How long a reply takes.", default="the log's, or 100")] = None,
    max_speed: Annotated[str | None, option("A,B,C", "In the log's units a second.", section=_LIMITS)] = None,
    max_acceleration: Annotated[str | None, option("A,B,C", "In units a second squared.", section=_LIMITS)] = None,
    max_jerk: Annotated[str | None, option("A,B,C", "In units a second cubed.", section=_LIMITS)] = None,
    actions: Actions = None,
    execution_horizon: ExecutionHorizon = None,
    column: Column = None,
    joints: Joints = None,
    fps: Fps = None,
    time_unit: Unit = None,
    out: Annotated[
        Path | None, option("PATH", "The folder or .html file for the page.", default="a new folder in runs/replay")
    ] = None,
    report: Annotated[bool, flag("--report/--no-report", "Whether to write the page.")] = True,
    force: Annotated[bool, flag("--force", "Replace the page at --out.")] = False,
    view: Annotated[bool, flag("--view", "Open the log and the replays in Rerun.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show what each method would do to the motion in a log.

    It runs the log's chunks through the runtime, compares jerk with fidelity, and prints the lines to paste.

    Examples:
        delaybench replay my_log.jsonl
        delaybench replay my_log.csv --method smooth --method 'smooth cutoff_hz=3' --max-speed 2
    """
    from delaybench.analysis.identification.outputs import plan_page
    from delaybench.analysis.replay.replay import replay as replay_log
    from delaybench.control.view import require_viewer

    page = plan_page(out, "replay", [path], wanted=report, force=force)
    if view:
        require_viewer(True)
    replayed = replay_log(
        path,
        method,
        start_s=start,
        seconds=seconds,
        latency_ms=latency_ms,
        max_speed=_numbers("--max-speed", max_speed),
        max_acceleration=_numbers("--max-acceleration", max_acceleration),
        max_jerk=_numbers("--max-jerk", max_jerk),
        actions=actions,
        execution_horizon=execution_horizon,
        columns=column,
        joints=joints,
        fps=fps,
        time_unit=time_unit,
    )
    if page:
        replayed.save(page)
    if as_json:
        print_json(replayed.as_json() | {"report": page and str(page)})
    else:
        print(replayed, *[printable(f"Report: {page}")] * bool(page), sep="\n\n")
    if view:
        from delaybench.adapters.rerun import show_replay

        show_replay(replayed, "")


def _numbers(name: str, text: str | None) -> float | list[float] | None:
    try:
        values = [float(word) for word in (text or "").replace(",", " ").split()]
    except ValueError:
        raise DelaybenchError(f"{name} {text}: give one number, or one for each channel, as in 2,2,3,inf.") from None
    return values[0] if len(values) == 1 else values or None
