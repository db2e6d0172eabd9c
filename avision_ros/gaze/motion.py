"""The position lattice and step size of the gaze, for an image window or a pan-tilt eye."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from avision_ros.records import Array

IMAGE_SIZE = (320, 240)  # Width and height to which every image is letterboxed.

EYE_URDF = "icub_eye"
EYE_JOINTS = ("r_eye_pan_joint", "eyes_tilt")
EYE_LOWER_LIMITS, EYE_UPPER_LIMITS = (-0.523616, -0.663243), (0.523616, 0.314177)
EYE_STEP_RANGE = np.radians(5)


@dataclass(frozen=True)
class MotionModel:
    """Maps gaze positions, from 0 to 1 on each axis, to the nearest point of a lattice.

    The lattice makes the set of views small enough to tabulate, and makes the views at inference
    identical to those in evolution. A point is a window's top left corner in pixels of
    `IMAGE_SIZE`, or the eye's pan and tilt in radians.

    Attributes
    ----------
    moves : {"window", "eye"}
    low, high : tuple of float
        The first and the last lattice point.
    points : tuple of int
        The number of lattice columns and rows.
    step : float
        The range of one movement, which is twice its maximum, in the unit of `low`.
    feeds_position : bool
        Whether the network's feedback is the position rather than the last movement.
    window : int
        The window's side in pixels; 0 for an eye.
    """

    moves: Literal["window", "eye"]
    low: tuple[float, float]
    high: tuple[float, float]
    points: tuple[int, int]
    step: float
    feeds_position: bool
    window: int = 0

    @classmethod
    def from_window(
        cls, window_size: int, spacing: int, step: float, feeds_position: bool
    ) -> "MotionModel":
        """Create the model of a square window that stays inside the image. Lengths are pixels."""
        columns, rows = ((length - window_size) // spacing + 1 for length in IMAGE_SIZE)
        high = ((columns - 1) * spacing, (rows - 1) * spacing)
        return cls("window", (0, 0), high, (columns, rows), step, feeds_position, window_size)

    @classmethod
    def from_eye(cls, spacing: float) -> "MotionModel":
        """Create the model of the paper's eye, with points about `spacing` radians apart."""
        columns, rows = (
            np.rint(np.subtract(EYE_UPPER_LIMITS, EYE_LOWER_LIMITS) / spacing).astype(int).tolist()
        )
        return cls(
            "eye",
            EYE_LOWER_LIMITS,
            EYE_UPPER_LIMITS,
            (columns + 1, rows + 1),
            float(EYE_STEP_RANGE),
            True,
        )

    @property
    def step_scale(self) -> Array:
        """`step` as a fraction of the range of each axis."""
        return (self.step / np.subtract(self.high, self.low)).astype(np.float32)

    def get_lattice_axes(self) -> list[Array]:
        """Return the lattice's x coordinates and y coordinates."""
        return [np.linspace(*axis) for axis in zip(self.low, self.high, self.points, strict=True)]

    def to_cell(self, positions: Array) -> Array:
        """Return the lattice (column, row) nearest to each of `positions`, shape (..., 2)."""
        last_cell = np.array(self.points, np.float32) - 1
        return (np.asarray(positions, np.float32) * last_cell + np.float32(0.5)).astype(int)

    def to_point(self, positions: Array) -> Array:
        """Round gaze positions to the lattice.

        Parameters
        ----------
        positions : ndarray, shape (..., 2)
            From 0 to 1 on each axis.

        Returns
        -------
        ndarray, shape (..., 2)
            A window's top left corner in pixels of `IMAGE_SIZE`, or the eye's pan and tilt in
            radians.
        """
        spacing = np.subtract(self.high, self.low) / np.subtract(self.points, 1)
        return self.low + self.to_cell(positions) * spacing

    def to_joint_angles(self, position: Array) -> dict[str, float]:
        """Return the eye's joint angles at `position`, in radians."""
        return dict(zip(EYE_JOINTS, self.to_point(position).tolist(), strict=True))

    def sample_starts(self, count: int, rng: np.random.Generator) -> Array:
        """Sample initial gaze positions.

        A window is centred in the image's central third. An eye's positions are divided equally
        among the four quadrants.

        Returns
        -------
        ndarray of float32, shape (count, 2)
            From 0 to 1 on each axis.
        """
        fractions = rng.random((count, 2))
        if self.moves == "eye":
            quadrants = rng.permutation(count)[:, None] >> np.arange(2) & 1
            return ((fractions + quadrants) / 2).astype(np.float32)
        corners = (1 + fractions) / 3 * IMAGE_SIZE - self.window / 2
        return (corners / self.high).clip(0, 1).astype(np.float32)
