"""Gathers the subcommands, and turns errors that users can mend into one clear message."""

import errno
import logging
import sys

import typer

from delaybench.cli import (
    catalogue,
    check,
    collect,
    evaluate,
    identify,
    leaderboard,
    robot,
    run,
    score,
    serve,
    train,
    view,
)
from delaybench.errors import DelaybenchError

app = typer.Typer(
    help="Measure and mend the jerk that delay causes in action-chunking robot policies.",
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


def main() -> None:
    """Exit status: 0 done, 1 a check failed, 2 bad input or a missing requirement, 130 interrupted."""
    logger = logging.getLogger("delaybench")
    logger.addHandler(logging.StreamHandler(sys.stderr))
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        app()
    except (DelaybenchError, OSError) as error:
        full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        mend = ". What was finished is kept: free some space, and run it again." * full
        print(f"error: {error}{mend}", file=sys.stderr)
        sys.exit(2)
