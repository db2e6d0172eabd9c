"""A camera's intrinsics, from a calibration file, a CameraInfo message or a field of view."""

import math
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from avision_ros.errors import UserError
from avision_ros.io.yaml_files import OpenCvMatrix, prefix_errors_with_path, read_yaml
from avision_ros.records import Array
from avision_ros.settings import format_unknown_name, reject_misspelt_names

DEFAULT_FIELD_OF_VIEW = 1.05  # Horizontal, in radians; assumed for an uncalibrated camera.

_ASPECT_TOLERANCE = 0.01  # Accepts the rounding in 854×480, but not 4:3 for 16:9.
_MODELS = ("plumb_bob", "rational_polynomial", "equidistant")
_MODEL_ALIASES = {  # In lower case, without punctuation.
    **dict.fromkeys(
        ("", "plumbbob", "radtan", "radialtangential", "brownconrady", "pinhole", "opencv", "none"),
        "plumb_bob",
    ),
    **dict.fromkeys(("rationalpolynomial", "rational", "fullopencv"), "rational_polynomial"),
    **dict.fromkeys(("equidistant", "equi", "fisheye", "opencvfisheye"), "equidistant"),
    **dict.fromkeys(("kannalabrandt", "kannalabrandt4", "kb4"), "equidistant"),
}
_KEY_ALIASES = {  # As OpenCV's samples and Python scripts name them.
    **dict.fromkeys(("cameraMatrix", "Camera_Matrix", "K", "mtx"), "camera_matrix"),
    **dict.fromkeys(
        ("distCoeffs", "dist_coeffs", "dist_coeff", "Distortion_Coefficients", "D", "dist"),
        "distortion_coefficients",
    ),
    **dict.fromkeys(("imageWidth", "image_Width"), "image_width"),
    **dict.fromkeys(("imageHeight", "image_Height"), "image_height"),
}
_KEYS = {
    *("image_width", "image_height", "camera_matrix", "rectification_matrix", "projection_matrix"),
    *("distortion_model", "distortion_coefficients"),
}


@dataclass(frozen=True, eq=False)
class Calibration:
    """Camera intrinsics, as in sensor_msgs/CameraInfo.

    Attributes
    ----------
    width, height : int
        Image size in pixels.
    matrix : ndarray, shape (3, 3)
        The camera matrix K, in pixels.
    distortion : ndarray, shape (N,)
        The coefficients of `model`.
    model : {"plumb_bob", "rational_polynomial", "equidistant"}
    rectification : ndarray, shape (3, 3)
    projection : ndarray, shape (3, 4)
        All zeros is replaced by [K | 0].
    """

    width: int
    height: int
    matrix: Array
    distortion: Array = field(default_factory=lambda: np.zeros(5))
    model: str = "plumb_bob"
    rectification: Array = field(default_factory=lambda: np.eye(3))
    projection: Array = field(default_factory=lambda: np.zeros((3, 4)))

    def __post_init__(self) -> None:
        if not self.projection.any():
            object.__setattr__(self, "projection", np.c_[self.matrix, np.zeros(3)])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Calibration) and all(
            np.array_equal(value, getattr(other, name)) for name, value in vars(self).items()
        )

    def __hash__(self) -> int:
        return hash((self.width, self.height, *self.matrix.flat))

    @classmethod
    def from_field_of_view(cls, width: int, height: int, horizontal: float) -> "Calibration":
        """Create a distortion-free pinhole camera with square pixels.

        Parameters
        ----------
        width, height : int
            Image size in pixels.
        horizontal : float
            Horizontal field of view in radians.

        Raises
        ------
        UserError
            If `horizontal` is not between 0 and π.
        """
        if not 0 < horizontal < math.pi:
            raise UserError(
                f"A field of view of {math.degrees(horizontal):g}° is impossible; "
                "give one between 0° and 180°."
            )
        focal_length = width / 2 / math.tan(horizontal / 2)
        matrix = [
            [focal_length, 0, (width - 1) / 2],
            [0, focal_length, (height - 1) / 2],
            [0, 0, 1],
        ]
        return cls(width, height, np.array(matrix))

    @classmethod
    def from_message(cls, info: Any) -> "Calibration | None":
        """Convert a ROS 1 or ROS 2 CameraInfo, applying its region of interest and binning.

        Returns
        -------
        Calibration or None
            None if the camera is uncalibrated.

        Raises
        ------
        UserError
            If the distortion model is unknown or its coefficients are invalid.
        """
        k, d, r, p = (
            np.array(getattr(info, name if hasattr(info, name) else name.upper()), float)
            for name in "kdrp"
        )
        if not (_is_camera_matrix(k.reshape(3, 3)) and info.width and info.height):
            return None
        if not np.isfinite(d).all():
            raise UserError("Its distortion is not finite; calibrate the camera again.")
        is_ideal = not d.any() and _find_model(info.distortion_model) is None
        model, d = _resolve_distortion_model("" if is_ideal else info.distortion_model, d)
        full_calibration = cls(
            info.width,
            info.height,
            k.reshape(3, 3),
            d,
            model,
            r.reshape(3, 3) if r.any() else np.eye(3),
            p.reshape(3, 4),
        )
        roi, binning_x, binning_y = info.roi, max(1, info.binning_x), max(1, info.binning_y)
        # As in image_geometry, so that rays agree with those of other ROS nodes.
        return full_calibration._transform_pixels(
            max((roi.width or info.width) // binning_x, 1),
            max((roi.height or info.height) // binning_y, 1),
            scale=(1 / binning_x, 1 / binning_y),
            shift=(-roi.x_offset / binning_x, -roi.y_offset / binning_y),
        )

    def scale_to_size(self, width: int, height: int) -> "Calibration":
        """Return the calibration of the image resized to `width` × `height` pixels.

        Raises
        ------
        UserError
            If the aspect ratio differs by more than 1%.
        """
        if (width, height) == (self.width, self.height):
            return self
        scale_x, scale_y = width / self.width, height / self.height
        if not math.isclose(scale_x, scale_y, rel_tol=_ASPECT_TOLERANCE):
            raise UserError(
                f"The calibration is for {self.width}×{self.height} images, and these are "
                f"{width}×{height}, another aspect ratio; calibrate the camera at this size."
            )
        # Pixel centres are integers, so the fixed point of the scaling is (-0.5, -0.5).
        return self._transform_pixels(
            width, height, (scale_x, scale_y), ((scale_x - 1) / 2, (scale_y - 1) / 2)
        )

    def to_rectified(self) -> "Calibration":
        """Return the distortion-free calibration of this camera's rectified images."""
        matrix = self.projection[:, :3]
        return Calibration(self.width, self.height, matrix, projection=self.projection)

    def _transform_pixels(
        self, width: int, height: int, scale: tuple[float, float], shift: tuple[float, float]
    ) -> "Calibration":
        affine = np.array([[scale[0], 0, shift[0]], [0, scale[1], shift[1]], [0, 0, 1]])
        matrix, projection = affine @ self.matrix, affine @ self.projection
        return replace(self, width=width, height=height, matrix=matrix, projection=projection)


def read_calibration(path: Path | str) -> Calibration:
    """Read a YAML file from ROS's `camera_calibration` or OpenCV's `FileStorage`.

    Raises
    ------
    UserError
        If the file is unreadable, or a key is missing, misspelt or invalid.
    """
    path = Path(path)
    content = {_KEY_ALIASES.get(key, key): value for key, value in read_yaml(path).items()}
    with prefix_errors_with_path(path):
        reject_misspelt_names("key", content.keys() - _KEYS, _KEYS - content.keys())

    def read_numbers(key: str, counts: tuple[int, ...], default: Array | None = None) -> Array:
        entry = content.get(key)
        if entry is None and default is not None:
            return default
        try:
            values = np.array(entry["data"] if isinstance(entry, dict) else entry, float).ravel()
        except (KeyError, TypeError, ValueError):
            values = np.array([np.nan])
        if values.size not in counts or not np.isfinite(values).all():
            expected = "a number" if counts == (1,) else f"{' or '.join(map(str, counts))} numbers"
            raise UserError(
                f"{path}: '{key}' must hold {expected}, "
                "as in the files that ROS's camera_calibration writes."
            )
        return values

    width, height = (int(read_numbers(key, (1,))[0]) for key in ("image_width", "image_height"))
    matrix = read_numbers("camera_matrix", (9,)).reshape(3, 3)
    if not _is_camera_matrix(matrix) or min(width, height) <= 0:
        raise UserError(f"{path} has no focal length or no image size; calibrate the camera.")
    distortion = read_numbers("distortion_coefficients", (4, 5, 8, 12, 14))
    model = str(content.get("distortion_model") or "")
    if not model and "fisheye_model" in content:  # Written by OpenCV's calibration sample.
        model = "equidistant" if content["fisheye_model"] else "plumb_bob"
    if not model and distortion.size == 4 and isinstance(content["camera_matrix"], OpenCvMatrix):
        raise UserError(
            f"{path} has 4 distortion coefficients, which fit both of OpenCV's lens models; "
            "add 'distortion_model: equidistant' for a fisheye, or 'distortion_model: plumb_bob'."
        )
    with prefix_errors_with_path(path):
        model, distortion = _resolve_distortion_model(model, distortion)
    return Calibration(
        width,
        height,
        matrix,
        distortion,
        model,
        read_numbers("rectification_matrix", (9,), np.eye(3)).reshape(3, 3),
        read_numbers("projection_matrix", (12,), np.zeros(12)).reshape(3, 4),
    )


def _find_model(name: str) -> str | None:
    return _MODEL_ALIASES.get(re.sub(r"[^a-z0-9]", "", name.lower()))


def _resolve_distortion_model(name: str, distortion: Array) -> tuple[str, Array]:
    """Return the ROS name of a distortion model, and its coefficients in that model's length."""
    model = _find_model(name)
    if model is None:
        raise UserError(format_unknown_name("distortion_model", name, _MODELS))
    if model == "equidistant":
        if distortion[4:].any():
            raise UserError("'distortion_coefficients' must hold 4 numbers for a fisheye model.")
        return model, np.pad(distortion, (0, 4))[:4]
    model = "rational_polynomial" if distortion.size > 5 else model
    return model, distortion if distortion.size else np.zeros(5)


def _is_camera_matrix(matrix: Array) -> bool:
    return bool(np.isfinite(matrix).all() and matrix[0, 0] > 0 and matrix[1, 1] > 0)
