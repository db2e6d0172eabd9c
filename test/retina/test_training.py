import numpy as np
import pytest

torch = pytest.importorskip("torch")

from avision_ros.retina.training import TorchNetwork, train_network  # noqa: E402
from avision_ros.retina.training_settings import TrainingSettings  # noqa: E402


def generate_stripes(count, seed):
    """Generate noisy images, with horizontal stripes for class 0 and vertical for class 1."""
    classes = np.arange(count) % 2
    bands = (np.indices((24, 30)) // 2 % 2 * 120)[classes, ..., None]
    noise = np.random.default_rng(seed).integers(0, 120, (count, 24, 30, 3))
    return (bands + noise).astype(np.uint8), classes


@pytest.mark.parametrize("shape", [(45, 70, 3), (50,)])
@pytest.mark.parametrize("dense", [0, 9])
def test_numpy_inference_equals_torch(shape, dense):
    inputs = np.random.default_rng(0).integers(0, 256, (3, *shape), np.uint8)
    model = TorchNetwork(TrainingSettings(dense=dense), inputs, 4)
    model.train()(inputs)  # Updates the batch normalisation statistics.
    expected = model.eval()(inputs).log_softmax(1).detach()
    predictions = list(map(model.to_network().compute_log_probabilities, inputs))
    np.testing.assert_allclose(predictions, expected, atol=1e-5)


def test_training_converges_and_is_deterministic():
    settings = TrainingSettings.preset("paper", epochs=1, channels=(8, 16))
    is_validation = np.arange(100) < 20
    first, repeated = (
        train_network(*generate_stripes(100, 0), is_validation, settings, 3) for _ in range(2)
    )
    images, classes = generate_stripes(10, 2)
    assert [first.network.compute_log_probabilities(p).argmax() for p in images] == classes.tolist()
    np.testing.assert_array_equal(first.network.weights[0], repeated.network.weights[0])


def test_validation_inputs_only_select_the_epoch():
    features = np.random.default_rng(0).normal(size=(300, 10))
    is_validation = np.arange(300) < 200
    classes = ((features[:, 0] > 0) ^ is_validation).astype(
        np.int64
    )  # Validation labels are inverted.
    result = train_network(features, classes, is_validation, TrainingSettings(patience=2), 0)
    predictions = [
        result.network.compute_log_probabilities(row).argmax() for row in features[is_validation]
    ]
    assert result.epochs == 1
    assert result.accuracy == np.mean(predictions == classes[is_validation])
