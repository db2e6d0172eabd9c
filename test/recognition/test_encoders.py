import io
import subprocess
import sys
from urllib.error import URLError

import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.recognition import FeatureExtractor, FeatureSettings, networks
from avision_ros.recognition.illumination import change_gamma

BLUE = np.full((224, 224, 3), (200, 120, 10), np.uint8)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("AVISION_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def caffenet(write_onnx, tmp_path):
    """A file with CaffeNet's last layers, whose conv5 is its input, rectified and pooled."""
    layers = [
        ("Relu", ["x"], "conv5_2", {}),
        ("MaxPool", ["conv5_2"], "pool5_1", {"kernel_shape": [224, 224]}),
        ("Flatten", ["pool5_1"], "flat", {}),
        ("Gemm", ["flat", "w6"], "fc6_1", {}),
        ("Relu", ["fc6_1"], "fc6_2", {}),
        ("Gemm", ["fc6_2", "w7"], "fc7_1", {}),
        ("Relu", ["fc7_1"], "fc7_2", {}),
        ("Softmax", ["fc7_2"], "prob_1", {}),
    ]
    weights = {"w6": np.ones((3, 5)), "w7": np.ones((5, 7))}
    write_onnx(tmp_path / "zoo.onnx", layers, weights, (1, 3, 224, 224))
    return tmp_path / "zoo.onnx"


def test_encode_boxes_returns_unit_row_per_box(tiny, views):
    extractor, image = FeatureExtractor(tiny), views(0)[0]
    vectors = extractor.encode_boxes(image, [(10, 10, 50, 30), (-20, 180, 40, 40), (5, 5, 1, 1)])
    assert vectors.shape == (3, extractor.vector_length)
    assert vectors.dtype == np.float32
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert extractor.encode_boxes(image, []).shape == (0, extractor.vector_length)
    with pytest.raises(UserError, match="misses the 192×192 image"):
        extractor.encode_boxes(image, [(192, 0, 10, 10)])


def test_descriptor_changes_only_with_feature_space(tiny, tmp_path):
    changes = [{}, {"layer": "conv"}, {"pooling": "average"}, {"level_light": False}]
    changes += [{"fusion": "mix"}, {"pixels": "unit"}]
    names = [FeatureExtractor(tiny.changed(**change)).descriptor for change in changes]
    assert len(set(names)) == len(names)
    assert all(name.isidentifier() for name in names)
    with open(tiny.encoder, "rb") as file:  # noqa: PTH123
        (tmp_path / "moved.onnx").write_bytes(file.read())
    assert (
        FeatureExtractor(tiny.changed(encoder=str(tmp_path / "moved.onnx"), regions=1)).descriptor
        == names[0]
    )


def test_fusion_concatenates_vectors_of_relit_copies(tiny):
    plain = FeatureExtractor(tiny.changed(level_light=False))
    fused = FeatureExtractor(plain.settings.changed(fusion="non-linear"))
    parts = plain.encode_crops([BLUE, change_gamma(BLUE, 0.4), change_gamma(BLUE, 2.5)])
    assert np.allclose(fused.encode_crop(BLUE), parts.ravel() / 3**0.5, atol=1e-6)


def test_onnx_input_may_be_channels_last_with_dynamic_size(write_onnx, tmp_path):
    layers = [("ReduceMean", ["x"], "y", {"axes": [1, 2], "keepdims": 0})]
    path = write_onnx(tmp_path / "last.onnx", layers, {}, ("n", "h", "w", 3))
    encoder = FeatureExtractor(FeatureSettings(encoder=path, pixels="unit", input_size=32)).encoder
    assert encoder.size == 32
    assert np.allclose(encoder(BLUE)[0] * 255, (10, 120, 200), atol=0.2)


def test_invalid_encoder_file_or_layer_raises(tiny, tmp_path):
    (tmp_path / "text.onnx").write_text("not a network")
    for values, message in [
        ({"encoder": str(tmp_path / "absent.onnx")}, "Cannot read"),
        ({"encoder": str(tmp_path / "text.onnx")}, "not a usable ONNX file"),
        ({"encoder": str(tmp_path / "text.onnx"), "layer": "conv"}, "not an ONNX file"),
        ({"layer": "rellu"}, "did you mean 'relu'"),
        ({"encoder": "alexnet", "layer": "fc8"}, "Unknown layer"),
    ]:
        with pytest.raises(UserError, match=message):
            FeatureExtractor(tiny.changed(**values))


def test_caffenet_subtracts_bgr_mean_and_truncates_at_layer(caffenet):
    settings = FeatureSettings(encoder="caffenet", weights=str(caffenet))
    assert np.allclose(
        FeatureExtractor(settings).encoder(BLUE)[0].ravel(), (96.061, 3.221, 0), atol=1e-3
    )
    assert [
        FeatureExtractor(settings.changed(layer=name)).vector_length for name in ("fc6", "fc7")
    ] == [5, 7]


@pytest.mark.usefixtures("empty_cache")
def test_caffenet_download_is_cached_and_errors_suggest_weights(caffenet, monkeypatch):
    class Response(io.BytesIO):
        length = 0

    responses = [
        URLError("no route"),
        Response(b"<html>Sign in</html>"),
        Response(caffenet.read_bytes()),
    ]

    def urlopen(*_, **__):
        if isinstance(response := responses.pop(0), Exception):
            raise response
        return response

    monkeypatch.setattr(networks, "urlopen", urlopen)
    settings = FeatureSettings(encoder="caffenet")
    for cause in ("no route", "not an ONNX file"):
        with pytest.raises(UserError, match=f"{cause}.*caffenet-12.onnx and set weights=FILE"):
            FeatureExtractor(settings)
    assert FeatureExtractor(settings).vector_length == FeatureExtractor(settings).vector_length == 3


@pytest.mark.usefixtures("empty_cache")
def test_alexnet_from_a_weight_file_agrees_with_torchvision(tmp_path):
    torch, torchvision = pytest.importorskip("torch"), pytest.importorskip("torchvision")
    from avision_ros.recognition.export import build_torch_network

    torch.manual_seed(0)
    network = torchvision.models.alexnet().half().float().eval().requires_grad_(False)
    torch.save({k: v.half() for k, v in network.state_dict().items()}, tmp_path / "alexnet.pth")
    settings = FeatureSettings.preset("paper", weights=str(tmp_path / "alexnet.pth"))
    extractor = FeatureExtractor(settings)
    image = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
    rgb = torch.tensor(image[..., ::-1] / 255).float().permute(2, 0, 1)[None]
    preset = torchvision.models.AlexNet_Weights.IMAGENET1K_V1.transforms()
    conv5 = network.features(torchvision.transforms.Normalize(preset.mean, preset.std)(rgb))
    assert extractor.vector_length == 5 * 9216
    assert np.allclose(extractor.encoder(image), conv5[0], atol=1e-5)
    for layer, end in (("fc6", 3), ("fc7", 6)):
        actual = build_torch_network(settings.changed(layer=layer))(rgb)[0]
        assert np.allclose(actual, network.classifier[:end](conv5.flatten(1)), atol=1e-5)


@pytest.mark.usefixtures("empty_cache")
def test_missing_alexnet_weights_error_suggests_weights_setting(tmp_path, monkeypatch):
    models = pytest.importorskip("torchvision.models")

    def raise_url_error(*_, **__):
        raise URLError("no route")

    monkeypatch.setattr(models.AlexNet_Weights, "get_state_dict", raise_url_error)
    with pytest.raises(UserError, match=r"no route.*alexnet-owt.*\.pth and set weights=FILE"):
        FeatureExtractor(FeatureSettings.preset("paper"))
    (tmp_path / "other.pth").write_text("no weights")
    with pytest.raises(UserError, match="does not hold alexnet's weights"):
        FeatureExtractor(FeatureSettings.preset("paper", weights=str(tmp_path / "other.pth")))


@pytest.mark.usefixtures("empty_cache")
@pytest.mark.parametrize(("name", "shape"), [("test_resnet", (192, 10, 10)), ("test_vit", (64,))])
def test_a_timm_model_is_exported_once_and_then_starts_without_torch(name, shape, tmp_path):
    torch, timm = pytest.importorskip("torch"), pytest.importorskip("timm")
    torch.save(timm.create_model(name).state_dict(), tmp_path / "weights.pth")
    encoder = FeatureExtractor(
        FeatureSettings(encoder=name, weights=str(tmp_path / "weights.pth"))
    ).encoder
    assert encoder(np.zeros((encoder.size, encoder.size, 3), np.uint8))[0].shape == shape
    program = (
        "import sys; from avision_ros.recognition import *;"
        "FeatureExtractor(FeatureSettings(encoder=sys.argv[1], weights=sys.argv[2]));"
        "assert not {'torch', 'timm', 'huggingface_hub'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program, name, tmp_path / "weights.pth"], check=True)


@pytest.mark.usefixtures("empty_cache")
def test_a_misspelt_encoder_gets_a_suggestion():
    pytest.importorskip("timm")
    with pytest.raises(UserError, match="did you mean 'alexnet'"):
        FeatureExtractor(FeatureSettings(encoder="alexnett"))
    with pytest.raises(UserError, match="give a timm model's name or an ONNX file"):
        FeatureExtractor(FeatureSettings(encoder="qqq"))
