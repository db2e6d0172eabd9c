"""Our ONNX graphs against the reference implementations of their networks."""

import numpy as np
import pytest

from avision_ros import UserError
from avision_ros.detection.backbone import Backbone
from avision_ros.detection.networks import sam_encoder
from avision_ros.detection.networks.builder import GraphBuilder
from avision_ros.detection.networks.checkpoints import SAM2, Checkpoint, standardize_pixels
from avision_ros.detection.networks.sam_decoder import build_decoder
from avision_ros.detection.segmenter import BOX_PROMPT, Segmenter
from avision_ros.detection.whitening import normalize_rows
from avision_ros.experiments.detection.scenes import generate_scene
from avision_ros.io.onnx_files import open_session

torch = pytest.importorskip("torch")
cnos = pytest.importorskip("avision_ros.experiments.detection.cnos")


@pytest.fixture(scope="module")
def reference():
    return cnos.CnosBaseline()


@pytest.fixture(scope="module")
def image():
    return generate_scene(224, 224, {(100, 120): 0}, 110)[0]


def test_the_8_bit_backbone_agrees_with_timm(reference, image):
    expected = reference.backbone.forward_features(reference.create_batch(image[None]))
    expected = normalize_rows(expected[0].cpu().numpy())
    features = Backbone().extract_features(image)
    assert normalize_rows(features.class_token) @ expected[0] > 0.98
    assert (normalize_rows(features.layer12) * expected[5:]).sum(axis=1).mean() > 0.98


def test_the_float_segmenter_equals_transformers(reference, image, tmp_path, monkeypatch):
    # At a training size of 224, both implementations use the same position embeddings.
    monkeypatch.setattr(sam_encoder, "TRAINING_SIZE", 224)
    monkeypatch.setattr("avision_ros.detection.segmenter.TRAINING_SIZE", 448)
    weights, segmenter = SAM2.load_weights(), Segmenter()
    sam_encoder.build_encoder(GraphBuilder(weights, False), tmp_path / "encoder", 224, 224)
    build_decoder(GraphBuilder(weights, False), tmp_path / "decoder")
    segmenter._encoders[224, 224] = open_session(str(tmp_path / "encoder"))
    segmenter._decoder = open_session(str(tmp_path / "decoder"))
    corners = np.array([[(40, 60), (160, 180)]], np.float32)
    embedding = segmenter.encode_image(image, (224, 224))
    logits, iou = segmenter.predict_masks(embedding, (corners + 0.5) / 224, BOX_PROMPT)

    model = reference.segmenter
    monkeypatch.setattr(model, "backbone_feature_sizes", [[56, 56], [28, 28], [14, 14]])
    monkeypatch.setattr(model.prompt_encoder, "image_embedding_size", (14, 14))
    monkeypatch.setattr(model.prompt_encoder, "input_image_size", 224)
    boxes = torch.from_numpy(corners.reshape(1, 1, 4)).to(reference.device)
    expected = model(pixel_values=reference.create_batch(image[None]), input_boxes=boxes)
    assert logits[0, 1:] == pytest.approx(expected.pred_masks[0, 0].cpu().numpy(), abs=0.02)
    assert iou[0, 1:] == pytest.approx(expected.iou_scores[0, 0].cpu().numpy(), abs=1e-3)


def test_the_baseline_ranks_a_taught_object_first(reference, image):
    masks = np.zeros((2, 224, 224), bool)
    masks[0, 80:160, 50:150] = masks[1, :60, 150:] = True
    descriptors = reference.embed_masks(image, masks)
    proposals = cnos.Proposals([(50, 80, 100, 80), (150, 0, 74, 60)], descriptors)
    views = {"object": reference.embed_masks(image // 2, masks[:1])}
    best, other = cnos.match_proposals(proposals, views)
    assert (best.label, best.box) == ("object", proposals.boxes[0])
    assert best.score > other.score


def test_pixels_are_standardized_in_rgb_order():
    red = standardize_pixels(np.array([0, 0, 255], np.uint8))
    assert red == pytest.approx([2.249, -2.036, -1.804], abs=1e-3)


def test_a_failed_download_names_the_repository_and_caches_nothing(monkeypatch, tmp_path):
    def raise_connection_error(*_arguments, **_options):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", raise_connection_error)
    monkeypatch.setenv("AVISION_CACHE", str(tmp_path))
    with pytest.raises(UserError, match="Cannot download owner/model"):
        Checkpoint("owner/model", "0" * 40).open_graph("decoder", build_decoder)
    assert not list(tmp_path.rglob("*.onnx"))
