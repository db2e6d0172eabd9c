import math
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.io.calibration import Calibration, read_calibration

K = [400, 0, 320, 0, 410, 240, 0, 0, 1]
YAML_TEXT = f"""image_width: 640
image_height: 480
camera_matrix: {{rows: 3, cols: 3, data: {K}}}
distortion_coefficients: {{rows: 1, cols: 5, data: [-0.43, 0.17, 1e-3, 0, 0]}}
"""


def create_camera_info(k=K, names="kdrp", binning=0, roi=(0, 0, 0, 0)):
    return SimpleNamespace(
        **dict(zip(names, (k, [], np.zeros(9), np.zeros(12)), strict=True)),
        width=640,
        height=480,
        distortion_model="",
        binning_x=binning,
        binning_y=binning,
        roi=SimpleNamespace(x_offset=roi[0], y_offset=roi[1], width=roi[2], height=roi[3]),
    )


def test_calibration_file_is_parsed(tmp_path):
    (tmp_path / "a.yaml").write_text(YAML_TEXT)
    calibration = read_calibration(tmp_path / "a.yaml")
    assert calibration.distortion.tolist() == [-0.43, 0.17, 0.001, 0, 0]
    assert calibration.projection[:, :3].ravel().tolist() == K


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (YAML_TEXT.replace("camera_matrix", "matrix"), "'camera_matrix' must hold 9"),
        (YAML_TEXT.replace("400", "0"), "no focal length"),
        (YAML_TEXT + "distortion_model: plum_bob", "did you mean 'plumb_bob'"),
        (
            YAML_TEXT.replace("0, 0]}", "0, 1]}") + "distortion_model: equidistant",
            "must hold 4",
        ),
    ],
)
def test_invalid_file_error_names_the_key(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        read_calibration(tmp_path / "a.yaml")


def test_real_files_are_read(data):
    widths = [read_calibration(path).width for path in (data / "calibration").glob("*.yaml")]
    assert sorted(widths) == [640, 640, 1280, 1280]


def test_ros_1_and_ros_2_messages_agree():
    ros2, ros1 = (Calibration.from_message(create_camera_info(names=n)) for n in ("kdrp", "KDRP"))
    assert ros1 == ros2
    assert ros2.matrix.ravel().tolist() == K
    assert Calibration.from_message(create_camera_info(k=[0] * 9)) is None


def test_roi_and_binning_shift_the_principal_point():
    calibration = Calibration.from_message(create_camera_info(binning=2, roi=(100, 40, 400, 300)))
    assert (calibration.width, calibration.height) == (200, 150)
    assert calibration.matrix[:2].tolist() == [[200, 0, 110], [0, 205, 100]]


def test_resizing_keeps_the_field_of_view():
    large, small = (Calibration.from_field_of_view(4 * n, 3 * n, math.pi / 2) for n in (160, 40))
    assert large.matrix[0, 0] == pytest.approx(320)
    assert np.allclose(large.scale_to_size(160, 120).projection, small.projection)
    with pytest.raises(UserError, match="another aspect ratio"):
        large.scale_to_size(1280, 720)


@pytest.mark.parametrize(
    ("model", "distortion", "message"),
    [("plumb_bob", [math.nan] * 5, "not finite"), ("fov", [0.9], "distortion_model")],
)
def test_invalid_distortion_in_a_message_is_rejected(model, distortion, message):
    info = create_camera_info()
    info.distortion_model, info.d = model, distortion
    with pytest.raises(UserError, match=message):
        Calibration.from_message(info)


def test_misspelt_key_error_suggests_the_correct_key(tmp_path):
    (tmp_path / "camera.yaml").write_text("distortion_modle: equidistant")
    with pytest.raises(UserError, match="did you mean 'distortion_model'"):
        read_calibration(tmp_path / "camera.yaml")


@pytest.mark.parametrize(
    ("name", "distortion", "expected_model", "expected_count"),
    [
        ("fisheye", [0.1] * 4, "equidistant", 4),
        ("fisheye", [0] * 4, "equidistant", 4),
        ("Kannala Brandt4", [0.1] * 4 + [0], "equidistant", 4),
        ("radtan", [0.1] * 4, "plumb_bob", 4),
        ("Brown Conrady", [0.1] * 5, "plumb_bob", 5),
        ("plumb_bob", [0.1] * 8, "rational_polynomial", 8),
    ],
)
def test_model_aliases_are_accepted(tmp_path, name, distortion, expected_model, expected_count):
    info = create_camera_info()
    info.distortion_model, info.d = name, distortion
    text = f"{YAML_TEXT}distortion_model: {name}\ndistortion_coefficients: {{data: {distortion}}}"
    (tmp_path / "a.yaml").write_text(text)
    for calibration in Calibration.from_message(info), read_calibration(tmp_path / "a.yaml"):
        assert calibration.model == expected_model
        assert calibration.distortion.tolist() == distortion[:expected_count]


def write_opencv_file(path, distortion, **values):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    matrices = {"cameraMatrix": np.reshape(K, (3, 3)) * 1.0, "distCoeffs": np.array([distortion])}
    for key, value in {"image_width": 640, "image_height": 480, **matrices, **values}.items():
        storage.write(key, value)
    storage.release()
    return path


def test_opencv_file_is_read(tmp_path):
    path = write_opencv_file(tmp_path / "a.yaml", [-0.4, 0.1, 1e-5, 0, 0])
    path.write_text("%YAML:1.0\n" + path.read_text().partition("\n")[2])  # As OpenCV 4 writes it.
    calibration = read_calibration(path)
    assert calibration.matrix.ravel().tolist() == K
    assert calibration.distortion.tolist() == [-0.4, 0.1, 1e-5, 0, 0]


def test_four_opencv_coefficients_need_a_model(tmp_path):
    with pytest.raises(UserError, match="add 'distortion_model: equidistant'"):
        read_calibration(write_opencv_file(tmp_path / "a.yaml", [0.1] * 4))
    path = write_opencv_file(tmp_path / "b.yaml", [0.1] * 4, fisheye_model=1)
    assert read_calibration(path).model == "equidistant"
