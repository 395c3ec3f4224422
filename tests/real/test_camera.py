import time
from contextlib import closing, nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from delaybench.errors import DelaybenchError
from delaybench.real.camera import Camera, frame_age_ms
from delaybench.real.rigfile import CameraSettings, Timeouts

pytest.importorskip("pyrealsense2", exc_type=ImportError)

EXPOSURE = {"frame_timestamp": 9_000, "sensor_timestamp": 5_000}


@pytest.mark.parametrize(
    ("domain", "stamp_ms", "metadata", "expected"),
    [
        ("global_time", 9_980, {}, (20, "global_time")),
        ("global_time", 9_980, EXPOSURE, (24, "global_time")),
        ("global_time", 12_000, {"time_of_arrival": 9_997}, (3, "arrival")),  # the wall clock was set back
        ("system_time", 9_998, {}, (2, "arrival")),
        ("hardware_clock", 9_980, {"time_of_arrival": 9_997}, (3, "arrival")),
        ("hardware_clock", 9_980, {}, (0, "arrival")),
    ],
)
def test_each_clock_is_read_as_what_it_is(domain, stamp_ms, metadata, expected):
    assert frame_age_ms(domain, stamp_ms, metadata, 10_000) == expected


def test_a_real_pipeline_gives_the_recorded_pixels_and_ages(tmp_path):
    from delaybench.real.rehearsal.recording import AGE_MS, FRAMES, make_recording, picture

    make_recording(tmp_path / "made.db3", 48, 64)
    settings = CameraSettings(recording=tmp_path / "made.db3", height=48, width=64)
    frames = {}
    with closing(Camera("cam", settings, Timeouts(camera_silence_s=2))) as camera:
        camera.connect()
        while len(frames) < FRAMES + 5:  # more than the library has buffers, and into the second pass
            frame = camera.read()
            assert time.monotonic() - frame.capture_s >= AGE_MS / 1000
            frames[frame.count] = frame
            time.sleep(0.005)
        assert camera.details["clock"] == "global_time"
    numbers = [int(frame.pixels[0, 0, 1]) for frame in frames.values()]
    assert len(set(numbers)) > 5
    for number, frame in zip(numbers, frames.values(), strict=True):
        np.testing.assert_array_equal(frame.pixels, picture(number, 48, 64))
    assert (np.diff([frame.capture_s for frame in frames.values()]) > 0).all()


@pytest.mark.parametrize(
    ("duds", "expected"),
    [
        (1, "start stop start stop"),
        (2, "start stop start stop reset start stop"),
        (3, "start stop start stop reset start stop"),
    ],
)
def test_a_camera_that_delivers_nothing_is_restarted_and_then_reset(monkeypatch, duds, expected):
    import pyrealsense2 as rs

    events = []
    device = SimpleNamespace(hardware_reset=lambda: events.append("reset"), get_info=lambda _: "1")
    frame = SimpleNamespace(
        get_frame_number=lambda: 1,
        supports_frame_metadata=lambda _: False,
        get_frame_timestamp_domain=lambda: rs.timestamp_domain.system_time,
        get_timestamp=lambda: 0,
        get_data=lambda: np.ones((2, 2, 3), np.uint8),
    )

    def wait_for_frames(_):
        time.sleep(0.005)
        return events.count("start") > duds, SimpleNamespace(get_color_frame=lambda: frame)

    pipeline = SimpleNamespace(
        start=lambda _: events.append("start") or SimpleNamespace(get_device=lambda: device),
        stop=lambda: events.append("stop"),
        try_wait_for_frames=wait_for_frames,
    )
    monkeypatch.setattr(rs, "context", lambda _: SimpleNamespace(query_devices=lambda: [device]))
    monkeypatch.setattr(rs, "pipeline", lambda _: pipeline)
    monkeypatch.setattr("delaybench.real.camera.FIRST_FRAME_S", 0.3)
    monkeypatch.setattr("delaybench.real.camera._RESET_S", 0)
    outcome = pytest.raises(DelaybenchError, match="No frame from the camera top") if duds == 3 else nullcontext()
    with outcome, closing(Camera("top", CameraSettings(serial="1"), Timeouts())) as camera:
        camera.connect()
        assert camera.read().pixels.all()
    assert " ".join(events) == expected


def test_a_missing_camera_or_recording_is_named(tmp_path):
    with pytest.raises(DelaybenchError, match=r"Cannot find the camera top \(000\)"):
        Camera("top", CameraSettings(serial="000"), Timeouts()).connect()
    with pytest.raises(DelaybenchError, match="Cannot start the camera top"):
        Camera("top", CameraSettings(recording=tmp_path / "none.db3"), Timeouts()).connect()
