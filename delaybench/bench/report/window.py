"""Interactive viewers. They need a display."""

import itertools
import os
import sys
import time

import mujoco

from delaybench.bench.report.replay import EnvReplay, Replay
from delaybench.bench.testbeds import TROSSEN
from delaybench.errors import DelaybenchError


def _require_display() -> None:
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise DelaybenchError("There is no display to open a window on. Add --out clip.mp4 to write a video.")


def show(replay: Replay | EnvReplay) -> None:
    """Loop the episode in MuJoCo's viewer until its window is closed."""
    if isinstance(replay, EnvReplay):
        raise DelaybenchError("Only the rig opens in a window. Add --out clip.mp4 to write a video.")
    _require_display()
    from mujoco import viewer

    data = mujoco.MjData(replay.model)
    try:
        window = viewer.launch_passive(replay.model, data, show_left_ui=False, show_right_ui=False)
    except RuntimeError as error:  # on macOS, MuJoCo's viewer must be started by mjpython
        raise DelaybenchError(f"{error}. Or add --out clip.mp4 to write a video.") from None
    with window:
        for qpos in itertools.takewhile(lambda _: window.is_running(), itertools.cycle(replay.qpos)):
            with window.lock():
                data.qpos[:] = qpos
                mujoco.mj_forward(replay.model, data)
            window.sync()
            time.sleep(TROSSEN.dt_s)


def show_in_dm_control(task: str, delays: str) -> None:
    """The task in dm_control's viewer, led by its expert. Space runs it."""
    _require_display()
    from delaybench.envs.dm import RigEnvironment, launch_viewer

    launch_viewer(RigEnvironment(task, obs="state", delays=delays))
