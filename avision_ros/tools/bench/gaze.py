"""Compares the live gaze nodes with the evolution kernel on the same test trials."""

import json
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

from rclpy.qos import QoSProfile
from std_msgs.msg import String

from avision_ros.gaze import GazeModel
from avision_ros.gaze.image_scenes import ImageScene
from avision_ros.gaze.unseen import UnseenTrial, unseen_trial
from avision_ros.io.images import write_image
from avision_ros.nodes.base import StageNode
from avision_ros.ros.launch_graph.graph import LaunchArguments, build_launch_graph
from avision_ros.ros.launch_graph.runner import run_graph
from avision_ros.ros.node_settings import NodeSettings
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Report

_TRIAL_COUNTS = {"drawings": 10, "solids": 8}
_RATE = 100  # Hz; the result does not depend on the rate.


class ScorerSettings(NodeSettings):
    section = "scorer"


class ScorerNode(StageNode):
    """Records the predicted label at each step."""

    OWN_SETTINGS = ScorerSettings

    def __init__(self) -> None:
        super().__init__()
        self.labels: dict[int, str | None] = {}
        self.create_subscription(String, "results", self._on_result, QoSProfile(depth=200))

    def _on_result(self, message: String) -> None:
        result = json.loads(message.data)
        self.labels[result["fixations"][0]["id"]] = result["detections"][0]["label"]


def report_agreement(report: Report) -> None:
    rows = []
    for name, count in _TRIAL_COUNTS.items():
        model = GazeModel.load(name)
        trials = [unseen_trial(model, index) for index in range(count)]
        live = [
            measure_live_accuracy(name, trial, model.steps) for trial in show_progress(trials, name)
        ]
        offline = [trial.offline_accuracy(model) for trial in trials]
        accuracies = {"live %": 100 * mean(live), "offline %": 100 * mean(offline)}
        rows.append({"controller": name, "trials": count, **accuracies})
    report.add_table("gaze-live", rows, "Accuracy of the live nodes and of the offline kernel.")


def measure_live_accuracy(controller: str, trial: UnseenTrial, step_count: int) -> float:
    """Return the fraction of correct predictions in the second half of `trial`."""
    arguments, scene = {"model": controller, "tf": "false"}, trial.scene
    values: dict[str, Any] = {"start": trial.start, "rate": _RATE}
    with TemporaryDirectory() as directory:
        if isinstance(scene, ImageScene):
            arguments["source"] = str(Path(directory, "image.png"))
            write_image(Path(arguments["source"]), scene.image())
        else:
            values |= scene.settings.model_dump(exclude_defaults=True)
        with run_graph(
            build_launch_graph("gaze", LaunchArguments.from_values(arguments), values)
        ) as nodes:
            nodes.add_node(scorer := ScorerNode())
            nodes.wait_until(
                lambda: max(scorer.labels, default=0) >= step_count, 300, "a whole trial"
            )
    scored = [
        label for step, label in scorer.labels.items() if step_count // 2 <= step < step_count
    ]
    return mean(label == scene.label for label in scored)
