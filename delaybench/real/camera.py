"""One RealSense colour stream, read by a thread that keeps the newest frame and when it was captured."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from delaybench.errors import DelaybenchError
from delaybench.real.faults import CAMERA_STALLED, Stopped, require
from delaybench.real.rigfile import CameraSettings, Timeouts
from delaybench.real.ticker import Watchdog

logger = logging.getLogger(__name__)

FIRST_FRAME_S = 5.0
STARTS = 3  # a D405 may start and deliver nothing; the last start follows a hardware reset
_RESET_S = 3.0  # for a camera to leave the bus; it then has `_RETURN_S` to come back
_RETURN_S = 10.0
_POLL_MS = 50
_MAX_AGE_MS = 1000.0  # an older stamp on a frame just delivered means that a clock was reset

GLOBAL_TIME = "global_time"
ARRIVAL = "arrival"  # leaves out exposure and transfer


@dataclass(frozen=True)
class Frame:
    pixels: np.ndarray  # (height, width, 3) uint8, RGB
    capture_s: float  # on the monotonic clock
    count: int


def frame_age_ms(domain: str, stamp_ms: float, metadata: Mapping[str, float], now_ms: float) -> tuple[float, str]:
    """How old a frame is at the wall-clock time `now_ms`, and which clock says so."""
    if domain == GLOBAL_TIME and 0 <= now_ms - stamp_ms < _MAX_AGE_MS:
        # The stamp is the start of readout; the picture shows the middle of the exposure.
        readout_us = metadata.get("frame_timestamp", np.nan) - metadata.get("sensor_timestamp", np.nan)
        return now_ms - stamp_ms + (readout_us / 1000 if 0 < readout_us < 100_000 else 0), GLOBAL_TIME
    age_ms = now_ms - (stamp_ms if domain == "system_time" else metadata.get("time_of_arrival", now_ms))
    return (age_ms if 0 <= age_ms < _MAX_AGE_MS else 0.0), ARRIVAL


def _wait_until(condition: Callable[[], bool], limit_s: float, check: Callable[[], None]) -> None:
    until_s = time.monotonic() + limit_s
    while not condition() and time.monotonic() < until_s:
        check()
        time.sleep(_POLL_MS / 1000)


class Camera:
    def __init__(self, name: str, settings: CameraSettings, timeouts: Timeouts) -> None:
        self.name = f"the camera {name} ({settings.serial or settings.recording})"
        self._settings, self._silence_s = settings, timeouts.camera_silence_s
        self._rs = require("pyrealsense2")
        self._watchdog = Watchdog(self._silence_s)
        self._thread: threading.Thread | None = None
        self._closing, self._streaming = threading.Event(), threading.Event()
        self._frame = Frame(np.zeros((0, 0, 3), np.uint8), -np.inf, 0)
        self._clocks: Counter[str] = Counter()
        self._error = ""
        self.device: Any = None

    def connect(self, check: Callable[[], None] = lambda: None) -> None:
        """`check` is called while waiting, and may raise to give up."""
        for start in range(1, STARTS + 1):
            self._start()
            _wait_until(lambda: self._streaming.is_set() or bool(self._error), FIRST_FRAME_S, check)
            if self._streaming.is_set() and not self._error:
                return
            self.close()
            reason = self._error or f"none within {FIRST_FRAME_S:g} s"
            if start == STARTS or self._settings.recording:
                raise DelaybenchError(f"No frame from {self.name}: {reason}. Plug it in again.")
            logger.warning("No frame from %s: %s. Starting it again.", self.name, reason)
            if start == STARTS - 1:
                self._reset(check)

    def _reset(self, check: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # the next start names what is wrong
            self.device.hardware_reset()
            _wait_until(lambda: self._settings.serial not in self._serials(), _RESET_S, check)
            _wait_until(lambda: self._settings.serial in self._serials(), _RETURN_S, check)

    def _start(self) -> None:
        rs, settings = self._rs, self._settings
        wanted = rs.config()
        wanted.enable_stream(rs.stream.color, settings.width, settings.height, rs.format.rgb8, settings.fps)
        try:
            self._context = rs.context('{"dds": {"enabled": false}}')  # no search of the network
            if settings.recording:
                wanted.enable_device_from_file(str(settings.recording), True)
            else:
                self._require_plugged_in()  # or `start` blocks for 15 s
                wanted.enable_device(settings.serial)
            self._pipeline = rs.pipeline(self._context)
            self.device = self._pipeline.start(wanted).get_device()
        except RuntimeError as error:
            raise DelaybenchError(
                f"Cannot start {self.name} at {settings.width}×{settings.height}, {settings.fps} fps: "
                f"{error}. Check that it offers this mode, is on USB 3, and is open in no other program."
            ) from None
        self._error = ""
        self._closing.clear()
        self._streaming.clear()
        self._thread = threading.Thread(target=self._receive, name=self.name, daemon=True)
        self._thread.start()

    def _serials(self) -> list[str]:
        return [device.get_info(self._rs.camera_info.serial_number) for device in self._context.query_devices()]

    def _require_plugged_in(self) -> None:
        if self._settings.serial not in (found := self._serials()):
            raise DelaybenchError(
                f"Cannot find {self.name}. Serials plugged in: {', '.join(found) or 'none'}. "
                "Check its cable, and its serial in the rig file."
            )

    @property
    def details(self) -> dict[str, Any]:
        info = self._rs.camera_info
        known = {"model": info.name, "firmware": info.firmware_version, "usb": info.usb_type_descriptor}
        return {
            **{key: self.device.get_info(item) for key, item in known.items() if self.device.supports(item)},
            "clock": max((GLOBAL_TIME, ARRIVAL), key=self._clocks.__getitem__),
        }

    def read(self) -> Frame:
        frame = self._frame
        if self._error or self._watchdog.expired(frame.count, time.monotonic()):
            reason = self._error or f"no new frame for {1000 * self._silence_s:.0f} ms"
            raise Stopped(CAMERA_STALLED, f"{self.name} has stalled: {reason}")
        return frame

    def close(self) -> None:
        self._closing.set()
        if self._thread:
            self._thread.join()

    def _receive(self) -> None:
        number = None
        try:
            while not self._closing.is_set():
                arrived, frames = self._pipeline.try_wait_for_frames(_POLL_MS)
                colour = frames.get_color_frame() if arrived else None
                if colour and colour.get_frame_number() != number:
                    number = colour.get_frame_number()
                    self._keep(colour)
        except RuntimeError as error:
            self._error = str(error)
        with suppress(RuntimeError):  # it may be unplugged
            self._pipeline.stop()

    def _keep(self, colour: Any) -> None:
        now_s, now_ms = time.monotonic(), 1000 * time.time()
        keys = self._rs.frame_metadata_value
        metadata = {
            key.name: colour.get_frame_metadata(key)
            for key in (keys.frame_timestamp, keys.sensor_timestamp, keys.time_of_arrival)
            if colour.supports_frame_metadata(key)
        }
        if self._settings.recording:  # a replayed frame is as old as it was when recorded
            now_ms = metadata.get("time_of_arrival", colour.get_timestamp())
        domain = colour.get_frame_timestamp_domain().name
        age_ms, clock = frame_age_ms(domain, colour.get_timestamp(), metadata, now_ms)
        self._clocks[clock] += 1
        capture_s = max(now_s - age_ms / 1000, self._frame.capture_s)
        # Copy the pixels: the library has only 16 buffers.
        self._frame = Frame(np.array(colour.get_data()), capture_s, self._frame.count + 1)
        self._streaming.set()
