import json
import shutil

import numpy as np
import PIL.Image
import pytest

from avision_ros.errors import UserError
from avision_ros.io.annotations.data_set import read_data_set
from avision_ros.io.datasets import list_class_images
from avision_ros.io.images import read_image, write_image

LAYOUTS = (
    *("coco", "roboflow_coco", "roboflow_yolo", "ultralytics", "darknet"),
    *("voc", "cvat_voc", "cvat", "label_studio", "csv"),
)
IMAGE = np.zeros((60, 100, 3), np.uint8)


def read_boxes(data, purpose="train", **options):
    images = read_data_set(data, purpose, **options).images
    return {i.path.stem: [(d.label, d.box) for d in i.read_boxes()[0]] for i in images}


def write_coco(directory, annotations, **image):
    content = {
        "images": [{"id": 1, "file_name": "a.jpg", **image}],
        "categories": [{"id": 1, "name": "cup"}],
        "annotations": [{"image_id": 1, "category_id": 1, **item} for item in annotations],
    }
    (directory / "boxes.json").write_text(json.dumps(content))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_boxes(write_data_set, splits, layout):
    root = write_data_set(layout)
    expected = {k: {stem: pairs for stem, (_, pairs) in v.items()} for k, v in splits.items()}
    assert read_boxes(root) == expected["train"]
    assert read_boxes(root, "evaluate") == read_boxes(root, split="valid") == expected["val"]
    with pytest.raises(UserError, match=r"no 'other' split.*train"):
        read_boxes(root, split="other")


@pytest.mark.parametrize(
    ("layout", "part"),
    [
        ("roboflow_yolo", "val"),
        ("roboflow_coco", "val"),
        ("coco", "annotations/instances_val2017.json"),
        ("ultralytics", "toys.yaml"),
        ("csv", "val/labels.csv"),
    ],
)
def test_one_split_or_annotation_file_may_be_given(write_data_set, splits, layout, part):
    assert list(read_boxes(write_data_set(layout) / part, "evaluate")) == list(splits["val"])


def test_yolo_split_path_may_be_the_root_directory(tmp_path):
    write_image(tmp_path / "a.jpg", IMAGE)
    (tmp_path / "a.txt").write_text("1 .5 .5 .2 .2 .93")
    (tmp_path / "data.yaml").write_text("train: .\nnames: [cup, 007]")
    assert read_boxes(tmp_path) == {"a": [("007", (40, 24, 20, 12))]}


def test_darknet_image_lists_split_one_directory(tmp_path):
    for stem, list_name in (("a", "train.txt"), ("b", "test.txt")):
        write_image(tmp_path / "obj" / f"{stem}.jpg", IMAGE)
        (tmp_path / "obj" / f"{stem}.txt").write_text("0 .5 .5 .2 .2")
        (tmp_path / list_name).write_text(f"data/obj/{stem}.jpg\r\n")
    (tmp_path / "obj.names").write_text("cup")
    assert list(read_boxes(tmp_path)) == ["a"]
    assert list(read_boxes(tmp_path, "evaluate")) == ["b"]


def test_equal_file_names_stay_in_their_split(tmp_path):
    (tmp_path / "annotations").mkdir()
    for split in ("train", "val"):
        write_image(tmp_path / "images" / split / "a.jpg", IMAGE)
        write_coco(tmp_path, [{"bbox": [1, 2, 30, 40]}])
        (tmp_path / "boxes.json").rename(tmp_path / "annotations" / f"{split}.json")
    for purpose, split in (("train", "train"), ("evaluate", "val")):
        assert read_data_set(tmp_path, purpose).images[0].path.parent.name == split


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("is_upright", [False, True])
def test_boxes_are_transformed_by_exif_orientation(tmp_path, orientation, is_upright):
    stored, exif = IMAGE.copy(), PIL.Image.Exif()
    stored[8:24, 16:48], exif[0x0112] = 255, orientation
    PIL.Image.fromarray(stored).save(tmp_path / "a.jpg", exif=exif, quality=100)
    rows, columns = np.nonzero(read_image(tmp_path / "a.jpg")[..., 0] > 127)
    expected = int(columns.min()), int(rows.min()), 16, 32
    if is_upright:
        write_coco(tmp_path, [{"bbox": expected}], width=60, height=100)
    else:
        write_coco(tmp_path, [{"bbox": [16, 8, 32, 16]}], width=100, height=60)
    assert read_boxes(tmp_path) == {"a": [("cup", expected)]}


def test_boxes_are_scaled_unless_the_aspect_ratio_differs(tmp_path):
    write_image(tmp_path / "a.jpg", IMAGE)
    write_coco(tmp_path, [{"bbox": [20, 20, 40, 60]}], width=200, height=120)
    assert read_boxes(tmp_path) == {"a": [("cup", (10, 10, 20, 30))]}
    write_coco(tmp_path, [{"bbox": [20, 20, 40, 60]}], width=200, height=200)
    with pytest.raises(UserError, match="annotated at 200×200"):
        read_boxes(tmp_path)


def test_crowds_are_ignored_and_segmentations_give_boxes(tmp_path):
    write_image(tmp_path / "a.jpg", IMAGE)
    run_lengths = {"size": [60, 100], "counts": [65, 10, 5925]}
    annotations = [
        {"segmentation": [[5, 6, 25, 6, 9, 30]], "bbox": []},
        {"segmentation": run_lengths, "iscrowd": 1},
    ]
    write_coco(tmp_path, annotations)
    true_boxes, ignored = read_data_set(tmp_path, "train").images[0].read_boxes()
    assert ([d.box for d in true_boxes], ignored[0].box) == ([(5, 6, 20, 24)], (1, 5, 1, 10))


def test_voc_difficult_objects_are_ignored_and_parts_are_skipped(tmp_path):
    write_image(tmp_path / "a.jpg", IMAGE)
    box = "<bndbox><xmin>0</xmin><ymin>2</ymin><xmax>30</xmax><ymax>22</ymax></bndbox>"
    (tmp_path / "a.xml").write_text(
        f"<annotation><object><name>cup</name><difficult>1</difficult>{box}</object>"
        f"<object><name>jug</name><part><name>lid</name>{box}</part>{box}</object></annotation>"
    )
    boxes = read_data_set(tmp_path, "train").images[0].read_boxes()
    assert [[(d.label, d.box) for d in group] for group in boxes] == [
        [("jug", (0, 2, 30, 20))],
        [("cup", (0, 2, 30, 20))],
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 50 30 20 20", "line 2.*not pixels"),
        ("5 .5 .5 .2 .2", "line 2.*class 5"),
        ("0 .5 .5 .2", "line 2.*the height"),
        ("0 .5 .5 nan .2", "line 2.*finite"),
        ("0 0,5 0,5 0,2 0,2", "line 2.*0,5"),
    ],
)
def test_invalid_yolo_line_error_has_the_line_number(tmp_path, line, message):
    write_image(tmp_path / "images" / "a.jpg", IMAGE)
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels" / "a.txt").write_text(f"0 .5 .5 .2 .2\n{line}")
    with pytest.raises(UserError, match="no class names"):
        read_boxes(tmp_path)
    (tmp_path / "classes.txt").write_text("cup")
    with pytest.raises(UserError, match=message):
        read_boxes(tmp_path)


def test_missing_images_and_truncated_files_are_reported(write_data_set, caplog):
    root = write_data_set("coco")
    next((root / "train2017").iterdir()).unlink()
    assert len(read_boxes(root)) == 2
    assert "Skipped 1 missing images" in caplog.text
    shutil.rmtree(root / "train2017")
    with pytest.raises(UserError, match="None of the 3 annotated images"):
        read_boxes(root)
    path = root / "annotations" / "instances_val2017.json"
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UserError, match=r"instances_val2017\.json is not valid"):
        read_boxes(root, "evaluate")


@pytest.mark.parametrize(
    "names",
    [
        *(["images"], ["JPEGImages"], ["train", "valid"], ["rgb", "depth"]),
        *(["images", "previews"], ["JPEGImages", "Visualization"], ["train", "valid", "extra"]),
    ],
)
def test_structural_directory_names_are_rejected_as_classes(tmp_path, names):
    for name in names:
        write_image(tmp_path / name / "a.jpg", IMAGE)
    assert read_data_set(tmp_path, "train") is None
    with pytest.raises(UserError, match="does not look like class directories"):
        list_class_images(tmp_path)


def test_unrelated_files_in_class_directories_are_ignored(tmp_path):
    for name in ("train", "bus"):
        write_image(tmp_path / name / "a.jpg", IMAGE)
    (tmp_path / "bus" / "a.txt").write_text("A bus in 2019.")
    (tmp_path / "bus" / "a.json").write_text('{"images": ["a.jpg"], "exposure": 3}')
    (tmp_path / "labels.csv").write_text("file,label,x,y,w,h\nbus/a.jpg,bus,1,1,20,20")
    assert read_data_set(tmp_path, "train") is None
    assert list(list_class_images(tmp_path)) == ["bus", "train"]


def write_voc_directory(directory, label, image_count=1, annotated_count=1):
    box = "<bndbox><xmin>0</xmin><ymin>2</ymin><xmax>30</xmax><ymax>22</ymax></bndbox>"
    for index in range(image_count):
        write_image(directory / f"{directory.name}-{index}.jpg", IMAGE)
    for index in range(annotated_count):
        (directory / f"{directory.name}-{index}.xml").write_text(
            f"<annotation><object><name>{label}</name>{box}</object></annotation>"
        )


@pytest.mark.parametrize(
    ("names", "expected_split", "expected_count"),
    [
        (["toy_train"], "", 1),
        (["toy_train", "bus"], "", 2),
        (["toy_train", "test tube", "bus"], "", 3),
        (["toys_train", "toys_val", "extra"], "train", 1),
        (["monday_train", "friday_test"], "train", 1),
        (["train2017", "holdout"], "train", 1),
    ],
)
def test_split_word_in_a_directory_name_needs_a_sibling_split(
    tmp_path, names, expected_split, expected_count
):
    for name in names:
        write_voc_directory(tmp_path / name, "toy")
    data_set = read_data_set(tmp_path, "train")
    assert (data_set.split, len(data_set.images)) == (expected_split, expected_count)


@pytest.mark.parametrize("annotated_counts", [(1, 0), (1, 1), (4, 0)])
def test_partly_annotated_class_directories_are_read_as_classes(tmp_path, caplog, annotated_counts):
    for name, annotated_count in zip(("mug", "bus"), annotated_counts, strict=True):
        write_voc_directory(tmp_path / name, name.title(), 4, annotated_count)
    assert read_data_set(tmp_path, "train") is None
    assert f"Only {sum(annotated_counts)} of the 8 images" in caplog.text
    assert [len(paths) for paths in list_class_images(tmp_path).values()] == [4, 4]


def test_annotated_class_directories_are_one_split(tmp_path, caplog):
    for name in ("train", "bus"):
        write_voc_directory(tmp_path / name, name, 4, 3)
    data_set = read_data_set(tmp_path, "train")
    assert (data_set.split, len(data_set.images), caplog.text) == ("", 6, "")


def test_partly_annotated_batches_are_a_data_set_with_a_warning(tmp_path, caplog):
    for name in ("monday", "friday"):
        write_voc_directory(tmp_path / name, "mug", 4, 1)
    assert len(read_data_set(tmp_path, "train").images) == 2
    assert "the other images are not used" in caplog.text
