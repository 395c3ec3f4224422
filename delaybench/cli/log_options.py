"""The options of the commands that read users' logs."""

from typing import TYPE_CHECKING, Annotated, cast, get_args

import typer

from delaybench.errors import DelaybenchError, choices

if TYPE_CHECKING:
    from delaybench.analysis.logs.log import LogOptions

Column = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="STANDARD=YOURS",
        help="Map a column, such as timestamp=t_ms or 'action.*=cmd_*'. Can be repeated.",
    ),
]
Joints = Annotated[
    str | None, typer.Option("--joints", metavar="A,B,C", help="Names for the entries of vector columns.")
]
Fps = Annotated[
    float | None,
    typer.Option("--fps", metavar="HZ", help="The rate of a log without timestamps; else the rate it aimed at."),
]
Unit = Annotated[
    str | None,
    typer.Option("--time-unit", metavar="s|ms|us|ns|ignore", help="Of the timestamps (found from their spacing)."),
]


def log_options(column: list[str] | None, joints: str | None, fps: float | None, unit: str | None) -> "LogOptions":
    from delaybench.analysis.logs.columns import parse_mapping
    from delaybench.analysis.logs.log import LogOptions, TimeUnit

    unit = unit and unit.lower().replace("µ", "u").replace("μ", "u")
    if unit and unit not in get_args(TimeUnit):
        raise DelaybenchError(f"--time-unit {unit}: unknown. {choices(unit, get_args(TimeUnit))}")
    return LogOptions(
        columns=parse_mapping(column or ()),
        joints=tuple((joints or "").replace(",", " ").split()),
        fps=fps,
        time_unit=cast(TimeUnit | None, unit or None),
    )
