import numpy as np
import pytest

from avision_ros.io.bags.writer import BagWriter, create_message
from avision_ros.io.sources import open_source


def create_header(frame_id):
    return create_message(
        "std_msgs/Header", create_message("builtin_interfaces/Time", 1, 0), frame_id
    )


def create_camera_info(focal_length=200.0, frame_id="eye", model="plumb_bob"):
    matrix = np.array([focal_length, 0, 2, 0, focal_length, 2, 0, 0, 1])
    region = create_message("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    fields = 4, 4, model, np.full(4, 0.1), matrix, np.zeros(9), np.zeros(12), 0, 0, region
    return create_message("sensor_msgs/CameraInfo", create_header(frame_id), *fields)


def read_focal_length(path, image_topics, infos):
    image = create_message(
        "sensor_msgs/CompressedImage", create_header("eye"), "png", np.zeros(1, np.uint8)
    )
    with BagWriter(path / "bag") as bag:
        for topic, content in [*((topic, image) for topic in image_topics), *infos]:
            bag.write_message(topic, 1, content)
    calibration = open_source(str(path / "bag"), image_topics[0]).calibration
    return calibration and calibration.matrix[0, 0]


@pytest.mark.parametrize(
    ("image_topic", "info_topic"),
    [
        ("/cam/image_raw/compressed", "/cam/camera_info"),
        ("/cam/image_raw/ffmpeg", "/cam/camera_info"),
        ("/cam/image_raw/compressed", "/cam/image_raw/camera_info"),
        ("/cam/image_raw/compressed", "/cam/image_raw/compressed/camera_info"),
        ("/cam/compressed", "/cam/camera_info"),
        ("/cam/rgb", "/cam/rgb_camera_info"),
        ("/device_0/sensor_1/Color_0/image/data", "/device_0/sensor_1/Color_0/info/camera_info"),
        ("/cam/color/image", "/cam/intrinsics"),
        ("image", "camera_info"),
    ],
)
def test_camera_info_is_matched_in_a_multi_camera_bag(tmp_path, caplog, image_topic, info_topic):
    infos = [
        ("/other/camera_info", create_camera_info(99.0, "other")),
        (info_topic, create_camera_info()),
    ]
    assert read_focal_length(tmp_path, [image_topic, "/other/image"], infos) == 200
    assert not caplog.text


def test_initial_uncalibrated_messages_are_skipped(tmp_path):
    infos = [("/camera_info", create_camera_info(0.0)), ("/camera_info", create_camera_info())]
    assert read_focal_length(tmp_path, ["/image"], infos) == 200


@pytest.mark.parametrize(
    ("info_topic", "info", "reason"),
    [
        ("/left/camera_info", create_camera_info(0.0), "uncalibrated"),
        ("/left/camera_info", create_camera_info(model="double_sphere"), "double_sphere"),
        ("/right/camera_info", create_camera_info(), "No CameraInfo topic matches"),
        ("/depth/camera_info", create_camera_info(frame_id="depth"), "No CameraInfo topic matches"),
    ],
)
def test_unusable_calibration_logs_a_warning(tmp_path, caplog, info_topic, info, reason):
    image_topics = ["/left/image", "/right/image"]
    assert read_focal_length(tmp_path, image_topics, [(info_topic, info)]) is None
    assert reason in caplog.text
    assert "60°" in caplog.text
