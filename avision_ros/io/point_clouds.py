"""Writes coloured point clouds."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from avision_ros.io.files import write_text


def write_ply(path: Path, points: ArrayLike, colours: ArrayLike, frame: str) -> None:
    """Write an ASCII PLY file atomically.

    Parameters
    ----------
    path : Path
    points, colours : array_like, shape (N, 3)
        Metres in `frame`, and BGR colours from 0 to 255.
    frame : str
        Stored as a comment.
    """
    vertices = [
        f"{x:.4f} {y:.4f} {z:.4f} {red:.0f} {green:.0f} {blue:.0f}"
        for x, y, z, blue, green, red in np.column_stack([points, colours]).tolist()
    ]
    header = [
        *("ply", "format ascii 1.0", f"comment frame {frame!a}", f"element vertex {len(vertices)}"),
        *(f"property float {axis}" for axis in "xyz"),
        *(f"property uchar {channel}" for channel in ("red", "green", "blue")),
        "end_header",
    ]
    write_text(path, "\n".join([*header, *vertices, ""]))
