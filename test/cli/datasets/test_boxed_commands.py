import json
from pathlib import Path

import numpy as np
import pytest
import yaml

from avision_ros.cli.main import main
from avision_ros.errors import UserError
from avision_ros.io.annotations.data_set import read_data_set
from avision_ros.io.configuration import Configuration
from avision_ros.io.images import write_image
from avision_ros.pipelines.offline import OfflineRun
from avision_ros.pipelines.protocol import FrameProcessor
from avision_ros.recognition.store import read_store
from avision_ros.records import Detection, Result

pytest.importorskip("onnxruntime", reason="recognition needs the `networks` extra")

from avision_ros.io.sources import CaptureSettings
from avision_ros.pipelines import box_training
from avision_ros.recognition import FeatureSettings, Recogniser
from avision_ros.visualization.video import VideoWriter

ENCODER = Path(__file__).parents[1] / "offline" / "released" / "encoder.onnx"


def test_same_boxes_give_the_same_store_and_scores(write_data_set, splits, tmp_path):
    outcomes = []
    for layout in ("coco", "ultralytics", "voc", "csv"):
        root, model = str(write_data_set(layout)), str(tmp_path / f"{layout}.db")
        output = tmp_path / f"{layout}-scores"
        assert (
            main(["train", "recognition", root, "--model", model, f"--set=encoder={ENCODER}"]) == 0
        )
        assert main(["evaluate", "recognition", root, "--model", model, "--out", str(output)]) == 0
        metrics = json.loads((output / "metrics.json").read_text().replace(f'"{layout}"', '""'))
        views = [(view.assignment, view.sample.file) for view in read_store(model).views.values()]
        outcomes.append((views, metrics))
    assert list(read_store(model).objects) == [k for k, _ in splits["val"]["scène 3.b"][1]]
    assert outcomes[0][1]["frames"] == 2
    assert outcomes == outcomes[:1] * 4


def test_unlabelled_detections_become_negatives_in_the_same_change(write_data_set):
    data_set = read_data_set(write_data_set("coco"), "train")
    recogniser = Recogniser(FeatureSettings(encoder=str(ENCODER)))
    boxes = [(20, 20, 40, 40), (145, 25, 40, 40)]  # On a labelled object, and on the other one.

    def find_objects(*_):
        return [Detection("no", 0.9, box) for box in boxes]

    box_training.teach_data_set(recogniser, data_set, 1, find_objects)
    assert [len(views) for views in recogniser.objects.values()] == [1, 1]
    assert {label: len(views) for label, views in recogniser.negatives.items()} == {"no": 1}
    recogniser.undo()
    assert (recogniser.objects, recogniser.negatives) == ({}, {})


def test_training_decodes_only_the_sampled_images(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (200, 24, 24, 3), np.uint8)
    for index, image in enumerate(noise):
        write_image(tmp_path / f"{index:03d}.png", image)
    rows = "".join(f"{index:03d}.png,cup,2,2,20,20\n" for index in range(200))
    (tmp_path / "labels.csv").write_text(f"file,label,x,y,w,h\n{rows}")
    decoded, read_image = set(), box_training.read_image
    monkeypatch.setattr(box_training, "read_image", lambda p: decoded.add(p.stem) or read_image(p))
    recogniser = Recogniser(FeatureSettings(encoder=str(ENCODER)))
    box_training.teach_data_set(recogniser, read_data_set(tmp_path, "train"), 4, lambda *_: [])
    assert decoded == {"000", "050", "100", "150"}


@pytest.mark.parametrize("format_name", ["coco", "yolo"])
@pytest.mark.parametrize("is_video", [False, True])
def test_export_is_read_back_and_replaced_only_if_unedited(tmp_path, format_name, is_video):
    image, source, output = np.zeros((60, 100, 3), np.uint8), tmp_path / "in", tmp_path / "out"
    if is_video:
        with VideoWriter(source := tmp_path / "in.mp4") as video:
            for index in range(2):
                video.write(image, stamp=index * 10**8)
    else:
        for name in ("a.png", "a.webp"):
            write_image(source / name, image)
    detections = [
        Detection("no", 0.9, (90, 10, 30, 21), np.ones((60, 100), bool)),
        Detection("杯: 1", 0.8, (3, 4, 11, 13)),
        Detection(None, 0.1, (1, 1, 9, 9)),
    ]

    class FakeProcessor(FrameProcessor):
        has_object_map = True

        def __call__(self, frame):
            return Result(frame.source, frame.stamp, None, detections)

        def create_scene_record(self):
            return {"stamp": 7}

    config = Configuration((CaptureSettings,))
    job = OfflineRun("explore", FakeProcessor(), config, export_formats=[format_name])
    for _ in range(2):
        job.process_input(str(source), None, output)
    assert json.loads((output / "scene.json").read_text()) == {"stamp": 7}
    images = read_data_set(output / "dataset", "train").images
    expected = [("no", (90, 10, 10, 21)), ("杯: 1", (3, 4, 11, 13))]
    assert [[(d.label, d.box) for d in i.read_boxes()[0]] for i in images] == [expected] * 2
    images[0].path.unlink()
    with pytest.raises(UserError, match="has been edited"):
        job.process_input(str(source), None, output)


def test_export_lists_the_labels_that_were_not_detected(write_data_set, tmp_path):
    root, model = write_data_set("roboflow_yolo"), str(tmp_path / "objects.db")
    assert main(["train", "explore", str(root), "--model", model, "--set=max_views=1"]) == 0
    write_image(tmp_path / "empty.png", np.full((120, 200, 3), 128, np.uint8))
    arguments = [str(tmp_path / "empty.png"), "--model", model, "--out", str(tmp_path / "out")]
    assert main(["run", "explore", *arguments, "--export=coco", "--export=yolo"]) == 0
    coco = json.loads((tmp_path / "out" / "dataset" / "annotations.json").read_text())
    yolo = yaml.safe_load((tmp_path / "out" / "dataset" / "data.yaml").read_bytes())
    expected = sorted(read_store(model).objects)
    assert (len(expected), coco["annotations"]) == (2, [])
    assert [category["name"] for category in coco["categories"]] == expected
    assert yolo["names"] == dict(enumerate(expected))
