"""Reads Pascal VOC, and CVAT's own XML export."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from avision_ros.io.annotations.file_tree import FileTree, parse_split
from avision_ros.io.annotations.records import (
    AnnotatedImage,
    Annotation,
    SplitReaders,
    report_parse_errors,
    rotate_corners,
)

_PROBE_BYTES = 1024
_ROOT_TAG = re.compile(rb"<(annotations?)[\s>]")


def find_xml_splits(tree: FileTree, file: Path | None = None) -> SplitReaders:
    """Return the readers of `file`, or of the XML annotation files in `tree`."""
    tags = {path: _probe_root_tag(path) for path in ([file] if file else tree.list_files(".xml"))}
    if cvat_files := [path for path, tag in tags.items() if tag == b"annotations"]:
        subsets: dict[str, list[AnnotatedImage]] = {}
        for path in cvat_files:
            for split, image in _read_cvat(tree, path):
                subsets.setdefault(split, []).append(image)
        tree.check_missing_images(len(subsets))
        return {split: images.copy for split, images in subsets.items()}
    files = [path for path, tag in tags.items() if tag == b"annotation"]
    groups: dict[str, list[Path]] = {}
    for image_set in tree.list_files(".txt") if files else ():
        name = image_set.stem.lower()
        # `cat_train.txt` lists every image again, for classification.
        if image_set.parts[-3:-1] == ("ImageSets", "Main") and "_" not in name:
            listed_files = _read_image_set(image_set, files)
            groups.setdefault(parse_split(name) or name, []).extend(listed_files)
    if not any(groups.values()):
        groups = {}
        for path in files:
            groups.setdefault(tree.get_split(path.parent), []).append(path)
    return {split: partial(_read_voc_files, tree, paths) for split, paths in groups.items()}


def _probe_root_tag(path: Path) -> bytes | None:
    with report_parse_errors(path, "XML"), path.open("rb") as file:
        match = _ROOT_TAG.search(file.read(_PROBE_BYTES).replace(b"\0", b""))
    return match[1] if match else None


def _read_image_set(image_set: Path, files: Sequence[Path]) -> list[Path]:
    with report_parse_errors(image_set, "text"):
        lines = image_set.read_text("utf-8-sig").replace("\\", "/").splitlines()
    names, directory = {line.strip() for line in lines}, image_set.parents[2] / "Annotations"
    return [
        path
        for path in files
        if path.is_relative_to(directory)
        and path.relative_to(directory).with_suffix("").as_posix() in names
    ]


def _read_voc_files(tree: FileTree, paths: Sequence[Path]) -> list[AnnotatedImage]:
    """VOC counts pixels from 1, but CVAT, Label Studio and many scripts count from 0."""
    images, is_zero_based = [], False
    for path in paths:
        with report_parse_errors(path, "Pascal VOC"):
            root = ElementTree.parse(path).getroot()
            annotations = list(map(_read_voc_object, root.findall("object")))
            width, height = (float(root.findtext(f"size/{n}") or 0) for n in ("width", "height"))
        is_zero_based |= (
            root.find("object/attributes") is not None
            or root.findtext("owner/name") == "Label Studio"
            or any(value < 1 or value % 1 for a in annotations for value in (a.left, a.top))
        )
        # <filename> is stale after renaming, so the annotation file's own name comes first.
        image_path = tree.find_image(path.name, path, is_required=False)
        if image_path := image_path or tree.find_image(
            root.findtext("filename") or path.name, path
        ):
            images.append(AnnotatedImage(image_path, annotations, (width, height)))
    if is_zero_based:
        return images
    return [
        replace(
            image,
            annotations=[a._replace(left=a.left - 1, top=a.top - 1) for a in image.annotations],
        )
        for image in images
    ]


def _read_voc_object(element: Element) -> Annotation:
    def get_text(name: str) -> str:
        if not (text := element.findtext(name)):
            raise KeyError(name)
        return text

    if element.find("bndbox") is None and (polygon := element.find("polygon")) is not None:
        points = [text for text in polygon.itertext() if text.strip()]
    else:
        points = [get_text(f"bndbox/{name}") for name in ("xmin", "ymin", "xmax", "ymax")]
    is_difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    return Annotation.enclose_points(get_text("name"), points, is_difficult)


def _read_cvat(tree: FileTree, path: Path) -> Iterator[tuple[str, AnnotatedImage]]:
    with report_parse_errors(path, "CVAT XML"):
        root = ElementTree.parse(path).getroot()
        if root.find("track") is not None:
            raise ValueError("it holds video tracks; export it as 'CVAT for images' or COCO")
        for image in root.findall("image"):
            annotations = [
                Annotation.enclose_points(shape.attrib["label"], points)
                for shape in image
                if (points := _get_cvat_points(shape))
            ]
            subset, name = image.get("subset", ""), image.attrib["name"]
            if image_path := tree.find_image(f"{subset}/{name}" if subset else name, path):
                size = float(image.get("width", 0)), float(image.get("height", 0))
                split = parse_split(subset) or tree.get_split(path)
                yield split, AnnotatedImage(image_path, annotations, size)


def _get_cvat_points(shape: Element) -> list[float]:
    """Return no points for a shape without an area, such as a tag or a polyline."""

    def get_numbers(*names: str) -> list[float]:
        return [float(shape.attrib[name]) for name in names]

    match shape.tag:
        case "polygon":
            return list(map(float, re.split("[,;]", shape.attrib["points"])))
        case "mask":
            left, top, width, height = get_numbers("left", "top", "width", "height")
            return [left, top, left + width, top + height]
        case "ellipse":
            x, y, x_radius, y_radius = get_numbers("cx", "cy", "rx", "ry")
            bounds = [x - x_radius, y - y_radius, x + x_radius, y + y_radius]
        case "box":
            bounds = get_numbers("xtl", "ytl", "xbr", "ybr")
        case _:
            return []
    return rotate_corners(bounds, float(shape.get("rotation", 0)))
