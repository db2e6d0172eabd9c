"""Writes detections as a COCO or YOLO data set, for training another detector."""

import json
import shutil
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import cv2
import yaml

from avision_ros.errors import UserError
from avision_ros.io.files import write_text
from avision_ros.io.images import read_geometry, write_image
from avision_ros.records import Box, Detection, Frame

DIRECTORY_NAME = "dataset"
_CHECKSUM_NAME = ".checksum"
_COPIED_SUFFIXES = (".jpg", ".jpeg", ".png")


class _Object(NamedTuple):
    label: str
    box: Box
    score: float
    polygons: list[list[float]]
    area: int


class _Image(NamedTuple):
    name: str
    width: int
    height: int
    objects: list[_Object]


def check_replaceable(directory: Path) -> None:
    """Raise UserError unless `directory` is absent or is an unmodified export."""
    if not directory.exists():
        return
    record = directory / _CHECKSUM_NAME
    if not (record.is_file() and record.read_bytes() == _compute_checksum(directory).encode()):
        raise UserError(
            f"{directory} has been edited or was not written by avision, so not even --overwrite "
            "replaces it; move it, or choose another --out."
        )


class DataSetWriter:
    """A context manager that writes each frame at once, and the annotations when it exits.

    Parameters
    ----------
    directory : Path
        Replaced, if `check_replaceable` allows that.
    formats : collection of str
        "coco", "yolo" or both. They share one `images` directory.
    has_image_files : bool
        Whether each frame's `source` is an image file, whose name is kept.
    labels : collection of str
        Listed even if never detected, so that all exports of one model have the same class indices.
    """

    def __init__(
        self,
        directory: Path,
        formats: Collection[str],
        has_image_files: bool,
        labels: Collection[str] = (),
    ) -> None:
        check_replaceable(directory)
        if directory.exists():
            shutil.rmtree(directory)
        (directory / "images").mkdir(parents=True)
        self._directory, self._formats, self._has_image_files = directory, formats, has_image_files
        self._labels = labels
        self._images: list[_Image] = []
        self._stems: set[str] = set()

    def add_frame(self, frame: Frame, detections: Sequence[Detection]) -> None:
        """Write the image of `frame`, and record those of its `detections` that have a label."""
        height, width = frame.image.shape[:2]
        candidates = (_describe_object(detection, width, height) for detection in detections)
        objects = [item for item in candidates if item]
        self._images.append(_Image(self._write_image(frame), width, height, objects))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        detected = {item.label for image in self._images for item in image.objects}
        labels = sorted(detected.union(self._labels))
        class_indices = {label: index for index, label in enumerate(labels)}
        if "coco" in self._formats:
            self._write_coco(class_indices)
        if "yolo" in self._formats:
            self._write_yolo(class_indices)
        write_text(self._directory / _CHECKSUM_NAME, _compute_checksum(self._directory))

    def _write_image(self, frame: Frame) -> str:
        source = Path(frame.source)
        stem = f"{len(self._images) + 1:06d}"
        if self._has_image_files:
            stem = source.stem.encode(errors="replace").decode()
        while stem.casefold() in self._stems:  # A YOLO label file is named by the stem alone.
            stem = f"{len(self._images) + 1:06d}-{stem}"
        self._stems.add(stem.casefold())
        is_copied = self._has_image_files and source.suffix.lower() in _COPIED_SUFFIXES
        if is_copied and read_geometry(source)[1] == 1:  # Trainers disagree about EXIF rotation.
            name = f"{stem}{source.suffix}"
            shutil.copyfile(source, self._directory / "images" / name)
        else:
            write_image(self._directory / "images" / (name := f"{stem}.jpg"), frame.image)
        return name

    def _write_coco(self, class_indices: dict[str, int]) -> None:
        images, annotations = [], list[dict[str, Any]]()
        for image_id, (name, width, height, objects) in enumerate(self._images, 1):
            images.append({"id": image_id, "file_name": name, "width": width, "height": height})
            annotations += [
                {
                    "id": annotation_id,
                    "image_id": image_id,
                    "category_id": class_indices[item.label] + 1,
                    "bbox": item.box,
                    "area": item.area,
                    "segmentation": item.polygons,
                    "iscrowd": 0,
                    "score": item.score,
                }
                for annotation_id, item in enumerate(objects, len(annotations) + 1)
            ]
        content = {
            "info": {"description": "Model-labelled by avision_ros"},
            "licenses": [],
            "categories": [{"id": i + 1, "name": label} for label, i in class_indices.items()],
            "images": images,
            "annotations": annotations,
        }
        write_text(self._directory / "annotations.json", json.dumps(content))

    def _write_yolo(self, class_indices: dict[str, int]) -> None:
        for name, width, height, objects in self._images:
            lines = []
            for label, (x, y, w, h), *_ in objects:
                values = (x + w / 2) / width, (y + h / 2) / height, w / width, h / height
                lines.append(f"{class_indices[label]} {' '.join(f'{v:.6f}' for v in values)}\n")
            write_text(self._directory / "labels" / Path(name).with_suffix(".txt"), "".join(lines))
        configuration = {
            "train": "images",
            "val": "images",
            "names": dict(enumerate(class_indices)),
        }
        text = yaml.safe_dump(configuration, allow_unicode=True, sort_keys=False)
        write_text(self._directory / "data.yaml", f"# Model-labelled, and not split.\n{text}")


def _describe_object(detection: Detection, width: int, height: int) -> _Object | None:
    """Return the export record of `detection`; None if it is unlabelled or outside the image."""
    x, y, w, h = map(round, detection.box)
    left, top, right, bottom = max(x, 0), max(y, 0), min(x + w, width), min(y + h, height)
    if detection.label is None or right <= left or bottom <= top:
        return None
    box = left, top, right - left, bottom - top
    polygons, area = [], box[2] * box[3]
    if detection.mask is not None:
        mask = detection.mask.astype("uint8")
        contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_TC89_L1)
        polygons = [contour.ravel().tolist() for contour in contours if len(contour) > 2]
        area = cv2.countNonZero(mask)
    return _Object(detection.label, box, float(detection.score), polygons, area)


def _compute_checksum(directory: Path) -> str:
    checksum = 0
    for path in sorted(directory.rglob("*")):
        if path.is_file() and path.name != _CHECKSUM_NAME:
            checksum = zlib.crc32(bytes(path.relative_to(directory)) + path.read_bytes(), checksum)
    return f"{checksum:08x}"
