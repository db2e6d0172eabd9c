from collections import Counter

import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.io.images import write_image
from avision_ros.retina.datasets import (
    balance_fixation_counts,
    find_labelled_images,
    select_held_out,
)


def test_minority_classes_are_oversampled():
    labels = ["a"] * 10 + ["b"] * 3 + ["c"] * 7
    totals = Counter()
    for label, count in zip(labels, balance_fixation_counts(labels, 4), strict=True):
        totals[label] += count
    assert totals == {"a": 40, "b": 40, "c": 40}
    assert balance_fixation_counts(["a"] * 1000 + ["b"], 1)[-1] == 8


def test_the_split_is_stratified():
    is_held_out = select_held_out(["a"] * 20 + ["b"] * 2, 0.2, seed=0)
    assert (is_held_out[:20].sum(), is_held_out[20:].sum()) == (4, 1)
    assert not select_held_out(["a", "a", "b"], 0.2, seed=0)[
        2
    ]  # A class's only image stays in training.
    for labels in (["a"] * 5, ["a", "b"]):
        with pytest.raises(UserError):
            select_held_out(labels, 0.2, seed=0)


def test_images_are_cropped_and_filtered_by_size_and_aspect_ratio(tmp_path):
    sizes = {"good": (76, 200), "small": (75, 100), "long": (80, 240), "boxed": (100, 400)}
    for name, size in sizes.items():
        write_image(tmp_path / "a" / f"{name}.png", np.zeros((*size, 3), np.uint8))
    (tmp_path / "a" / "broken.png").write_text("not an image")
    images = find_labelled_images(tmp_path, {tmp_path / "a" / "boxed.png": (-10, 10, 100, 80)}, 76)
    assert {item.path.stem: item.read_cropped().shape[:2] for item in images} == {
        "boxed": (80, 90),
        "good": (76, 200),
    }
    assert len(find_labelled_images(tmp_path)) == 4
    with pytest.raises(UserError, match="lower smallest_side"):
        find_labelled_images(tmp_path, min_side=300)
