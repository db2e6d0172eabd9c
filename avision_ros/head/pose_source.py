"""The interface through which a pipeline gets the camera's pose for each frame."""

from dataclasses import dataclass
from typing import Protocol

from avision_ros.head.kinematics import Head
from avision_ros.io.calibration import Calibration
from avision_ros.records import Array, Frame


@dataclass(frozen=True, eq=False)
class CameraPose:
    """The pose of the camera when it captured one image.

    Attributes
    ----------
    camera : ndarray, shape (4, 4)
        The optical frame in `frame`, in metres.
    frame : str
        The name of the fixed frame.
    capture_time : int
        The image's stamp on the clock of the joint states, in nanoseconds.
    base : ndarray, shape (4, 4), or None
        The root link of the head's URDF in `frame`. None if no joints move the camera.
    head : Head or None
        That head.
    is_still : bool
        False while the head's joints move or settle.
    is_persistent : bool
        Whether `frame` is the same after a restart, as `map` is and `odom` is not.
    drift : float
        The accumulated image motion, in radians, of a pose that is estimated from the images.
        It is constant while the camera is at rest, and 0 for a measured pose.
    is_estimated : bool
        Whether `camera` comes from the images, so that TF cannot relate `frame` to the camera.
    """

    camera: Array
    frame: str
    capture_time: int = 0
    base: Array | None = None
    is_still: bool = True
    is_persistent: bool = False
    drift: float = 0.0
    head: Head | None = None
    is_estimated: bool = False


class PoseSource(Protocol):
    """TF, odometry, joint states or image motion."""

    def get_pose(self, frame: Frame, calibration: Calibration) -> CameraPose | None:
        """Return the pose of `frame`, or None if it is unavailable. Call once for every frame."""
