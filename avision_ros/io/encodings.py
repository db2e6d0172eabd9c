"""Decodes and encodes ROS images for topics and bags. Messages are duck-typed."""

import io
import re
from typing import Any, NamedTuple

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.io.images import check_size, open_image_header
from avision_ros.io.intensity import IntensityScaler
from avision_ros.records import Array, Image


class DepthImageError(UserError):
    """A depth image arrived where colour was expected. It applies to every frame of the topic."""


class _Layout(NamedTuple):
    channels: int
    sample_bytes: int
    to_bgr: int | None


_CONVERSIONS = {
    "bgr": (3, None),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    "mono": (1, cv2.COLOR_GRAY2BGR),
    # OpenCV names a Bayer pattern from its second row and column; ROS from its first.
    "bayer_rggb": (1, cv2.COLOR_BayerBG2BGR),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2BGR),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2BGR),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2BGR),
}
_LAYOUTS = {
    **{
        f"{name}{8 * size}": _Layout(channels, size, to_bgr)
        for name, (channels, to_bgr) in _CONVERSIONS.items()
        for size in (1, 2)
    },
    "8uc1": _Layout(1, 1, cv2.COLOR_GRAY2BGR),
    "8uc3": _Layout(3, 1, None),
    "8uc4": _Layout(4, 1, cv2.COLOR_BGRA2BGR),
    **dict.fromkeys(("uyvy", "yuv422"), _Layout(2, 1, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuyv", "yuv422_yuy2"), _Layout(2, 1, cv2.COLOR_YUV2BGR_YUY2)),
    "nv12": _Layout(1, 1, cv2.COLOR_YUV2BGR_NV12),
    "nv21": _Layout(1, 1, cv2.COLOR_YUV2BGR_NV21),
    "nv24": _Layout(1, 1, None),
}
# Limited-range BT.601, as in OpenCV's other YUV conversions. The last column is the offset.
_YUV_TO_BGR = np.array([[1.164, 2.018, 0], [1.164, -0.391, -0.813], [1.164, 0, 1.596]])
_YUV_TO_BGR = np.column_stack([_YUV_TO_BGR, -_YUV_TO_BGR @ (16, 128, 128)])
_VIDEO_CODECS = {  # FFmpeg's decoders, by the codec and encoder names that messages declare.
    "h264": r"264|\bavc",
    "hevc": r"265|hevc",
    "libdav1d": r"av1",
    "vp9": r"vp9",
    "vp8": r"vp8|libvpx",
}
DEPTH_ENCODINGS = ("16uc1", "32fc1")  # Millimetres and metres (REP 118).
_FROM_BGR = {"rgb8": cv2.COLOR_BGR2RGB, "mono8": cv2.COLOR_BGR2GRAY}


def decode_image(message: Any, scaler: IntensityScaler | None = None) -> Image:
    """Decode a sensor_msgs/Image.

    Parameters
    ----------
    message : sensor_msgs/Image
    scaler : IntensityScaler, optional
        Pass the same one for all frames of a stream, so that 16-bit frames have stable brightness.

    Returns
    -------
    ndarray of uint8, shape (height, width, 3)
        BGR. Unpadded bgr8 shares the message's memory if that is writable.

    Raises
    ------
    DepthImageError
        If the encoding is 16UC1 or 32FC1.
    UserError
        If the encoding is unsupported, or the size, step and data length are inconsistent.
    """
    encoding = message.encoding.strip().lower()
    _reject_depth_encoding(encoding)
    if encoding not in _LAYOUTS:
        raise UserError(
            f"Images encoded as '{message.encoding}' cannot be read; "
            "publish bgr8, rgb8, mono8, mono16, Bayer, YUV 4:2:2, NV12, NV21 or NV24."
        )
    check_size(message.width, message.height, "The frame")
    if encoding == "nv24":
        return _decode_nv24(message)
    layout = _LAYOUTS[encoding]
    samples = _view_samples(message, encoding, layout)
    if layout.sample_bytes == 2:
        samples = (scaler or IntensityScaler()).scale(samples, is_grey=encoding == "mono16")
    image = samples if layout.to_bgr is None else cv2.cvtColor(samples, layout.to_bgr)
    return np.require(image, requirements=["C", "W"])  # Numba recompiles for other layouts.


def decode_compressed(message: Any, scaler: IntensityScaler | None = None) -> Image:
    """Decode a sensor_msgs/CompressedImage, with `scaler` as in `decode_image`.

    EXIF orientation is ignored, since the calibration refers to the sensor's pixel grid.

    Returns
    -------
    ndarray of uint8, shape (height, width, 3)
        BGR.

    Raises
    ------
    DepthImageError
        If the message holds depth.
    UserError
        If the data is corrupt, too large or a video packet.
    """
    original, _, compression = message.format.lower().partition(";")
    _reject_depth_encoding(original.strip())
    if find_video_codec(message.format):
        raise UserError(
            f"The '{message.format}' frame is a video packet, which is decoded only from bags; "
            "republish the topic as raw images."
        )
    data = bytes(message.data)
    open_image_header(io.BytesIO(data), f"The '{message.format}' frame")
    # OpenCV 4 would fill the rest of a JPEG that stops before its end marker with grey.
    is_truncated = data.startswith(b"\xff\xd8") and data.rfind(b"\xff\xd9") < data.rfind(
        b"\xff\xda"
    )
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION
    image = None if is_truncated else cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if image is None:
        raise UserError(f"The '{message.format}' frame is damaged; check the camera's link.")
    is_mosaic = original.startswith("bayer") and original in _LAYOUTS and "mono" not in compression
    if image.dtype != np.uint8:
        is_grey = image.ndim == 2 and not is_mosaic
        image = (scaler or IntensityScaler()).scale(image, is_grey=is_grey)
    if image.ndim == 2:
        return cv2.cvtColor(image, _LAYOUTS[original if is_mosaic else "mono8"].to_bgr or 0)
    return cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if "compressed rgb" in compression else image


def find_video_codec(format_name: str) -> str | None:
    """Return the FFmpeg decoder for a message's declared format, or None for a still format."""
    name = format_name.lower()
    return next((codec for codec, names in _VIDEO_CODECS.items() if re.search(names, name)), None)


def is_degraded_format(format_name: str) -> bool:
    """Return whether a CompressedImage of this format lacks its raw image's colour or bit depth.

    compressed_image_transport converts Bayer and YUV images to `mono8` for JPEG, or compresses the
    mosaic as a grey image, and it keeps only the high byte of 16-bit samples.
    """
    original, separator, compression = format_name.lower().partition(";")
    if not separator or "jpeg" not in compression:
        return False
    is_colour_lost = original not in ("mono8", "8uc1") and not re.search("bgr|rgb", compression)
    return (is_colour_lost and original in _LAYOUTS) or original.endswith("16")


def encode_image(image: Image, encoding: str = "bgr8") -> tuple[bytes, int]:
    """Encode an image for a sensor_msgs/Image.

    Parameters
    ----------
    image : ndarray of uint8, shape (height, width, 3) or (height, width)
        BGR or grey.
    encoding : {"bgr8", "rgb8", "mono8"}

    Returns
    -------
    data : bytes
    step : int
        Row length in bytes.

    Raises
    ------
    UserError
        If `encoding` is unsupported.
    """
    if encoding not in ("bgr8", *_FROM_BGR):
        raise UserError(f"Cannot publish '{encoding}' images; choose bgr8, rgb8 or mono8.")
    if image.ndim == 2:
        image = image if encoding == "mono8" else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
    elif encoding in _FROM_BGR:
        image = cv2.cvtColor(image, _FROM_BGR[encoding])
    return image.tobytes(), image[0].nbytes


def _decode_nv24(message: Any) -> Image:
    """Decode a Y plane followed by a full-resolution plane of interleaved U and V."""
    width, height, data = message.width, message.height, np.frombuffer(message.data, np.uint8)
    # Some drivers count the chroma in `step`.
    step = width if data.size == 3 * width * height else message.step
    if step < width or data.size < 3 * step * height:
        raise UserError(
            f"A {width}×{height} nv24 frame with step {message.step} cannot be "
            f"{data.size} bytes long; check the publisher's encoding and step."
        )
    luma = data[: step * height].reshape(height, step)
    chroma = data[step * height : 3 * step * height].reshape(height, step, 2)
    return cv2.transform(np.dstack([luma[:, :width], chroma[:, :width]]), _YUV_TO_BGR)


def _view_samples(message: Any, encoding: str, layout: _Layout) -> Array:
    """Return a view of the message's data, shape (rows, width, channels), without row padding."""
    width, rows, data = message.width, message.height, np.frombuffer(message.data, np.uint8)
    row_bytes = width * layout.channels * layout.sample_bytes
    step = message.step or row_bytes
    is_planar = encoding.startswith("nv")
    if (width % 2 and (is_planar or layout.channels == 2)) or (rows % 2 and is_planar):
        raise UserError(f"A {encoding} frame cannot be {width}×{rows}; use an even size.")
    if is_planar:
        rows += rows // 2
        # Some drivers count the chroma in `step`.
        step = width if data.size == width * rows else step
    if step < row_bytes or data.size < step * (rows - 1) + row_bytes:
        raise UserError(
            f"A {width}×{message.height} {encoding} frame with step {message.step} cannot be "
            f"{data.size} bytes long; check the publisher's encoding and step."
        )
    sample = f"{'>' if message.is_bigendian else '<'}u{layout.sample_bytes}"
    strides = (step, layout.channels * layout.sample_bytes, layout.sample_bytes)
    return np.ndarray((rows, width, layout.channels), sample, data, strides=strides)


def view_depth_samples(message: Any, sample_bytes: int) -> Array:
    """Return the samples of a one-channel sensor_msgs/Image as unsigned integers, shape (H, W)."""
    check_size(message.width, message.height, "The depth image")
    return _view_samples(message, message.encoding, _Layout(1, sample_bytes, None))[..., 0]


def _reject_depth_encoding(encoding: str) -> None:
    if encoding in DEPTH_ENCODINGS:
        raise DepthImageError(
            f"This is a depth image ({encoding.upper()}), not an intensity image; "
            "choose a colour or mono topic (a 16-bit grey camera should publish mono16)."
        )
