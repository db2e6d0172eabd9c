"""Measures a live pipeline's latency and throughput, with one process per node."""

import json
import time
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
import psutil
from sensor_msgs.msg import Image as ImageMessage
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import String

from avision_ros.experiments.attention.stimuli import generate_circle_image
from avision_ros.io.calibration import Calibration
from avision_ros.io.configuration import Configuration
from avision_ros.nodes.base import StageNode
from avision_ros.pipelines import load_pipeline
from avision_ros.records import Image
from avision_ros.ros.launch_graph.graph import LaunchArguments, build_launch_graph
from avision_ros.ros.launch_graph.runner import run_graph
from avision_ros.ros.messages.conversion import create_header, get_stamp
from avision_ros.ros.middleware import isolate_ros_domain
from avision_ros.ros.node_settings import NodeSettings
from avision_ros.ros.qos import QUEUED_QOS
from avision_ros.ros.topics.images import ImageOutput
from avision_ros.tools.bench.explore import report_pipeline
from avision_ros.tools.bench.gaze import report_agreement
from avision_ros.visualization.report import Report

RATE = 30.0
_WARM_UP_TIME, _MEASUREMENT_TIME = 2.0, 10.0


@dataclass(frozen=True)
class Trial:
    size: tuple[int, int]
    topic: str  # The output at which latency is measured.
    message_type: type
    values: dict[str, Any] = field(default_factory=dict)


TRIALS = {
    "attention": [
        Trial((640, 480), "fixations", PointCloud2),
        Trial((1280, 720), "fixations", PointCloud2),
    ],
    "recognition": [Trial((640, 480), "results", String)],
    "retina": [
        Trial((1280, 960), "retina/cortical", ImageMessage, {"tessellation": "50k"}),
        Trial((640, 480), "results", String),
    ],
    "gaze": [Trial((640, 480), "results", String)],
    "tabletop": [Trial((640, 480), "results", String)],
}


class LatencyProbeSettings(NodeSettings):
    section = "feeder"


class LatencyProbeNode(StageNode):
    """Publishes frames, and records the latency of the output for each."""

    OWN_SETTINGS = LatencyProbeSettings

    def __init__(self, trial: Trial) -> None:
        super().__init__()
        self.sent_stamps: list[int] = []
        self.latencies: dict[int, float] = {}  # in milliseconds, by stamp
        self._frames = _generate_frames(*trial.size)
        self._calibration = Calibration.from_field_of_view(*trial.size, 1.1)
        self._output = ImageOutput(self)
        self.create_subscription(trial.message_type, trial.topic, self._on_output, QUEUED_QOS)
        self.create_steady_timer(1 / RATE, self._publish_frame)

    def _publish_frame(self) -> None:
        image = self._frames[len(self.sent_stamps) % len(self._frames)]
        self.sent_stamps.append(self.get_time_ns())
        self._output.publish(
            create_header(self.sent_stamps[-1], "camera"), image, self._calibration
        )

    def _on_output(self, message: Any) -> None:
        is_result = isinstance(message, String)
        stamp = json.loads(message.data)["stamp"] if is_result else get_stamp(message.header)
        self.latencies[stamp] = (self.get_time_ns() - stamp) / 1e6


def bench(report: Report, pipeline: str, config: Configuration) -> None:
    isolate_ros_domain()
    caption = (
        f"Live {pipeline} nodes, a process each, fed at {RATE:g} Hz for {_MEASUREMENT_TIME:g} s."
    )
    if rows := [_measure_trial(pipeline, trial, config) for trial in TRIALS.get(pipeline, [])]:
        report.add_table(f"{pipeline}-nodes", rows, caption)
    if pipeline == "gaze":
        report_agreement(report)
    if pipeline == "explore":
        report_pipeline(report, config)


def _measure_trial(pipeline: str, trial: Trial, config: Configuration) -> dict[str, Any]:
    arguments = LaunchArguments.from_values(
        {"source": "topic", "tf": False, "preset": config.preset}
    )
    settings_classes = load_pipeline(pipeline).settings_classes
    overrides = {
        f"{node}.{key}": value
        for node in {cls.section for cls in settings_classes}
        for key, value in config.values.get(node, {}).items()
    }
    graph = build_launch_graph(pipeline, arguments, trial.values | overrides)
    start_time = time.monotonic()
    with run_graph(graph, process_nodes=graph.nodes) as nodes:
        nodes.add_node(probe := LatencyProbeNode(trial))
        nodes.wait_until(lambda: probe.latencies, 300, f"the first message on {trial.topic}")
        start_up = time.monotonic() - start_time
        nodes.wait(_WARM_UP_TIME)
        first = len(probe.sent_stamps)
        nodes.wait(_MEASUREMENT_TIME)
        sent = probe.sent_stamps[first:]
        nodes.wait(1.0)  # Drain the frames in flight.
        latencies = [probe.latencies[stamp] for stamp in sent if stamp in probe.latencies]
        sizes = [child.memory_info().rss / 1e6 for child in psutil.Process().children()]
        return {
            "frames": "{}×{}".format(*trial.size),
            "to topic": trial.topic,
            "processed %": 100 * len(latencies) / len(sent),
            "Hz": len(latencies) / _MEASUREMENT_TIME,
            "median ms": np.median(latencies),
            "95th percentile ms": np.percentile(latencies, 95),
            "largest node MB": max(sizes),
            "start-up s": start_up,
        }


def _generate_frames(width: int, height: int) -> list[Image]:
    """Generate the frames of a slow pan over a synthetic scene."""
    scene = cv2.resize(generate_circle_image(np.random.default_rng(0))[0], (width + 60, height))
    scene = cv2.add(scene, np.random.default_rng(0).integers(0, 24, scene.shape, np.uint8))
    return [
        scene[:, shift : shift + width].copy() for shift in (*range(0, 60, 4), *range(60, 0, -4))
    ]
