"""Turns a sensor_msgs/Image into an array."""

from typing import Any

import numpy as np

# The bytes of a pixel, and which of them are red, green and blue.
_COLOURS = {
    "rgb8": (3, [0, 1, 2]),
    "bgr8": (3, [2, 1, 0]),
    "rgba8": (4, [0, 1, 2]),
    "bgra8": (4, [2, 1, 0]),
    "mono8": (1, [0, 0, 0]),
    "8UC1": (1, [0, 0, 0]),
}
_LUMA_BYTE = {"yuv422": 1, "uyvy": 1, "yuv422_yuy2": 0, "yuyv": 0}  # the other byte is U and V in turn
_DEPTHS = {"mono16": "u2", "16UC1": "u2", "32FC1": "f4"}
_PIXEL_BYTES = {
    **{encoding: size for encoding, (size, _) in _COLOURS.items()},
    **dict.fromkeys(_LUMA_BYTE, 2),
    **{encoding: np.dtype(code).itemsize for encoding, code in _DEPTHS.items()},
}
_RGB_OF_UV = np.array([[0, -0.392, 2.017], [1.596, -0.813, 0]], np.float32)  # BT.601, in its limited range


def flaw(image: Any) -> str | None:
    """Why it cannot be converted, if so. It reads no pixel."""
    if image.encoding not in _PIXEL_BYTES:
        return f"has the encoding {image.encoding!r}. Have the camera or image_proc give {', '.join(_PIXEL_BYTES)}"
    row_bytes = image.width * _PIXEL_BYTES[image.encoding]
    fills = 0 < row_bytes <= image.step and 0 < image.height * image.step <= len(image.data)
    if not fills or (image.encoding in _LUMA_BYTE and image.width % 2):
        return f"has data that do not fit {image.width} by {image.height} of {image.encoding}. Check its driver"
    return None


def to_array(image: Any) -> np.ndarray:
    """(height, width, 3) uint8 RGB. A depth image is (height, width), in its own type and unit."""
    encoding, size = image.encoding, _PIXEL_BYTES[image.encoding]
    rows = np.frombuffer(image.data, np.uint8, image.height * image.step).reshape(image.height, image.step)
    pixels = rows[:, : image.width * size].reshape(image.height, image.width, size)
    if encoding in _COLOURS:
        return np.take(pixels, _COLOURS[encoding][1], axis=2)
    if encoding in _DEPTHS:
        code = _DEPTHS[encoding]
        return pixels.view(f"{'>' if image.is_bigendian else '<'}{code}")[..., 0].astype(code)
    luma = 1.164 * (pixels[..., _LUMA_BYTE[encoding], None].astype(np.float32) - 16)
    chroma = pixels[..., 1 - _LUMA_BYTE[encoding]].reshape(image.height, -1, 2).astype(np.float32) - 128
    return (luma + (chroma @ _RGB_OF_UV).repeat(2, axis=1)).round().clip(0, 255).astype(np.uint8)
