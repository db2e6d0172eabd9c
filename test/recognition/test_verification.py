from dataclasses import replace

import cv2
import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.recognition import Recogniser, RecogniserSettings
from avision_ros.recognition.alignment import VIEW_SIZE, align_views, extract_view
from avision_ros.recognition.illumination import change_gamma
from avision_ros.recognition.negative_samples import generate_dead_leaves
from avision_ros.recognition.samples import Sample
from avision_ros.recognition.verification import compute_match_evidence, is_alignable


def create_texture(seed):
    return cv2.resize(generate_dead_leaves(np.random.default_rng(seed), 600), (256, 256))


def rotate_image(image, degrees):
    transform = cv2.getRotationMatrix2D((127.5, 127.5), degrees, 1)
    return cv2.warpAffine(image, transform, (256, 256), borderMode=cv2.BORDER_REFLECT)


def create_variant(image):
    """Keep the print at the centre, and change its colours and everything around it."""
    variant = create_texture(99)
    variant[95:160, 95:160] = image[95:160, 95:160, ::-1]
    return variant


def compute_evidence(query, *references):
    samples = [Sample.from_crop(reference, from_scene=False) for reference in references]
    return compute_match_evidence(extract_view(query), samples)


def test_alignment_recovers_a_rotation():
    image = create_texture(0)
    alignment = align_views(extract_view(image), extract_view(rotate_image(image, 40)))
    expected = cv2.getRotationMatrix2D(((VIEW_SIZE - 1) / 2,) * 2, 40, 1)
    np.testing.assert_allclose(alignment.transform[:, :2], expected[:, :2], atol=0.02)
    np.testing.assert_allclose(alignment.transform[:, 2], expected[:, 2], atol=2)


@pytest.mark.parametrize("gamma", [0.5, 1, 2])
def test_evidence_is_positive_for_the_same_object_under_other_illumination(gamma):
    image = create_texture(0)
    query = np.uint8(change_gamma(rotate_image(image, 25), gamma) * [0.75, 0.9, 1])
    assert compute_evidence(query, image) > 0.5


def test_evidence_is_negative_for_a_variant_with_the_same_logo():
    image = create_texture(0)
    assert compute_evidence(create_variant(image), image) < 0


@pytest.mark.parametrize("query", [create_texture(1), np.full((1, 1, 3), 90, np.uint8)])
def test_unrelated_and_textureless_images_give_no_evidence(query):
    assert compute_evidence(query, create_texture(0)) is None
    assert not is_alignable(
        [Sample.from_crop(image, False) for image in (query, create_texture(0))]
    )


def test_a_shared_background_gives_no_evidence():
    red, blue = (
        cv2.circle(create_texture(0), (128, 128), 70, colour, -1)
        for colour in ((0, 0, 200), (200, 0, 0))
    )
    assert align_views(extract_view(red), extract_view(blue))
    assert compute_evidence(red, blue) is None


@pytest.mark.parametrize(
    ("settings", "is_verified"),
    [
        (RecogniserSettings(), True),
        (RecogniserSettings(verification=False), False),
        (RecogniserSettings.preset("paper"), False),
    ],
)
def test_verification_decides_between_objects_with_equal_vectors(tiny, settings, is_verified):
    recogniser, images = Recogniser(tiny, settings), [create_texture(0), create_texture(1)]
    first = recogniser.encode_sample(Sample.from_crop(images[0], False))
    second = replace(Sample.from_crop(images[1], False), vectors=first.vectors)
    recogniser.teach_samples({"first": [first], "second": [second]})
    recogniser.settings = settings.changed(strictness=0.5)
    predictions = recogniser.classify_vectors(
        [first.vectors[0]] * 2, [rotate_image(i, 15) for i in images]
    )
    assert ([prediction.label for prediction in predictions] == ["first", "second"]) == is_verified


def test_crop_count_must_equal_vector_count(tiny):
    recogniser, image = Recogniser(tiny), create_texture(0)
    recogniser.teach("a", image)
    with pytest.raises(UserError, match="2 crops for 1 vectors"):
        recogniser.classify_vectors(recogniser.extractor.encode_crops([image]), [image, image])
