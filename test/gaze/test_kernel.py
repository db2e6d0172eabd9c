from dataclasses import replace

import cv2
import numpy as np
import pytest

from avision_ros.experiments.gaze.baselines import compute_loop_fitness
from avision_ros.gaze.encodings import CentredEncoding, PaperEncoding
from avision_ros.gaze.image_scenes import ImageScene
from avision_ros.gaze.motion import MotionModel
from avision_ros.gaze.network import sigmoid
from avision_ros.gaze.synthetic_images import SYNTHETIC_OBJECTS
from avision_ros.gaze.task import Task, Trials


def create_low_weight_networks(task, count, rng):
    """Use small weights, so that rounding errors do not make gaze paths diverge."""
    encoding = PaperEncoding(task, 5)
    return encoding.decode(rng.normal(0.5, 0.03, (count, encoding.gene_count)))


def create_constant_network(task, outputs):
    encoding = PaperEncoding(task, 5)
    network = encoding.decode(np.full((1, encoding.gene_count), 0.5))
    return network._replace(output_bias=np.array([outputs], np.float32))


def create_trial(scene=0, start=(0.5, 0.5)):
    return Trials(np.array([scene]), np.array([start], np.float32), 0)


def test_sigmoid_approximates_logistic_function():
    x = np.linspace(-30, 30, 6001)
    assert sigmoid(x) == pytest.approx(1 / (1 + np.exp(-x)), abs=0.0007)
    assert (np.diff(sigmoid(x)) >= 0).all()


@pytest.mark.parametrize(
    ("name", "feeds_position"), [("grey", False), ("ulbp", True), ("hog", False)]
)
def test_fitness_matches_reference_loop(name, feeds_position, rng):
    scenes = [ImageScene(label) for label in SYNTHETIC_OBJECTS]
    task = Task.from_scenes(
        scenes, list(SYNTHETIC_OBJECTS), name, MotionModel.from_window(50, 2, 24, feeds_position)
    )
    networks, trials = create_low_weight_networks(task, 2, rng), task.sample_trials(5, rng)
    fitness = task.run_trials(networks, trials, steps=20, noise=0).fitness
    for n, t in np.ndindex(2, 5):
        grey = cv2.cvtColor(scenes[t].image(), cv2.COLOR_BGR2GRAY)
        expected = compute_loop_fitness(
            task, networks.select_members(n), grey, t, trials.starts[t], 20, 0
        )
        assert fitness[n, t] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    ("class_logits", "fitness", "accuracy"),
    [
        ([9, -9, -9, -9, -9], 1, 1),
        ([0, 9, -9, -9, -9], (0.5 + 0.25 + 0.375) / 2, 0),
        ([0, 0, 0, 0, 0], (1 / 16 + 0.5) / 2, 0),
    ],
)
def test_scores_match_equations_10_to_12(folds, class_logits, fitness, accuracy):
    network = create_constant_network(folds[0], [0, 0, *class_logits])
    scores = folds[0].run_trials(network, create_trial(), steps=100, noise=0.05)
    assert scores.fitness.item() == pytest.approx(fitness, abs=0.001)
    assert scores.accuracy.item() == accuracy


def test_off_object_window_terminates_trial(folds):
    moving = create_constant_network(folds[0], [9, 0, 9, -9, -9, -9, -9])
    stationary = create_constant_network(folds[0], [0, 0, 9, -9, -9, -9, -9])
    for network, max_lost_steps, expected in ((moving, 3, 0), (moving, 0, 1), (stationary, 3, 1)):
        scores = folds[0].run_trials(
            network, create_trial(), steps=100, noise=0, max_lost_steps=max_lost_steps
        )
        assert scores.accuracy.item() == expected


def test_eye_step_size_and_termination_at_joint_limit(folds):
    motion = MotionModel.from_eye(np.radians(6))
    task = replace(folds[0], table=folds[0].table[:1, :10, :11].copy(), motion=motion)
    network = create_constant_network(task, [9, 0, 9, -9, -9, -9, -9])
    scores = task.run_trials(
        network, create_trial(start=(0.52, 0.5)), steps=20, noise=0, max_lost_steps=3, trace=True
    )
    assert np.diff(scores.paths[0, :5, 0]) * 60 == pytest.approx(2.5, abs=0.01)
    # The eye is at the limit from step 12, so only steps 10 to 13 are scored.
    assert scores.accuracy.item() == pytest.approx(0.4)


def test_frozen_and_random_modes_ignore_motor_outputs(folds, rng):
    task, network = folds[0], create_constant_network(folds[0], [9, 9, 0, 0, 0, 0, 0])
    trials = task.sample_trials(64, rng)
    frozen, random = (
        task.run_trials(network, trials, steps=9, noise=0, gaze_mode=gaze_mode, trace=True).paths
        for gaze_mode in ("frozen", "random")
    )
    assert (frozen == trials.starts[:, None]).all()
    displacements = np.diff(random, axis=1) / task.motion.step_scale
    assert (displacements.mean(), displacements.std()) == pytest.approx((0, 12**-0.5), abs=0.03)


def test_waypoints_override_motor_outputs(folds):
    task, network = folds[0], create_constant_network(folds[0], [9, -9, 0, 0, 0, 0, 0])
    waypoints = np.array([[(0, 0), (0, 0)], [(0.2, 0.7), (0.5, 1.5)]])
    scores = task.run_trials(
        network.select_members([0, 0]),
        create_trial(),
        steps=30,
        noise=0.05,
        waypoints=waypoints,
        trace=True,
    )
    assert scores.paths[0, [14, 29]] == pytest.approx(np.array([(0.2, 0.7), (0.5, 1)]), abs=1e-5)
    assert np.abs(np.diff(scores.paths[0], axis=0)).max(axis=0) == pytest.approx(
        task.motion.step_scale / 2, abs=1e-5
    )


def test_noise_amplitude_and_determinism(folds):
    task, network = folds[0], create_constant_network(folds[0], [0] * 7)
    network.gain[:], network.leak[:], network.weights[0, 0, 30], network.readout[0, 0, 0] = (
        1,
        1,
        4,
        4,
    )
    network.hidden_bias[0, 0], network.output_bias[0, 0] = -4 * sigmoid(np.array(0.5)), -2
    first, repeated, other = (
        task.run_trials(
            network, create_trial()._replace(seed=seed), steps=300, noise=0.05, trace=True
        ).paths
        for seed in (1, 1, 2)
    )
    assert (first == repeated).all()
    assert (first != other).any()
    slope = 0.235  # from that input to the motor
    displacements = np.diff(first[0, 1:, 0]) / task.motion.step_scale[0]
    assert displacements.std() == pytest.approx(slope * 0.05 / np.sqrt(3), rel=0.15)


def test_paper_encoding_spans_published_ranges(folds):
    encoding = PaperEncoding(folds[0], 5)
    networks = encoding.decode(np.array([[0], [1]]).repeat(encoding.gene_count, axis=1))
    assert encoding.gene_count == 5 * (32 + 5) + 7 * 5 + 5 + 5 + 3
    assert networks.weights[:, 0, 0].tolist() == networks.readout[:, 0, 0].tolist() == [-10, 10]
    assert networks.hidden_bias[:, 0].tolist() == networks.input_bias[:, 0].tolist() == [-5, 5]
    assert 0.1 / networks.leak[:, 0] == pytest.approx([0.1, 10**1.8], rel=1e-4)


def test_centred_encoding_avoids_saturation(folds, rng):
    trials = folds[0].sample_trials(500, rng)
    views = folds[0].get_views(trials.scenes, trials.starts)
    encoding = CentredEncoding(views, 5, 7, 0.05)
    network = encoding.decode(rng.normal(0, 0.2, (1, encoding.gene_count))).select_members(0)
    network = network._replace(leak=np.ones(7))
    inputs = np.c_[views, np.tile([0.5, 0.5, *[0.2] * 5], (500, 1))]
    potentials = (
        np.array([network.integrate_step(row, network.initial)[0] for row in inputs])
        + network.hidden_bias
    )
    assert np.abs(potentials.mean(axis=0)).max() < 0.7
    assert np.abs(potentials).max() < 3


def test_trials_are_balanced_with_published_start_positions(folds, rng):
    trials = folds[0].sample_trials(350, rng)
    assert (np.bincount(trials.scenes) == 2).all()
    centres = trials.starts * folds[0].motion.high + 25
    assert (np.abs(centres / (320, 240) - 0.5) <= 1 / 6 + 1e-6).all()
    quadrants = (MotionModel.from_eye(0.1).sample_starts(48, rng) > 0.5) @ (1, 2)
    assert (np.bincount(quadrants) == 12).all()
