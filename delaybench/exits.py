"""How a command ends: one message in place of a traceback, and a status that says what kind of end it was."""

import errno
import os
import re
import sys
import traceback
from collections.abc import Iterator

from delaybench.errors import DelaybenchError, printable

CHECK_FAILED, CANNOT_RUN, UNEXPECTED, INTERRUPTED = 1, 2, 3, 130
DEBUG_VARIABLE = "DELAYBENCH_DEBUG"

# How torch, MuJoCo, Arrow and the loader say it, none of them with a MemoryError.
_NO_MEMORY = re.compile(r"allocate memory|out of memory|bad_alloc|[em]alloc of size|failed to map segment", re.I)


def report(error: BaseException) -> int:
    """Say on standard error why the command stops, and return its exit status."""
    if os.environ.get(DEBUG_VARIABLE):
        traceback.print_exception(error)
    status, message = _explain(error)
    if message:
        print(f"error: {printable(message)}", file=sys.stderr)
    return status


def _explain(error: BaseException) -> tuple[int, str]:
    # A reader that blames its file, or an import that Ctrl-C broke, still holds the true cause.
    causes = list(_causes(error))
    if any(map(_is_out_of_memory, causes)):
        return CANNOT_RUN, "Out of memory. Close other programs, or try fewer --workers or a smaller input."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return CANNOT_RUN, f"{error}. What was finished is kept: free some space, and run it again."
    if isinstance(error, DelaybenchError | OSError):
        return CANNOT_RUN, str(error)
    if isinstance(error, UnicodeEncodeError) and error.reason == "surrogates not allowed":
        return CANNOT_RUN, f"'{error.object[:300]}' is not UTF-8, which it must be here. Rename that file or folder."
    if any(isinstance(cause, KeyboardInterrupt) for cause in causes):
        return INTERRUPTED, ""
    return UNEXPECTED, (
        f"Unexpected {type(error).__name__} at {_place(error)}: {error}\nSet {DEBUG_VARIABLE}=1 to see the traceback."
    )


def _place(error: BaseException) -> str:
    """The file and line that raised it. A worker's traceback comes as text, in the error's cause."""
    frames = getattr(error.__cause__, "tb", None) or "".join(traceback.format_tb(error.__traceback__))
    return ":".join(re.findall(r'File "(.+)", line (\d+)', frames)[-1])


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__context__


def _is_out_of_memory(error: BaseException) -> bool:
    # Ours may quote a server, whose memory is not this machine's.
    return isinstance(error, MemoryError) or (
        not isinstance(error, DelaybenchError) and bool(_NO_MEMORY.search(str(error)))
    )
