import json
import tracemalloc

import cv2
import numpy as np
import pytest
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader

from avision_ros.io.images import write_image
from avision_ros.io.sources import open_source


def read_messages(bag):
    """Each topic's messages, decoded by the definitions inside the bag."""
    topics = {}
    with AnyReader([bag]) as reader:
        for connection, _, data in reader.messages():
            content = reader.deserialize(data, connection.msgtype)
            topics.setdefault(connection.topic, []).append(content)
    return topics


def test_fixations_and_annotated_images_are_written_as_a_bag(write_bag, avision, tmp_path):
    out = tmp_path / "out"
    assert avision("run", "attention", write_bag(tmp_path / "walk"), "--out", out, "--bag") == 0
    topics = read_messages(out / "annotated_bag")
    lines = (out / "results.jsonl").read_text().splitlines()
    assert [text.data for text in topics["/results"]] == lines
    cloud = topics["/fixations"][0]
    assert [f.name for f in cloud.fields] == [*"xyz", "id", "u", "v", "radius", "saliency"]
    x, _, z, _, u, v, *_ = cloud.data.view("<f4")[:8]
    assert (u, v) == pytest.approx((40, 50), abs=3)
    assert x / z == pytest.approx((u - 79.5) / 200, abs=1e-4)
    stamps = [frame.stamp for frame in open_source(str(out / "annotated_bag"))]
    assert stamps == [json.loads(line)["stamp"] for line in lines]


@pytest.mark.usefixtures("red_detector")
def test_still_image_detections_are_logged_a_second_apart_and_not_reread(avision, tmp_path):
    for name in "ab":
        source_image = cv2.rectangle(
            np.zeros((40, 60, 3), np.uint8), (10, 4, 20, 8), (0, 0, 255), -1
        )
        write_image(tmp_path / "day" / f"{name}.png", source_image)
    for _ in range(2):
        assert avision("run", "tabletop", tmp_path, "--out", tmp_path, "--bag", "--overwrite") == 0
    (found,) = read_messages(tmp_path / "annotated_bag")["/detections"][1].detections
    assert (found.bbox.center.position.x, found.bbox.size_y) == (20, 8)
    assert (found.results[0].hypothesis.class_id, found.results[0].hypothesis.score) == (
        "disc",
        0.5,
    )
    with (tmp_path / "annotated_bag" / "annotated_bag_0.mcap").open("rb") as file:
        messages = list(make_reader(file, validate_crcs=True).iter_messages(["/detections"]))
    assert [message.log_time for *_, message in messages] == [0, 10**9]
    assert messages[0][0].name == "vision_msgs/msg/Detection2DArray"


def test_explore_results_are_equal_for_a_single_bag_and_a_directory(write_bag, avision, tmp_path):
    for name in "ab":
        write_bag(tmp_path / "bags" / name, 12)
    assert avision("run", "explore", tmp_path / "bags" / "b", "--out", tmp_path / "once") == 0
    assert avision("run", "explore", tmp_path / "bags", "--out", tmp_path / "all") == 0
    single_results = (tmp_path / "once" / "results.jsonl").read_text()
    assert single_results == (tmp_path / "all" / "b" / "results.jsonl").read_text()
    assert json.loads(single_results.splitlines()[-1])["fixations"]


@pytest.mark.parametrize("pipeline", ["attention", "explore"])
@pytest.mark.parametrize(
    "variant",
    [
        {"laps": 2, "frames": 3},
        {"scales": (1, 2, 1)},
        {"camera": (0, 0, 0.0)},
        {"camera": (640, 480, 800.0)},
        {"camera": (1280, 720, 800.0)},
    ],
)
def test_bag_with_loops_resizes_or_mismatched_calibration_yields_every_frame(
    write_bag, avision, tmp_path, pipeline, variant
):
    bag, out = write_bag(tmp_path / "walk", **variant), tmp_path / "out"
    assert avision("run", pipeline, bag, "--out", out, "--bag") == 0
    clouds = read_messages(out / "annotated_bag")["/fixations"]
    assert len(clouds) == 6
    x, _, z, _, u, v = clouds[0].data.view("<f4")[:6]
    focal = 80 / np.tan(1.05 / 2) if variant.get("camera", [640])[0] != 640 else 200
    assert (u, v) == pytest.approx((40, 50), abs=3)
    assert x / z == pytest.approx((u - 79.5) / focal, abs=1e-3)
    html = (out / "report.html").read_text(encoding="utf-8")
    assert ("another aspect ratio" in html) == (variant == {"camera": (1280, 720, 800.0)})


@pytest.mark.usefixtures("red_detector")
@pytest.mark.parametrize("command", ["run", "evaluate"])
def test_peak_memory_is_independent_of_bag_length(write_bag, avision, tmp_path, command):
    peaks = []
    for name, frames in (("warm", 2), ("short", 20), ("long", 200)):
        bag = write_bag(tmp_path / name, frames)
        tracemalloc.start()
        assert avision(command, "tabletop", bag, "--out", tmp_path / f"{name}-out") == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 0.4 * 180 * 160 * 120 * 3  # Of the additional frames' bytes.
