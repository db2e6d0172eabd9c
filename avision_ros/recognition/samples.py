"""A taught crop, and the filters that drop blurred and duplicate crops."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.recognition.crop_spool import SpooledCrop
from avision_ros.records import Array, Box, Image

_THUMBNAIL_SIDE = 16
_MAX_DUPLICATE_DIFFERENCE = 0.08  # RMS difference, as a fraction of the thumbnail's contrast.
_MIN_CHROMA = 30
_SHARPNESS_SIDE = 160


@dataclass(eq=False, slots=True)
class Sample:
    """One crop and its encodings, as they are stored."""

    data: bytes | SpooledCrop  # Read it through `file`.
    thumbnail: Array
    sharpness: float
    from_scene: bool = False  # Cropped from a larger image.
    weight: float = 1.0
    vectors: Array | None = None  # float16 rows: the crop, its training copies, any hard negative.
    box: Box | None = None  # Of the object in the crop, if known.
    mask: bytes | None = None  # Of the object: a PNG of the crop's size.
    descriptor: bytes | None = None  # The detector's encoding; empty if it does not use this crop.
    id: int = 0  # Unique within a library; 0 until the sample is taught.
    session: int | None = None  # None for a data set's image, or before format 3.
    source_digest: bytes | None = None  # For an augmented copy, the `digest` of its original.

    @property
    def file(self) -> bytes:
        """The crop as a JPEG or PNG file."""
        data = self.data
        return data if isinstance(data, bytes) else data.spool.read_bytes(data.offset, data.size)

    @property
    def digest(self) -> bytes:
        """The SHA-256 hash of `file`."""
        return hashlib.sha256(self.file).digest()

    @classmethod
    def from_crop(cls, crop: Image, from_scene: bool) -> "Sample":
        """Compress a BGR `crop`, and compute its thumbnail and sharpness."""
        # Small crops are upscaled for the encoder, which would magnify JPEG artefacts.
        extension = ".jpg" if min(crop.shape[:2]) > _SHARPNESS_SIDE else ".png"
        file = cv2.imencode(extension, crop)[1].tobytes()
        thumbnail = cv2.resize(
            crop, (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA
        )
        return cls(file, thumbnail.reshape(-1, 3), compute_sharpness(crop), from_scene)

    def crop(self) -> Image:
        """Decode the crop as a BGR image. Raises UserError if the file is damaged."""
        image = cv2.imdecode(np.frombuffer(self.file, np.uint8), cv2.IMREAD_COLOR)
        if image is None:
            raise UserError("A stored crop is not a valid image; copy the model again.")
        return image

    def create_hard_negative(self) -> Image:
        """Return the crop with its hue rotated by 120°, in a direction that its content selects."""
        return np.roll(self.crop(), 1 + int(self.thumbnail.sum()) % 2, axis=2)

    def is_duplicate_of(self, others: Sequence["Sample"]) -> bool:
        """Return whether one of `others` has nearly the same thumbnail."""
        if not others:
            return False
        thumbnail = self.thumbnail.astype(np.float32)
        differences = np.array([other.thumbnail for other in others]) - thumbnail
        min_difference = np.square(differences).mean(axis=(1, 2)).min() ** 0.5
        return bool(
            min_difference < 0.5 + _MAX_DUPLICATE_DIFFERENCE * thumbnail.var(axis=0).mean() ** 0.5
        )


def select_original_views(samples: Iterable[Sample]) -> list[Sample]:
    """Return the `samples` that are not augmented copies."""
    return [sample for sample in samples if sample.source_digest is None]


def has_coloured_foreground(samples: Sequence[Sample]) -> bool:
    """Return whether the centre of the crops is chromatic, so that a hue rotation changes it."""
    thumbnails = np.array([sample.thumbnail for sample in samples])
    chroma = np.ptp(thumbnails, axis=2).mean(axis=0).reshape(_THUMBNAIL_SIDE, _THUMBNAIL_SIDE)
    return bool(chroma[5:-5, 6:-6].mean() > max(_MIN_CHROMA, 0.75 * chroma.mean()))


def select_sharp_samples(samples: Sequence[Sample], min_fraction: float) -> list[Sample]:
    """Return the samples with at least `min_fraction` of the upper quartile of sharpness.

    The threshold is relative because sharpness also depends on the object's texture.
    """
    reference_sharpness = np.percentile([sample.sharpness for sample in samples], 75)
    return [sample for sample in samples if sample.sharpness >= min_fraction * reference_sharpness]


def select_distinct_samples(samples: Sequence[Sample], known: Sequence[Sample]) -> list[Sample]:
    """Return the `samples` that duplicate neither a `known` sample nor an earlier one."""
    kept: list[Sample] = []
    for sample in samples:
        if not sample.is_duplicate_of([*known, *kept]):
            kept.append(sample)
    return kept


def compute_sharpness(crop: Image) -> float:
    """Return the fraction of gradient energy lost to a 3-pixel blur, on the blurrier axis."""
    grey: Array = cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY).astype(np.float32)
    if min(grey.shape) > _SHARPNESS_SIDE:
        grey = cv2.resize(grey, (_SHARPNESS_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    energy_losses = []
    for order_x, order_y in ((1, 0), (0, 1)):
        gradient = cv2.Sobel(grey, -1, order_x, order_y)
        blurred = cv2.blur(gradient, (1 + 2 * order_x, 1 + 2 * order_y))
        energy_losses.append(1 - (np.square(blurred).sum() + 1) / (np.square(gradient).sum() + 1))
    return max(float(min(energy_losses)), 0.0)
