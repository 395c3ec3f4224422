"""The options of the commands that read users' logs."""

from typing import Annotated

from delaybench.cli.help import option

_LOG = "To say how a log is laid out"

Column = Annotated[
    list[str] | None,
    option(
        "STANDARD=YOURS",
        "Say what a column holds, as in timestamp=t_ms or 'action.*=cmd_*'. Repeat it for each.",
        "--column",
        section=_LOG,
    ),
]
Joints = Annotated[
    str | None, option("A,B,C", "Name the entries of columns that hold lists.", "--joints", section=_LOG)
]
Fps = Annotated[
    float | None,
    option("HZ", "The rate of a log without timestamps, or the rate that the loop aimed at.", "--fps", section=_LOG),
]
Unit = Annotated[
    str | None,
    option(
        "UNIT",
        "The unit of the timestamps: s, ms, us or ns, or ignore to go by --fps.",
        "--time-unit",
        section=_LOG,
        default="found from their spacing",
    ),
]
Actions = Annotated[
    str | None,
    option(
        "TEXT",
        "What the commands are, as `Runtime` takes it: velocities, deltas, a preset such as libero, or a description.",
        "--actions",
        section=_LOG,
        default="positions",
    ),
]
ExecutionHorizon = Annotated[
    int | None,
    option("TICKS", "How many rows of each chunk were executed, if the log does not show it.", section=_LOG, min=1),
]
