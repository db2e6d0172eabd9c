from contextlib import ExitStack

import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.gaze import GazeController, GazeModel, GazeSettings, describe
from avision_ros.gaze.encodings import PaperEncoding
from avision_ros.gaze.image_scenes import ImageScene
from avision_ros.gaze.motion import (
    EYE_JOINTS,
    EYE_LOWER_LIMITS,
    EYE_UPPER_LIMITS,
    EYE_URDF,
    MotionModel,
)
from avision_ros.gaze.synthetic_images import draw_object
from avision_ros.gaze.task import Task, Trials
from avision_ros.gaze.unseen import UnseenTrial, unseen_trial
from avision_ros.head.kinematics import Head
from avision_ros.head.simulation import Simulator
from avision_ros.io.datasets import list_class_images


def run_live_trial(controller, trial):
    """Run `trial` as the nodes do, and return the position and prediction of each step."""
    state, positions, predictions = controller.reset(trial.start), [], []
    with ExitStack() as stack:
        if controller.moves == "eye":
            simulator = stack.enter_context(Simulator(trial.scene.settings))
        else:
            image = trial.scene.image()
        for _ in range(controller.model.steps):
            if state.joints:
                simulator.follow(list(state.joints), [(0.1, list(state.joints.values()))])
                simulator.step(0.3)
                image = simulator.render()
            positions.append(controller.position)
            state = controller.step(describe(image, controller.descriptor, state.window))
            predictions.append(state.label)
    return np.array(positions), predictions


def assert_matches_kernel(model, trial):
    positions, predictions = run_live_trial(GazeController(model), trial)
    task = Task.from_scenes([trial.scene], model.labels, model.descriptor, model.motion)
    trials = Trials(np.zeros(1, int), np.array([trial.start], np.float32), 0)
    paths = task.run_trials(
        model.network.select_members(None), trials, steps=100, noise=0, trace=True
    ).paths
    # The kernel uses fused multiply-add, so the two differ in the last bit. If they round to
    # different lattice points, their views diverge from that step on.
    is_same_view = (model.motion.to_cell(positions) == model.motion.to_cell(paths[0])).all(axis=1)
    matching_step_count = np.cumprod(is_same_view).sum() + 1
    assert positions[:matching_step_count] == pytest.approx(
        paths[0, :matching_step_count], abs=1e-5
    )
    accuracy = np.mean([prediction == trial.scene.label for prediction in predictions[50:]])
    if is_same_view.all():
        assert accuracy == pytest.approx(trial.offline_accuracy(model))
    return accuracy


@pytest.mark.parametrize(("name", "count"), [("drawings", 10), ("solids", 4)])
def test_shipped_controllers_match_kernel_and_classify_correctly(name, count):
    model = GazeModel.load(name)
    if model.world:
        pytest.importorskip("pybullet")
    for number in range(count):
        assert assert_matches_kernel(model, unseen_trial(model, number)) >= 0.95


def test_shipped_panorama_controller_matches_kernel(data):
    pytest.importorskip("pybullet")
    model, files = GazeModel.load("places"), list_class_images(data / "panoramas" / "test")
    for number in range(2):
        assert_matches_kernel(model, unseen_trial(model, number, files))


def test_controller_with_movement_feedback_matches_kernel(folds, rng):
    encoding = PaperEncoding(folds[0], 5)
    network = encoding.decode(rng.normal(0.5, 0.03, (1, encoding.gene_count))).select_members(0)
    motion = MotionModel.from_window(50, 2, 24, False)
    model = GazeModel(network, folds[0].labels, "grey", motion, 100, "pictures", "")
    assert_matches_kernel(model, UnseenTrial(ImageScene("hammer"), (0.4, 0.6)))


def test_eye_kinematics_and_limits_match_table_1(rng):
    def create_link_transform(d, alpha, theta):
        c, s, ca, sa = np.cos(theta), np.sin(theta), np.cos(alpha), np.sin(alpha)
        return np.array(
            [[c, -s * ca, s * sa, 0], [s, c * ca, -c * sa, 0], [0, sa, ca, d], [0, 0, 0, 1]]
        )

    def compute_table_1_pose(pan, tilt):
        return create_link_transform(0.034, -np.pi / 2, tilt) @ create_link_transform(
            0, np.pi / 2, pan - np.pi / 2
        )

    head = Head.load(EYE_URDF)
    base = head.pose({}) @ np.linalg.inv(compute_table_1_pose(0, 0))
    for angles in rng.uniform(EYE_LOWER_LIMITS, EYE_UPPER_LIMITS, (5, 2)):
        pose = head.pose(dict(zip(EYE_JOINTS, angles, strict=True)))
        assert pose == pytest.approx(base @ compute_table_1_pose(*angles), abs=1e-6)
    assert base[:3, 3] == pytest.approx(head.pose({}, "eyes_tilt_frame")[:3, 3], abs=1e-6)
    for joint, low, high in zip(EYE_JOINTS, EYE_LOWER_LIMITS, EYE_UPPER_LIMITS, strict=True):
        assert (head.joints[joint].clamp(-9), head.joints[joint].clamp(9)) == (low, high)


def test_settled_prediction_persists_across_restart():
    controller, predictions = GazeController.load(), []
    assert controller.state.label is None
    for name in ("hammer", "soft toy"):
        image = draw_object(name)
        for _ in range(100):
            predictions.append(
                controller.step(describe(image, controller.descriptor, controller.state.window))
            )
    assert [prediction.settled for prediction in predictions] == [False] * 50 + [True] * 150
    assert [prediction.label for prediction in predictions[50:]] == ["hammer"] * 100 + [
        "soft toy"
    ] * 50


def test_window_is_in_input_image_coordinates():
    controller = GazeController.load(settings=GazeSettings(start=(0, 1)))
    controller.image_size = (640, 480)
    window = controller.state.window
    assert (window.x, window.y, window.radius) == (49.5, 429.5, 50)


def test_model_save_load_round_trip(tmp_path):
    model = GazeModel.load("solids")
    model.save(tmp_path / "copy")
    loaded = GazeModel.load(tmp_path / "copy")
    assert (loaded.labels, loaded.motion, loaded.world) == (model.labels, model.motion, "solids")
    assert all((a == b).all() for a, b in zip(loaded.network, model.network, strict=True))


def test_invalid_arguments_raise_user_error():
    with pytest.raises(UserError, match="drawings, places, solids"):
        GazeController.load("drawing")
    controller = GazeController.load()
    for vector in (
        np.zeros(7),
        np.full(len(describe(draw_object("hammer"), controller.descriptor)), np.nan),
    ):
        with pytest.raises(UserError, match=controller.descriptor):
            controller.step(vector)
    with pytest.raises(UserError, match="needs an image"):
        unseen_trial(GazeModel.load("places"), 0)
