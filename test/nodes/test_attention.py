import json
import signal

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy")

from rcl_interfaces.srv import DescribeParameters
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header, String
from visualization_msgs.msg import MarkerArray

from avision_ros.head.camera import project
from avision_ros.io.calibration import Calibration
from avision_ros.ros.messages.conversion import (
    create_camera_info_message,
    create_image_message,
    create_jpeg_message,
    get_stamp,
)
from avision_ros.ros.messages.point_clouds import read_fixations


def request_fixations(probe, clouds, create_message, topic="image", qos=10):
    """Publish `create_message(header)` until a fixations message has one of the headers."""
    headers = []

    def publish_inputs():
        headers.append(probe.create_header("eye"))
        probe.publish(topic, create_message(headers[-1]), qos)

    return probe.wait_until(
        lambda: [cloud for cloud in clouds if cloud.header in headers], publish_inputs
    )[0]


def get_first_point(cloud):
    fixation = read_fixations(cloud)[0][0]
    return fixation.x, fixation.y


def test_fixations_keep_the_header_of_raw_compressed_and_blank_frames(probe, red_disc):
    node = probe.start_node("attention")
    clouds, get_status = (
        probe.record_topic(PointCloud2, "fixations"),
        probe.watch_status("attention"),
    )
    results = probe.record_topic(String, "results")

    cloud = request_fixations(probe, clouds, lambda header: create_image_message(header, red_disc))
    assert [field.name for field in cloud.fields] == [*"xyz", "id", "u", "v", "radius", "saliency"]
    assert get_first_point(cloud) == pytest.approx((220, 80), abs=2)
    probe.wait_until(lambda: results, lambda: probe.publish_image(red_disc))
    assert json.loads(results[0].data)["fixations"][0]["radius"] == pytest.approx(18, abs=3)

    def create_truncated_image(header):
        return Image(header=header, width=320, height=240, step=960, encoding="bgr8", data=[0] * 9)

    probe.wait_until(
        lambda: get_status().get("dropped", "0") != "0",
        lambda: probe.publish("image", create_truncated_image(probe.create_header())),
    )

    larger = cv2.resize(red_disc, None, fx=2, fy=2)
    cloud = request_fixations(
        probe, clouds, lambda h: create_jpeg_message(h, larger), "image/compressed"
    )
    assert get_first_point(cloud) == pytest.approx((440, 160), abs=4)

    blank = np.zeros_like(red_disc)
    assert (
        request_fixations(probe, clouds, lambda header: create_image_message(header, blank)).width
        == 0
    )
    probe.wait_until(lambda: get_status()["stale"] == "true")

    node.send_signal(signal.SIGINT)
    assert node.wait(30) == 0


def test_rays_use_the_camera_info_of_a_remapped_best_effort_image(probe, red_disc):
    probe.start_node("attention", "image:=eye/image_raw")
    clouds = probe.record_topic(PointCloud2, "fixations")
    matrix = np.array([[220.0, 0, 172], [0, 220, 107], [0, 0, 1]])
    calibration = Calibration(320, 240, matrix, np.array([-0.43, 0.17, 0, 0, 0]))

    def publish_inputs():
        probe.publish(
            "eye/camera_info", create_camera_info_message(probe.create_header(), calibration)
        )
        probe.publish(
            "eye/image_raw",
            create_image_message(probe.create_header(), red_disc),
            qos_profile_sensor_data,
        )

    def is_ray_correct():
        ray = read_fixations(clouds[-1])[1][0]
        return np.allclose(project(calibration, ray), get_first_point(clouds[-1]), atol=0.05)

    probe.wait_until(lambda: clouds and is_ray_correct(), publish_inputs)


def test_frame_on_both_transports_is_processed_once(probe, red_disc):
    probe.start_node("attention")
    clouds = probe.record_topic(PointCloud2, "fixations")

    def publish_inputs():
        header = probe.create_header()
        probe.publish("image", create_image_message(header, red_disc))
        probe.publish("image/compressed", create_jpeg_message(header, red_disc))

    probe.wait_until(lambda: len(clouds) > 50, publish_inputs)
    stamps = [get_stamp(cloud.header) for cloud in clouds]
    assert len(set(stamps)) == len(stamps)
    probe.wait_until(
        lambda: probe.node.count_subscribers(f"{probe.namespace}/image/compressed") == 0,
        publish_inputs,
    )


def test_parameters_are_dynamic_and_debug_images_are_published_on_demand(probe, red_disc):
    probe.start_node("attention", count=3, colour_weight=2)
    clouds = probe.record_topic(PointCloud2, "fixations")
    noise = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    textured = cv2.resize(noise, (320, 240), interpolation=cv2.INTER_CUBIC)
    assert (
        request_fixations(
            probe, clouds, lambda header: create_image_message(header, textured)
        ).width
        == 3
    )

    result = probe.set_parameter("attention", "count", "many")
    assert not result.successful
    assert "count" in result.reason
    assert not probe.set_parameter("attention", "threads", 2).successful
    assert probe.set_parameter("attention", "colour_weight", 1).successful
    assert probe.set_parameter("attention", "count", 5).successful
    assert (
        request_fixations(
            probe, clouds, lambda header: create_image_message(header, textured)
        ).width
        == 5
    )
    described = probe.call_service(
        DescribeParameters, "attention/describe_parameters", names=["count"]
    )
    assert described.descriptors[0].description
    assert described.descriptors[0].integer_range[0].from_value == 1

    topics = ["attention/debug_image", "saliency", "saliency/colour", "saliency/orientation"]
    views = [probe.record_topic(Image, topic) for topic in topics]
    markers = probe.record_topic(MarkerArray, "markers")
    probe.wait_until(lambda: all(views) and markers, lambda: probe.publish_image(red_disc))
    assert {(view[0].width, view[0].height) for view in views} == {(320, 240)}
    assert markers[0].markers[0].lifetime.nanosec > 0


def test_invalid_setting_exits_with_code_2(probe, capfd):
    assert probe.start_node("attention", count=0).wait(90) == 2
    assert capfd.readouterr().err.strip().startswith("attention: count cannot be 0")


def test_a_rectified_image_is_not_undistorted_again(probe, red_disc):
    probe.start_node("attention", "image:=eye/image_rect_color")
    clouds = probe.record_topic(PointCloud2, "fixations")
    raw, ideal = (Calibration.from_field_of_view(320, 240, angle) for angle in (1.3, 1.6))
    calibration = Calibration(
        320, 240, raw.matrix, np.array([-0.43, 0.17, 0, 0, 0]), projection=ideal.projection
    )

    def publish_inputs():
        probe.publish(
            "eye/camera_info", create_camera_info_message(probe.create_header(), calibration)
        )
        probe.publish_image(red_disc, "eye/image_rect_color")

    def is_ray_correct():
        ray = read_fixations(clouds[-1])[1][0]
        return np.allclose(project(ideal, ray), get_first_point(clouds[-1]), atol=0.05)

    probe.wait_until(lambda: clouds and is_ray_correct(), publish_inputs)


def test_zero_stamps_are_not_treated_as_duplicates(probe, red_disc):
    probe.start_node("attention")
    clouds = probe.record_topic(PointCloud2, "fixations")
    raw, jpeg = (
        create_image_message(Header(frame_id="raw"), red_disc),
        create_jpeg_message(Header(), red_disc),
    )
    probe.wait_until(lambda: clouds, lambda: probe.publish("image/compressed", jpeg))
    probe.wait_until(lambda: clouds[-1].header == raw.header, lambda: probe.publish("image", raw))


def test_raw_image_is_preferred_to_a_degraded_bayer_jpeg(probe, red_disc):
    probe.start_node("attention")
    clouds = probe.record_topic(PointCloud2, "fixations")

    def publish_inputs():
        header = probe.create_header()
        probe.publish("image", create_image_message(header, red_disc), qos_profile_sensor_data)
        jpeg = create_jpeg_message(probe.create_header("degraded"), red_disc)
        jpeg.format = "bayer_rggb8; jpeg compressed mono8"
        if clouds:  # The raw publisher has been discovered.
            probe.publish("image/compressed", jpeg)

    probe.wait_until(lambda: len(clouds) > 30, publish_inputs)
    assert {cloud.header.frame_id for cloud in clouds} == {"camera"}
