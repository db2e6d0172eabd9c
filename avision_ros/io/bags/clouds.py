"""PointCloud2 layout of fixations and features, shared by rclpy and rosbags messages."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from avision_ros.records import Array, Fixation

# By PointField datatype.
FORMATS = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"], 1))
_DATATYPES = {code: datatype for datatype, code in FORMATS.items()}


def build_point_rows(directions: Array, ids: Sequence[int], columns: Mapping[str, Array]) -> Array:
    """Build the structured array of a point cloud.

    Parameters
    ----------
    directions : ndarray, shape (N, 3)
        Stored as the fields x, y and z.
    ids : sequence of int, length N
    columns : mapping of str to ndarray, shape (N,) or (N, K)
        Additional float32 fields.

    Returns
    -------
    ndarray, shape (N,)
        Structured and little-endian.
    """
    layout = [(axis, "<f4") for axis in "xyz"] + [("id", "<u4")]
    rows = np.zeros(
        len(ids), [*layout, *((name, "<f4", values.shape[1:]) for name, values in columns.items())]
    )
    axes = dict(zip("xyz", directions.T, strict=True))
    for name, values in {**axes, "id": ids, **columns}.items():
        rows[name] = values
    return rows


def build_fixation_rows(
    fixations: Sequence[Fixation], compute_rays: Callable[[Array], Array]
) -> Array:
    """Convert fixations to the rows of a point cloud.

    Parameters
    ----------
    fixations : sequence of Fixation
    compute_rays : callable
        Maps pixels (N, 2) to rays (N, 3).

    Returns
    -------
    structured ndarray, shape (N,)
        Each fixation's ray, id and `saliency`, with its `u`, `v` and `radius` in pixels.
    """
    table = np.array([(f.x, f.y, f.radius, f.saliency) for f in fixations]).reshape(-1, 4)
    columns = dict(zip(("u", "v", "radius", "saliency"), table.T, strict=True))
    return build_point_rows(compute_rays(table[:, :2]), [f.id for f in fixations], columns)


def build_cloud_layout(rows: Array, point_field: Callable[..., Any]) -> dict[str, Any]:
    """Return the PointCloud2 fields that describe `rows`, except `header` and `data`."""
    fields = [
        point_field(
            name=name,
            offset=offset,
            datatype=_DATATYPES[field_dtype.base.str[1:]],
            count=field_dtype.itemsize // field_dtype.base.itemsize,
        )
        for name, (field_dtype, offset, *_) in (rows.dtype.fields or {}).items()
    ]
    return {
        "height": 1,
        "width": len(rows),
        "fields": fields,
        "is_bigendian": False,
        "point_step": rows.itemsize,
        "row_step": rows.nbytes,
        "is_dense": True,
    }
