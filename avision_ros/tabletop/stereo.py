"""Depth from two cameras of any relative pose, such as verging eyes."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.head.camera import rays
from avision_ros.io.calibration import Calibration
from avision_ros.records import Array, Image

MIN_RANGE = 0.2  # metres
_MAX_SIDE = 640  # pixels of a rectified image
_MIN_BASELINE = 0.005  # metres, across the line of sight
_BLOCK_SIZE = 5
_MAX_SPECKLE_AREA = 100  # pixels; a smaller region of continuous disparity is a mismatch
_MIN_GRADIENT = 1.2  # grey levels per pixel along the epipolar line, averaged over a block


@dataclass(frozen=True, eq=False)
class CameraImage:
    """A BGR image, its calibration and the 4x4 pose of its optical frame."""

    image: Image
    calibration: Calibration
    pose: Array


@lru_cache(maxsize=4)
def get_pixel_rays(calibration: Calibration) -> Array:
    """Return each pixel's point at a depth of 1, shape (H, W, 3). The array is shared."""
    pixels = np.dstack(np.meshgrid(np.arange(calibration.width), np.arange(calibration.height)))
    directions = rays(calibration, pixels).reshape(calibration.height, calibration.width, 3)
    return (directions / np.maximum(directions[..., 2:], 1e-3)).astype(np.float32)


def compute_stereo_depth(first: CameraImage, second: CameraImage) -> Array:
    """Rectify two simultaneous images and match them by semi-global matching.

    Parameters
    ----------
    first, second : CameraImage
        With poses in one frame. Either may be the left one.

    Returns
    -------
    ndarray of float32, shape (H, W)
        The depth in metres of each pixel of `first`. NaN where there is no match or no texture.

    Raises
    ------
    UserError
        If the cameras have no baseline across the line of sight.
    """
    baseline = second.pose[:3, 3] - first.pose[:3, 3]
    down = np.cross(first.pose[:3, 2], baseline)
    if np.linalg.norm(down) < _MIN_BASELINE:
        raise UserError(f"The stereo baseline is under {_MIN_BASELINE} m; check the URDF.")
    # With x towards the second camera, the first is always the left one.
    axes = np.array([baseline, down, np.cross(baseline, down)])
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    calibration, rotation = first.calibration, axes @ first.pose[:3, :3]
    scale = min(1, _MAX_SIDE / max(calibration.width, calibration.height))
    focal_length = scale * calibration.matrix[0, 0]
    disparity_at_one_metre = focal_length * float(np.linalg.norm(baseline))
    width, height = round(scale * calibration.width), round(scale * calibration.height)
    disparity_count = 16 * math.ceil(min(disparity_at_one_metre / MIN_RANGE, width) / 16)
    # The matcher leaves out the first `disparity_count` columns, so the images are widened.
    centre = np.array([disparity_count + width / 2, height / 2])
    cx, cy = centre - focal_length * rotation[:2, 2] / rotation[2, 2]
    matrix = np.array([[focal_length, 0, cx], [0, focal_length, cy], [0, 0, 1]])
    size = (width + disparity_count, height)
    left, right = (_rectify_image(camera, axes, matrix, size) for camera in (first, second))
    disparity = _match_images(left, right, disparity_count)

    projected: Array = cv2.transform(get_pixel_rays(calibration), matrix @ rotation)
    x, y, z = np.moveaxis(projected, 2, 0)
    sampled = cv2.remap(disparity, x / z, y / z, cv2.INTER_NEAREST, borderValue=(np.nan,))
    return np.float32(disparity_at_one_metre) / (sampled * z)


def _rectify_image(camera: CameraImage, axes: Array, matrix: Array, size: tuple[int, int]) -> Image:
    lens, rotation = camera.calibration, axes @ camera.pose[:3, :3]
    is_fisheye = lens.model == "equidistant"
    distortion = lens.distortion[:4] if is_fisheye else lens.distortion
    arguments = (lens.matrix, distortion, rotation, matrix, size, cv2.CV_32FC1)
    if is_fisheye:
        x, y = cv2.fisheye.initUndistortRectifyMap(*arguments)
    else:
        x, y = cv2.initUndistortRectifyMap(*arguments)
    return cv2.remap(camera.image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _match_images(left: Image, right: Image, disparity_count: int) -> Array:
    matcher = cv2.StereoSGBM.create(
        numDisparities=disparity_count,
        blockSize=_BLOCK_SIZE,
        P1=24 * _BLOCK_SIZE**2,
        P2=96 * _BLOCK_SIZE**2,
        disp12MaxDiff=1,
        preFilterCap=63,
        uniquenessRatio=10,
        speckleWindowSize=_MAX_SPECKLE_AREA,
        speckleRange=1,
        mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
    )
    disparity = matcher.compute(left, right) / np.float32(16)
    gradient = cv2.Sobel(cv2.GaussianBlur(left, (0, 0), 1), cv2.CV_32F, 1, 0, scale=1 / 8)
    texture = np.maximum.reduce(cv2.split(cv2.blur(np.abs(gradient), (_BLOCK_SIZE, _BLOCK_SIZE))))
    disparity[(disparity <= 0) | (texture < _MIN_GRADIENT)] = np.nan
    return disparity
