"""Reads COCO, and Label Studio's own JSON export."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from avision_ros.io.annotations.file_tree import FileTree
from avision_ros.io.annotations.records import (
    AnnotatedImage,
    Annotation,
    SplitReaders,
    report_parse_errors,
    rotate_corners,
)

_PROBE_BYTES = 2**16
_MARKER = re.compile(rb'"(file_name|category_id|from_name)"')


def find_json_splits(tree: FileTree, file: Path | None = None) -> SplitReaders:
    """Return the readers of `file`, or of the JSON annotation files in `tree`."""
    files = [file] if file else [path for path in tree.list_files(".json") if _has_marker(path)]
    # The official download has captions and keypoints beside the instances.
    instances = [path for path in files if path.name.startswith("instances_")]
    return tree.group_splits(instances or files, partial(_read_json, tree))


def _has_marker(path: Path) -> bool:
    with report_parse_errors(path, "JSON"), path.open("rb") as file:
        start = file.read(_PROBE_BYTES).replace(b"\0", b"")
    is_container = re.search(rb'"(images|annotations|categories)"\s*:\s*\[', start)
    return bool(is_container and (_MARKER.search(start) or len(start) > _PROBE_BYTES // 4))


def _read_json(tree: FileTree, path: Path) -> list[AnnotatedImage]:
    with report_parse_errors(path, "COCO or Label Studio JSON"):
        content = json.loads(path.read_bytes())
        read_content = _read_label_studio if isinstance(content, list) else _read_coco
        return list(read_content(tree, path, content))


def _read_coco(tree: FileTree, path: Path, content: Mapping[str, Any]) -> Iterator[AnnotatedImage]:
    labels = {
        str(category["id"]): "" if category["name"] is None else str(category["name"])
        for category in content["categories"]
    }
    annotations = {str(image["id"]): list[Annotation]() for image in content["images"]}
    if len(annotations) < len(content["images"]):
        raise ValueError("two images have the same id")
    for item in content.get("annotations", ()):
        for key, known_ids in (("image_id", annotations), ("category_id", labels)):
            if str(item[key]) not in known_ids:
                raise ValueError(f"annotation {item.get('id')} has the unknown {key} {item[key]}")
        is_ignored = any(int(item.get(flag) or 0) for flag in ("iscrowd", "ignore"))
        label, points = labels[str(item["category_id"])], _get_coco_points(item)
        annotations[str(item["image_id"])].append(
            Annotation.enclose_points(label, points, is_ignored)
        )
    for image in content["images"]:
        if image_path := tree.find_image(image["file_name"], path):
            size = float(image.get("width") or 0), float(image.get("height") or 0)
            yield AnnotatedImage(image_path, annotations[str(image["id"])], size)


def _get_coco_points(item: Mapping[str, Any]) -> list[float]:
    box, segmentation = item.get("bbox"), item.get("segmentation")
    if segmentation and not any(box or ()):
        if isinstance(segmentation, list):
            return [value for polygon in segmentation for value in polygon]
        from pycocotools import mask

        if isinstance(segmentation["counts"], list):
            segmentation = mask.frPyObjects(segmentation, *segmentation["size"])
        box = mask.toBbox(segmentation).tolist()
    if not box or len(box) != 4:
        raise ValueError(f"annotation {item.get('id')} has no bbox of four numbers")
    x, y, width, height = map(float, box)
    return [x, y, x + width, y + height]


def _read_label_studio(tree: FileTree, path: Path, tasks: list[Any]) -> Iterator[AnnotatedImage]:
    for task in tasks:
        completed = [item for item in task["annotations"] if not item.get("was_cancelled")]
        name = task["data"].get("image") or next(iter(task["data"].values()), "")
        if completed and (image_path := tree.find_image(name, path)):
            results = completed[-1]["result"]
            annotations = [a for result in results for a in _read_label_studio_result(result)]
            yield AnnotatedImage(image_path, annotations, is_normalised=True)


def _read_label_studio_result(result: Mapping[str, Any]) -> list[Annotation]:
    """Convert one result, in percentages. A rectangle rotates about its first corner."""
    value = result.get("value", {})
    labels = value.get("rectanglelabels") or value.get("polygonlabels") or value.get("labels")
    if not labels:
        return []
    if "points" in value:
        points = [percent / 100 for point in value["points"] for percent in point]
    else:
        aspect = result.get("original_width", 1) / result.get("original_height", 1)
        x, y = value["x"] * aspect, value["y"]
        bounds = x, y, x + value["width"] * aspect, y + value["height"]
        corners = rotate_corners(bounds, value.get("rotation", 0), (x, y))
        points = [n / (100 if index % 2 else 100 * aspect) for index, n in enumerate(corners)]
    return [Annotation.enclose_points(str(label), points) for label in labels]
