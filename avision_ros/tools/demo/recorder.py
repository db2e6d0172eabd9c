"""Records the demo's scenario: in the terminal, in a video and in a report."""

import base64
import json
import threading
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from sensor_msgs.msg import Image
from std_msgs.msg import String

from avision_ros import records
from avision_ros.nodes.base import StageNode
from avision_ros.nodes.client import Reply
from avision_ros.records import Detection, Frame
from avision_ros.ros.messages.conversion import create_header
from avision_ros.ros.node_settings import ImageInputSettings
from avision_ros.ros.qos import LATEST_QOS, QUEUED_QOS
from avision_ros.ros.topics.images import FrameBuffer, decode_frame
from avision_ros.tools.demo.ground_truth import Entry
from avision_ros.tools.demo.scripted_user import ScriptedUserNode
from avision_ros.visualization.report import Report
from avision_ros.visualization.video import VideoWriter
from avision_ros.visualization.video_composer import ObjectCard, VideoComposer

_METHOD = (
    "The robot receives only its camera's colour and depth images, its joint angles and its"
    " odometry. The user is a script: it takes each name and box from the simulator's ground"
    " truth, and checks each outcome against that. An entry in the robot's map is on an object if"
    " it is within half the object's length, plus 3 cm, of its centre."
)
_LEGEND = (
    "The ring is the centre of gaze. In the strip, the object being looked at has a frame. A red"
    " name is one that contradicts the ground truth, as when the object has since been moved."
)


@dataclass
class ScenarioStep:
    title: str
    # With their times in seconds.
    outcomes: list[tuple[float, Reply]] = field(default_factory=list)
    image: records.Image | None = None  # The step's last video frame.


class DemoRecorderSettings(ImageInputSettings):
    section = "demo_recorder"


class DemoRecorderNode(StageNode):
    """A `ScenarioListener` that records video from the first step until `close`."""

    OWN_SETTINGS = DemoRecorderSettings

    def __init__(self, user: ScriptedUserNode, output_directory: Path) -> None:
        super().__init__()
        self._user, self._output_directory = user, output_directory
        self._steps: list[ScenarioStep] = []
        self._start_time = 0.0
        self._composer, self._lock = (
            VideoComposer(),
            threading.Lock(),
        )  # The scenario runs on another thread.
        self._scene_shown: dict[str, Any] = {}
        self._has_observer_image = False
        self._video = VideoWriter(output_directory / "annotated.mp4")
        self._results = (output_directory / "results.jsonl").open("w", encoding="utf-8")
        self._frames = FrameBuffer(self)
        self.create_subscription(String, "results", self._on_result, QUEUED_QOS)
        self._image_subscriptions = [
            self.create_subscription(
                Image, "head_sim/debug_image", self._on_observer_image, LATEST_QOS
            ),
            self.create_subscription(Image, "retina/cortical", self._on_cortex, LATEST_QOS),
        ]

    @property
    def is_ready(self) -> bool:
        return self._has_observer_image and self.health.processed_count > 0

    def begin_step(self, title: str) -> None:
        with self._lock:
            self._start_time = self._start_time or time.monotonic()
            self._end_step()
            self._steps.append(ScenarioStep(title))
            self._composer.draw_caption(title)
            self._video.write(self._composer.canvas, self.get_time_ns())
        print(f"{self._get_elapsed_time():5.1f} s  {title}", flush=True)

    def show_outcome(self, outcome: Reply) -> None:
        step, text = self._steps[-1], outcome.message if outcome else f"MISS: {outcome.message}"
        step.outcomes.append((self._get_elapsed_time(), outcome))
        with self._lock:
            self._composer.draw_caption(step.title, text, outcome.success)
        print(f"{self._get_elapsed_time():5.1f} s    {text}", flush=True)

    def close(self) -> None:
        with self._lock:
            self._end_step()
            self._results.close()
            self._video.close()

    def format_summary(self, is_complete: bool) -> str:
        outcomes = [outcome for step in self._steps for _, outcome in step.outcomes]
        miss_count = sum(not outcome for outcome in outcomes)
        ending = "The scenario completed" if is_complete else "The scenario was interrupted"
        return f"{ending}. Outcomes checked: {len(outcomes)}. Misses: {miss_count}."

    def create_report(self, is_complete: bool) -> Report:
        create_report = Report(
            "A robot learns objects in clutter, and finds them again", self._output_directory
        )
        create_report.add_text(self.format_summary(is_complete))
        if self._steps:
            create_report.add_video(self._video.path, _LEGEND)
        create_report.add_text(_METHOD)
        rows = [
            {
                "seconds": round(seconds, 1),
                "step": step.title,
                "result": "pass" if outcome else "MISS",
                "outcome": outcome.message,
            }
            for step in self._steps
            for seconds, outcome in step.outcomes
        ]
        if rows:
            create_report.add_heading("Outcomes")
            create_report.add_table(
                "outcomes", rows, "Every outcome, checked against the ground truth."
            )
        create_report.add_heading("The last frame of each step")
        for index, step in enumerate(self._steps):
            if step.image is not None:
                create_report.add_image(f"step-{index}", step.image, step.title)
        return create_report

    def _get_elapsed_time(self) -> float:
        return time.monotonic() - self._start_time

    def _end_step(self) -> None:
        if self._steps and self._steps[-1].image is None:
            self._steps[-1].image = self._composer.canvas.copy()

    def _on_observer_image(self, message: Image) -> None:
        with self._lock:
            self._composer.draw_observer_view(decode_frame(message).image)
        self._has_observer_image = True

    def _on_cortex(self, message: Image) -> None:
        with self._lock:
            self._composer.draw_cortical_view(decode_frame(message).image)

    def _on_result(self, result: String) -> None:
        with self._lock:
            is_closed = self._results.closed
            if not is_closed:
                print(result.data, file=self._results)
        if is_closed:
            self.health.record_input(time.monotonic())
            while self._image_subscriptions:  # Their publishers then stop rendering.
                self.destroy_subscription(self._image_subscriptions.pop())
            return
        record = json.loads(result.data)
        detections = [Detection(**detection) for detection in record["detections"]]
        self._frames.request_frame(
            create_header(record["stamp"]), partial(self._compose_frame, detections)
        )

    def _compose_frame(self, detections: list[Detection], frame: Frame) -> None:
        with self._lock:
            self._composer.draw_camera_view(frame.image, detections)
            if (scene := self._user.scene) is not self._scene_shown and scene.get("camera"):
                self._scene_shown, gaze = scene, scene["gaze"]["id"]
                cards = [self._create_card(entry, gaze) for entry in self._user.entries]
                self._composer.draw_object_cards(cards)
                self._composer.draw_map(
                    cards, scene["camera"]["position"], scene["camera"]["direction"]
                )
            if self._steps and not self._results.closed:
                self._video.write(self._composer.canvas, self.get_time_ns())

    def _create_card(self, entry: Entry, gaze: int | None) -> ObjectCard:
        label, jpeg = entry["label"], base64.b64decode(entry["thumbnail"])
        is_correct = label is None or self._user.truth.measure_position_error(entry) is not None
        return ObjectCard(
            jpeg, label, is_correct, entry["id"] == gaze, tuple(entry["position"][:2])
        )
