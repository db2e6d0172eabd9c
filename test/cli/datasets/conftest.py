"""One set of boxes, written in the layouts that annotation tools export."""

import csv
import json
from xml.sax.saxutils import escape, quoteattr

import pytest
import yaml

from avision_ros.experiments.detection.scenes import generate_scene
from avision_ros.io.images import write_image

WIDTH, HEIGHT = 200, 120
LABELS = ["no", 'чашка, "½" <a/b> & 007']  # YAML reads the first as False, unless it is quoted.


def write_file(path, text):
    """As a Windows tool does: with a byte order mark and CRLF."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")


def format_coco(scenes, prefix=""):
    boxes = [(i, *pair) for i, (_, pairs) in enumerate(scenes.values()) for pair in pairs]
    content = {
        "images": [
            {"id": i, "file_name": f"{prefix}{stem}.png", "width": WIDTH, "height": HEIGHT}
            for i, stem in enumerate(scenes)
        ],
        "annotations": [
            {"image_id": i, "category_id": 7 - LABELS.index(label), "bbox": box}
            for i, label, box in reversed(boxes)
        ],
        "categories": [{"id": 7 - i, "name": name} for i, name in enumerate([*LABELS, "unused"])],
    }
    return json.dumps(content, ensure_ascii=False)


def format_yolo(pairs, is_polygon=False):
    lines = []
    for label, (x, y, w, h) in pairs:
        values = (x, y, x + w, y, x + w / 2, y + h) if is_polygon else (x + w / 2, y + h / 2, w, h)
        fractions = (f"{value / (WIDTH, HEIGHT)[i % 2]:.6f}" for i, value in enumerate(values))
        lines.append(f"{LABELS.index(label)} {' '.join(fractions)}\n")
    return "".join(lines)


def format_voc(pairs, origin=1, extra=""):
    objects = "".join(
        f"<object><name>{escape(label)}</name>{extra}<bndbox><xmin>{x + origin}</xmin>"
        f"<ymin>{y + origin}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
        for label, (x, y, w, h) in pairs
    )
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    return f"<annotation><filename>C:\\old\\stale.jpg</filename>{size}{objects}</annotation>"


def format_cvat(scenes, split):
    return "".join(
        f'<image name="{stem}.png" subset="{split}" width="{WIDTH}" height="{HEIGHT}">'
        + "".join(
            f'<box label={quoteattr(label)} xtl="{x}" ytl="{y}" xbr="{x + w}" ybr="{y + h}"/>'
            for label, (x, y, w, h) in pairs
        )
        + "</image>"
        for stem, (_, pairs) in scenes.items()
    )


def format_label_studio(scenes, split):
    def create_result(label, box):
        percentages = [100 * value / (WIDTH, HEIGHT)[i % 2] for i, value in enumerate(box)]
        value = dict(zip(("x", "y", "width", "height"), percentages, strict=True))
        return {"from_name": "label", "value": value | {"rectanglelabels": [label]}}

    tasks = [
        {
            "annotations": [{"result": [create_result(*pair) for pair in pairs]}],
            "data": {
                "image": f"/data/local-files/?d=project%5C{split}/{stem.replace(' ', '%20')}.png"
            },
        }
        for stem, (_, pairs) in scenes.items()
    ]
    return json.dumps(tasks)


def write_split(root, layout, split, scenes):  # noqa: C901 - one case for each layout
    """Write the annotations of one split, and return the directory of its images."""

    def write_label_files(directory, suffix, format_pairs):
        for stem, (_, pairs) in scenes.items():
            write_file(root / directory / f"{stem}{suffix}", format_pairs(pairs))

    names = yaml.safe_dump({"names": dict(enumerate(LABELS))}, allow_unicode=True)
    match layout:
        case "coco":
            write_file(root / f"annotations/instances_{split}2017.json", format_coco(scenes))
            return f"{split}2017"
        case "roboflow_coco":
            write_file(root / split / "_annotations.coco.json", format_coco(scenes, "D:\\x\\"))
            return split
        case "roboflow_yolo":
            paths = "train: ../train/images\nval: ../val/images\ntest: ../test/images\n"
            write_file(root / "data.yaml", paths + names.replace("'no'", "no"))
            write_label_files(f"{split}/labels", ".txt", lambda pairs: format_yolo(pairs, True))
            return f"{split}/images"
        case "ultralytics":
            paths = "path: C:\\sets\\toys\ntrain: train.txt\nval: images\\val\ntest:\n"
            write_file(root / "toys.yaml", paths + names)
            listing = "".join(f"data/images/{split}/{stem}.png\n" for stem in scenes)
            write_file(root / f"{split}.txt", listing)
            write_label_files(f"labels/{split}", ".txt", format_yolo)
            return f"images/{split}"
        case "darknet":
            write_file(root / "obj.names", "\n".join(LABELS))
            write_label_files(f"obj_{split}_data", ".txt", format_yolo)
            return f"obj_{split}_data"
        case "voc":
            write_file(root / f"VOC2012/ImageSets/Main/{split}.txt", "\n".join(scenes))
            write_label_files("VOC2012/Annotations", ".xml", format_voc)
            return "VOC2012/JPEGImages"
        case "cvat_voc":
            write_label_files(split, ".xml", lambda pairs: format_voc(pairs, 0, "<attributes/>"))
            return split
        case "cvat":
            text = f"<annotations>{format_cvat(scenes, split)}</annotations>"
            write_file(root / f"{split}.xml", text)
            return f"images/{split}"
        case "label_studio":
            write_file(root / f"{split}.json", format_label_studio(scenes, split))
            return split
    (root / split).mkdir(parents=True)
    with (root / split / "labels.csv").open("w", encoding="utf-8-sig", newline="") as file:
        rows = [(f"{s}.png", name, *box) for s, (_, pairs) in scenes.items() for name, box in pairs]
        csv.writer(file).writerows([("file", "label", "x", "y", "w", "h"), *rows])
    return f"{split}/scenes"


@pytest.fixture(scope="session")
def splits():
    """{split: {stem: (image, [(label, box)])}}. Each scene also shows an unlabelled object."""
    result = {"train": {}, "val": {}}
    for index, split in enumerate(("train", "train", "train", "val", "val")):
        centres = {(38 + index, 40): 0, (100, 70 + index): 1, (165, 45): 2}
        image, boxes = generate_scene(WIDTH, HEIGHT, centres, 50 + 2 * index)
        result[split][f"scène {index}.b"] = image, list(zip(LABELS, boxes, strict=False))
    return result


@pytest.fixture
def write_data_set(tmp_path, splits):
    def write_layout(layout):
        root = tmp_path / layout
        for split, scenes in splits.items():
            directory = root / write_split(root, layout, split, scenes)
            for stem, (image, _) in scenes.items():
                write_image(directory / f"{stem}.png", image)
        return root

    return write_layout
