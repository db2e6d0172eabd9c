"""Synthetic table images and clustered samples with known ground truth."""

import cv2
import numpy as np
import pytest


@pytest.fixture
def draw_table():
    """Draw ellipses (x, y, semi-major axis, semi-minor axis, degrees, colour) with shadows."""

    def draw_ellipses(*ellipses, colour=(150, 120, 90), size=(320, 240)):
        shadow = np.ones(size[::-1], np.float32)
        for x, y, semi_major, semi_minor, degrees, _ in ellipses:
            cv2.ellipse(shadow, (x + 9, y + 7), (semi_major, semi_minor), degrees, 0, 360, 0.62, -1)
        illumination = cv2.GaussianBlur(shadow, (0, 0), 2.5) * np.linspace(0.85, 1.05, size[0])
        image = (illumination[..., None] * colour).clip(0, 255).astype(np.uint8)
        mask = np.zeros(size[::-1], np.uint8)
        for x, y, semi_major, semi_minor, degrees, object_colour in ellipses:
            for canvas, value in ((image, object_colour), (mask, 1)):
                cv2.ellipse(canvas, (x, y), (semi_major, semi_minor), degrees, 0, 360, value, -1)
        noise = np.random.default_rng(0).normal(0, 2, image.shape)
        return (image + noise).clip(0, 255).astype(np.uint8), mask > 0

    return draw_ellipses


@pytest.fixture
def sample_clusters():
    """Sample `count` points from each of four separated classes, with unequal feature scales."""
    centres = np.random.default_rng(1).normal(0, 4, (4, 7))

    def sample_points(count, seed=0):
        classes = np.repeat(np.arange(4), count)
        noise = np.random.default_rng(seed).normal(0, 1, (len(classes), 7))
        return (centres[classes] + noise) * np.logspace(-2, 2, 7), classes

    return sample_points
