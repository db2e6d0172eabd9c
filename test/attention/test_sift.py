import cv2
import numpy as np
import pytest

from avision_ros.attention.sift import Sift


@pytest.mark.parametrize("scale", [1, 4])
def test_each_blob_is_fixated_once_in_order_of_contrast(scale):
    image = np.full((240 * scale, 320 * scale, 3), 40, np.uint8)
    blobs = scale * np.array([(250, 60, 6), (70, 170, 6), (160, 100, 6)])
    for (x, y, radius), level in zip(blobs.tolist(), (255, 170, 110), strict=True):
        cv2.circle(image, (x, y), radius, (level,) * 3, -1)
    fixations = Sift().fixations(cv2.GaussianBlur(image, (0, 0), 2 * scale), count=10)
    np.testing.assert_allclose([(f.x, f.y, f.radius) for f in fixations], blobs, atol=2 * scale)
    saliency = Sift().saliency(image)
    assert (saliency.shape, saliency.dtype) == (image.shape[:2], np.float32)
    assert saliency[60 * scale, 250 * scale] > 0.9 > 0.01 > saliency[200 * scale, 250 * scale]


@pytest.mark.parametrize("shape", [(100, 100, 3), (1, 1), (2, 900, 3)])
def test_a_blank_image_has_no_fixations(shape):
    assert Sift().fixations(np.zeros(shape, np.uint8)) == []
    assert not Sift().saliency(np.zeros(shape, np.uint8)).any()
