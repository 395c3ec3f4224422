"""Finds a headless OpenGL backend. Nothing that uses only state comes here."""

import functools
import importlib
import os
import subprocess
import sys
import threading
from typing import Any

from delaybench.errors import DelaybenchError

HEADLESS = ("egl", "osmesa")
_CREATING = threading.Lock()  # the first context also opens the display that all share
_PROBE = "import mujoco; c = mujoco.GLContext(8, 8); c.make_current(); mujoco.MjrContext(mujoco.MjModel.from_xml_string('<mujoco/>'), 50)"  # noqa: E501


class NoOpenGLError(DelaybenchError):
    def __init__(self) -> None:
        chosen = os.environ.get("MUJOCO_GL")
        mend = f"unset MUJOCO_GL (it is '{chosen}'), and " if chosen else ""
        super().__init__(
            f"Images need OpenGL: {mend}install a headless one (Debian, Ubuntu: apt install libegl1 libgl1-mesa-dri)"
        )


@functools.cache
def backend() -> str | None:
    """The value of MUJOCO_GL that works, or None.

    Each is tried in a process of its own, as a backend that fails can hang, abort, or spoil the next.
    """
    chosen = os.environ.get("MUJOCO_GL") or os.environ.get("PYOPENGL_PLATFORM")
    defaults = {"linux": HEADLESS, "darwin": ("cgl",)}.get(sys.platform, ("glfw",))
    for name in [chosen.lower()] if chosen else defaults:
        try:
            environment = os.environ | {"MUJOCO_GL": name}
            subprocess.run([sys.executable, "-c", _PROBE], env=environment, capture_output=True, timeout=60, check=True)
        except subprocess.SubprocessError:
            continue
        return name
    return None


def create_context(width: int, height: int) -> Any:
    name = backend()
    if name is None:
        raise NoOpenGLError
    os.environ.setdefault("LP_NUM_THREADS", "0")  # Mesa's threads cost more than they save on small frames
    with _CREATING:
        return importlib.import_module(f"mujoco.{name}" if name in HEADLESS else "mujoco").GLContext(width, height)
