import cv2
import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.records import SECOND, Fixation, Frame
from avision_ros.retina import PAPER_CORTEX, Retina
from avision_ros.retina.stage import RetinaSettings, RetinaStage

CENTRE = (160, 120)


def create_fixations(*points):
    return [Fixation(x, y, 5, 1) for x, y in points]


def create_stage(image, **values):
    stage = RetinaStage(RetinaSettings(**values))
    stage.step(Frame(image, SECOND))
    return stage


def step_gaze(stage, image, seconds):
    return stage.step(Frame(image, int(seconds * SECOND), continues=True)).fixation


def test_past_fixations_are_inhibited(scene):
    stage, path = create_stage(scene), []
    for _ in range(3):
        stage.select_gaze(
            create_fixations((162, 121), (200, 120), (205, 125), (160, 150.5), (130, 120))
        )
        path.append(step_gaze(stage, scene, 1))
    assert path == [(200, 120), (160, 150.5), (130, 120)]


def test_peripheral_fixations_rank_last_and_out_of_frame_ones_are_ignored(scene):
    stage = create_stage(scene)
    stage.select_gaze(create_fixations((275, 120), (120, 120)))
    assert step_gaze(stage, scene, 1) == (120, 120)
    stage.select_gaze(create_fixations((400, 10), (np.nan, 0)))
    assert step_gaze(stage, scene, 1) == (120, 120)
    stage.select_gaze(create_fixations((310, 10)))
    assert step_gaze(stage, scene, 1) == (310, 10)


def test_the_gaze_dwells_and_ignores_fixations_from_before_a_saccade(scene):
    stage = create_stage(scene, dwell=0.5)
    step_gaze(stage, scene, 1.2)
    stage.select_gaze(create_fixations((200, 120)))
    assert step_gaze(stage, scene, 1.6) == CENTRE
    stage.select_gaze(create_fixations((200, 120)))
    assert step_gaze(stage, scene, 1.7) == step_gaze(stage, scene, 3) == (200, 120)
    stage.select_gaze(create_fixations((160, 160)), stamp=int(1.6 * SECOND))
    assert step_gaze(stage, scene, 4) == (200, 120)


def test_the_gaze_stays_centred_when_follow_is_false(scene):
    stage = create_stage(scene, follow=False)
    stage.select_gaze(create_fixations((200, 120)))
    assert step_gaze(stage, scene, 5) == CENTRE


def test_a_time_jump_or_resolution_change_resets_the_gaze(scene):
    stage = create_stage(scene)
    stage.select_gaze(create_fixations((200, 120)))
    assert step_gaze(stage, scene, 0) == CENTRE
    stage.select_gaze(create_fixations((200, 120)))
    assert step_gaze(stage, scene[:100, :150], 2) == (75, 50)
    assert (stage.glimpse.retina.field, stage.glimpse.box) == (100, (25, 0, 100, 100))


def test_a_cortical_fixation_maps_to_image_coordinates():
    image = cv2.circle(np.zeros((240, 320, 3), np.uint8), (120, 90), 3, (255, 255, 255), -1)
    stage = create_stage(image, gaze_view="cortical")
    stage.select_gaze(create_fixations(cv2.minMaxLoc(stage.render_gaze_view()[..., 0])[3]))
    assert step_gaze(stage, image, 1) == pytest.approx((120, 90), abs=2)


@pytest.mark.parametrize("view", ["backprojection", "cortical"])
@pytest.mark.parametrize("colour", [(230, 200, 10), 90])
def test_the_gaze_view_of_a_uniform_image_is_uniform(view, colour):
    uniform_image = np.full((240, 320, *np.shape(colour)), colour, np.uint8)
    stage = create_stage(uniform_image, gaze_view="image")
    stage.select_gaze(create_fixations((20.5, 30.25)))
    step_gaze(stage, uniform_image, 2)
    stage.configure(RetinaSettings(gaze_view=view))
    assert (stage.render_gaze_view() == colour).all()
    stage.configure(RetinaSettings.preset("paper", gaze_view=view))
    assert stage.render_gaze_view().min() == 0


def test_lookup_tables_are_built_lazily(scene):
    stage = create_stage(scene)
    assert not {"cortex", "backprojector", "surround_fields"} & vars(stage.glimpse.retina).keys()
    assert stage.render_ganglion_view().shape == stage.render_gaze_view().shape == scene.shape


def test_configure_keeps_the_gaze_and_rejects_invalid_settings_atomically(scene):
    stage = create_stage(scene)
    stage.select_gaze(create_fixations((200, 120)))
    stage.configure(RetinaSettings(fit=False))
    with pytest.raises(UserError):
        stage.configure(RetinaSettings(tessellation="missing.npz"))
    assert step_gaze(stage, scene, 2) == (200, 120)
    assert (stage.glimpse.retina.field, stage.settings.tessellation) == (168, "4k")


@pytest.mark.parametrize(("preset", "changes"), [("default", {}), ("paper", PAPER_CORTEX)])
def test_the_python_retina_gives_the_node_s_cortical_image(scene, preset, changes):
    settings = RetinaSettings.preset(preset)
    retina = Retina.standard("4k", **changes)
    retina = retina.fitted(scene.shape) if settings.fit else retina
    expected = retina.cortical(retina.sample(scene, CENTRE))
    assert np.array_equal(RetinaStage(settings).step(Frame(scene)).cortical(), expected)


def test_a_small_stamp_regression_keeps_the_gaze(scene):
    stage = create_stage(scene)
    stage.select_gaze(create_fixations((200, 120)))
    assert step_gaze(stage, scene, 0.5) == (200, 120)


def test_max_eccentricity_sets_which_fixations_are_peripheral(scene):
    stage = create_stage(scene, max_eccentricity=1)
    stage.select_gaze(create_fixations((275, 120), (120, 120)))
    assert step_gaze(stage, scene, 1) == (275, 120)
