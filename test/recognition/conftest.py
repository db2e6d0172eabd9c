import cv2
import numpy as np
import pytest

onnx = pytest.importorskip("onnx", reason="recognition needs the `networks` extra")
pytest.importorskip("onnxruntime", reason="recognition needs the `networks` extra")

from avision_ros.recognition import FeatureSettings  # noqa: E402
from avision_ros.recognition.negative_samples import generate_dead_leaves  # noqa: E402


@pytest.fixture(scope="session")
def write_onnx():
    """A function that saves nodes (operator, inputs, output, attributes) as a graph with input
    "x".
    """

    def write_graph(path, layers, weights, shape=(1, 3, 48, 48)):
        helper = onnx.helper
        nodes = [
            helper.make_node(op, inputs, [output], **attributes)
            for op, inputs, output, attributes in layers
        ]
        graph = helper.make_graph(
            nodes,
            "test",
            [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
            [helper.make_tensor_value_info(layers[-1][2], onnx.TensorProto.FLOAT, None)],
            [onnx.numpy_helper.from_array(np.float32(w), name) for name, w in weights.items()],
        )
        onnx.save(
            helper.make_model(graph, opset_imports=[helper.make_opsetid("", 12)], ir_version=8),
            path,
        )
        return str(path)

    return write_graph


@pytest.fixture(scope="session")
def tiny(write_onnx, tmp_path_factory):
    """The settings of a one-layer random encoder, which is fast and needs no download."""
    layers = [("Conv", ["x", "w"], "conv", {"strides": [4, 4]}), ("Relu", ["conv"], "relu", {})]
    weights = {"w": np.random.default_rng(0).normal(size=(24, 3, 4, 4))}
    path = tmp_path_factory.mktemp("encoder") / "tiny.onnx"
    return FeatureSettings(encoder=write_onnx(path, layers, weights))


@pytest.fixture(scope="session")
def views():
    """A function that generates randomly transformed views of the object with a given index."""

    def generate_views(object_index, count=6, seed=0):
        texture = generate_dead_leaves(np.random.default_rng(1000 + object_index), 40)
        rng = np.random.default_rng([object_index, seed])
        images = []
        for _ in range(count):
            matrix = cv2.getRotationMatrix2D((96, 96), rng.uniform(-20, 20), rng.uniform(0.9, 1.2))
            matrix[:, 2] += rng.uniform(-12, 12, 2)
            images.append(
                cv2.warpAffine(texture, matrix, (192, 192), borderMode=cv2.BORDER_REFLECT)
            )
        return images

    return generate_views
