"""NLOOK locates synthetic targets in position and scale, and accepts any valid image."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from avision_ros.attention import Nlook, NlookSettings
from avision_ros.errors import UserError

RED = (128, 68, 188)  # Isoluminant with the grey background.
WHITE = (230, 230, 230)


@pytest.fixture(params=["default", "paper"])
def nlook(request):
    return Nlook(NlookSettings.preset(request.param))


def draw_scene(*discs, size=(320, 240), noise=0):
    image = np.full((size[1], size[0], 3), 128.0)
    rows, columns = np.ogrid[: size[1], : size[0]]
    for x, y, radius, colour in discs:
        cover = np.clip(radius + 0.5 - np.hypot(columns - x, rows - y), 0, 1)[..., None]
        image += cover * (np.array(colour) - image)
    image += np.random.default_rng(0).normal(0, noise, image.shape)
    return np.rint(image).clip(0, 255).astype(np.uint8)


def compute_distance(fixation, x, y):
    return np.hypot(fixation.x - x, fixation.y - y)


def create_single_channel_model(channel, preset="default"):
    weights = {"intensity_weight": 0, "colour_weight": 0, "orientation_weight": 0}
    return Nlook(NlookSettings.preset(preset, **weights | {f"{channel}_weight": 1}))


@pytest.mark.parametrize("radius", [5, 8.5, 13, 24, 40, 70])
@pytest.mark.parametrize("size", [(320, 240), (241, 323)])
def test_a_disc_is_found_at_its_centre_and_size(radius, size):
    first = Nlook().fixations(draw_scene((130.3, 111.6, radius, RED), size=size))[0]
    assert compute_distance(first, 130.3, 111.6) < 0.75
    assert first.radius == pytest.approx(radius, rel=0.06)


def test_the_paper_preset_fixates_every_disc():
    discs = [(60, 60, 8, WHITE), (250, 70, 10, RED), (150, 180, 7, (0, 0, 0))]
    fixations = Nlook(NlookSettings.preset("paper")).fixations(draw_scene(*discs), 6)
    assert all(
        min(compute_distance(f, x, y) for f in fixations) < radius for x, y, radius, _ in discs
    )


def test_fixations_are_floats_ranked_by_saliency(nlook):
    image = draw_scene(
        (80, 120, 12, (255,) * 3), (160, 60, 12, (170,) * 3), (240, 150, 12, (200,) * 3)
    )
    fixations = nlook.fixations(image, 3)
    assert [f.id for f in fixations] == [0, 1, 2]
    assert compute_distance(fixations[0], 80, 120) < 12
    assert fixations[0].saliency >= fixations[1].saliency >= fixations[2].saliency > 0
    assert {type(v) for f in fixations for v in (f.x, f.y, f.radius, f.saliency)} == {float}
    assert nlook.fixations(image, 1) == fixations[:1]
    assert nlook.fixations(image, 0) == []


def test_the_first_fixation_is_the_peak_of_the_saliency_map(nlook):
    image = draw_scene((201, 77, 11, RED), size=(301, 203))
    saliency, first = nlook.saliency(image), nlook.fixations(image)[0]
    _, peak, _, peak_position = cv2.minMaxLoc(saliency)
    assert compute_distance(first, *peak_position) < 1.5
    assert first.saliency == pytest.approx(peak, rel=0.1)


def test_saliency_is_proportional_to_contrast_and_shift_invariant():
    def saliency(x, grey):
        return Nlook().fixations(draw_scene((x, 100, 12, (grey,) * 3)))[0].saliency

    assert saliency(103.4, 228) == pytest.approx(saliency(100, 228), rel=0.02)
    assert saliency(100, 178) == pytest.approx(saliency(100, 228) / 2, rel=0.15)


def test_a_mirrored_image_gives_mirrored_fixations():
    image = cv2.resize(np.random.default_rng(1).integers(0, 256, (12, 16, 3), np.uint8), (320, 256))
    mirrored = Nlook().fixations(image[:, ::-1], 10)
    for f in Nlook().fixations(image, 7):
        assert min(compute_distance(other, 319 - f.x, f.y) for other in mirrored) < 0.5


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_each_weight_selects_its_channel(preset):
    image = draw_scene((80, 120, 10, WHITE), (240, 120, 10, RED))
    assert (
        compute_distance(
            create_single_channel_model("intensity", preset).fixations(image)[0], 80, 120
        )
        < 10
    )
    assert (
        compute_distance(
            create_single_channel_model("colour", preset).fixations(image)[0], 240, 120
        )
        < 10
    )


def draw_orientation_singleton(degrees):
    image = draw_scene()
    for x in range(20, 320, 40):
        for y in range(20, 240, 40):
            angle = np.radians(degrees + 90 * ((x, y) == (220, 100)))
            u, v = round(12 * np.cos(angle)), round(12 * np.sin(angle))
            cv2.line(image, (x - u, y - v), (x + u, y + v), WHITE, 3, cv2.LINE_AA)
    return image


@pytest.mark.parametrize("degrees", [0, 45, 90, 135])
@pytest.mark.parametrize(
    "model",
    [create_single_channel_model("orientation"), Nlook(NlookSettings(orientation_weight=1))],
)
def test_an_orientation_singleton_is_fixated_first(model, degrees):
    assert compute_distance(model.fixations(draw_orientation_singleton(degrees))[0], 220, 100) < 12


@pytest.mark.parametrize("degrees", [0, 45, 90, 135])
def test_an_orientation_singleton_exceeds_its_neighbours_under_the_paper_preset(degrees):
    saliency = create_single_channel_model("orientation", "paper").saliency(
        draw_orientation_singleton(degrees)
    )
    assert saliency[100, 220] > saliency[100:180:40, 100:200:40].max()


def test_channels_can_be_viewed_at_weight_zero():
    image = draw_scene((80, 120, 10, WHITE), (240, 120, 10, RED))
    zero_weight_model = Nlook(NlookSettings(intensity_weight=0, colour_weight=0))
    maps = zero_weight_model.channels(image)
    assert zero_weight_model.fixations(image) == []
    assert list(maps) == ["intensity", "colour", "orientation"]
    assert maps["intensity"][120, 80] > 10 * maps["intensity"][120, 240]
    assert maps["colour"][120, 240] > 10 * maps["colour"][120, 80]
    assert maps["orientation"].max() > 0


@pytest.mark.parametrize("slope", [0, 0.2, 1])
def test_a_small_object_outranks_noise_and_a_long_edge(slope):
    image = draw_scene((500, 400, 6, (90, 90, 90)), size=(640, 480), noise=5)
    rows, columns = np.ogrid[:480, :640]
    image[rows < 250 - slope * (columns - 100)] //= 4
    assert compute_distance(Nlook().fixations(image)[0], 500, 400) < 2


def test_low_sensor_noise_gives_no_fixations():
    assert Nlook().fixations(draw_scene(noise=2)) == []


def test_a_small_object_is_found_in_a_4k_frame():
    image = np.full((2160, 3840, 3), 128, np.uint8)
    cv2.circle(image, (900, 700), 300, WHITE, cv2.FILLED)
    cv2.circle(image, (3001, 1700), 6, RED, cv2.FILLED)
    large, small = Nlook().fixations(image, 2)
    assert compute_distance(large, 900, 700) < 5
    assert large.radius == pytest.approx(300, rel=0.06)
    assert compute_distance(small, 3001, 1700) < 1


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (31, 200, 117)])
def test_a_blank_image_has_no_fixations(nlook, colour):
    blank = np.full((61, 83, 3), colour, np.uint8)
    assert nlook.fixations(blank) == []
    assert not nlook.saliency(blank).any()
    assert not np.any(list(nlook.channels(blank).values()))


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (1, 700), (700, 1), (3, 5), (7, 8), (41, 39)])
def test_tiny_and_thin_images_give_finite_maps_of_their_size(nlook, shape):
    image = np.random.default_rng(2).integers(0, 256, (*shape, 3), np.uint8)
    for values in (nlook.saliency(image), *nlook.channels(image).values()):
        assert (values.shape, values.dtype) == (shape, np.float32)
        assert np.isfinite(values).all()
    assert all(0 <= f.x < shape[1] and 0 <= f.y < shape[0] for f in nlook.fixations(image))


def test_fixations_are_independent_of_memory_layout(nlook):
    image = draw_scene((50, 40, 9, WHITE), size=(97, 71))
    read_only = image.copy()
    read_only.flags.writeable = False
    layouts = [
        image[..., 0],
        image[..., :1],
        cv2.cvtColor(image, cv2.COLOR_BGR2BGRA),
        np.asfortranarray(image),
        np.repeat(image, 2, axis=1)[:, ::2],
        read_only,
    ]
    expected = nlook.fixations(image)
    assert all(nlook.fixations(layout) == expected for layout in layouts)
    assert image.flags.writeable


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (None, "NoneType"),
        (np.zeros((9, 9, 3)), "float64"),
        (np.zeros((9, 9), np.uint16), "uint16"),
        (np.zeros((3, 9, 9), np.uint8), "shape"),
        (np.zeros((0, 9, 3), np.uint8), "shape"),
        (np.zeros(9, np.uint8), "shape"),
        (np.zeros((1, 9, 9, 3), np.uint8), "shape"),
    ],
)
def test_an_invalid_image_raises_user_error(image, cause):
    with pytest.raises(UserError, match=cause):
        Nlook().fixations(image)


def test_a_negative_count_raises_user_error():
    with pytest.raises(UserError, match="zero or more"):
        Nlook().fixations(draw_scene(), -1)


def test_threads_can_share_one_model():
    images = [draw_scene((x, 100, 12, RED)) for x in range(40, 280, 40)]
    model = Nlook()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(model.fixations, images)) == [model.fixations(i) for i in images]


@pytest.mark.parametrize("size", [(1920, 1080), (1283, 961)])
def test_max_pixels_keeps_the_coordinates_of_the_input(size):
    image = draw_scene((1130.3, 811.6, 30, RED), size=size)
    model = Nlook(NlookSettings(max_pixels=320_000))
    first, saliency = model.fixations(image)[0], model.saliency(image)
    assert first != Nlook().fixations(image)[0]
    assert compute_distance(first, 1130.3, 811.6) < 2
    assert first.radius == pytest.approx(30, rel=0.06)
    assert saliency.shape == image.shape[:2]
    assert compute_distance(first, *cv2.minMaxLoc(saliency)[3]) < 4


def test_max_pixels_does_not_change_an_image_within_the_limit():
    image = draw_scene((130.3, 111.6, 12, RED), noise=5)
    assert Nlook(NlookSettings(max_pixels=320 * 240)).fixations(image) == Nlook().fixations(image)
