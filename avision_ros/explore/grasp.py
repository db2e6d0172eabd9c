"""Finds the surface that supports an object, for its grasp. The fixed frame's z axis is up."""

import numpy as np

from avision_ros.explore.view import View
from avision_ros.head.cloud_grasp import PLANE_TOLERANCE
from avision_ros.records import Box

_RING_MARGIN, _RING_STEP_COUNT = 0.25, 16  # Of the box's size; samples along each side.
_MIN_SUPPORT_FRACTION = 0.25  # Of the samples around the box.


def measure_support_height(view: View, box: Box) -> float | None:
    """Measure the height of the level surface around an object.

    Parameters
    ----------
    view : View
    box : (x, y, width, height)
        The object, in pixels of `view`.

    Returns
    -------
    float or None
        The surface's z in metres in the fixed frame. None if the depth image shows no such surface.
    """
    x, y, width, height = box
    steps = np.linspace(-_RING_MARGIN, 1 + _RING_MARGIN, _RING_STEP_COUNT)
    grid = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    pixels = (x, y) + grid[(np.abs(grid - 0.5) > 0.5).any(axis=1)] * (width, height)
    directions = view.compute_rays(pixels)
    distances = view.sample_depth(pixels) / (directions @ view.rotation[:, 2])
    heights = view.origin[2] + distances * directions[:, 2]
    is_near = np.abs(heights[:, None] - heights) < PLANE_TOLERANCE
    inliers = heights[is_near[is_near.sum(axis=1).argmax()]]
    is_supported = len(inliers) >= _MIN_SUPPORT_FRACTION * len(pixels)
    return float(np.median(inliers)) if is_supported else None
