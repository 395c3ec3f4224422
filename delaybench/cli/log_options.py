"""The options of the commands that read users' logs."""

from typing import Annotated

import typer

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
