from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from avision_ros.errors import UserError
from avision_ros.io.encodings import (
    DepthImageError,
    decode_compressed,
    decode_image,
    is_degraded_format,
)

BLUE, GREEN, RED = COLOUR = (40, 120, 200)
Y, U, V = 132, 81, 170  # The same colour in BT.601.
MOSAIC = {"b": BLUE, "g": GREEN, "r": RED}

# A 4×4 image of that colour in each encoding, as rows of samples.
ROWS = {
    "bgr8": [[BLUE, GREEN, RED] * 4] * 4,
    "8UC3": [[BLUE, GREEN, RED] * 4] * 4,
    "rgb8": [[RED, GREEN, BLUE] * 4] * 4,
    "bgra8": [[BLUE, GREEN, RED, 9] * 4] * 4,
    "rgba8": [[RED, GREEN, BLUE, 9] * 4] * 4,
    **{name: [[U, Y, V, Y] * 2] * 4 for name in ("yuv422", "uyvy")},
    **{name: [[Y, U, Y, V] * 2] * 4 for name in ("yuv422_yuy2", "yuyv")},
    "nv12": [[Y] * 4] * 4 + [[U, V] * 2] * 2,
    "nv21": [[Y] * 4] * 4 + [[V, U] * 2] * 2,
    **{
        f"bayer_{order}8": [[MOSAIC[c] for c in pair * 2] for pair in (order[:2], order[2:]) * 2]
        for order in ("rggb", "bggr", "gbrg", "grbg")
    },
}


def create_image_message(encoding, rows, dtype="u1", padding=0):
    data = np.pad(np.array(rows, dtype).view(np.uint8), ((0, 0), (0, padding)), constant_values=255)
    return SimpleNamespace(
        encoding=encoding,
        width=4,
        height=4,
        step=data.shape[1],
        is_bigendian=dtype[0] == ">",
        data=bytearray(data),
    )


def create_compressed_message(format, suffix, image):
    return SimpleNamespace(format=format, data=cv2.imencode(suffix, image)[1].tobytes())


@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize("encoding", ROWS)
def test_every_encoding_decodes_to_bgr(encoding, padding):
    image = decode_image(create_image_message(encoding, ROWS[encoding], padding=padding))
    assert image.shape == (4, 4, 3)
    assert image.flags.c_contiguous
    assert np.abs(image - np.array(COLOUR)).max() <= 2


@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize("dtype", ["<u2", ">u2"])
@pytest.mark.parametrize("white", [1023, 4095, 65535])
def test_mono16_is_scaled_by_bit_depth(white, dtype, padding):
    rows = [[0, white // 3, 2 * white // 3, white]] * 4
    image = decode_image(create_image_message("mono16", rows, dtype, padding))
    assert image[3, :, 1].tolist() == [0, 85, 170, 255]


def test_bgr8_is_not_copied():
    image_message = create_image_message("bgr8", ROWS["bgr8"])
    assert np.shares_memory(
        decode_image(image_message), np.frombuffer(image_message.data, np.uint8)
    )


@given(
    encoding=st.sampled_from([*ROWS, "mono16", "rgb16", "32FC1", ""]),
    sizes=st.tuples(*[st.integers(0, 6) | st.just(2**32 - 1)] * 2, st.integers(0, 30)),
    length=st.integers(0, 200),
)
def test_arbitrary_message_decodes_or_raises_user_error(encoding, sizes, length):
    image_message = create_image_message(encoding, [[0] * length])
    image_message.width, image_message.height, image_message.step = sizes
    try:
        image = decode_image(image_message)
    except UserError:
        return
    assert (image.shape, image.dtype) == ((image_message.height, image_message.width, 3), np.uint8)


def test_depth_is_rejected_raw_or_compressed():
    with pytest.raises(DepthImageError):
        decode_image(create_image_message("16UC1", [[900] * 4] * 4, "<u2"))
    with pytest.raises(DepthImageError):
        decode_compressed(SimpleNamespace(format="32FC1; compressedDepth png", data=b""))


@pytest.mark.parametrize(
    "image_message",
    [
        create_compressed_message("jpg", ".jpg", np.full((4, 4, 3), COLOUR, np.uint8)),
        create_compressed_message(
            "rgb8; jpeg compressed bgr8", ".jpg", np.full((4, 4, 3), COLOUR, np.uint8)
        ),
        create_compressed_message(
            "rgb8; png compressed rgb8", ".png", np.full((4, 4, 3), COLOUR[::-1], np.uint8)
        ),
        create_compressed_message(
            "png", ".png", np.full((4, 4, 4), (*COLOUR, 255), np.uint16) * 257
        ),
        create_compressed_message(
            "bayer_grbg8; png compressed ", ".png", np.uint8(ROWS["bayer_grbg8"])
        ),
    ],
)
def test_compressed_images_decode_to_bgr(image_message):
    assert np.abs(decode_compressed(image_message) - np.array(COLOUR)).max() <= 2


@pytest.mark.parametrize("byte_count", [0, 20, -30])
def test_truncated_jpeg_is_rejected(byte_count):
    image_message = create_compressed_message(
        "jpeg", ".jpg", np.random.default_rng(0).integers(0, 255, (32, 32), np.uint8)
    )
    with pytest.raises(UserError):
        decode_compressed(SimpleNamespace(format="jpeg", data=image_message.data[:byte_count]))


@pytest.mark.parametrize("padding", [0, 2])
def test_nv24_decodes_to_bgr(padding):
    image_message = create_image_message("nv24", [[Y] * 4] * 4, padding=padding)
    image_message.data += bytes([U, V] * 4 + [255] * 2 * padding) * 4
    assert np.abs(decode_image(image_message) - np.array(COLOUR)).max() <= 2
    with pytest.raises(UserError, match="cannot be 16 bytes"):
        decode_image(create_image_message("nv24", [[Y] * 4] * 4))


def test_bayer_image_that_was_converted_to_grey_is_not_demosaiced():
    grey = np.uint8(ROWS["bayer_grbg8"])
    image = decode_compressed(
        create_compressed_message("bayer_grbg8; png compressed mono8", ".png", grey)
    )
    assert (image == grey[..., None]).all()


@pytest.mark.parametrize(
    ("format_name", "expected"),
    [
        ("bayer_rggb8; jpeg compressed mono8", True),
        ("bayer_rggb8; jpeg compressed bayer_rggb8", True),
        ("yuv422_yuy2; jpeg compressed mono8", True),
        ("mono16; jpeg compressed mono8", True),
        ("mono8; jpeg compressed mono8", False),
        ("rgb8; jpeg compressed bgr8", False),
        ("bayer_rggb8; png compressed ", False),
        ("jpeg", False),
    ],
)
def test_degraded_formats_are_recognised(format_name, expected):
    assert is_degraded_format(format_name) == expected


def test_video_packet_is_rejected_with_a_hint():
    with pytest.raises(UserError, match="republish"):
        decode_compressed(SimpleNamespace(format="h264", data=b""))
