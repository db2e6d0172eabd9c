"""The camera's pose from whatever a robot provides: TF, odometry, joint states or only images."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from avision_ros.head.head_state import FIXED_CAMERA, FIXED_FRAME, HeadState
from avision_ros.head.image_motion import ImageMotion
from avision_ros.head.kinematics import Head
from avision_ros.head.pose_source import CameraPose
from avision_ros.head.settings import PoseSettings
from avision_ros.head.transform_buffer import TransformBuffer, TransformLookup
from avision_ros.head.transform_chain import (
    Chain,
    Coverage,
    Edge,
    Link,
    connect_chains,
    get_base_name,
    get_edge,
    is_world_frame,
    trace_chain,
)
from avision_ros.io.calibration import Calibration
from avision_ros.records import Array, Frame, Transform

_log = logging.getLogger(__name__)

_MAX_CAMERA_BODY_RADIUS = 0.15  # Metres; a static root within it is the camera's housing.
_MAX_MISSING_COUNT = 10  # Consecutive frames without a pose, before a warning.


@dataclass(frozen=True, eq=False)
class _Location:
    """The camera in `frame`; `link` is None if the requested frame is not connected to it."""

    frame: str
    link: Link | None
    base: Array | None = None


class RobotPoseSource:
    """The `PoseSource` for robots, bags and videos.

    Each frame's parent comes from the URDF and the joint states, else from TF. Odometry attaches
    the root of that tree to `odom`. If nothing relates the camera to its surroundings, its rotation
    is estimated from the images. The fixed frame depends on the tree's topology alone, so it does
    not change when a transform is late.

    Parameters
    ----------
    head : Head or None
        A head whose joints have never reported counts as None.
    settings : PoseSettings
        May be replaced at any time.
    lookup : TransformLookup, optional
        The TF tree. By default it is built from `Frame.transforms`.

    Attributes
    ----------
    head_state : HeadState
        The head and its joint states.
    warn : callable
        Receives the reason why frames have no pose. By default it is logged.
    """

    def __init__(
        self, head: Head | None, settings: PoseSettings, lookup: TransformLookup | None = None
    ) -> None:
        self.settings, self.head_state = settings, HeadState(head, settings)
        self.warn: Callable[[str], None] = _log.warning
        self._tf, self._odometry = TransformBuffer(), TransformBuffer()
        self._lookup = lookup or self._tf
        self._motion = ImageMotion()
        self._missing_count = 0

    def set_head(self, head: Head | None) -> None:
        """Replace the head, and discard its joint states."""
        self.head_state = HeadState(head, self.settings)

    def select_camera(self, frame_id: str) -> None:
        """On a robot with several cameras, default to the one with the optical frame `frame_id`."""
        head = self.head_state.head
        is_other = head and frame_id in head.optical_frames and frame_id != head.camera_frame
        if head and is_other and not self.settings.camera_frame:
            self.set_head(head.select_camera(frame_id))

    def observe_transforms(self, transforms: Iterable[Transform]) -> None:
        """Record TF and odometry."""
        for transform in transforms:
            (self._odometry if transform.is_odometry else self._tf).add_transform(transform)

    def is_pose_pending(self, frame_id: str, stamp: int, arrival: int) -> bool:
        """Return whether an image's joint states or transforms are expected but not received.

        Parameters
        ----------
        frame_id : str
            The image's optical frame.
        stamp, arrival : int
            The image's header stamp and time of receipt, in nanoseconds.
        """
        self.select_camera(frame_id)
        time = self.head_state.get_capture_time(stamp, arrival) or arrival
        if self.head_state.is_lagging(time):
            return True
        link = self._locate_camera(frame_id, time).link
        return link is not None and link.coverage is not Coverage.MEASURED

    def get_pose(self, frame: Frame, calibration: Calibration) -> CameraPose | None:
        """Compute the camera's pose at the capture time of a frame. Call once for every frame.

        Parameters
        ----------
        frame : Frame
            Its `joints` and `transforms` are recorded first.
        calibration : Calibration
            Of `frame.image`, for estimating the rotation from the images.

        Returns
        -------
        CameraPose or None
            The optical frame in the fixed frame. None if a required transform is missing.
        """
        self.select_camera(frame.frame_id)
        head_state = self.head_state
        head_state.settings = self.settings
        for stamp, positions in frame.joints:
            head_state.observe_joints(stamp, positions)
        self.observe_transforms(frame.transforms)
        time = head_state.observe_frame(frame, calibration) or frame.arrival
        location = self._locate_camera(frame.frame_id, time)
        link = location.link
        if link is None or link.coverage is Coverage.MISSING:
            self._report_missing(frame.frame_id, location)
            return None
        self._missing_count = 0
        if self._is_unanchored(location.frame, link):
            return self._estimate_pose(frame, calibration, time, location.frame, link.matrix)
        self._motion.reset()
        has_neck = location.base is not None
        return CameraPose(
            link.matrix,
            location.frame,
            time,
            location.base,
            is_still=head_state.get_camera_pose(time)[1] if has_neck else True,
            is_persistent=self._is_persistent(location.frame),
            head=head_state.head if has_neck else None,
        )

    def _locate_camera(self, frame_id: str, time: int) -> _Location:
        head = self.head_state.head if self.head_state.has_geometry else None
        positions = self.head_state.joints.interpolate_positions(time)
        neck_edges = {
            joint.child: (
                joint.parent,
                Link(head.get_joint_pose(joint, positions), is_static=False),
            )
            for joint in (head.get_chain() if head else ())
            if head and joint.name in head.joints
        }
        get_parent = partial(self._get_parent, head, neck_edges, time)
        camera = trace_chain(frame_id, get_parent)
        if head and (self.settings.camera_frame or self._is_detached(camera, head)):
            camera = trace_chain(head.camera_frame, get_parent)
        camera = self._attach_odometry(camera, get_parent, time)
        frame = self.settings.fixed_frame.lstrip("/") or _select_fixed_frame(camera)
        link = camera.get(frame) or connect_chains(camera, trace_chain(frame, get_parent))
        if link is None or head is None or camera.keys().isdisjoint(neck_edges):
            return _Location(frame, link)
        return _Location(frame, link, link.matrix @ camera[head.base_frame].invert().matrix)

    def _get_parent(
        self, head: Head | None, neck_edges: dict[str, Edge], time: int, frame: str
    ) -> Edge | None:
        """Return the edge above `frame`. Neck edges use joint states, which are denser than TF."""
        if frame in neck_edges:
            return neck_edges[frame]
        if head is None or frame not in head.links or frame == head.base_frame:
            return get_edge(self._lookup, frame, time)
        joint = head.get_chain(frame)[-1]
        edge = get_edge(self._lookup, frame, time)
        if edge and (edge[0] == joint.parent or not neck_edges):
            return edge
        return joint.parent, Link(
            head.get_joint_pose(joint, self.head_state.joints.get_positions(time))
        )

    def _is_detached(self, camera: Chain, head: Head) -> bool:
        """Return whether TF connects the image's frame to neither the head nor the world."""
        root, link = next(reversed(camera.items()))
        return camera.keys().isdisjoint(head.links) and self._is_unanchored(root, link)

    def _attach_odometry(
        self, camera: Chain, get_parent: Callable[[str], Edge | None], time: int
    ) -> Chain:
        for child in self._odometry.children:
            edge = get_edge(self._odometry, child, time)
            robot = trace_chain(child, get_parent)
            if edge is None or edge[0] in camera or any(map(is_world_frame, robot)):
                continue
            if link := connect_chains(camera, robot):
                in_odometry = link.extend(edge[1])
                ancestors = trace_chain(edge[0], get_parent)
                return camera | {
                    name: in_odometry.extend(ancestor_link)
                    for name, ancestor_link in ancestors.items()
                }
        return camera

    def _is_unanchored(self, frame: str, link: Link) -> bool:
        """Return whether `frame` is rigidly attached to the camera, and so moves with it."""
        return (
            link.is_static
            and not (is_world_frame(frame) or frame == self.settings.fixed_frame.lstrip("/") != "")
            and float(np.linalg.norm(link.matrix[:3, 3])) < _MAX_CAMERA_BODY_RADIUS
        )

    def _is_persistent(self, frame: str) -> bool:
        name, head = get_base_name(frame), self.head_state.head
        is_mobile = "odom" in name or "base" in name or (head is not None and frame in head.links)
        return not is_mobile and (is_world_frame(frame) or bool(self.settings.fixed_frame))

    def _estimate_pose(
        self, frame: Frame, calibration: Calibration, time: int, root: str, mount: Array
    ) -> CameraPose:
        """Apply the estimated rotation to `mount`, the camera's initial pose in `root`."""
        if not frame.continues:
            self._motion.reset()
        self._motion.update(frame.image, calibration)
        if root == frame.frame_id or "optical" in root:  # The z axis of such a frame is not up.
            root, mount = FIXED_FRAME, FIXED_CAMERA
        camera, rotation = mount.copy(), self._motion.rotation
        camera[:3, :3] = mount[:3, :3] @ rotation
        is_estimated = root == FIXED_FRAME or not np.array_equal(rotation, np.eye(3))
        return CameraPose(camera, root, time, drift=self._motion.drift, is_estimated=is_estimated)

    def _report_missing(self, frame_id: str, location: _Location) -> None:
        self._missing_count += 1
        if self._missing_count != _MAX_MISSING_COUNT:
            return
        if location.link is None:
            self.warn(
                f"Skipping frames: no transform connects their frame_id '{frame_id}' to fixed_frame"
                f" '{location.frame}'; check /tf, or leave fixed_frame empty."
            )
        else:
            self.warn(
                f"Skipping frames: the transform from '{frame_id}' to '{location.frame}' does not"
                " cover their stamps; check its rate and clock."
            )


def _select_fixed_frame(chain: Chain) -> str:
    by_name = {get_base_name(frame): frame for frame in chain}
    return by_name.get("map") or by_name.get("odom") or next(reversed(chain))
