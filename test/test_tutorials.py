"""Runs the code blocks of docs/tutorials, with simulated input in place of a camera or robot."""

import json
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy.spatial.transform import Rotation

pytest.importorskip("pybullet", reason="the input needs the `sim` extra")
pytest.importorskip("onnxruntime", reason="the detector needs the `networks` extra")

from avision_ros.cli.main import main
from avision_ros.head.simulation import Simulator, SimulatorSettings
from avision_ros.io.bags.writer import BagWriter, create_message
from avision_ros.records import SECOND
from avision_ros.visualization.video import VideoWriter

TUTORIAL_DIRECTORY = Path(__file__).parents[1] / "docs" / "tutorials"
MUG_XY = (0.5, 0.0)  # Metres in the world. The camera points at it, so it is at pixel (320, 240).
WORLD = f"""
head: {{look_at: [{MUG_XY[0]}, {MUG_XY[1]}, 0.79]}}
table: {{centre: [0.64, 0], height: 0.75}}
objects:
  - {{shape: mug, position: {list(MUG_XY)}}}
  - {{shape: banana, position: [0.55, 0.2]}}
  - {{shape: capsicum, position: [0.55, -0.2]}}
"""
FRAME_STAMPS = range(SECOND, 2 * SECOND, SECOND // 10)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """One simulated RGB-D frame, with its calibration, camera pose and the mug's true box."""
    world_path = tmp_path_factory.mktemp("world") / "world.yaml"
    world_path.write_text(WORLD)
    with Simulator(SimulatorSettings(world=str(world_path), width=640, height=480)) as simulator:
        return SimpleNamespace(
            image=simulator.render(),
            depth=simulator.render_depth(),
            calibration=simulator.calibration,
            camera_pose=simulator.camera_pose,
            mug_box=next(d.box for d in simulator.visible_objects() if d.label == "mug"),
        )


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def start_pipeline(arguments, probe):
    """Run `avision up` until the context exits; enter once it has processed a frame."""
    from std_msgs.msg import String

    results = probe.record_topic(String, "/results")
    with subprocess.Popen([sys.executable, "-m", "avision_ros", *arguments]) as process:
        try:
            probe.wait_until(lambda: results or process.poll() is not None)
            yield
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0


def run_tutorial(name, probe=None, replacements=None):
    """Run every code block in order, and return the variables that the Python blocks define.

    `replacements` maps a command-line argument to the one to use instead.
    """
    tokens = MarkdownIt().parse((TUTORIAL_DIRECTORY / name).read_text(encoding="utf-8"))
    variables = {}
    with ExitStack() as stack:
        for block in (token for token in tokens if token.type == "fence"):
            if block.info == "python":
                exec(block.content, variables)
                continue
            for line in block.content.splitlines():
                program, *arguments = ((replacements or {}).get(a, a) for a in shlex.split(line))
                assert program == "avision", line
                if arguments[0] == "up":
                    stack.enter_context(start_pipeline(arguments, probe))
                else:
                    assert main(arguments) == 0, line
    return SimpleNamespace(**variables)


def write_rgbd_bag(path, scene):
    """Write `scene` as a static RealSense camera with TF from `map`."""
    height, width = scene.depth.shape
    png = cv2.imencode(".png", scene.image)[1].ravel()
    depth = np.nan_to_num(scene.depth * 1000).astype("<u2").view(np.uint8).ravel()
    intrinsics = np.zeros(5), scene.calibration.matrix.ravel(), np.zeros(9), np.zeros(12)
    roi = create_message("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    quaternion = Rotation.from_matrix(scene.camera_pose[:3, :3]).as_quat()
    transform = create_message(
        "geometry_msgs/Transform",
        create_message("geometry_msgs/Vector3", *scene.camera_pose[:3, 3]),
        create_message("geometry_msgs/Quaternion", *quaternion),
    )
    with BagWriter(path) as bag:
        for stamp in FRAME_STAMPS:
            time = create_message("builtin_interfaces/Time", *divmod(stamp, SECOND))
            header, map_header = (
                create_message("std_msgs/Header", time, frame) for frame in ("optical", "map")
            )
            pose = create_message(
                "geometry_msgs/TransformStamped", map_header, "optical", transform
            )
            messages = {
                "/tf": ("tf2_msgs/TFMessage", [pose]),
                "/camera/color/camera_info": (
                    *("sensor_msgs/CameraInfo", header, height, width),
                    *("plumb_bob", *intrinsics, 0, 0, roi),
                ),
                "/camera/aligned_depth_to_color/image_raw": (
                    *("sensor_msgs/Image", header, height, width),
                    *("16UC1", 0, 2 * width, depth),
                ),
                "/camera/color/image_raw/compressed": (
                    *("sensor_msgs/CompressedImage", header),
                    *("png", png),
                ),
            }
            for topic, fields in messages.items():
                bag.write_message(topic, stamp, create_message(*fields))


def test_webcam_tutorial_teaches_and_finds_the_mug(scene, probe, capsys):
    with VideoWriter(Path("webcam.mp4")) as video:
        for stamp in FRAME_STAMPS:
            video.write(scene.image, stamp)

    run_tutorial("webcam.md", probe, {"source:=0": "source:=webcam.mp4"})

    assert "Found 'mug'" in capsys.readouterr().out
    assert list(Path("views").iterdir())
    assert main(["list", "--model", "objects.db"]) == 0
    assert capsys.readouterr().out.split() == ["mug"]


def test_rgbd_tutorial_locates_the_mug_in_the_map_frame(scene, probe):
    write_rgbd_bag(Path("robot_bag"), scene)

    variables = run_tutorial("rgbd_robot.md", probe, {"source:=topic": "source:=robot_bag"})

    assert variables.found.pose.header.frame_id == "map"
    assert variables.found.position == pytest.approx((*MUG_XY, 0.8), abs=0.06)
    assert variables.grasp.position == pytest.approx((*MUG_XY, 0.75), abs=0.03)
    replayed = json.loads(Path("out/replay/scene.json").read_text(encoding="utf-8"))
    (mug,) = (entry for entry in replayed["objects"] if entry["label"] == "mug")
    assert replayed["frame"] == "map"
    assert mug["position"] == pytest.approx(variables.found.position, abs=0.02)


def test_python_tutorial_detects_the_mug_and_trains_through_the_retina(scene):
    pytest.importorskip("torch").manual_seed(0)
    x, y, width, height = scene.mug_box
    cv2.imwrite("mug.jpg", scene.image[y - 20 : y + height + 20, x - 20 : x + width + 20])
    cv2.imwrite("desk.jpg", scene.image)

    variables = run_tutorial("python.md")

    (mug,) = (detection for detection in variables.detections if detection.label == "mug")
    assert mug.box == pytest.approx(scene.mug_box, abs=8)
    assert variables.vector.shape == (4196, 3)
    assert variables.losses[-1] < variables.losses[0]
    assert variables.model.offset.abs().sum() > 0
