"""`avision bench explore`: the whole loop, beside the same model with no scene memory."""

import time
from collections.abc import Callable

import cv2
import numpy as np

from avision_ros.attention import NlookSettings
from avision_ros.attention.regions import grow_regions
from avision_ros.attention.stage import Attention, AttentionSettings
from avision_ros.detection import Detector
from avision_ros.experiments.detection.bench import bench_detector
from avision_ros.io.configuration import Configuration
from avision_ros.pipelines import explore
from avision_ros.recognition import Recogniser
from avision_ros.recognition.crops import extract_crop
from avision_ros.records import SECOND, Box, Frame, Image
from avision_ros.visualization.report import Report, Row

_CASES = (((640, 480), 5), ((640, 480), 20), ((1920, 1080), 5))  # sizes, and objects in view
_RATE = 30
_WARM_UP_SECONDS, _TIMED_SECONDS = 3, 6  # Of video.
_BASELINE_FRAME_COUNT = 3


def bench(report: Report, config: Configuration) -> None:
    config = explore.apply_node_defaults(config)
    model = create_taught_model(config)
    report.add_table(
        "explore",
        [_measure_case(config, model, size, object_count) for size, object_count in _CASES],
        f"Milliseconds for one second of slowly panning {_RATE} Hz video. With no memory, the same"
        f" model must name every object of every frame; {_BASELINE_FRAME_COUNT} frames of that are"
        " timed.",
    )
    if isinstance(model, Detector):
        bench_detector(report, model.settings)


def generate_scene(width: int, height: int, object_count: int = 5) -> tuple[Image, list[Box]]:
    """Return an image of coloured ellipses on noise, five to a row, and their boxes."""
    rng, side = np.random.default_rng(0), height // 8
    image = rng.integers(110, 126, (height, width, 3), np.uint8)
    boxes = []
    for index in range(object_count):
        x, y = width * (1 + index % 5) // 6, height * (1 + (index % 5 + index // 5) % 4) // 5
        colour = rng.permutation([20, 230, int(rng.integers(256))]).tolist()
        cv2.ellipse(image, (x, y), (side // 2, side // 3), 0, 0, 360, colour, -1, cv2.LINE_AA)
        boxes.append((x - side // 2, y - side // 3, side, 2 * side // 3))
    return image, boxes


def pan_image(image: Image, frame_index: int) -> Image:
    """Shift `image` by a slow oscillation, so that consecutive frames differ."""
    return np.roll(image, round(12 * np.sin(frame_index * np.pi / 150)), axis=1)


def create_taught_model(config: Configuration) -> Detector | Recogniser:
    """Create the model that `config` selects, and teach it the objects of `generate_scene`."""
    model = explore.create_model(config)
    image, boxes = generate_scene(640, 480)
    for index, box in enumerate(boxes):
        if isinstance(model, Detector):
            model.teach(f"oval {index}", image, box)
        else:
            model.teach(f"oval {index}", extract_crop(image, box))
    return model


def _measure_case(
    config: Configuration, model: Detector | Recogniser, size: tuple[int, int], object_count: int
) -> Row:
    image, explorer = generate_scene(*size, object_count)[0], explore.OfflineExplorer(config, model)
    attention = Attention(config[NlookSettings], config[AttentionSettings])

    def classify_all_objects(frame: Frame) -> None:
        fixations = attention.step(frame)
        if isinstance(model, Detector):
            model.detect(frame.image)
        else:
            boxes = list({r.box for r in grow_regions(frame.image, fixations) if r.grown})
            model.classify_vectors(model.extractor.encode_boxes(frame.image, boxes))

    def time_frames(process: Callable[[Frame], object], start: int, frame_count: int) -> float:
        """Return the milliseconds that `process` takes for a second of video."""
        seconds = 0.0
        for index in range(start, start + frame_count):
            frame = Frame(pan_image(image, index), SECOND + index * SECOND // _RATE, "", index > 0)
            start_time = time.perf_counter()
            process(frame)
            seconds += time.perf_counter() - start_time
        return 1000 * seconds * _RATE / frame_count

    time_frames(explorer.step, 0, _WARM_UP_SECONDS * _RATE)
    explore_time = time_frames(explorer.step, _WARM_UP_SECONDS * _RATE, _TIMED_SECONDS * _RATE)
    baseline_time = time_frames(classify_all_objects, 0, _BASELINE_FRAME_COUNT)
    return {
        "Frame": "{}×{}".format(*size),
        "Objects": object_count,
        "Remembered": len(explorer.pipeline.objects),
        "Explore, ms": explore_time,
        "No memory, ms": baseline_time,
        "Ratio": baseline_time / explore_time,
    }
