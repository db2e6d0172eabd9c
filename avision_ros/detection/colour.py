"""Colour histograms. They complement DINOv2, which colour jitter makes insensitive to colour."""

from collections.abc import Iterable
from functools import cache

import cv2
import numpy as np

from avision_ros.detection.regions import Region
from avision_ros.records import Array, Image

_CHROMA_BINS, _VALUE_BINS = 16, 6
_CHROMA_SIGMA, _VALUE_SIGMA = 0.7, 0.8  # in bins
_BLACK_LEVEL = 8  # Suppresses the chroma noise of dark pixels.
_MAX_PIXEL_COUNT = 4096

HISTOGRAM_SIZE = _CHROMA_BINS**2 * _VALUE_BINS


def quantize_colours(pixels: Image) -> Array:
    """Return each BGR pixel's bin, from two log-ratio chromaticities and the brightness."""
    planes = np.ascontiguousarray(np.moveaxis(pixels, -1, 0))
    blue, green, red = np.log(planes + np.float32(_BLACK_LEVEL))
    chroma = np.array([red - green, blue - (green + red) / 2])
    chroma = np.copysign(np.sqrt(np.abs(chroma) + 0.05) - 0.05**0.5, chroma)  # Finer near grey.
    first, second = ((chroma + 1) * _CHROMA_BINS / 2).clip(0, _CHROMA_BINS - 1).astype(np.int16)
    value = (np.sqrt(planes.max(axis=0) / np.float32(256)) * _VALUE_BINS).astype(np.int16)
    return (first * _CHROMA_BINS + second) * _VALUE_BINS + value


def compute_histogram(pixels: Image) -> Array:
    """Return the smoothed float32 histogram, summing to 1, of BGR `pixels` (..., 3)."""
    pixels = pixels.reshape(-1, 3)
    bins = quantize_colours(pixels[:: 1 + len(pixels) // _MAX_PIXEL_COUNT])
    counts: Array = np.bincount(bins, minlength=HISTOGRAM_SIZE).astype(np.float32)
    chroma = _create_smoothing_matrix(_CHROMA_BINS, _CHROMA_SIGMA)
    counts = (chroma @ counts.reshape(_CHROMA_BINS, -1)).reshape(_CHROMA_BINS, _CHROMA_BINS, -1)
    counts = chroma @ counts @ _create_smoothing_matrix(_VALUE_BINS, _VALUE_SIGMA).T
    return counts.ravel() / counts.sum()


def compute_region_histograms(image: Image, regions: Iterable[Region]) -> Array:
    """Return the histograms (regions, HISTOGRAM_SIZE) of `regions` in a BGR `image`."""
    histograms = []
    for region in regions:
        step = 1 + int((region.mask.size / _MAX_PIXEL_COUNT) ** 0.5)
        crop = region.crop_image(image)
        is_inside = region.mask[::step, ::step].ravel()
        pixels = crop[::step, ::step].reshape(-1, 3).compress(is_inside, axis=0)
        histograms.append(compute_histogram(pixels if len(pixels) else crop[region.mask]))
    return np.array(histograms, np.float32).reshape(-1, HISTOGRAM_SIZE)


def marginalize_brightness(histograms: Array) -> Array:
    """Sum `histograms` (count, HISTOGRAM_SIZE) over brightness, for illumination invariance."""
    return histograms.reshape(-1, _CHROMA_BINS**2, _VALUE_BINS).sum(axis=2)


@cache
def _create_smoothing_matrix(size: int, sigma: float) -> Array:
    identity = np.eye(size, dtype=np.float32)
    return cv2.GaussianBlur(identity, (1, 7), sigma, borderType=cv2.BORDER_REPLICATE)
