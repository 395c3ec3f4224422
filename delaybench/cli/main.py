"""Gathers the subcommands, and turns errors that users can mend into one clear message."""

import io
import logging
import sys
from typing import Annotated

import typer

from delaybench import __version__, exits
from delaybench.cli import (
    catalogue,
    check,
    collect,
    evaluate,
    identify,
    leaderboard,
    options,
    robot,
    run,
    score,
    serve,
    train,
    view,
)
from delaybench.errors import DelaybenchError

app = typer.Typer(
    cls=options.Commands,
    help="Find out why your robot shakes (score, identify), and benchmark the methods that cure it (eval, run).",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("run")(run.run)
app.command("collect")(collect.collect)
app.command("train")(train.train)
app.command("eval")(evaluate.evaluate)
app.command("report")(run.report)
app.command("check")(check.check)
app.command("leaderboard")(leaderboard.leaderboard)
app.command("serve")(serve.serve)
app.command("identify")(identify.identify)
app.command("score")(score.score)
app.command("view")(view.view)
app.command("list")(catalogue.list_content)
app.add_typer(robot.app, name="robot")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"delaybench {__version__}")
        raise typer.Exit()


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    """Exit status: 0 done, 1 a check failed, 2 bad input or a missing requirement, 3 a bug, 130 interrupted."""
    logger = logging.getLogger("delaybench")
    logger.addHandler(logging.StreamHandler(sys.stderr))
    logger.setLevel(logging.INFO)
    logger.propagate = False
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a file name that the terminal's encoding lacks
    try:
        app()
    except SystemExit as ending:
        # Typer also ends with 1 on a closed pipe or an unanswered question, and so may a user's own code.
        if ending.code == exits.CHECK_FAILED and not isinstance(ending.__context__, typer.Exit):
            sys.exit(exits.CANNOT_RUN)
        if isinstance(ending.code, str):
            sys.exit(exits.report(DelaybenchError(ending.code)))
        raise
    except BaseException as error:
        sys.exit(exits.report(error))
