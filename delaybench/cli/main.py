"""The entry point. It imports next to nothing before it is ready to catch an error or Ctrl-C."""

import io
import sys


def main() -> None:
    """Exit status: 0 done, 1 a check failed, 2 bad input or a missing requirement, 3 a bug, 130 interrupted."""
    try:
        from delaybench import exits
        from delaybench.errors import DelaybenchError, explain_missing_packages
    except KeyboardInterrupt:
        sys.exit(130)
    try:
        with explain_missing_packages():
            _run()
    except BaseException as error:
        if not isinstance(error, SystemExit):
            sys.exit(exits.report(error))
        if isinstance(error.code, str):
            sys.exit(exits.report(DelaybenchError(error.code)))
        raise


def _run() -> None:
    if sys.argv[1:2] == ["--version"]:  # as an option, Typer would import pydantic to read it
        from delaybench import __version__

        print(f"delaybench {__version__}")
        sys.exit(0)

    import logging

    import typer

    from delaybench import exits
    from delaybench.cli.app import app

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
        raise
