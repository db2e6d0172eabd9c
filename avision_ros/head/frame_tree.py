"""Plans the static transforms that connect the camera and a viewer's fixed frame to TF."""

from collections.abc import Mapping
from dataclasses import dataclass

from avision_ros.head.head_state import FIXED_FRAME
from avision_ros.head.kinematics import Head
from avision_ros.head.transform_chain import is_world_frame

type Quaternion = tuple[float, float, float, float]  # x, y, z, w

_IDENTITY: Quaternion = (0.0, 0.0, 0.0, 1.0)
_BODY_TO_OPTICAL: Quaternion = (-0.5, 0.5, -0.5, 0.5)
_OPTICAL_TO_BODY: Quaternion = (0.5, -0.5, 0.5, 0.5)


@dataclass(frozen=True, slots=True)
class StaticTransform:
    """A rotation of `child` in `parent`; their origins coincide."""

    parent: str
    child: str
    rotation: Quaternion


def find_root(frame: str, parents: Mapping[str, str], stop_frame: str = "") -> str:
    """Return the topmost ancestor of a TF frame.

    Parameters
    ----------
    frame : str
    parents : mapping of str to str
        The parent of each frame. A cycle ends the search.
    stop_frame : str, optional
        Returned instead, if it is `frame` or one of its ancestors.
    """
    visited = {frame}
    while frame != stop_frame and parents.get(frame, frame) not in visited:
        frame = parents[frame]
        visited.add(frame)
    return frame


def plan_transforms(
    image_frame: str, head: Head | None, parents: Mapping[str, str], fixed_frame: str
) -> list[StaticTransform]:
    """Return the missing transforms. None of them gives a frame of the robot a second parent.

    Parameters
    ----------
    image_frame : str
        The images' frame_id.
    head : Head or None
        From the robot's URDF, if there is one.
    parents : mapping of str to str
        The parent of each frame in the transforms of other publishers.
    fixed_frame : str
        A new frame to attach at the root of the image's tree; empty for none. It is left
        out if it is, or may become, a frame of the robot.
    """
    known_frames = {*parents, *parents.values(), *(head.links if head else ())}
    transforms = []
    if image_frame not in known_frames:
        parent = head.camera_frame if head else FIXED_FRAME
        rotation = _IDENTITY if head else _BODY_TO_OPTICAL
        transforms.append(StaticTransform(parent, image_frame, rotation))
        parents = {**parents, image_frame: parent}
    if fixed_frame and fixed_frame not in known_frames and not is_world_frame(fixed_frame):
        root = find_root(image_frame, parents)
        if head and not is_world_frame(root):
            root = find_root(image_frame, parents, head.base_frame)
        is_optical = root in (image_frame, *(head.optical_frames if head else ()))
        rotation = _OPTICAL_TO_BODY if is_optical else _IDENTITY
        transforms.append(StaticTransform(root, fixed_frame, rotation))
    return transforms
