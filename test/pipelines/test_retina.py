import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.io.configuration import Configuration
from avision_ros.io.images import write_image
from avision_ros.pipelines import retina
from avision_ros.pipelines.retina import PIPELINE
from avision_ros.records import SECOND, Frame
from avision_ros.retina import Tessellation

CONFIG = Configuration(retina.SETTINGS)
COLOURS = {"blue": (255, 120, 60), "orange": (30, 140, 255)}
SPOTS = [(200, 100), (140, 160), (120, 110)]


def draw_spots(colour, spots=SPOTS):
    image = np.zeros((240, 320, 3), np.uint8)
    for spot in spots:
        cv2.circle(image, spot, 9, colour, -1)
    return cv2.GaussianBlur(image, (0, 0), 2)


@pytest.fixture(scope="module", params=["scratch", "trunk"])
def model(request, tmp_path_factory):
    """Trained from scratch, or on a tiny backbone whose random weights need no download."""
    torch, timm = pytest.importorskip("torch"), pytest.importorskip("timm")
    trunk, cache = {"trunk": ""}, tmp_path_factory.mktemp("cache")
    if request.param == "trunk":
        torch.manual_seed(0)
        torch.save(timm.create_model("test_resnet").state_dict(), cache / "weights.pt")
        trunk = {"trunk": "test_resnet", "layer": "act1"}
        trunk["weights"] = str(cache / "weights.pt")
    directory, random = tmp_path_factory.mktemp("spots"), np.random.default_rng(0)
    for label, colour in COLOURS.items():
        for index in range(6):
            spots = random.integers(70, 180, (4, 2)).tolist()
            write_image(directory / label / f"{index}.png", draw_spots(colour, spots))
    small = {"training_fixations": 3, "input_side": 32, "epochs": 2, "channels": (8, 8)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AVISION_CACHE", str(cache))
        PIPELINE.train(directory, directory / "model", CONFIG.with_values(small | trunk))
    shutil.rmtree(cache)  # The model file must be self-contained.
    return directory / "model"


@pytest.mark.parametrize("method", ["sift", "nlook"])
@pytest.mark.parametrize("view", ["backprojection", "cortical", "image"])
def test_scan_path_starts_at_the_centre_and_visits_each_spot(view, method):
    step = PIPELINE.create_processor(
        CONFIG.with_values({"gaze_view": view, "method": method}), None
    )
    result = step(Frame(draw_spots((255, 255, 255))))
    path = np.array([(fixation.x, fixation.y) for fixation in result.fixations])
    distances = np.linalg.norm(path[1:, None] - SPOTS, axis=2)
    assert path[0].tolist() == [160, 120]
    assert sorted(distances.argmin(axis=1)) == [0, 1, 2]
    assert distances.min(axis=1).max() < 9
    assert result.detections is None


def test_a_video_gets_one_fixation_a_frame_and_dwells():
    step, image = (
        PIPELINE.create_processor(CONFIG.with_values({"fixations": 1}), None),
        draw_spots((255,) * 3),
    )
    frames = [Frame(image, SECOND + n * SECOND // 10, continues=n > 0) for n in range(9)]
    positions = [step(frame).fixations[0].x for frame in frames]
    assert np.flatnonzero(np.diff(positions)).tolist() == [0, 4]


def test_trained_model_classifies_new_images(model):
    classify, step = (
        PIPELINE.create_classifier(CONFIG, model),
        PIPELINE.create_processor(CONFIG, model),
    )
    for label, colour in COLOURS.items():
        assert classify(draw_spots(colour)).label == label
        assert step(Frame(draw_spots(colour))).detections[0].label == label
    with pytest.raises(UserError, match="trained on the 4k"):
        PIPELINE.create_processor(CONFIG.with_values({"tessellation": "50k"}), model)(
            Frame(draw_spots(colour))
        )


def test_model_stores_its_retina_geometry(tmp_path):
    pytest.importorskip("torch")
    Tessellation.generate(200, iterations=300).save(tmp_path / "eye")
    for label, colour in COLOURS.items():
        for index in range(2):
            write_image(tmp_path / label / f"{index}.png", draw_spots(colour))
    values = {"tessellation": str(tmp_path / "eye"), "field": 100, "epochs": 1, "channels": (4,)}
    PIPELINE.train(tmp_path, tmp_path / "model", CONFIG.with_preset("paper").with_values(values))
    (tmp_path / "eye").unlink()
    for config, field in [(CONFIG, 100), (CONFIG.with_values({"field": 60}), 60)]:
        step = PIPELINE.create_processor(config.with_values({"fixations": 1}), tmp_path / "model")
        assert step(Frame(draw_spots(COLOURS["blue"]))).detections[0].box[2:] == (field, field)


def test_a_model_runs_without_torch(model):
    script = (
        "import sys, numpy; from avision_ros.pipelines.retina import *;"
        "PIPELINE.create_classifier(Configuration(SETTINGS), sys.argv[1])"
        "(numpy.zeros((99, 99, 3), 'uint8'));"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, model], check=False).returncode == 0
