import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("onnxruntime")

from geometry_msgs.msg import PoseStamped
from rcl_interfaces.srv import SetParametersAtomically
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from avision_ros.cli.main import main
from avision_ros.nodes.client import Client, Status
from avision_ros.pipelines.region_classifier import resolve_store_path
from avision_ros.recognition.samples import select_original_views
from avision_ros.recognition.store import read_store
from avision_ros.ros.messages.point_clouds import read_cloud
from avision_ros.ros.services.caller import create_command_request

LABEL = "<b>мяч</b>"


@pytest.fixture
def client(probe):
    with Client(probe.namespace, timeout=90) as connected:
        yield connected


@pytest.fixture
def run_command(probe, capsys):
    def run(*arguments):
        code = main([*map(str, arguments), "--namespace", probe.namespace])
        printed = capsys.readouterr()
        return code, printed.out or printed.err

    return run


def start_scene_memory(probe, **parameters):
    process = probe.start_node(
        "scene_memory", teach_time=0.3, teach_views=4, search_time=120.0, **parameters
    )
    results = probe.record_topic(String, "results")
    probe.wait_until(lambda: results)
    return process


def get_labels(client):
    return {entry["id"]: entry["label"] for entry in client.scene()["objects"] if entry["present"]}


def get_request_states(client):
    return [request["state"] for request in client.scene()["requests"]]


@pytest.mark.parametrize("backend", ["detector", "recogniser"])
def test_objects_are_taught_found_corrected_and_forgotten(
    probe, table_camera, client, run_command, backend
):
    probe.start_node("attention", last_node=False, max_rate=5.0)
    if backend == "recogniser":
        probe.start_node("retina", on_looks=True, tessellation="50k")
        for name in ("features", "recogniser"):
            probe.start_node(name, on_looks=True, input="retina/gaze_view")
    start_scene_memory(probe, backend=backend)
    if backend == "recogniser":
        answers = probe.record_topic(PointCloud2, "recogniser/answers")
        probe.wait_until(lambda: answers)
    assert client.find(LABEL).status is Status.UNKNOWN_LABEL
    objects = probe.wait_until(lambda: len(found := client.scene()["objects"]) >= 2 and found)
    ball_id = min(objects, key=lambda entry: abs(entry["box"][0] - 198))["id"]

    taught = client.teach(LABEL, region=ball_id)
    assert taught, taught.message
    assert client.labels() == [LABEL]
    assert sorted(taught.views) == sorted(view["id"] for view in client.views(LABEL))
    assert client.look((220, 80))
    probe.wait_until(lambda: client.ask().message == LABEL)
    missing = client.follow(99)
    assert (missing.status, "No object 99" in missing.message) == (Status.TARGET_LOST, True)

    table_camera.ball = (150, 60)
    moved = {"kind": "moved", "id": ball_id}
    probe.wait_until(lambda: any(moved.items() <= e.items() for e in client.scene()["events"]))
    code, text = run_command("find", LABEL, "--json")
    found = json.loads(text)
    assert (code, found["status"], found["object"]["id"]) == (0, "SUCCEEDED", ball_id)

    assert client.rename(LABEL, "ball")
    assert "ball" in run_command("scene")[1]
    assert run_command("follow", ball_id) == (0, f"Following object {ball_id}.\n")
    corrected = client.correct("toy", ball_id)
    assert corrected, corrected.message
    stored = read_store(resolve_store_path("", probe.namespace)).objects
    assert {label: len(select_original_views(views)) for label, views in stored.items()} == {
        "toy": len(taught.views)
    }
    assert "'toy'" in run_command("history")[1].splitlines()[0]

    assert run_command("reject", "--region", ball_id)[0] == 0
    assert get_labels(client)[ball_id] is None
    assert run_command("undo")[0] == 0
    assert client.labels() == ["toy"]

    table_camera.ball = None
    probe.wait_until(lambda: ball_id not in get_labels(client))
    code, text = run_command("find", "toy", "--seconds", "1")
    assert (code, "Did not find 'toy'" in text) == (2, True)
    assert client.forget("toy")
    assert "toy" not in run_command("scene")[1]


def test_depth_gives_a_pose_a_cloud_and_a_grasp_and_the_map_survives_a_restart(
    probe, table_camera, client, run_command, tmp_path
):
    table_camera.has_geometry = True
    process = start_scene_memory(probe)
    clouds, poses = (
        probe.record_topic(PointCloud2, "object_cloud"),
        probe.record_topic(PoseStamped, "grasp_pose"),
    )
    masks, maps = (
        probe.record_topic(Image, "instance_mask", 1),
        probe.record_topic(Image, "top_down", 1),
    )
    markers = probe.record_topic(MarkerArray, "markers")
    probe.wait_until(lambda: client.scene()["frame"] == "map")
    assert run_command("teach", "block", "--at", *table_camera.BLOCK_PIXEL)[0] == 0

    found = client.find("block")
    block_id, (x, y, top) = found.object["id"], table_camera.BLOCK_POSITION
    assert (found.status, found.pose.header.frame_id) == (Status.SUCCEEDED, "map")
    assert found.position == pytest.approx((x, y, top), abs=0.01)

    grasp = client.grasp("block")
    assert grasp, grasp.message
    assert grasp.position == pytest.approx((x, y, 0), abs=0.01)
    assert abs(grasp.details["yaw"]) < 0.1
    assert grasp.details["width"] == pytest.approx(table_camera.BLOCK_WIDTH, abs=0.01)
    assert probe.wait_until(lambda: poses)[0] == grasp.pose

    rows = read_cloud(probe.wait_until(lambda: clouds)[-1], ["z", "rgb"])
    assert np.median(rows["z"]) == pytest.approx(top, abs=0.002)
    assert np.median(rows["rgb"].copy().view("<u4")) == 0x145ADC
    assert run_command("cloud", "block", "--out", tmp_path / "block.ply")[0] == 0
    vertices = np.loadtxt(tmp_path / "block.ply", skiprows=11)
    assert np.median(vertices, axis=0) == pytest.approx((x, y, top, 20, 90, 220), abs=0.01)
    assert client.cloud("mug").status is Status.NOT_FOUND

    masks.clear()
    ids = np.frombuffer(probe.wait_until(lambda: masks)[-1].data, "<i4").reshape(240, 320)
    assert (ids[table_camera.BLOCK_PIXEL[::-1]], ids[0, 0]) == (block_id, 0)
    assert (probe.wait_until(lambda: maps)[-1].width, maps[-1].encoding) == (320, "mono8")
    probe.wait_until(lambda: any(m.text == "block" for array in markers for m in array.markers))

    process.terminate()
    assert process.wait() == 0
    table_camera.offset = 5.0  # The block is now out of view.
    start_scene_memory(probe)
    (entry,) = probe.wait_until(lambda: [e for e in client.scene()["objects"] if e["label"]])
    assert (entry["id"], entry["label"], entry["verified"]) == (block_id, "block", False)
    assert entry["position"] == pytest.approx((x, y, top), abs=0.01)
    assert client.find("block").status is Status.OUT_OF_REACH


def test_requests_queue_and_cancel_without_blocking_frames(probe, table_camera, client):
    start_scene_memory(probe)
    results = probe.record_topic(String, "results")
    block = client.select([table_camera.BLOCK_PIXEL]).object["id"]
    ball = client.select([table_camera.ball]).object["id"]
    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(client.teach, "block", region=block, seconds=99, request_id="first")
        probe.wait_until(lambda: get_request_states(client) == ["collecting"])
        second = threads.submit(client.teach, "ball", region=ball)
        probe.wait_until(lambda: get_request_states(client) == ["collecting", "queued"])
        results.clear()
        probe.wait_until(lambda: len(results) > 3)
        assert client.cancel("first")
        assert (first.result().status, second.result().status) == (
            Status.CANCELLED,
            Status.SUCCEEDED,
        )
    assert client.labels() == ["ball"]

    arguments = ["teach", "block", "--at", *table_camera.BLOCK_PIXEL, "--seconds", 99]
    command = [
        sys.executable,
        "-m",
        "avision_ros",
        *map(str, arguments),
        "--namespace",
        probe.namespace,
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as interrupted:
        probe.wait_until(lambda: get_request_states(client) == ["collecting"])
        interrupted.send_signal(signal.SIGINT)
    assert (interrupted.returncode, get_request_states(client)) == (130, [])
    assert client.labels() == ["ball"]

    assert client.pause()
    probe.wait_until(lambda: not probe.node.count_subscribers(f"{probe.namespace}/image"))
    paused_reply = client.find("ball")
    assert (paused_reply.status, "paused" in paused_reply.message) == (Status.NO_FRAMES, True)
    paused_stamp = client.scene()["stamp"]
    assert client.resume().message == "Resumed."
    assert client.scene()["stamp"] > paused_stamp
    found = client.find("ball")
    assert found, found.message
    assert found.object["id"] == ball

    plain = client.call_service(
        SetParametersAtomically, "find", create_command_request(label="ball")
    ).result
    assert (plain.successful, plain.reason[:12]) == (True, "Found 'ball'")
    assert "an x and a y" in client.call_command("select", 0, points=[1.0, 2.0, 3.0]).message
    assert not probe.set_parameter("scene_memory", "detector.threshold", 2).successful
    assert probe.set_parameter("scene_memory", "detector.threshold", 0.6).successful
    assert client.rename("ball", "toy")
    assert read_store(resolve_store_path("", probe.namespace)).metadata["detector"] == {
        "threshold": 0.6
    }


def test_invalid_store_exits_with_code_2(probe, tmp_path, capfd):
    (tmp_path / "notes.db").write_text("not a store")
    assert probe.start_node("scene_memory", model=tmp_path / "notes.db").wait(120) == 2
    assert "notes.db" in capfd.readouterr().err
    assert (tmp_path / "notes.db").read_text() == "not a store"
    assert not list(tmp_path.glob("*.npz"))
