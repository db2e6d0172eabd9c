"""Forward kinematics of a head, from its URDF or from that of the whole robot."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from avision_ros.errors import UserError
from avision_ros.head.urdf import MOVABLE_TYPES, Joint, parse_urdf
from avision_ros.records import Array
from avision_ros.resources import find_resource
from avision_ros.settings import format_unknown_name

Positions = Mapping[str, float]  # by joint name: radians, or metres for a prismatic joint


class Head:
    """A kinematic tree with a camera. Create it with `load` or `from_urdf`.

    Parameters
    ----------
    links : sequence of str
    joints : sequence of Joint
    camera_frame : str, optional
        The camera's optical frame: z forward, x right, y down. By default the first link with
        "optical" in its name.

    Attributes
    ----------
    joints : dict of str to Joint
        The revolute, continuous and prismatic joints.
    base_frame : str
        The root link.
    camera_frame : str
    optical_frames : tuple of str
        All links with "optical" in their names.

    Raises
    ------
    UserError
        If the links do not form one tree, or the camera's frame is not among them.
    """

    def __init__(
        self, links: Sequence[str], joints: Sequence[Joint], camera_frame: str = ""
    ) -> None:
        self.links = tuple(links)
        self.joints = {joint.name: joint for joint in joints if joint.kind in MOVABLE_TYPES}
        self._chains = _build_chains(links, joints)
        self.base_frame = next(iter(self._chains))
        self.optical_frames = tuple(link for link in links if "optical" in link.lower())
        if not camera_frame and not self.optical_frames:
            raise UserError(
                "No link of the URDF has 'optical' in its name; set camera_frame to the link "
                "whose z axis is the camera's optical axis."
            )
        self.camera_frame = camera_frame or self.optical_frames[0]
        self.get_chain(self.camera_frame)

    @classmethod
    def load(cls, name_or_path: str | Path, camera_frame: str = "") -> "Head":
        """Load a head from a URDF file.

        Parameters
        ----------
        name_or_path : str or Path
            `icub_head`, `icub_eye`, `pan_tilt`, or the path of a URDF file.
        camera_frame : str, optional
            By default the first link with "optical" in its name.

        Returns
        -------
        Head

        Raises
        ------
        UserError
            If the file is missing or invalid, or `camera_frame` is unknown.
        """
        return cls.from_urdf(
            find_resource("urdf", name_or_path, ".urdf").read_bytes(), camera_frame
        )

    @classmethod
    def from_urdf(cls, text: str | bytes, camera_frame: str = "") -> "Head":
        """Create a head from the XML of a URDF.

        Parameters
        ----------
        text : str or bytes
        camera_frame : str, optional
            By default the first link with "optical" in its name.

        Returns
        -------
        Head

        Raises
        ------
        UserError
            If `text` is invalid, or the camera's link is not found.
        """
        return cls(*parse_urdf(text), camera_frame)

    def get_chain(self, link: str | None = None) -> tuple[Joint, ...]:
        """Return the joints from the base to a link.

        Parameters
        ----------
        link : str, optional
            By default `camera_frame`.

        Returns
        -------
        tuple of Joint
            In order from the base, including fixed joints.

        Raises
        ------
        UserError
            If `link` is unknown.
        """
        link = link or self.camera_frame
        if link not in self._chains:
            raise UserError(format_unknown_name("frame", link, self.links))
        return self._chains[link]

    @property
    def camera_joints(self) -> tuple[str, ...]:
        """The names of the joints whose states determine the camera's pose."""
        movable = (joint for joint in self.get_chain() if joint.name in self.joints)
        return tuple(joint.mimic[0] if joint.mimic else joint.name for joint in movable)

    @property
    def second_camera_frame(self) -> str:
        """The first optical frame other than `camera_frame`, or "" if there is none."""
        return next((frame for frame in self.optical_frames if frame != self.camera_frame), "")

    def select_camera(self, camera_frame: str) -> "Head":
        """Return the same tree with the link `camera_frame` as its camera.

        Raises
        ------
        UserError
            If `camera_frame` is not a link.
        """
        joints = [chain[-1] for chain in self._chains.values() if chain]
        return Head(self.links, joints, camera_frame)

    def get_rotations(self, positions: Mapping[str, Array]) -> Array:
        """Compute the camera's orientation for N sets of joint positions.

        Parameters
        ----------
        positions : mapping of str to ndarray, shape (N,)
            In radians. Omitted joints are at zero.

        Returns
        -------
        ndarray, shape (N, 3, 3)
            The rotation part of `pose`.
        """
        rotations = np.eye(3)[None]
        for joint in self.get_chain():
            leader, multiplier, offset = joint.mimic or (joint.name, 1.0, 0.0)
            angles = multiplier * positions.get(leader, np.zeros(1)) + offset
            rotations = rotations @ joint.get_rotations(angles)
        return rotations

    def pose(self, positions: Positions, link: str | None = None) -> Array:
        """Compute the pose of a link.

        Parameters
        ----------
        positions : mapping of str to float
            Radians, or metres for a prismatic joint. Omitted joints are at zero.
        link : str, optional
            By default `camera_frame`.

        Returns
        -------
        ndarray, shape (4, 4)
            The pose of `link` in `base_frame`, in metres.

        Raises
        ------
        UserError
            If `link` is unknown.
        """
        return self.compute_chain_poses(positions, link)[-1]

    def compute_chain_poses(self, positions: Positions, link: str | None = None) -> list[Array]:
        """Compute the pose of every link from the base to `link`.

        Parameters
        ----------
        positions : mapping of str to float
            Radians, or metres for a prismatic joint. Omitted joints are at zero.
        link : str, optional
            By default `camera_frame`.

        Returns
        -------
        list of ndarray, shape (4, 4)
            In metres in `base_frame`: the identity, then the child of each joint of `get_chain`.

        Raises
        ------
        UserError
            If `link` is unknown.
        """
        poses = [np.eye(4)]
        for joint in self.get_chain(link):
            poses.append(poses[-1] @ self.get_joint_pose(joint, positions))
        return poses

    def get_joint_pose(self, joint: Joint, positions: Positions) -> Array:
        """Compute the transform across one joint.

        Parameters
        ----------
        joint : Joint
            A mimic joint takes its position from the joint that it mimics.
        positions : mapping of str to float
            Radians, or metres for a prismatic joint. Omitted joints are at zero.

        Returns
        -------
        ndarray, shape (4, 4)
            The pose of the child link in the parent link, in metres.
        """
        if joint.name not in self.joints:
            return joint.origin
        leader, multiplier, offset = joint.mimic or (joint.name, 1.0, 0.0)
        return joint.compute_transform(multiplier * positions.get(leader, 0.0) + offset)


def _build_chains(links: Sequence[str], joints: Sequence[Joint]) -> dict[str, tuple[Joint, ...]]:
    """Return the joints from the root to each link. The first key is the root."""
    children = {joint.child for joint in joints}
    reached = [link for link in links if link not in children][:1]
    chains: dict[str, tuple[Joint, ...]] = dict.fromkeys(reached, ())
    for link in reached:
        for joint in joints:
            if joint.parent == link and joint.child not in chains:
                chains[joint.child] = (*chains[link], joint)
                reached.append(joint.child)
    if len(chains) != len(links) or len(joints) != len(links) - 1:
        raise UserError("The URDF's links must form one tree: one root, and one parent joint each.")
    return chains
