import os
from types import SimpleNamespace

import pytest

pytest.importorskip("rclpy")

from avision_ros.cli.doctor import _check_opencv
from avision_ros.ros.middleware import PROFILE_VARIABLES, use_large_image_profile
from avision_ros.tools.doctor import middleware


def check_middleware(monkeypatch, implementation, environment=(), process_names=()):
    processes = [SimpleNamespace(info={"name": name}) for name in process_names]
    monkeypatch.setattr(os, "environ", dict(environment))
    monkeypatch.setattr(middleware, "get_rmw_implementation_identifier", lambda: implementation)
    monkeypatch.setattr(middleware.psutil, "process_iter", lambda _: processes)
    return {finding.subject: finding for finding in middleware.check_middleware()}


def test_builtin_transports_disable_the_profile(monkeypatch):
    environment = {"FASTDDS_BUILTIN_TRANSPORTS": "LARGE_DATA"}
    findings = check_middleware(monkeypatch, "rmw_fastrtps_cpp", environment)
    assert "FASTDDS_BUILTIN_TRANSPORTS=LARGE_DATA" in findings["DDS profile"].detail
    use_large_image_profile()
    assert os.environ.keys().isdisjoint(PROFILE_VARIABLES)


@pytest.mark.parametrize(
    ("implementation", "expected"),
    [("rmw_fastrtps_cpp", "ok"), ("rmw_cyclonedds_cpp", "absent"), ("rmw_zenoh_cpp", "absent")],
)
def test_the_profile_is_approved_only_under_fast_dds(monkeypatch, implementation, expected):
    assert check_middleware(monkeypatch, implementation)["DDS profile"].state == expected


@pytest.mark.parametrize(("process_name", "expected"), [("rmw_zenohd", "ok"), ("bash", "FAULT")])
def test_zenoh_needs_a_router(monkeypatch, process_name, expected):
    findings = check_middleware(monkeypatch, "rmw_zenoh_cpp", process_names=[process_name])
    assert findings["Zenoh router"].state == expected


@pytest.mark.parametrize(
    ("wheel_names", "expected"),
    [
        ([], "ok"),
        (["opencv_python_headless"], "ok"),
        (["opencv_python"], "FAULT"),
        (["opencv_python_headless", "opencv_contrib_python_headless"], "FAULT"),
    ],
)
def test_only_wheels_count_as_opencv_builds(tmp_path, wheel_names, expected):
    for name in ["opencv", *wheel_names]:  # A Debian package has metadata but no RECORD.
        directory = tmp_path / f"{name}-4.10.0.dist-info"
        directory.mkdir()
        (directory / "METADATA").write_text(f"Name: {name}\nVersion: 4.10.0\n")
        if name in wheel_names:
            (directory / "RECORD").write_text("cv2/__init__.py,,\n")
    assert _check_opencv(tmp_path / "cv2" / "__init__.py").state == expected
