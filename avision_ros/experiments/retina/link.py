"""The foveated link against JPEG, at equal size in bytes."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import partial
from io import BytesIO

import cv2
import numpy as np

from avision_ros.io.images import decode_image_file
from avision_ros.records import Array, Image
from avision_ros.retina import Glimpse, Retina
from avision_ros.retina.datasets import resize_shorter_side
from avision_ros.retina.glimpse import FOVEA_FRACTION
from avision_ros.retina.link import Receiver, pack
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Report

QUALITIES = {"4k": (90,), "50k": (30, 60, 90, 100)}
JPEG_BLOCK_SIDE = 16  # Pixels; the minimum coded unit.
ILLUSTRATED_CONDITION = ("50k", 60)


def report_link(report: Report, images: Sequence[Image]) -> None:
    report.add_heading("The foveated link")
    report.add_text(
        f"Means over {len(images)} images, with the retina fitted to each and centred. JPEG "
        "encodes only the blocks under the retina's disc, at the highest quality that does "
        "not exceed the link's size, or else at quality 1. PSNR is against the original, in "
        "the fovea (a tenth of the radius) and over the whole disc (lens dB)."
    )
    rows = []
    for name, qualities in QUALITIES.items():
        retina = Retina.standard(name)
        for quality in show_progress(qualities, "Link"):
            trials = [
                _transmit_image(retina.fitted(image.shape), image, quality) for image in images
            ]
            for method in trials[0]:
                size, fovea_psnr, field_psnr = np.mean(
                    [trial[method][1] for trial in trials], axis=0
                )
                rows.append(
                    {"retina": name, "link quality": quality, "method": method, "bytes": size}
                    | {"fovea dB": fovea_psnr, "lens dB": field_psnr}
                )
            if (name, quality) == ILLUSTRATED_CONDITION:
                shown = trials[0].items()
                report.add_gallery(
                    "link",
                    [
                        (view, f"{method_name}: {n:,} bytes")
                        for method_name, (view, (n, *_)) in shown
                    ],
                )
    report.add_table("link", rows, "Size and PSNR of the link and of JPEG.")


def _transmit_image(
    retina: Retina, image: Image, quality: int
) -> dict[str, tuple[Image, tuple[float, ...]]]:
    """Return, by method, the decoded image and its (byte count, foveal PSNR, overall PSNR)."""
    centre = image.shape[1] // 2, image.shape[0] // 2
    top, left = np.subtract(centre[::-1], retina.field // 2)
    square, field_mask = (
        image[top:, left:][: retina.field, : retina.field],
        retina.backprojector.mask,
    )
    fovea = (
        np.hypot(*(np.indices(field_mask.shape) - retina.field // 2))
        <= FOVEA_FRACTION * retina.field / 2
    )
    packet = pack(Glimpse.take(retina, image, centre), quality)
    glimpse = Receiver().unpack(packet)
    received = {
        "link": (retina.backproject(glimpse.vector), len(packet)),
        "JPEG": _transmit_jpeg(square, field_mask, retina.field, len(packet)),
        "JPEG at half size": _transmit_jpeg(square, field_mask, retina.field // 2, len(packet)),
    }
    return {
        method: (
            view * field_mask[..., None],
            (size, *(cv2.PSNR(view[mask], square[mask]) for mask in (fovea, field_mask))),
        )
        for method, (view, size) in received.items()
    }


def _transmit_jpeg(
    square: Image, field_mask: Array, side: int, max_bytes: int
) -> tuple[Image, int]:
    block_count = -(-side // JPEG_BLOCK_SIDE)
    block_mask = np.zeros((block_count, block_count), np.uint8)
    block_mask[tuple(np.argwhere(field_mask).T * side // len(field_mask) // JPEG_BLOCK_SIDE)] = 1
    image = (
        resize_shorter_side(square, side)
        * block_mask.repeat(JPEG_BLOCK_SIDE, 0).repeat(JPEG_BLOCK_SIDE, 1)[:side, :side, None]
    )
    encode = partial(_encode_jpeg, image)
    encoded = encode(max(1, bisect_right(range(1, 101), max_bytes, key=lambda q: len(encode(q)))))
    return resize_shorter_side(decode_image_file(BytesIO(encoded), "JPEG"), len(square)), len(
        encoded
    )


def _encode_jpeg(image: Image, quality: int) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return cv2.imencode(".jpg", image, options)[1].tobytes()
