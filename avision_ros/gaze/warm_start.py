"""Initialisation of CMA-ES: a fixed gaze policy, and a linear classifier of the views it visits."""

from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from numpy.random import Generator

from avision_ros.gaze.encodings import MOTOR_SCALE, CentredEncoding
from avision_ros.gaze.network import MOTOR_COUNT, sigmoid
from avision_ros.gaze.task import Scores, Task, Trials
from avision_ros.records import Array

_SAMPLE_COUNT = 4000  # Enough views to estimate the covariance of the longest descriptor.
_TRIAL_COUNT = 192
_TARGET_ACCURACY = 0.995


@dataclass(frozen=True)
class WarmStart:
    """An initial network: two hidden neurons control the gaze, and one per class is a leaky
    integrator of that class's discriminant.
    """

    attraction_gain: float  # Towards the target position.
    rotation_gain: float  # Around the target position.
    max_offset: float  # Of the target position from the centre, as a fraction of the range.
    ridge: float  # Added to the diagonal of the within-class covariance of the input rates.
    time_constant_logit: float  # The class neurons' time constant is 1 + exp(this) steps.
    sigma: float  # The initial step size of CMA-ES.


@dataclass(frozen=True)
class ColdStart:
    """CMA-ES from the zero network, which neither moves the gaze nor classifies."""

    sigma: float = 0.2  # The initial step size of CMA-ES.
    motor_scale: float = MOTOR_SCALE
    # Standardise the inputs over all positions, not the start ones.
    samples_uniformly: bool = False


def create_centred_encoding(
    task: Task,
    hidden_count: int,
    initialisation: WarmStart | ColdStart,
    steps: int,
    noise: float,
    rng: Generator,
) -> CentredEncoding:
    """Fit an encoding to the views of `task`.

    With a `WarmStart`, the zero genotype decodes to the warm start whose target position, on a 5×5
    grid, gives the highest accuracy.
    """
    samples, trials = task.sample_trials(_SAMPLE_COUNT, rng), task.sample_trials(_TRIAL_COUNT, rng)
    create_encoding = partial(
        CentredEncoding, class_count=len(task.labels), hidden_count=hidden_count, noise=noise
    )
    if isinstance(initialisation, ColdStart):
        positions = (
            rng.random((_SAMPLE_COUNT, MOTOR_COUNT))
            if initialisation.samples_uniformly
            else samples.starts
        )
        return create_encoding(
            task.get_views(samples.scenes, positions), motor_scale=initialisation.motor_scale
        )
    motor_only_encoding = create_encoding(task.get_views(samples.scenes, samples.starts))
    best_encoding, best_accuracy = motor_only_encoding, -1.0
    offsets = dict.fromkeys(
        initialisation.max_offset * fraction for fraction in (0, -0.5, 0.5, -1, 1)
    )
    for offset in product(offsets, repeat=2):
        _set_gaze_policy(motor_only_encoding, task, initialisation, offset)
        views = _sample_visited_views(
            _run_zero_genotype(motor_only_encoding, task, trials, steps, noise), task, samples, rng
        )
        encoding = create_encoding(views)
        _set_gaze_policy(encoding, task, initialisation, offset)
        _fit_linear_discriminant(encoding, views, task.classes[samples.scenes], initialisation)
        accuracy = float(_run_zero_genotype(encoding, task, trials, steps, noise).accuracy.mean())
        if accuracy > best_accuracy:
            best_encoding, best_accuracy = encoding, accuracy
        if accuracy >= _TARGET_ACCURACY:
            break
    return best_encoding


def refit_classifier(
    encoding: CentredEncoding,
    task: Task,
    initialisation: WarmStart,
    steps: int,
    noise: float,
    rng: Generator,
) -> None:
    """Refit the warm start's classifier to `task` in place, keeping the basis of the genes."""
    samples, trials = task.sample_trials(_SAMPLE_COUNT, rng), task.sample_trials(_TRIAL_COUNT, rng)
    views = _sample_visited_views(
        _run_zero_genotype(encoding, task, trials, steps, noise), task, samples, rng
    )
    _fit_linear_discriminant(encoding, views, task.classes[samples.scenes], initialisation)


def _sample_visited_views(scores: Scores, task: Task, samples: Trials, rng: Generator) -> Array:
    """Sample a view of each scene at a position from the last 3/4 of `scores.paths`."""
    positions = scores.paths[:, scores.paths.shape[1] // 4 :].reshape(-1, MOTOR_COUNT)
    return task.get_views(samples.scenes, rng.choice(positions, _SAMPLE_COUNT))


def _run_zero_genotype(
    encoding: CentredEncoding, task: Task, trials: Trials, steps: int, noise: float
) -> Scores:
    network = encoding.decode(np.zeros((1, encoding.gene_count)))
    return task.run_trials(network, trials, steps=steps, noise=noise, trace=True)


def _set_gaze_policy(
    encoding: CentredEncoding, task: Task, initialisation: WarmStart, offset: tuple[float, ...]
) -> None:
    if task.motion.feeds_position:
        gain_matrix = np.array(
            [
                (-initialisation.attraction_gain, -initialisation.rotation_gain),
                (initialisation.rotation_gain, -initialisation.attraction_gain),
            ]
        )
        encoding.weights[:MOTOR_COUNT, task.feature_count : task.feature_count + MOTOR_COUNT] = (
            gain_matrix
        )
        encoding.hidden_bias[:MOTOR_COUNT] = -gain_matrix @ (sigmoid(4 * np.array(offset)) - 0.5)
        encoding.readout[:MOTOR_COUNT, :MOTOR_COUNT] = (4 + initialisation.rotation_gain) * np.eye(
            MOTOR_COUNT
        )


def _fit_linear_discriminant(
    encoding: CentredEncoding, views: Array, classes: Array, initialisation: WarmStart
) -> None:
    """Set the class neurons by linear discriminant analysis, scaled to avoid saturation."""
    rates, class_count = encoding.compute_centred_rates(views), classes.max() + 1
    means = np.array(
        [rates[classes == class_index].mean(axis=0) for class_index in range(class_count)]
    )
    within_class_covariance = np.cov((rates - means[classes]).T) + initialisation.ridge * np.eye(
        rates.shape[1]
    )
    weights = np.linalg.solve(within_class_covariance, means.T).T
    biases = -(weights * means).sum(axis=1) / 2
    biases -= biases.mean()
    scale = 1.5 / max((rates @ weights.T + biases).std(), 1e-6)
    class_neurons = slice(MOTOR_COUNT, MOTOR_COUNT + class_count)
    encoding.weights[class_neurons, : rates.shape[1]] = scale * weights
    encoding.hidden_bias[class_neurons] = scale * biases
    encoding.time_constant_logits[class_neurons] = initialisation.time_constant_logit
    encoding.readout[MOTOR_COUNT:, class_neurons] = 8 * (np.eye(class_count) - 1 / class_count)
    encoding.output_bias[MOTOR_COUNT:] = -np.log(class_count - 1)
