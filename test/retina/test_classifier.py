import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.records import SECOND
from avision_ros.retina import Glimpse, Retina
from avision_ros.retina.classifier import Classifier, ClassifierSettings, RetinaModel
from avision_ros.retina.link import Receiver, pack
from avision_ros.retina.network import Network
from avision_ros.retina.view_renderer import ViewRenderer


@pytest.fixture
def model(retina):
    """Predicts the larger of the blue and red channels."""
    opponents = np.array([[[[1, -1], [0, 0], [-1, 1]]]], np.float32)
    network = Network(np.zeros(3), np.full(3, 64), (opponents, np.eye(2)), (np.zeros(2),) * 2, (1,))
    return RetinaModel(network, ["blue", "red"], ViewRenderer(retina, sharpen=1))


def sample_colour(retina, colour, x):
    return Glimpse.take(retina, np.full((200, 400, 3), colour, np.uint8), (x, 100))


def test_fixations_are_pooled_and_the_box_covers_them(model, retina):
    stage = Classifier(model, ClassifierSettings(fixations=2))
    first = stage.step(sample_colour(retina, (250, 0, 0), 100))
    second = stage.step(sample_colour(retina, (0, 0, 90), 350))
    third = stage.step(sample_colour(retina, (0, 0, 90), 300))
    assert [first.label, second.label, third.label] == ["blue", "blue", "red"]
    assert 0.5 < second.score < first.score
    assert (first.box, second.box) == ((16, 16, 168, 168), (16, 16, 384, 168))


@pytest.mark.parametrize(
    ("x", "seconds", "continues"), [(100, 5, True), (200, 9, True), (200, 4, True), (200, 5, False)]
)
def test_a_replaced_stale_or_unrelated_vote_is_dropped(model, retina, x, seconds, continues):
    stage = Classifier(model, ClassifierSettings())
    stage.step(sample_colour(retina, (250, 0, 0), 100), 5 * SECOND)
    assert (
        stage.step(sample_colour(retina, (0, 0, 90), x), seconds * SECOND, continues).label == "red"
    )


def test_a_score_below_min_score_is_unknown(model, retina):
    grey = Glimpse.take(retina, np.zeros((99, 99), np.uint8), (50, 50))
    detection = Classifier(model, ClassifierSettings(min_score=0.6)).step(grey)
    assert (detection.label, detection.score) == (None, pytest.approx(0.5))


def test_a_saved_model_reads_packets_from_its_retina_at_any_size(model, retina, tmp_path):
    model.save(tmp_path / "model")
    stage = Classifier(RetinaModel.load(tmp_path / "model"), ClassifierSettings())
    detection = stage.step(
        Receiver().unpack(pack(sample_colour(retina.fitted((200, 400)), (0, 0, 200), 200)))
    )
    assert (detection.label, detection.box) == ("red", (100, 0, 200, 200))
    with pytest.raises(UserError, match=r"trained on the 4k retina .* from the 50k"):
        stage.step(sample_colour(Retina.standard("50k", field=100), (0, 0, 200), 200))
