"""The six classifiers of the paper's Table 3."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from avision_ros.errors import UserError
from avision_ros.records import Array
from avision_ros.settings import format_unknown_name
from avision_ros.tabletop.anfis import Anfis, compute_rule_centres
from avision_ros.tabletop.mlp import Mlp
from avision_ros.tabletop.neighbours import Neighbours
from avision_ros.tabletop.scaling import Scaling
from avision_ros.tabletop.settings import TunerSettings
from avision_ros.tabletop.subset_search import LabelledArrays

Predictor = Callable[[Array], Array]  # Maps features (N, F) to class indices (N,).

_SINGLE_OUTPUT_EPOCH_FACTOR = 10  # A single sigmoid that encodes all classes converges slowly.


def train_classifier(
    name: str, samples: LabelledArrays, settings: TunerSettings, rng: Generator
) -> Predictor:
    """Train one of the classifiers of the paper's Table 3.

    Parameters
    ----------
    name : str
        A key of `CLASSIFIERS`, such as "5-NN".
    samples : tuple of ndarray
        Features (N, F) and class indices (N,), for example those that `GeneticTuner` kept.
    settings : TunerSettings
        Selects the feature scaling and the MLP's hyperparameters.
    rng : numpy.random.Generator

    Returns
    -------
    callable
        Maps features (M, F) to class indices (M,).

    Raises
    ------
    UserError
        If `name` is unknown.
    """
    if name not in CLASSIFIERS:
        raise UserError(format_unknown_name("classifier", name, CLASSIFIERS))
    scaling = Scaling.fit(settings.scaling, *samples)
    class_indices, classes = np.unique(samples[1], return_inverse=True)
    classify = CLASSIFIERS[name](scaling(samples[0]), classes, settings, rng)
    return lambda features: class_indices[classify(scaling(features))]


def _train_knn(neighbour_count: int, inputs: Array, classes: Array, *_: object) -> Predictor:
    """Weight each feature by the ratio of its between-class to its total standard deviation."""
    targets = _encode_one_hot(classes)
    means = targets.T @ inputs / targets.sum(axis=0)[:, None]
    weights = means[classes].std(axis=0) / (inputs.std(axis=0) + 1e-9)
    samples = inputs * weights
    return lambda rows: (
        Neighbours.find_nearest(rows * weights, samples, neighbour_count)
        .compute_votes(classes, len(means))
        .argmax(1)
    )


def _train_single_output_mlp(
    inputs: Array, classes: Array, settings: TunerSettings, rng: Generator
) -> Predictor:
    class_count = classes.max() + 1
    adjusted_settings = settings.model_copy(
        update={
            "epochs": _SINGLE_OUTPUT_EPOCH_FACTOR * settings.epochs,
            "weight_decay": settings.weight_decay / class_count**2,
        }
    )
    network = Mlp.create_random(inputs.shape[1], settings.hidden, 1, rng)
    network = network.train_copy(inputs, (classes[:, None] + 0.5) / class_count, adjusted_settings)
    return lambda rows: _round_to_class(
        network.compute_outputs(rows)[:, 0] * class_count - 0.5, classes
    )


def _train_mlp(inputs: Array, classes: Array, settings: TunerSettings, rng: Generator) -> Predictor:
    network = Mlp.create_random(inputs.shape[1], settings.hidden, classes.max() + 1, rng)
    network = network.train_copy(inputs, _encode_one_hot(classes), settings)
    return lambda rows: network.compute_outputs(rows).argmax(axis=1)


def _train_anfis(inputs: Array, classes: Array, _: TunerSettings, rng: Generator) -> Predictor:
    system = Anfis.fit(inputs, classes, compute_rule_centres(inputs, rng))
    return lambda rows: _round_to_class(system.compute_outputs(rows), classes)


def _train_anfis_per_class(
    inputs: Array, classes: Array, _: TunerSettings, rng: Generator
) -> Predictor:
    centres = compute_rule_centres(inputs, rng)
    systems = [Anfis.fit(inputs, targets, centres) for targets in _encode_one_hot(classes).T]
    return lambda rows: np.argmax([system.compute_outputs(rows) for system in systems], axis=0)


def _encode_one_hot(classes: Array) -> Array:
    return np.eye(classes.max() + 1)[classes]


def _round_to_class(outputs: Array, classes: Array) -> Array:
    return np.rint(outputs).clip(0, classes.max()).astype(int)


CLASSIFIERS: dict[str, Callable[[Array, Array, TunerSettings, Generator], Predictor]] = {
    "1-NN": partial(_train_knn, 1),
    "5-NN": partial(_train_knn, 5),
    "MLP, one output": _train_single_output_mlp,
    "MLP, an output a class": _train_mlp,
    "one ANFIS": _train_anfis,
    "an ANFIS a class": _train_anfis_per_class,
}
