import struct
from itertools import groupby
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from avision_ros.errors import UserError
from avision_ros.io.calibration import Calibration
from avision_ros.io.depth import decode_depth, resize_depth
from avision_ros.io.depth_alignment import Stream, describe_misalignment, list_depth_topics

MILLIMETRES = np.array([[0, 500, 1000], [2500, 65535, 4000]], np.uint16)
METRES = np.array([[np.nan, 0.5, 1.0], [2.5, np.nan, 4.0]], np.float32)


def create_raw(samples, encoding, padding=0, is_bigendian=False):
    rows = samples.astype(samples.dtype.newbyteorder(">" if is_bigendian else "<"))
    data = b"".join(row.tobytes() + bytes(padding) for row in rows)
    height, width = samples.shape
    fields = {"width": width, "height": height, "step": len(data) // height, "data": data}
    return SimpleNamespace(encoding=encoding, is_bigendian=is_bigendian, **fields)


def encode_png(samples):
    return cv2.imencode(".png", samples)[1].tobytes()


def encode_rvl(samples):
    values, previous = [], 0
    runs = [list(run) for _, run in groupby(samples.ravel().tolist(), bool)]
    runs = [[]] * bool(runs[0][0]) + runs + [[]]
    for zeros, others in zip(runs[::2], runs[1::2], strict=False):
        values += [len(zeros), len(others)]
        for sample in others:
            delta, previous = sample - previous, sample
            values.append(2 * delta if delta >= 0 else -2 * delta - 1)
    digits = ""
    for value in values:
        low_first = [int(digit) for digit in reversed(f"{value:o}")]
        digits += "".join(f"{digit + 8:x}" for digit in low_first[:-1]) + str(low_first[-1])
    words = [int(digits[i : i + 8].ljust(8, "0"), 16) for i in range(0, len(digits), 8)]
    return struct.pack(f"<{2 + len(words)}I", *samples.shape[::-1], *words)


def create_compressed(format_name, payload, scale=0.0, offset=0.0):
    return SimpleNamespace(format=format_name, data=struct.pack("<iff", 0, scale, offset) + payload)


@pytest.mark.parametrize(
    "message",
    [
        create_raw(MILLIMETRES, "16UC1"),
        create_raw(MILLIMETRES, "mono16", padding=3, is_bigendian=True),
        create_raw(np.nan_to_num(METRES, nan=np.inf), "32FC1", padding=4),
        create_raw(np.nan_to_num(METRES), "32FC1", is_bigendian=True),
        create_compressed("16UC1; compressedDepth", encode_png(MILLIMETRES)),
        create_compressed("16UC1; compressedDepth png", encode_png(MILLIMETRES)),
        create_compressed("16UC1; compressedDepth rvl", encode_rvl(MILLIMETRES)),
        SimpleNamespace(format="16UC1; png compressed ", data=encode_png(MILLIMETRES)),
    ],
)
def test_every_encoding_gives_metres_with_nan_where_invalid(message):
    depth = decode_depth(message)
    assert depth.dtype == np.float32
    np.testing.assert_allclose(depth, METRES, rtol=1e-6)


@pytest.mark.parametrize(("name", "encode"), [("png", encode_png), ("rvl", encode_rvl)])
def test_compressed_floats_are_quantised_inverse_depth(name, encode):
    scale, offset = 10100.0, -1009.0  # compressed_depth_image_transport's defaults.
    samples = np.nan_to_num(scale / METRES + offset).astype(np.uint16)
    message = create_compressed(f"32FC1; compressedDepth {name}", encode(samples), scale, offset)
    np.testing.assert_allclose(decode_depth(message), METRES, rtol=1e-3)


@given(arrays(np.uint16, (5, 7), elements=st.just(0) | st.integers(0, 65534)))
def test_rvl_round_trips(samples):
    depth = decode_depth(create_compressed("16UC1; compressedDepth rvl", encode_rvl(samples)))
    np.testing.assert_array_equal(np.nan_to_num(depth * 1000).round(), samples)


@pytest.mark.parametrize(
    "message",
    [
        create_raw(MILLIMETRES.astype(np.uint8), "mono8"),
        create_compressed("16UC1; compressedDepth rvl", encode_rvl(MILLIMETRES)[:-4]),
        create_compressed("16UC1; compressedDepth png", encode_png(MILLIMETRES)[:50]),
        create_compressed("16UC1; compressedDepth png", encode_png(np.uint8(MILLIMETRES))),
        SimpleNamespace(format="32FC1; compressedDepth rvl", data=b""),
    ],
)
def test_corrupt_depth_is_rejected(message):
    with pytest.raises(UserError, match=r"[Dd]epth"):
        decode_depth(message)


def test_resizing_uses_nearest_neighbour_and_checks_aspect_ratio():
    resized = resize_depth(METRES, np.zeros((6, 9, 3)))
    np.testing.assert_array_equal(resized, METRES.repeat(3, 0).repeat(3, 1))
    with pytest.raises(UserError, match="aspect ratio"):
        resize_depth(METRES, np.zeros((6, 12, 3)))


@pytest.mark.parametrize(
    ("colour", "depth"),
    [
        ("/camera/camera/color/image_raw", "/camera/camera/aligned_depth_to_color/image_raw"),
        ("/camera/color/image_raw", "/camera/depth/image_raw"),
        ("/oak/rgb/image_rect", "/oak/stereo/image_raw"),
        ("/zed/zed_node/rgb/color/rect/image", "/zed/zed_node/depth/depth_registered"),
        ("/rgb/image_raw", "/depth_to_rgb/image_raw"),
        ("/camera/rgb/image_color", "/camera/depth_registered/image_raw"),
    ],
)
def test_common_driver_depth_topics_are_listed(colour, depth):
    assert depth in list_depth_topics(colour)


@pytest.mark.parametrize(
    ("depth", "is_requested", "reason"),
    [
        (Stream("/depth/image_raw", "/colour"), False, ""),
        (Stream("/depth/image_raw", "infrared"), False, "frame_id is infrared"),
        (Stream("/depth_registered/image", "infrared"), True, "frame_id is infrared"),
        (Stream("/depth/image_raw", ""), False, "frame_id is empty"),
        (Stream("/depth/image_raw", ""), True, ""),
        (Stream("/depth", "colour", Calibration.from_field_of_view(32, 24, 1.0)), False, ""),
        (Stream("/depth", "colour", Calibration.from_field_of_view(64, 48, 1.4)), True, "intrins"),
    ],
)
def test_alignment_is_decided_by_frame_and_intrinsics(depth, is_requested, reason):
    colour = Stream("/image", "colour", Calibration.from_field_of_view(64, 48, 1.0))
    description = describe_misalignment(colour, depth, is_requested)
    assert reason in description if reason else not description
