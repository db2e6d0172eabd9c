"""Decodes depth images from topics and bags. Messages are duck-typed."""

import io
import struct
from typing import Any

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.io.encodings import view_depth_samples
from avision_ros.io.images import check_size, open_image_header
from avision_ros.records import Array, Image

_HEADER = struct.Struct("<iff")  # Of compressedDepth: the format, and two quantisation parameters.
_RVL_SIZE = struct.Struct("<II")  # Width and height.
_PNG_SIGNATURE = b"\x89PNG"
_ASPECT_TOLERANCE = 0.01


def get_encoding(message: Any) -> str:
    """Return the lower-case encoding of an Image, or the original one of a CompressedImage."""
    name = message.format if hasattr(message, "format") else message.encoding
    return name.partition(";")[0].strip().lower()


def decode_depth(message: Any) -> Array:
    """Decode a sensor_msgs/Image, or a CompressedImage in PNG or RVL.

    Returns
    -------
    ndarray of float32, shape (height, width)
        Metres; NaN where there is no measurement. Integer samples are millimetres (REP 118).

    Raises
    ------
    UserError
        If the message is corrupt or is not a depth image.
    """
    encoding = get_encoding(message)
    if encoding not in ("16uc1", "mono16", "32fc1"):
        raise UserError(f"Depth must be encoded as 16UC1 or 32FC1, not as '{encoding}'.")
    if hasattr(message, "format"):
        depth = _decode_compressed(bytes(message.data), message.format, encoding == "32fc1")
    elif encoding == "32fc1":
        depth = view_depth_samples(message, 4).astype(np.uint32).view(np.float32)
    else:
        depth = _convert_millimetres(view_depth_samples(message, 2))
    depth[(depth <= 0) | (depth == np.inf)] = np.nan
    return depth


def resize_depth(depth: Array, image: Image) -> Array:
    """Resize a depth image to the size of a colour image, by nearest neighbour.

    Parameters
    ----------
    depth : ndarray, shape (rows, columns)
    image : ndarray, shape (height, width, ...)

    Returns
    -------
    ndarray, shape (height, width)
        `depth` itself if it already has that size.

    Raises
    ------
    UserError
        If their aspect ratios differ.
    """
    (height, width), (depth_height, depth_width) = image.shape[:2], depth.shape
    if (height, width) == depth.shape:
        return depth
    if abs(depth_width * height / (depth_height * width) - 1) > _ASPECT_TOLERANCE:
        raise UserError(
            f"Its {depth_width}×{depth_height} images have another aspect ratio than the "
            f"{width}×{height} colour images."
        )
    # Interpolation would invent surfaces between an object and its background.
    return cv2.resize(depth, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def _convert_millimetres(samples: Array) -> Array:
    depth = np.multiply(samples, np.float32(0.001), dtype=np.float32)
    depth[samples == 65535] = 0  # Saturated.
    return depth


def _decode_compressed(data: bytes, format_name: str, is_inverse: bool) -> Array:
    has_header = "compresseddepth" in format_name.lower() and not data.startswith(_PNG_SIGNATURE)
    payload = data[_HEADER.size :] if has_header else data
    if "rvl" in format_name.lower():
        samples = _decode_rvl(payload)
    else:
        open_image_header(io.BytesIO(payload), f"The '{format_name}' depth image")
        samples = cv2.imdecode(np.frombuffer(payload, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None or samples.dtype != np.uint16 or samples.ndim != 2:
        raise UserError(f"The '{format_name}' depth image is corrupt or has no 16-bit samples.")
    if not is_inverse:
        return _convert_millimetres(samples)
    if not has_header:
        raise UserError(f"The '{format_name}' depth image has no quantisation parameters.")
    _, scale, offset = _HEADER.unpack_from(data)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(samples, scale / (samples - np.float32(offset)), np.float32(0))


def _decode_rvl(payload: bytes) -> Array | None:
    """Decode run lengths and deltas (Wilson 2017); None if they do not fill the image."""
    if len(payload) < _RVL_SIZE.size + 4:
        return None
    width, height = _RVL_SIZE.unpack_from(payload)
    check_size(width, height, "The RVL depth image")
    values = _decode_nibbles(payload[_RVL_SIZE.size :])
    runs, is_delta = [], np.zeros(len(values), bool)
    index = pixel_count = 0
    while pixel_count < width * height and index + 1 < len(values):
        zero_count, delta_count = values[index : index + 2].tolist()
        runs += [zero_count, delta_count]
        is_delta[index + 2 : index + 2 + delta_count] = True
        index, pixel_count = index + 2 + delta_count, pixel_count + zero_count + delta_count
    if pixel_count != width * height or index > len(values):
        return None
    deltas, samples = values[is_delta], np.zeros(pixel_count, np.uint16)
    samples[np.repeat(np.arange(len(runs)) % 2 == 1, runs)] = np.cumsum(deltas >> 1 ^ -(deltas & 1))
    return samples.reshape(height, width)


def _decode_nibbles(data: bytes) -> Array:
    """Return the integers in little-endian words of nibbles, each 3 bits and a continuation bit."""
    octets = np.frombuffer(data, np.uint8, len(data) // 4 * 4).reshape(-1, 4)[:, ::-1].ravel()
    nibbles = np.column_stack([octets >> 4, octets & 15]).ravel()
    ends = np.flatnonzero(nibbles < 8)
    values = nibbles[ends].astype(np.int64)  # The most significant bits come last.
    lengths = np.diff(ends, prepend=-1)
    for offset in range(1, min(lengths.max(initial=0), 11)):
        longer_indices = np.flatnonzero(lengths > offset)
        values[longer_indices] = (
            values[longer_indices] << 3 | nibbles[ends[longer_indices] - offset] & 7
        )
    return values
