"""The joint states of a head, and the camera's pose at the capture time of each image."""

import math

import numpy as np

from avision_ros.head.corners import detect_corner_rays
from avision_ros.head.image_clock import ImageClock
from avision_ros.head.joint_history import JointHistory
from avision_ros.head.kinematics import Head, Positions
from avision_ros.head.settings import HeadSettings
from avision_ros.io.calibration import Calibration
from avision_ros.records import SECOND, Array, Frame

FIXED_FRAME = "head_base"
# Without a URDF or joint states, the camera is at the origin of FIXED_FRAME and faces along x.
FIXED_CAMERA = np.array([(0, 0, 1, 0), (-1, 0, 0, 0), (0, -1, 0, 0), (0, 0, 0, 1)], float)
_MAX_EXTRAPOLATION = SECOND // 2
_MAX_LOOKBACK = SECOND * 5 // 2  # Less than a JointHistory holds.


class HeadState:
    """Computes the pose of a camera on a moving head, on a fixed mount, or without geometry.

    Stamps and times are in nanoseconds.

    Parameters
    ----------
    head : Head or None
        Treated as None until each of its camera joints has a state.
    settings : HeadSettings, optional
        May be replaced at any time.
    """

    def __init__(self, head: Head | None, settings: HeadSettings | None = None) -> None:
        self.head, self.settings = head, settings or HeadSettings.preset()
        self.joints = JointHistory(head.joints if head else ())
        self._clock = ImageClock(head, self.joints) if head else None
        self._camera_joints = head.camera_joints if head else ()

    @property
    def has_neck(self) -> bool:
        """Whether joints move the camera, and each of them has a state."""
        return bool(self._camera_joints) and self.has_geometry

    @property
    def has_geometry(self) -> bool:
        """Whether the camera's pose comes from the URDF rather than from `FIXED_CAMERA`."""
        return self.head is not None and self.joints.get_latest_positions().keys() >= set(
            self._camera_joints
        )

    @property
    def frame(self) -> str:
        """The frame in which poses are given."""
        return self.head.base_frame if self.head and self.has_geometry else FIXED_FRAME

    @property
    def clock_offset(self) -> int:
        """The estimated nanoseconds from an image's stamp to its capture."""
        return self._clock.offset if self._clock else 0

    def observe_joints(self, stamp: int, positions: Positions) -> None:
        """Record a joint state."""
        self.joints.add_positions(stamp, positions)

    def observe_frame(self, frame: Frame, calibration: Calibration) -> int:
        """Update `clock_offset` from `frame`, and return its capture time. Call once per frame."""
        if self._clock is None:
            return frame.stamp
        rays = np.empty((0, 3))
        if self.has_neck and self.settings.estimate_clock_offset:
            rays = detect_corner_rays(frame.image, calibration)
        return self._clock.observe_rays(
            frame.stamp, self._get_max_capture_time(frame.stamp, frame.arrival), rays
        )

    def get_capture_time(self, stamp: int, arrival: int = 0) -> int:
        """Return the capture time of an image that `observe_frame` has yet to receive."""
        if self._clock is None:
            return stamp
        return self._clock.get_capture_time(stamp, self._get_max_capture_time(stamp, arrival))

    def is_lagging(self, time: int) -> bool:
        """Return whether joint states that cover `time` are expected but not yet received."""
        return self.has_neck and 0 < time - self._get_covered_stamp() < _MAX_EXTRAPOLATION

    def is_outside_history(self, time: int) -> bool:
        """Return whether `time` is outside the interval that the joint states cover."""
        lead = time - self._get_covered_stamp()
        return self.has_neck and not -_MAX_LOOKBACK < lead < _MAX_EXTRAPOLATION

    def get_camera_pose(self, time: int) -> tuple[Array, bool]:
        """Compute the camera's pose from the joint states.

        Parameters
        ----------
        time : int
            An image's capture time, in nanoseconds.

        Returns
        -------
        pose : ndarray, shape (4, 4)
            The optical frame in the base frame, in metres. `FIXED_CAMERA` if there is no geometry.
        is_still : bool
            Whether each camera joint moved less than `still_degrees` in the preceding
            `settle_time`.
        """
        if self.head is None or not self.has_geometry:
            return FIXED_CAMERA, True
        start = time - round(self.settings.settle_time * SECOND)
        max_travel = math.radians(self.settings.still_degrees)
        is_still = not self.is_outside_history(time) and all(
            self.joints.compute_travel(name, start, time) < max_travel
            for name in self._camera_joints
        )
        return self.head.pose(self.joints.interpolate_positions(time)), is_still

    def _get_max_capture_time(self, stamp: int, arrival: int) -> int:
        """Return the latest possible capture time. The robot's clock may lead the local one."""
        return max(arrival or stamp, self._get_covered_stamp())

    def _get_covered_stamp(self) -> int:
        return self.joints.get_covered_stamp(self._camera_joints)
