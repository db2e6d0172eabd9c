"""The foveated link: encodes a glimpse as a self-describing packet, and decodes it.

The image vector is arranged by ring and angle in a small image, so that adjacent nodes are adjacent
pixels. That image is encoded as JPEG, or as PNG at quality 100.
"""

import io
import struct
import zlib
from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.io.images import check_size, open_image_header
from avision_ros.records import Array, Fixation
from avision_ros.retina.glimpse import Glimpse, create_fovea_fixation
from avision_ros.retina.receptive_fields import validate_fixation
from avision_ros.retina.retina import Retina
from avision_ros.retina.tessellation import STANDARD_NAMES, Tessellation

FORMAT = "avision_retina"  # for the `format` of a CompressedImage
MAGIC, VERSION = b"AVRT", 2
LOSSLESS = 100

# Magic, version, CRC-32 of the rest | fingerprint, nodes, field, frame height and width, x, y.
_ENVELOPE, _HEADER = struct.Struct("<4sBI"), struct.Struct("<IIHIIdd")
_SALIENCY = struct.Struct("<f")  # Follows the header, from version 2.


def pack(glimpse: Glimpse, quality: int = LOSSLESS, saliency: float = 0.0) -> bytes:
    """Encode a glimpse as a packet.

    Parameters
    ----------
    glimpse : Glimpse
        Its vector is rounded and clipped to uint8.
    quality : int
        The JPEG quality from 1 to 99, or 100 for lossless PNG.
    saliency : float
        The saliency of the fixation, which `read_fixation` returns.

    Returns
    -------
    bytes
        The packet, in the layout that docs/formats.md specifies.

    Raises
    ------
    UserError
        If `quality` is out of range.
    """
    if not 1 <= quality <= LOSSLESS:
        raise UserError(f"quality must be 1 to {LOSSLESS}, not {quality}.")
    retina, tessellation = glimpse.retina, glimpse.retina.tessellation
    levels = np.rint(glimpse.vector).clip(0, 255).astype(np.uint8)
    rings = levels.take(_compute_ring_layout(tessellation)[0], axis=0)
    if quality == LOSSLESS:
        encoded = cv2.imencode(".png", rings)[1]
    else:
        options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
        encoded = cv2.imencode(".jpg", rings, options)[1]
    header = _HEADER.pack(
        tessellation.fingerprint, len(tessellation), retina.field, *glimpse.shape, *glimpse.fixation
    )
    body = header + _SALIENCY.pack(saliency) + encoded.tobytes()
    return _ENVELOPE.pack(MAGIC, VERSION, zlib.crc32(body)) + body


def read_fixation(packet: bytes) -> Fixation:
    """Read the fixation from the header of `packet`, which does not require its tessellation."""
    header, saliency, _ = _split_packet(packet)
    _, _, field, _, _, x, y = _HEADER.unpack(header)
    return create_fovea_fixation(validate_fixation((x, y)), field, saliency)


class Receiver:
    """Decodes link packets.

    Parameters
    ----------
    *tessellations : Tessellation
        Custom tessellations that senders use. The standard ones are always known.
    """

    def __init__(self, *tessellations: Tessellation) -> None:
        retinas = (
            *map(Retina.from_tessellation, tessellations),
            *map(Retina.standard, STANDARD_NAMES),
        )
        self._retinas = {retina.tessellation.fingerprint: retina for retina in retinas}

    def unpack(self, packet: bytes) -> Glimpse:
        """Decode a packet.

        Parameters
        ----------
        packet : bytes
            From `pack`.

        Returns
        -------
        Glimpse
            Its `backprojection()` reconstructs the frame.

        Raises
        ------
        UserError
            If the packet is truncated or corrupt, or has an unknown version or tessellation.
        """
        header, _, encoded = _split_packet(bytes(packet))
        fingerprint, node_count, field, height, width, x, y = _HEADER.unpack(header)
        check_size(width, height, "The packet's frame")
        if (retina := self._retinas.get(fingerprint)) is None:
            raise UserError(
                f"The packet is from an unknown retina of {node_count:,} nodes; "
                "give the receiver the sender's tessellation file."
            )
        if retina.field != field:
            retina = self._retinas[fingerprint] = replace(retina, field=field)
        node_indices, pixel_indices = _compute_ring_layout(retina.tessellation)
        rings = None
        if (
            open_image_header(io.BytesIO(encoded), "The packet's vector").size
            == node_indices.shape[::-1]
        ):
            rings = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_ANYCOLOR)
        if rings is None or rings.shape[:2] != node_indices.shape:
            raise UserError(
                "The packet's image vector does not match its retina; check the sender."
            )
        vector = rings.reshape(node_indices.size, *rings.shape[2:]).take(pixel_indices, axis=0)
        return Glimpse(
            retina, vector.astype(np.float32), validate_fixation((x, y)), (height, width)
        )


def _split_packet(packet: bytes) -> tuple[bytes, float, bytes]:
    """Verify `packet`, and return its header, its saliency and its encoded image."""
    if not packet.startswith(MAGIC):
        raise UserError("The data is not a retina packet; subscribe to retina/vector.")
    if len(packet) <= _ENVELOPE.size + _HEADER.size + _SALIENCY.size:
        raise UserError("The retina packet is truncated; check the connection.")
    _, version, checksum = _ENVELOPE.unpack_from(packet)
    if not 1 <= version <= VERSION:
        raise UserError(
            f"The retina packet has format {version} and this release reads 1 to {VERSION}; "
            "run the same avision_ros at both ends."
        )
    body = packet[_ENVELOPE.size :]
    if zlib.crc32(body) != checksum:
        raise UserError(
            "The retina packet is truncated or corrupt (CRC mismatch); check the connection."
        )
    header, rest = body[: _HEADER.size], body[_HEADER.size :]
    if version == 1:
        return header, 0.0, rest
    return header, _SALIENCY.unpack_from(rest)[0], rest[_SALIENCY.size :]


@lru_cache(maxsize=4)
def _compute_ring_layout(tessellation: Tessellation) -> tuple[Array, Array]:
    """Return the node index at each pixel of the ring image, and each node's flat pixel index.

    A row is one ring, and a column one angle. Unused pixels repeat the nearest node.
    """
    x, y = tessellation.points.astype(float).T
    # Rounded, because sender and receiver must agree exactly and arctan2 varies by platform.
    angles = np.round(np.arctan2(y, x) / (2 * np.pi) + 0.5, 6)
    steps = np.diff(np.sqrt(x * x + y * y), prepend=0) / tessellation.spacing
    _, ring_indices, counts = np.unique(
        steps.cumsum().astype(int), return_inverse=True, return_counts=True
    )
    width = counts.max()
    rows: list[Array] = []
    pixel_indices = np.empty(len(tessellation), int)
    for ring in np.split(np.lexsort((angles, ring_indices)), counts.cumsum()[:-1]):
        ranks = np.arange(len(ring))
        gaps_before = np.maximum.accumulate((angles[ring] * width).astype(int) - ranks)
        columns = ranks + np.minimum(gaps_before, width - len(ring))  # At most one node per pixel.
        pixel_indices[ring] = len(rows) * width + columns
        rows.append(ring[np.searchsorted((columns[1:] + columns[:-1]) / 2, np.arange(width))])
    return np.array(rows), pixel_indices
