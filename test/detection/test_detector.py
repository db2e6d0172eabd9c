import subprocess
import sys
import tracemalloc

import cv2
import numpy as np
import PIL.Image
import PIL.ImageSequence
import pytest

from avision_ros import Detector, UserError
from avision_ros.detection.background import create_background_sample
from avision_ros.experiments.detection.scenes import (
    draw_object,
    generate_clutter,
    generate_scene,
    generate_views,
)
from avision_ros.records import compute_iou


def select_labelled(detections):
    return sorted((d for d in detections if d.label), key=lambda detection: detection.box)


def assert_detected(detections, labels, boxes, min_iou=0.8):
    labelled = select_labelled(detections)
    assert [detection.label for detection in labelled] == labels
    for detection, box in zip(labelled, boxes, strict=True):
        assert compute_iou(detection.box, box) > min_iou


def test_finds_every_instance_and_leaves_an_untaught_object_unknown(detector):
    centres = {(90, 120): 1, (260, 330): 1, (430, 130): 0, (520, 350): 5}
    image, boxes = generate_scene(640, 480, centres, 100)
    detections = detector.detect(image)
    assert_detected(detections, ["object 1", "object 1", "object 0"], boxes[:3])
    assert [d.score for d in detections] == sorted((d.score for d in detections), reverse=True)
    for detection in detections:
        assert (detection.mask.shape, detection.mask.dtype) == ((480, 640), bool)
        assert cv2.boundingRect(detection.mask.view(np.uint8)) == detection.box


def test_instances_of_one_object_do_not_lower_each_others_scores(detector):
    centres = {(70 + 125 * index, 110 + 240 * (index % 2)): 1 for index in range(5)}
    labelled = select_labelled(detector.detect(generate_scene(640, 480, centres, 90)[0]))
    assert [detection.label for detection in labelled] == ["object 1"] * 5
    assert min(detection.score for detection in labelled) > 0.8


def test_separates_instances_that_touch(detector):
    image, boxes = generate_scene(640, 480, {(250, 240): 1, (337, 240): 1}, 100)
    assert_detected(detector.detect(image), ["object 1"] * 2, boxes)


def test_finds_a_small_object_in_a_large_frame(detector):
    image, boxes = generate_scene(1920, 1080, {(1400, 300): 1}, 64)
    assert_detected(detector.detect(image), ["object 1"], boxes)


def test_an_untaught_object_of_the_same_colour_is_unknown(detector):
    image = generate_clutter(320, 240)
    colour = np.median(generate_views(0, 1)[0][60:100, 60:100], axis=(0, 1))
    cv2.ellipse(image, (160, 120), (45, 35), 0, 0, 360, colour.tolist(), -1)
    assert not select_labelled(detector.detect(image))
    assert detector.verify(image, (115, 85, 90, 70)).label is None


@pytest.mark.parametrize("has_box", [True, False])
def test_one_view_teaches_the_object_and_not_its_background(has_box):
    empty = generate_clutter(320, 240)
    teaching_image, moved = empty.copy(), empty.copy()
    box = draw_object(teaching_image, 2, (160, 120), 90)
    detector = Detector()
    assert detector.teach("cow", teaching_image, box if has_box else None).kept == 1
    moved_box = draw_object(moved, 2, (70, 170), 70, angle=60)
    assert_detected(detector.detect(moved), ["cow"], [moved_box])
    assert not select_labelled(detector.detect(empty))


def test_a_taught_background_suppresses_its_lookalike(detector, tmp_path):
    image, (box,) = generate_scene(224, 224, {(112, 112): 0}, 90)
    before = detector.verify(image, box)
    assert before.label == "object 0"
    detector.teach_background(image)
    detector.save(tmp_path / "copy.db")
    reloaded = Detector.load(tmp_path / "copy.db")
    assert reloaded.verify(image, box).label is None
    assert not select_labelled(reloaded.detect(image))
    other, (other_box,) = generate_scene(224, 224, {(112, 112): 1}, 90)
    assert reloaded.verify(other, other_box).label == "object 1"
    reloaded.forget_background()
    assert reloaded.verify(image, box) == before


def test_arrays_paths_and_pil_images_give_the_same_result(detector, tmp_path):
    image, (box,) = generate_scene(200, 200, {(100, 100): 1}, 90)
    cv2.imwrite(path := tmp_path / "scene.png", image)
    expected = detector.verify(image, box)
    assert expected.label == "object 1"
    bgra = cv2.cvtColor(image, cv2.COLOR_BGR2BGRA)
    for source in (path, str(path), PIL.Image.fromarray(image[..., ::-1]), bgra):
        assert detector.verify(source, np.array(box, float)) == expected


def test_score_below_threshold_sets_nearest_instead_of_label(detector):
    image, (box,) = generate_scene(200, 200, {(100, 100): 1}, 90)
    detector.settings = detector.settings.changed(threshold=1.0)
    detection = detector.verify(image, box)
    assert (detection.label, detection.nearest) == (None, "object 1")


def test_with_nothing_taught_a_salient_object_is_unknown(red_disc):
    (detection,) = Detector().detect(red_disc)
    assert (detection.label, detection.nearest, detection.score) == (None, None, 0)
    assert compute_iou(detection.box, (202, 62, 37, 37)) > 0.8


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 900, 3), (60, 50)])
def test_degenerate_image_yields_no_label(detector, shape):
    assert not select_labelled(detector.detect(np.zeros(shape, np.uint8)))


@pytest.mark.parametrize(
    ("label", "images", "boxes", "message"),
    [
        (" ", [np.zeros((9, 9, 3), np.uint8)], None, "label must be text"),
        ("a", [], None, "no images"),
        ("a", "missing.png", None, "Cannot read missing.png"),
        ("a", [None], None, "array, a path or a PIL image"),
        ("a", np.zeros((1, 40_000), np.uint8), None, "32,000 a side"),
        ("a", PIL.Image.new("L", (0, 9)), None, "is empty"),
        ("a", np.zeros((9, 9, 3)), None, "must be uint8"),
        ("a", np.zeros((9, 9, 3), np.uint8), (20, 20, 5, 5), "misses the 9×9 image"),
        ("a", np.zeros((9, 9, 3), np.uint8), [(0, 0, 5)], "four numbers"),
        ("a", np.zeros((9, 9, 3), np.uint8), (0, 0, 5, np.nan), "four numbers"),
        ("a", np.zeros((2, 9, 9, 3), np.uint8), [(0, 0, 5, 5)], "1 boxes for 2 images"),
    ],
)
def test_invalid_teach_arguments_raise_and_change_nothing(detector, label, images, boxes, message):
    with pytest.raises(UserError, match=message):
        detector.teach(label, images, boxes)
    assert detector.labels == ["object 0", "object 1"]


def test_the_package_exports_its_classes_lazily():
    program = (
        "import sys, avision_ros; assert 'numpy' not in sys.modules;"
        "[getattr(avision_ros, name) for name in avision_ros.__all__];"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_pipelines_are_importable_without_the_networks_extra():
    program = (
        "import sys; from avision_ros.errors import EXTRAS;"
        "sys.modules.update(dict.fromkeys(EXTRAS['networks']));"
        "import avision_ros.pipelines.explore, avision_ros.pipelines.recognition"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_memory_for_teaching_does_not_grow_with_the_image_count(
    detector, tmp_path, monkeypatch
):
    monkeypatch.setattr("avision_ros.detection.parallel.get_thread_limit", lambda: 1)
    image = cv2.resize(generate_views(2, 1)[0], (1000, 1000))
    cv2.imwrite(path := tmp_path / "view.jpg", image)
    detector.create_samples(path)  # Loads the networks.
    peaks = []
    for count in (2, 4):
        tracemalloc.start()
        detector.create_samples([path] * count)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_a_background_with_one_small_new_object_is_not_a_duplicate(detector, monkeypatch):
    monkeypatch.setattr("avision_ros.detection.detector.encode_background", lambda *args: args[-1])
    empty = generate_clutter(640, 480)
    changed = generate_scene(640, 480, {(300, 200): 0}, 24)[0]
    detector.teach_background([empty, empty])
    detector.teach_background([empty, changed])
    assert len(detector.backgrounds) == 2


def test_a_large_background_is_downscaled():
    sample = create_background_sample(np.zeros((3000, 4000, 3), np.uint8))
    assert sample.crop().shape == (1440, 1920, 3)


def test_each_frame_of_a_pil_sequence_is_a_view(detector, tmp_path):
    first, second = (PIL.Image.new("L", (9, 9), level) for level in (10, 200))
    first.save(path := tmp_path / "views.tif", save_all=True, append_images=[second])
    with PIL.Image.open(path) as file:
        samples = detector.create_samples(PIL.ImageSequence.Iterator(file), [(0, 0, 9, 9)] * 2)
    assert [sample.crop().mean() for sample in samples] == [10, 200]
