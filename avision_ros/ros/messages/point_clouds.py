"""Tables as PointCloud2, one point per row, which rviz displays and NumPy reads without a copy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from avision_ros.errors import UserError
from avision_ros.head.camera import compute_angle, rays
from avision_ros.io.bags.clouds import (
    FORMATS,
    build_cloud_layout,
    build_fixation_rows,
    build_point_rows,
)
from avision_ros.io.calibration import Calibration
from avision_ros.records import Array, Box, Detection, Fixation
from avision_ros.ros.messages.conversion import to_byte_array


def create_cloud_message(header: Header, rows: Array) -> PointCloud2:
    """Convert a structured array of shape (N,) to a cloud with the same fields."""
    layout = build_cloud_layout(rows, PointField)
    return PointCloud2(header=header, data=to_byte_array(rows.tobytes()), **layout)


def read_cloud(cloud: PointCloud2, names: Sequence[str]) -> Array:
    """Return the points of `cloud` as a structured array of shape (N,), without a copy.

    Raises
    ------
    UserError
        If a field in `names` is missing, or the data is inconsistent with the fields.
    """
    field_names = [field.name for field in cloud.fields]
    if missing := [name for name in names if name not in field_names]:
        raise UserError(f"The cloud lacks {', '.join(missing)}; it has {', '.join(field_names)}.")
    byte_order = ">" if cloud.is_bigendian else "<"
    try:
        formats = [
            (byte_order + FORMATS[field.datatype], (field.count,) if field.count > 1 else ())
            for field in cloud.fields
        ]
        offsets = [field.offset for field in cloud.fields]
        layout = np.dtype(
            {
                "names": field_names,
                "formats": formats,
                "offsets": offsets,
                "itemsize": cloud.point_step,
            }
        )
        return np.frombuffer(cloud.data, layout, cloud.width * cloud.height)
    except (KeyError, ValueError) as error:
        raise UserError(f"The cloud's data does not match its fields ({error}).") from None


def get_directions(rows: Array) -> Array:
    """Return the `x`, `y` and `z` fields of `rows` as an array of shape (N, 3)."""
    return np.column_stack([rows[axis] for axis in "xyz"]).astype(float)


def create_fixations_message(
    header: Header, fixations: Sequence[Fixation], calibration: Calibration
) -> PointCloud2:
    """Return the `fixations` message: a ray, id, pixel, radius and saliency per point."""
    return create_cloud_message(header, build_fixation_rows(fixations, partial(rays, calibration)))


def read_fixations(cloud: PointCloud2) -> tuple[list[Fixation], Array]:
    """Return the fixations and their rays (N, 3); raise UserError if `cloud` is malformed."""
    names = ["u", "v", "radius", "saliency", "id"]
    rows = read_cloud(cloud, [*"xyz", *names])
    values, directions = rows[names].tolist(), get_directions(rows)
    if not (np.isfinite(values).all() and np.isfinite(directions).all()):
        raise UserError("A fixation has a NaN or infinite value.")
    return [Fixation(*row) for row in values], directions


def estimate_angular_radii(fixations: Sequence[Fixation], directions: Array) -> Array:
    """Return each fixation's radius in radians, shape (N,), without a calibration.

    The angle per pixel is measured between each fixation and its nearest neighbour.
    """
    pixels = np.array([(f.x, f.y) for f in fixations]).reshape(-1, 2)
    distances = np.linalg.norm(pixels[:, None] - pixels, axis=2)
    distances[distances < 1] = np.inf
    nearest = distances.argmin(axis=1) if len(distances) else []
    radians_per_pixel = compute_angle(directions, directions[nearest]) / distances.min(
        axis=1, initial=np.inf
    )
    return radians_per_pixel * [f.radius for f in fixations]


@dataclass(frozen=True)
class RegionFeatures:
    """The boxes and rays of an image's regions by id, and their vectors (N, D) in that order."""

    boxes: dict[int, Box]
    rays: dict[int, Array]
    vectors: Array


def create_boxes_message(
    header: Header, boxes: Mapping[int, Box], calibration: Calibration, **vectors: Array
) -> PointCloud2:
    """Return a point per box, with a field for each array (N, D) in `vectors`."""
    table = np.array(list(boxes.values()), float).reshape(-1, 4)
    centres = table[:, :2] + (table[:, 2:] - 1) / 2
    rows = build_point_rows(rays(calibration, centres), list(boxes), {"box": table, **vectors})
    return create_cloud_message(header, rows)


def create_features_message(
    header: Header,
    boxes: Mapping[int, Box],
    descriptor: str,
    vectors: Array,
    calibration: Calibration,
) -> PointCloud2:
    """Return the `features` message, whose vector field is named `descriptor`."""
    return create_boxes_message(header, boxes, calibration, **{descriptor: vectors})


def read_boxes(cloud: PointCloud2) -> dict[int, Box]:
    """Return the (x, y, width, height) boxes by id; raise UserError if `cloud` is malformed."""
    rows = read_cloud(cloud, ["id", "box"])
    if rows["box"].shape[1:] != (4,) or not np.isfinite(rows["box"]).all():
        raise UserError("Each feature's box must be four numbers.")
    ids, boxes = rows["id"].tolist(), rows["box"].round().astype(int).tolist()
    if len(set(ids)) < len(ids):
        raise UserError("Each feature must have a unique id.")
    return dict(zip(ids, map(tuple, boxes), strict=True))


def read_features(cloud: PointCloud2, descriptor: str) -> RegionFeatures:
    """Parse a `features` message; raise UserError if it has no field named `descriptor`."""
    if descriptor not in (names := [field.name for field in cloud.fields]):
        raise UserError(
            f"These features are {''.join(names[-1:])}, not {descriptor}; give `features` the same"
            " model and settings as this node."
        )
    rows, boxes = read_cloud(cloud, [*"xyz", descriptor]), read_boxes(cloud)
    return RegionFeatures(
        boxes, dict(zip(boxes, get_directions(rows), strict=True)), rows[descriptor]
    )


def create_classifications_message(
    header: Header, detections: Mapping[int, Detection]
) -> PointCloud2:
    """Return a point per detection: its `id`, `box`, `score` and zero-padded UTF-8 `label`."""
    labels = [(detection.label or "").encode() for detection in detections.values()]
    label_size = max(map(len, labels), default=0) + 2  # A field with a count of 1 is a scalar.
    layout = [("id", "<u4"), ("box", "<f4", 4), ("score", "<f4"), ("label", "u1", label_size)]
    rows = [
        (object_id, detection.box, detection.score, list(label.ljust(label_size, b"\0")))
        for (object_id, detection), label in zip(detections.items(), labels, strict=True)
    ]
    return create_cloud_message(header, np.array(rows, layout))


def read_classifications(cloud: PointCloud2) -> dict[int, Detection]:
    """Return the detections by id; raise UserError if `cloud` lacks their fields."""
    rows = read_cloud(cloud, ["score", "label"])
    labels = [row.tobytes().rstrip(b"\0").decode(errors="replace") for row in rows["label"]]
    return {
        object_id: Detection(label or None, score, box, id=object_id)
        for (object_id, box), label, score in zip(
            read_boxes(cloud).items(), labels, rows["score"].tolist(), strict=True
        )
    }


def create_colour_cloud_message(header: Header, points: Array, colours: Array) -> PointCloud2:
    """Return `points` (N, 3) with their BGR `colours` (N, 3) packed in `rgb`, as in PCL."""
    packed = np.column_stack([colours, np.zeros(len(colours))]).astype(np.uint8).view("<f4")
    table = np.column_stack([points.astype("<f4"), packed])
    return create_cloud_message(
        header, table.view([(name, "<f4") for name in (*"xyz", "rgb")])[:, 0]
    )
