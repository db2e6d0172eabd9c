"""The segment record, and its serialisation as a vector."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from avision_ros.errors import UserError
from avision_ros.records import Array, Box, Point
from avision_ros.tabletop.features import FEATURE_NAMES
from avision_ros.tabletop.settings import FeatureSet

_HULL_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)
HULL_DIRECTIONS = np.column_stack([np.cos(_HULL_ANGLES), np.sin(_HULL_ANGLES)])
_GEOMETRY_LENGTH = 8 + 5 * len(_HULL_ANGLES)
_VECTOR_VERSION = 1  # Increment when the meaning of an element of the vector changes.


def get_descriptor_name(feature_set: FeatureSet) -> str:
    """Return the versioned name of segment vectors with `feature_set`."""
    return f"segment_{feature_set}_{_VECTOR_VERSION}"


def get_vector_length(feature_set: FeatureSet) -> int:
    """Return the length of `Segment.vector` with `feature_set`."""
    return len(FEATURE_NAMES[feature_set]) + _GEOMETRY_LENGTH


@dataclass(frozen=True, eq=False)
class Segment:
    """The region of one object. Coordinates and lengths are in pixels of the input image.

    Attributes
    ----------
    box : tuple of int
        (x, y, width, height).
    features : ndarray of float32, shape (F,)
        In the order of `FEATURE_NAMES`.
    centroid : tuple of float
    angle : float
        The direction of the principal axis, in radians from x towards y.
    width : float
        The extent across the principal axis.
    inscribed_circle : tuple of float
        The (x, y, radius) of the largest inscribed circle.
    cut : bool
        Whether the image border truncates the segment.
    hull_points : ndarray, shape (32, 2)
        The extreme point in each of `HULL_DIRECTIONS`.
    tangent_circles : ndarray, shape (32, 3)
        The (x, y, radius) of the largest inscribed circle that touches each of `hull_points`.
    """

    box: Box
    features: Array
    centroid: Point
    angle: float
    width: float
    inscribed_circle: tuple[float, float, float]
    cut: bool
    hull_points: Array
    tangent_circles: Array

    @property
    def vector(self) -> Array:
        """All fields except `box` as a float32 vector: the features, then the geometry."""
        geometry = (*self.centroid, self.angle, self.width, *self.inscribed_circle, self.cut)
        hull_values = np.hstack([self.hull_points, self.tangent_circles])
        return np.concatenate([self.features, geometry, hull_values.ravel()], dtype=np.float32)

    @classmethod
    def from_vector(cls, box: Box, vector: ArrayLike) -> Self:
        """Reconstruct a segment from its serialised form.

        Parameters
        ----------
        box : (x, y, width, height)
            In pixels.
        vector : array_like, shape (get_vector_length(feature_set),)
            A `Segment.vector`, of either feature set.

        Returns
        -------
        Segment

        Raises
        ------
        UserError
            If `vector` has another shape or a non-finite value.
        """
        values = np.array(vector, np.float32)
        valid_shapes = [(get_vector_length(name),) for name in FEATURE_NAMES]
        if values.shape not in valid_shapes or not np.isfinite(values).all():
            raise UserError(
                f"A vector of shape {values.shape} is not a segment's, or is not finite; use "
                "the output of the `features` node."
            )
        features, geometry, hull_values = np.split(
            values, [-_GEOMETRY_LENGTH, -5 * len(_HULL_ANGLES)]
        )
        x, y, angle, width, circle_x, circle_y, radius, is_truncated = geometry.tolist()
        inscribed_circle = (circle_x, circle_y, radius)
        hull_points, tangent_circles = np.hsplit(hull_values.reshape(-1, 5), [2])
        return cls(
            box,
            features,
            (x, y),
            angle,
            width,
            inscribed_circle,
            bool(is_truncated),
            hull_points,
            tangent_circles,
        )
