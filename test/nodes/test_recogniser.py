import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import numpy as np
import psutil
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("onnxruntime")

from std_msgs.msg import String

from avision_ros.cli.main import main
from avision_ros.io.calibration import Calibration
from avision_ros.nodes.client import Client
from avision_ros.ros.messages.conversion import create_image_message
from avision_ros.ros.messages.point_clouds import create_features_message

LABEL = "кружка / mug 1"


class ToyScene:
    """Publishes images of one toy, while requests are made from another thread."""

    def __init__(self, probe):
        self._client = probe.stack.enter_context(Client(probe.namespace, timeout=90))
        self.probe, self.toy, self._rng = probe, None, np.random.default_rng(0)
        self.results = probe.record_topic(String, "results")

    def publish_frame(self):
        image = np.full((240, 320, 3), 110, np.uint8)
        x, y = (np.array([200, 110]) + self._rng.integers(-3, 4, 2)).tolist()
        if self.toy == "ball":
            cv2.circle(image, (x, y), 24, (30, 30, 220), -1, cv2.LINE_AA)
            cv2.circle(image, (x - 8, y - 8), 6, (160, 160, 255), -1, cv2.LINE_AA)
        elif self.toy == "brick":
            cv2.rectangle(image, (x - 26, y - 16), (x + 26, y + 16), (220, 90, 20), -1)
            for stud in (-15, 0, 15):
                cv2.circle(image, (x + stud, y), 5, (255, 180, 90), -1, cv2.LINE_AA)
        self.probe.publish_image(image)

    def call_client(self, name, *arguments, **options):
        with ThreadPoolExecutor(1) as thread:
            reply = thread.submit(getattr(self._client, name), *arguments, **options)
            self.probe.wait_until(reply.done, self.publish_frame)
        return reply.result()

    def show_toy(self, toy):
        self.toy = toy
        start_stamp = self.probe.node.get_clock().now().nanoseconds
        self.probe.wait_until(
            lambda: (
                self.results and json.loads(self.results[-1].data)["stamp"] > start_stamp + 1.2e9
            ),
            self.publish_frame,
        )


def test_teach_correct_and_rename_persist_after_sigkill(probe, tmp_path, capsys):
    store = tmp_path / "objects.db"
    probe.start_node("attention", last_node=False, recovery_time=0)
    probe.start_node("features", model=store)
    node, scene = probe.start_node("recogniser", model=store), ToyScene(probe)

    scene.show_toy("ball")
    assert scene.call_client("ask").message == "nothing taught"
    result_count = len(scene.results)
    assert scene.call_client("teach", LABEL, seconds=1)
    assert len(scene.results) > result_count + 2, "teaching must not block frames"
    assert scene.call_client("ask").message == LABEL

    scene.show_toy("brick")
    assert scene.call_client("ask").message == "unknown"
    file_size_limit = partial(psutil.Process(node.pid).rlimit, psutil.RLIMIT_FSIZE)
    default_limits = file_size_limit()
    file_size_limit((store.stat().st_size, default_limits[1]))  # Simulates a full disk.
    assert "check the disk's space" in scene.call_client("teach", "brick", seconds=0.3).message
    assert scene.call_client("labels") == [LABEL]
    file_size_limit(default_limits)
    assert scene.call_client("correct", "brick")
    assert scene.call_client("rename", "brick", "block")
    assert scene.call_client("ask").message == "block"
    assert "misses" in scene.call_client("teach", "nothing", box=(900, 900, 5, 5)).message
    assert main(["correct", "nothing", "--region", str(2**70)]) == 2
    assert "did you mean 'block'" in scene.call_client("forget", "blocks").message
    assert main(["forget", "block", "--model", str(store)]) == 2  # a second writer

    scene.show_toy(None)
    assert scene.call_client("ask").message == "no region"

    probe.kill_node(node)
    probe.start_node("recogniser", model=store)
    scene.show_toy("ball")
    assert scene.call_client("ask").message == LABEL
    probe.wait_until(  # The detector searches in the background.
        lambda: [d["label"] for d in json.loads(scene.results[-1].data)["detections"]] == [LABEL],
        scene.publish_frame,
    )
    assert main(["forget", "block", "--namespace", probe.namespace]) == 0
    capsys.readouterr()
    assert main(["list", "--namespace", probe.namespace]) == 0
    assert capsys.readouterr().out == f"{LABEL}\n"


def test_features_of_another_descriptor_are_rejected(probe, red_disc, capfd):
    probe.start_node("recogniser")
    results, get_status = probe.record_topic(String, "results"), probe.watch_status("recogniser")
    camera = Calibration.from_field_of_view(320, 240, 1.0)

    def publish_inputs():
        header = probe.create_header()
        probe.publish("image", create_image_message(header, red_disc))
        probe.publish(
            "features",
            create_features_message(header, {1: (0, 0, 9, 9)}, "hog", np.ones((1, 36)), camera),
        )

    probe.wait_until(lambda: int(get_status().get("dropped", 0)) > 20, publish_inputs)
    assert not results
    assert "These features are hog" in capfd.readouterr().err
