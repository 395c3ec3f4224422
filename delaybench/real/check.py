"""Verifies each arm and camera by itself, so that one run names everything that is wrong. Moves nothing."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from delaybench.errors import DelaybenchError
from delaybench.real.arm import Arm
from delaybench.real.camera import GLOBAL_TIME, Camera
from delaybench.real.rigfile import RigFile
from delaybench.real.ticker import Deadlines
from delaybench.rig import DT_S

_WATCH_S = 0.5  # beyond the device's own limit of silence


def check_rig(rig: RigFile, *, clear_errors: bool = False) -> dict[str, Any]:
    """`ok`, and for each of `arms` and `cameras` its own `ok`, its details and a `summary` line."""
    arms = {side: _attempt(partial(_check_arm, rig, side, clear_errors)) for side in rig.arms}
    cameras = {name: _attempt(partial(_check_camera, rig, name)) for name in rig.cameras}
    return {
        "ok": all(part["ok"] for part in [*arms.values(), *cameras.values()]),
        "arms": arms,
        "cameras": cameras,
    }


def _attempt(check: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    try:
        return {"ok": True, **check()}
    except DelaybenchError as error:
        return {"ok": False, "summary": str(error)}


def _watch(read: Callable[[], Any], silence_s: float) -> list[tuple[Any, float]]:
    """What `read` gives at each tick, and when."""
    deadlines, seen = Deadlines(), []
    for _ in range(round((silence_s + _WATCH_S) / DT_S)):
        deadlines.wait()
        seen.append((read(), time.monotonic()))
    return seen


def _check_arm(rig: RigFile, side: str, clear_error: bool) -> dict[str, Any]:
    with closing(Arm(side, rig.arms[side], rig.timeouts)) as arm:
        arm.connect(clear_error=clear_error)
        positions = _watch(arm.read, rig.timeouts.arm_silence_s)[-1][0]
    pose = " ".join(f"{value:.2f}" for value in positions.round(2) + 0.0)
    summary = f"driver {arm.details['driver']}, firmware {arm.details['firmware']}, at [{pose}]"
    return {**arm.details, "positions": positions.tolist(), "summary": summary}


def _check_camera(rig: RigFile, name: str) -> dict[str, Any]:
    with closing(Camera(name, rig.cameras[name], rig.timeouts)) as camera:
        camera.connect()
        seen = _watch(camera.read, rig.timeouts.camera_silence_s)
        details = camera.details
    (first, start_s), (last, end_s) = seen[0], seen[-1]
    fps = (last.count - first.count) / (end_s - start_s)
    age_ms = 1000 * float(np.mean([now_s - frame.capture_s for frame, now_s in seen]))
    height, width, _ = last.pixels.shape
    summary = f"{details.get('model', 'camera')}, {width}×{height}, {fps:.0f} fps, frames {age_ms:.0f} ms old"
    if details["clock"] != GLOBAL_TIME:
        summary += " since arrival (it gives no capture time, so the true age is greater)"
    if details.get("usb", "3").startswith("2"):
        summary += "; on USB 2, where frames may drop"
    return {**details, "fps": fps, "age_ms": age_ms, "summary": summary}
