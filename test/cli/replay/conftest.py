"""Synthetic bags with the simulator's topics: a red disc seen by a panning camera."""

from typing import override

import cv2
import numpy as np
import pytest

from avision_ros import parallel
from avision_ros.cli import options
from avision_ros.cli.main import main
from avision_ros.io.bags.writer import BagWriter, create_message, create_offered_qos
from avision_ros.pipelines.protocol import FrameProcessor, Pipeline
from avision_ros.records import SECOND, Detection, Result
from avision_ros.resources import find_resource

EPOCH = 1_700_000_000_123_456_789


def create_camera_info(header, width, height, focal):
    k = np.array([focal, 0, (width - 1) / 2, 0, focal, (height - 1) / 2, 0, 0, 1])
    region = create_message("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    fields = height, width, "plumb_bob", np.zeros(5), k, np.zeros(9), np.zeros(12), 0, 0, region
    return create_message("sensor_msgs/CameraInfo", header, *fields)


def write_disc_bag(path, frames=6, *, laps=1, scales=(1,), camera=(160, 120, 200.0), truth=True):
    """Ten frames a second. The disc is at (40 + 4i, 50) in frame i, before scaling."""
    urdf = find_resource("urdf", "pan_tilt", ".urdf").read_text(encoding="utf-8")
    with BagWriter(path) as bag:
        description = create_message("std_msgs/String", urdf)
        bag.write_message(
            "/robot/robot_description", EPOCH, description, [create_offered_qos(latched=True)]
        )
        for count in range(frames * laps):
            index, time = count % frames, EPOCH + count * SECOND // 10
            stamp, x = EPOCH + index * SECOND // 10, 40 + 4 * (index % 20)
            time_message = create_message("builtin_interfaces/Time", *divmod(stamp, SECOND))
            header = create_message("std_msgs/Header", time_message, "eye")
            image = cv2.circle(np.full((120, 160, 3), 90, np.uint8), (x, 50), 10, (0, 0, 255), -1)
            scale = scales[index * len(scales) // frames]
            png = cv2.imencode(".png", cv2.resize(image, None, fx=scale, fy=scale))[1].ravel()
            angles, none = np.array([0.02 * (index % 20), 0.0]), np.empty(0)
            state = create_message(
                "sensor_msgs/JointState", header, ["pan", "tilt"], angles, none, none
            )
            bag.write_message("/robot/joint_states", time, state)
            bag.write_message("/robot/camera_info", time, create_camera_info(header, *camera))
            source_image = create_message("sensor_msgs/CompressedImage", header, "png", png)
            bag.write_message("/robot/image/compressed", time, source_image)
            if truth:
                box = tuple(round(scale * side) for side in (x - 10, 40, 21, 21))
                record = Result("head_sim", stamp, detections=[Detection("disc", 1.0, box)])
                text = create_message("std_msgs/String", record.to_json())
                bag.write_message("/robot/ground_truth/boxes", time, text)
    return path


@pytest.fixture
def write_bag():
    return write_disc_bag


@pytest.fixture
def avision():
    return lambda *arguments: main([str(argument) for argument in arguments])


class RedDetector(FrameProcessor):
    """Labels the bounding box of the red pixels as a disc."""

    def __init__(self):
        self.sources = []

    @override
    def start(self, source):
        self.sources.append(source)

    @override
    def __call__(self, frame):
        box = cv2.boundingRect(cv2.inRange(frame.image, (0, 0, 200), (60, 60, 255)))
        return Result(frame.source, frame.stamp, None, [Detection("disc", 0.5, box)] * any(box))


class RedDetectorPipeline(Pipeline):
    name, settings_classes = "tabletop", ()

    def __init__(self):
        self.processor = RedDetector()

    @override
    def create_processor(self, config, model):
        return self.processor


@pytest.fixture
def red_detector(monkeypatch):
    """Replace every pipeline with a `RedDetector`. Worker processes cannot import it."""
    pipeline = RedDetectorPipeline()
    monkeypatch.setattr(options, "load_pipeline", lambda _: pipeline)
    monkeypatch.setattr(parallel, "_MAX_DEFAULT_WORKER_COUNT", 1)
    return pipeline.processor
