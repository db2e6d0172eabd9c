"""The keypoint baseline: SIFT, a ratio test and a RANSAC homography for each taught view.

This is the method of the find_object_2d package, with its default ratio and inlier count.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from avision_ros.recognition.crops import clip_box
from avision_ros.records import Array, Detection, Image, compute_iou

_MAX_DISTANCE_RATIO = 0.8
_MIN_INLIER_COUNT = 6
_REPROJECTION_THRESHOLD = 3.0  # pixels
_VIEW_MARGIN = 0.1  # The object's inset in a taught view, as a fraction of its size.
_NMS_IOU = 0.25


@dataclass(frozen=True)
class _View:
    label: str
    points: Array
    descriptors: Array
    corners: Array


class SiftBaseline:
    """Finds at most one instance of each taught view."""

    def __init__(self) -> None:
        self._views: list[_View] = []

    def teach(self, label: str, images: Iterable[Image]) -> None:
        for image in images:
            low, high = _VIEW_MARGIN, 1 - _VIEW_MARGIN
            corners = np.array([(low, low), (high, low), (high, high), (low, high)])
            self._views.append(
                _View(label, *_extract_keypoints(image), corners * image.shape[1::-1])
            )

    def detect(self, image: Image) -> list[Detection]:
        """Return the taught views that match `image`, scored by their inlier count."""
        points, descriptors = _extract_keypoints(image)
        if len(points) < _MIN_INLIER_COUNT:
            return []
        matcher = cv2.FlannBasedMatcher()
        matcher.add([descriptors])
        detections = [_locate_view(view, matcher, points, image) for view in self._views]
        kept: list[Detection] = []
        for detection in sorted(filter(None, detections), key=lambda detection: -detection.score):
            same_label = (other for other in kept if other.label == detection.label)
            if all(compute_iou(other.box, detection.box) < _NMS_IOU for other in same_label):
                kept.append(detection)
        return kept


def _extract_keypoints(image: Image) -> tuple[Array, Array]:
    keypoints, descriptors = cv2.SIFT.create().detectAndCompute(image, None)
    return np.array([keypoint.pt for keypoint in keypoints], np.float32), np.asarray(descriptors)


def _locate_view(
    view: _View, matcher: cv2.DescriptorMatcher, points: Array, image: Image
) -> Detection | None:
    if len(view.points) < _MIN_INLIER_COUNT:
        return None
    pairs = [
        (best.queryIdx, best.trainIdx)
        for best, second in matcher.knnMatch(view.descriptors, 2)
        if best.distance < _MAX_DISTANCE_RATIO * second.distance
    ]
    if len(pairs) < _MIN_INLIER_COUNT:
        return None
    sources, targets = np.transpose(pairs)
    homography, inliers = cv2.findHomography(
        view.points[sources], points[targets], cv2.RANSAC, _REPROJECTION_THRESHOLD
    )
    if homography is None or inliers.sum() < _MIN_INLIER_COUNT:
        return None
    corners = cv2.perspectiveTransform(view.corners[None], homography)[0].astype(np.float32)
    is_in_view = ((corners.mean(axis=0) >= 0) & (corners.mean(axis=0) < image.shape[1::-1])).all()
    if not (is_in_view and cv2.isContourConvex(corners)):
        return None
    x, y, width, height = cv2.boundingRect(corners)
    score = float(inliers.sum() / (inliers.sum() + _MIN_INLIER_COUNT))
    return Detection(view.label, score, clip_box(image, (x, y, width, height)))
