from dataclasses import replace

import cv2
import numpy as np

from avision_ros.tabletop import Segmenter, TabletopClassifier


def test_the_cells_of_fiducial_markers_are_unknown():
    image = np.full((480, 640, 3), 40, np.uint8)
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    for index in range(12):
        x, y = 60 + 140 * (index % 4), 60 + 140 * (index // 4)
        marker = cv2.aruco.generateImageMarker(dictionary, index, 72)
        image[y : y + 72, x : x + 72] = 40 + marker[..., None] // 2
    segments, model = (
        Segmenter().segments(cv2.GaussianBlur(image, (0, 0), 1)),
        TabletopClassifier.shipped(),
    )
    assert len(segments) >= 12
    assert all(
        detection.label is None and detection.nearest for detection in model.detect(segments)
    )
    unlimited = replace(model, ensemble=replace(model.ensemble, max_distance=0))
    assert any(detection.label for detection in unlimited.detect(segments))


def test_the_model_file_keeps_max_distance(tmp_path):
    model = TabletopClassifier.shipped()
    replace(model, ensemble=replace(model.ensemble, max_distance=9.5)).save(tmp_path / "a.npz")
    assert TabletopClassifier.load(tmp_path / "a.npz").ensemble.max_distance == 9.5
