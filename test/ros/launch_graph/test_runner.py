import json
from itertools import cycle

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("onnxruntime")

from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header, String

from avision_ros.io.calibration import Calibration
from avision_ros.records import SECOND
from avision_ros.ros.launch_graph.graph import LaunchArguments, build_launch_graph
from avision_ros.ros.launch_graph.runner import run_graph
from avision_ros.ros.messages.conversion import (
    create_camera_info_message,
    create_header,
    create_image_message,
    get_stamp,
    to_byte_array,
)


def create_raw_message(samples, encoding):
    height, width = samples.shape[:2]
    data = to_byte_array(samples.tobytes())
    return Image(height=height, width=width, encoding=encoding, step=samples[0].nbytes, data=data)


def test_explore_handles_any_image_size_encoding_and_stamp(probe, red_disc):
    results, get_status = probe.record_topic(String, "results"), probe.watch_status("attention")

    attention_results = probe.record_topic(String, "attention/results")

    def process_image(image, get_header=probe.create_header):
        """Return attention's record of `image`, once scene_memory has processed it too."""
        sent = set()

        def publish_input():
            image.header = get_header()
            sent.add(get_stamp(image.header))
            probe.publish("image", image)

        def get_records(messages):
            records = [json.loads(message.data) for message in messages]
            return [record for record in records if record["stamp"] in sent][1:]

        results.clear()
        attention_results.clear()
        return probe.wait_until(
            lambda: get_records(results) and get_records(attention_results), publish_input
        )[-1]

    arguments = LaunchArguments(source="topic", namespace=probe.namespace, tf=False)
    bgr_message, grey = create_image_message(Header(), red_disc), red_disc[..., 1]
    with run_graph(build_launch_graph("explore", arguments)):
        probe.wait_until(
            lambda: results and json.loads(results[-1].data)["detections"],
            lambda: probe.publish_image(red_disc),
        )
        probe.publish("camera_info", CameraInfo(width=320, height=240))
        for size in [(240, 427), (333, 251), (1, 1), (2000, 3), (1280, 720)]:
            fixations = process_image(create_image_message(Header(), cv2.resize(red_disc, size)))[
                "fixations"
            ]
            assert all(-1 < f["x"] < size[0] and -1 < f["y"] < size[1] for f in fixations)
        assert not process_image(create_image_message(Header(), 0 * red_disc))["fixations"]

        widescreen = Calibration.from_field_of_view(1280, 720, 1.0)
        probe.publish("camera_info", create_camera_info_message(Header(), widescreen))
        loop = map(create_header, cycle(range(9 * SECOND, 10 * SECOND, SECOND // 10)))
        for image, get_header in [
            (create_raw_message(grey.astype(np.uint16) * 257, "mono16"), probe.create_header),
            (create_raw_message(grey, "bayer_rggb8"), probe.create_header),
            (
                create_raw_message(cv2.cvtColor(red_disc, cv2.COLOR_BGR2RGBA), "rgba8"),
                probe.create_header,
            ),
            (bgr_message, loop.__next__),
            (bgr_message, Header),
        ]:
            first = process_image(image, get_header)["fixations"][0]
            assert (first["x"], first["y"]) == pytest.approx((220, 80), abs=4)

        huge = Image(height=60_000, width=60_000, encoding="bgr8", step=180_000)
        probe.wait_until(
            lambda: "the limit is" in get_status().get("message", ""),
            lambda: probe.publish("image", huge),
        )
        assert process_image(bgr_message)["fixations"]


def test_image_subscribers_have_separate_contexts(probe):
    arguments = LaunchArguments(source="topic", namespace=probe.namespace, tf=False)
    with run_graph(build_launch_graph("recognition", arguments)) as executors:
        readers = [
            node.context
            for node, *_ in executors._entries
            if any(subscription.msg_type is Image for subscription in node.subscriptions)
        ]
    assert len(set(readers)) == len(readers) == 3
    assert not any(context.ok() for context in readers)
