import cv2
import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.recognition import Recogniser
from avision_ros.recognition.augmentation import augment_samples
from avision_ros.recognition.samples import Sample, select_distinct_samples


def test_augmented_copies_are_distinct_and_centred():
    bar_image = cv2.line(np.zeros((90, 90, 3), np.uint8), (20, 45), (70, 45), (0, 200, 255), 6)
    source = Sample.from_crop(bar_image, from_scene=True)
    views = augment_samples([source], 8)
    assert views[0] is source
    assert len(select_distinct_samples(views, [])) == 8 + 2  # Two are end crops.
    for view in views[:8]:
        assert np.abs(np.argwhere(view.crop()[..., 2] > 60).mean(axis=0) - 44.5).max() < 2
    assert augment_samples(views, 5) == views
    assert augment_samples([], 8) == []


def test_elongated_object_gets_end_crops():
    crop = np.full((120, 120, 3), 120, np.uint8)
    crop[50:70, 20:60], crop[50:70, 60:100] = (0, 0, 255), (0, 255, 0)
    crop[:15, 100:] = 255  # A distractor.
    ends = [view.crop() for view in augment_samples([Sample.from_crop(crop, True)], 4)[4:]]
    assert sorted(int(end[36, 36].argmax()) for end in ends) == [1, 2]


@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (90, 90)])
def test_blank_image_gets_no_end_crops(shape):
    assert len(augment_samples([Sample.from_crop(np.zeros((*shape, 3), np.uint8), False)], 4)) == 4


def test_round_object_gets_no_end_crops():
    crop = cv2.circle(np.zeros((90, 90, 3), np.uint8), (45, 45), 30, (0, 0, 255), -1)
    assert len(augment_samples([Sample.from_crop(crop, True)], 4)) == 4


@pytest.fixture
def library(tmp_path, tiny, views):
    """A store whose "mug" has two original views, each with augmented copies."""
    with Recogniser.open(tmp_path / "objects.db", tiny) as recogniser:
        samples = augment_samples(recogniser.create_samples(views(0, 2)), 6)
        (result,) = recogniser.teach_samples({"mug": samples}, is_data_set=True)
        assert (result.kept, result.views) == (2, (1, 2))
        yield recogniser


def get_source_digests(library, label):
    return {sample.source_digest for sample in library.objects[label]} - {None}


def test_copies_are_not_listed_or_removable_after_reload(library, tmp_path):
    library.save(tmp_path / "copy.db")
    for path in ("objects.db", "copy.db"):
        loaded = Recogniser.load(tmp_path / path)
        assert [view.id for view in loaded.list_views("mug")] == [1, 2]
        assert len(loaded.objects["mug"]) > 4
        with pytest.raises(UserError, match="no view 3"):
            loaded.remove_views([3])


def test_copies_are_removed_and_restored_with_their_original(library):
    first, second = library.list_views("mug")
    assert library.remove_views([first.id]) == "Removed 1 view of 'mug'."
    assert get_source_digests(library, "mug") == {second.digest}
    library.undo()
    assert get_source_digests(library, "mug") == {first.digest, second.digest}
    library.remove_views([first.id, second.id])
    assert library.labels == []
    assert library.purge().startswith("Deleted 2 removed views")


def test_correction_moves_copies_with_their_original(tiny, views):
    library = Recogniser(tiny)
    first, second = library.create_samples([*views(0, 1), *views(1, 1)])
    library.teach_samples({"mug": augment_samples([first, second], 6)}, is_data_set=True)
    assert library.correct("bowl", views(1, 1)).moved == 1
    assert get_source_digests(library, "mug") == {first.digest}
    assert get_source_digests(library, "bowl") == {second.digest}


def test_copies_of_a_duplicate_view_are_dropped(library, views):
    sample_count = len(library.objects["mug"])
    samples = augment_samples(library.create_samples(views(0, 1)), 12)
    (result,) = library.teach_samples({"mug": samples})
    assert (result.kept, result.duplicates, len(library.objects["mug"])) == (0, 1, sample_count)
