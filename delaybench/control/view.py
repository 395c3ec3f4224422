"""The live view. The log's lines go down a pipe to a process that draws them, so the robot's never imports Rerun."""

import atexit
import importlib.util
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from delaybench.control.log import LogWriter
from delaybench.errors import DelaybenchError, missing_package

_CLOSING_S = 10.0


def require_viewer(view: Any) -> str:
    """Where it goes: "" for a window on this machine, the URL of a running viewer, or a new .rrd file."""
    where = "" if view is True else os.fspath(view) if isinstance(view, str | os.PathLike) else "?"
    if where.lower().endswith(".rrd"):
        if (path := Path(where).expanduser()).exists() or not path.absolute().parent.is_dir():
            raise DelaybenchError(f"view: {path} exists already, or its folder does not. Give a new file.")
    elif where and not where.startswith("rerun+http"):
        raise DelaybenchError(
            f"view is {view!r}; give True, an .rrd file, or a viewer's URL such as rerun+http://127.0.0.1:9876/proxy."
        )
    if not importlib.util.find_spec("rerun"):
        raise missing_package("rerun")
    if not where and sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise DelaybenchError(
            "There is no display for the view. In Runtime, give view= an .rrd file or a viewer's URL."
        )
    return where


class ViewWriter(LogWriter):
    """A viewer that fails, is closed or falls behind costs lines of the view, and never a tick."""

    def __init__(self, view: Any, *, may_wait: bool) -> None:
        command = [sys.executable, "-m", "delaybench.adapters.rerun", where := require_viewer(view)]
        # In a session of its own, it outlasts a Ctrl-C, and shows the arm brake.
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, encoding="utf-8", start_new_session=True)
        assert self._process.stdin
        super().__init__(self._process.stdin, "the view", may_wait=may_wait and where.lower().endswith(".rrd"))

    def close(self) -> None:
        atexit.unregister(self.close)
        self._waiting.append((self._write_json, {"type": "end"}))  # a forked process may hold the pipe open
        self._closing.set()
        try:
            self._process.wait(_CLOSING_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        super().close()
