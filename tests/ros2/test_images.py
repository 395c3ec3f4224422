import struct

import numpy as np
import pytest
from ros2.stand_ins import image

from delaybench.adapters.ros2.images import flaw, to_array

PADDINGS = pytest.mark.parametrize("padding", [0, 1, 6])


@PADDINGS
@pytest.mark.parametrize(
    ("encoding", "rows"),
    [
        ("rgb8", [[1, 2, 3, 4, 5, 6], [7, 8, 9, 10, 11, 12]]),
        ("bgr8", [[3, 2, 1, 6, 5, 4], [9, 8, 7, 12, 11, 10]]),
        ("rgba8", [[1, 2, 3, 99, 4, 5, 6, 99], [7, 8, 9, 99, 10, 11, 12, 99]]),
        ("bgra8", [[3, 2, 1, 99, 6, 5, 4, 99], [9, 8, 7, 99, 12, 11, 10, 99]]),
    ],
)
def test_colours_come_out_as_rgb(encoding, rows, padding):
    message = image(encoding, rows, 2, padding=padding)
    array = to_array(message)
    assert flaw(message) is None
    assert array.tolist() == [[[1, 2, 3], [4, 5, 6]], [[7, 8, 9], [10, 11, 12]]]
    assert (array.dtype, array.flags.c_contiguous, array.flags.writeable) == (np.uint8, True, True)


def test_grey_fills_three_channels():
    assert to_array(image("mono8", [[5], [9]], 1, padding=3)).tolist() == [[[5, 5, 5]], [[9, 9, 9]]]


@PADDINGS
@pytest.mark.parametrize(("encoding", "order"), [("yuv422_yuy2", [0, 1, 2, 3]), ("yuv422", [1, 0, 3, 2])])
def test_yuv_gives_the_colour_bars_of_bt_601(encoding, order, padding):
    red, green, blue, white_and_black = np.array(
        [[81, 90, 81, 240], [145, 54, 145, 34], [41, 240, 41, 110], [235, 128, 16, 128]]
    )[:, order].tolist()
    array = to_array(image(encoding, [red + green, blue + white_and_black], 4, padding=padding))
    wanted = [[[1, 0, 0]] * 2 + [[0, 1, 0]] * 2, [[0, 0, 1]] * 2 + [[1, 1, 1], [0, 0, 0]]]
    assert np.abs(array - 255 * np.array(wanted)).max() <= 2


@PADDINGS
@pytest.mark.parametrize("big", [False, True])
@pytest.mark.parametrize(("encoding", "code"), [("16UC1", "H"), ("32FC1", "f")])
def test_depth_keeps_its_values(encoding, code, big, padding):
    depths = [[1, 258], [40_000, 7]]
    rows = [struct.pack(f"{'>' if big else '<'}2{code}", *row) for row in depths]
    assert to_array(image(encoding, rows, 2, padding=padding, big=big)).tolist() == depths


def test_what_cannot_be_converted_is_named():
    assert "'bayer_rggb8'. Have the camera or image_proc give rgb8" in flaw(image("bayer_rggb8", [[0, 0]], 2))
    cut = image("rgb8", [[1, 2, 3], [4, 5, 6]], 1)
    cut.data = cut.data[:-1]
    for message in (cut, image("rgb8", [[1, 2, 3]], 2), image("rgb8", [[]], 0), image("yuv422", [[1, 2]], 1)):
        assert "do not fit" in flaw(message)
