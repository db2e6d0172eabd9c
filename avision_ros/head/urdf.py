"""Parses the links and joints of a URDF."""

import math
from dataclasses import dataclass
from functools import cached_property
from xml.etree import ElementTree

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.records import Array

ROTARY_TYPES = ("revolute", "continuous")
MOVABLE_TYPES = (*ROTARY_TYPES, "prismatic")
_MAX_MAGNITUDE = 1e9


@dataclass(frozen=True, eq=False)
class Joint:
    """One joint. A limit that the URDF does not state is infinite."""

    name: str
    lower: float
    upper: float
    velocity: float
    kind: str
    parent: str
    child: str
    origin: Array  # 4x4: the child in the parent's frame, at position zero
    axis: Array  # unit vector in the child's frame
    mimic: tuple[str, float, float] | None  # the mimicked joint, multiplier, offset

    def compute_transform(self, position: float) -> Array:
        """Return the 4x4 pose of the child link in the parent's frame at `position`."""
        first, second = self._motion_terms
        if self.kind in ROTARY_TYPES:
            return self.origin + math.sin(position) * first + (1 - math.cos(position)) * second
        return self.origin + position * first

    def get_rotations(self, positions: Array) -> Array:
        """Return the rotation part of `compute_transform` for N positions, shape (N, 3, 3)."""
        first, second = (term[:3, :3] for term in self._motion_terms)
        angles = positions[:, None, None]
        return self.origin[:3, :3] + np.sin(angles) * first + (1 - np.cos(angles)) * second

    def clamp(self, position: float) -> float:
        """Return `position` clamped to the limits."""
        return min(max(position, self.lower), self.upper)

    @cached_property
    def _motion_terms(self) -> tuple[Array, Array]:
        """The constant matrices of Rodrigues' formula, or of a translation along the axis."""
        twist = np.zeros((4, 4))
        if self.kind in ROTARY_TYPES:
            twist[:3, :3] = np.cross(np.eye(3), self.axis)
        elif self.kind == "prismatic":
            twist[:3, 3] = self.axis
        return self.origin @ twist, self.origin @ twist @ twist


def parse_urdf(text: str | bytes) -> tuple[list[str], list[Joint]]:
    """Parse a URDF.

    Parameters
    ----------
    text : str or bytes
        XML without xacro macros.

    Returns
    -------
    links : list of str
    joints : list of Joint
        Both in document order.

    Raises
    ------
    UserError
        If the XML, its encoding or a joint is invalid.
    """
    try:
        robot = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise UserError(f"The URDF is not valid XML: {error}.") from None
    except (LookupError, ValueError):
        raise UserError("The URDF's encoding cannot be read; save it as UTF-8.") from None
    if any("xacro" in element.tag for element in robot.iter()):
        raise UserError(
            "The URDF contains xacro macros; expand them first: xacro FILE > robot.urdf."
        )
    links = [link.get("name", "") for link in robot.findall("link")]
    if robot.tag != "robot" or not links:
        raise UserError("This is not a URDF: it needs a <robot> element with <link>s in it.")
    joints = []
    for element in robot.findall("joint"):
        try:
            joints.append(_parse_joint(element, links))
        except ValueError as error:
            raise UserError(
                f"Invalid joint '{element.get('name')}' in the URDF: {error}."
            ) from None
    return links, joints


def _parse_joint(element: ElementTree.Element, links: list[str]) -> Joint:
    def get_attribute(tag: str, key: str, default: str = "") -> str:
        child_element = element.find(tag)
        return default if child_element is None else child_element.get(key, default)

    kind = element.get("type", "")
    parent, child = get_attribute("parent", "link"), get_attribute("child", "link")
    if parent not in links or child not in links:
        raise ValueError("its parent and its child must both be <link>s")
    axis = _parse_vector(get_attribute("axis", "xyz", "1 0 0"))
    if kind in MOVABLE_TYPES and not np.linalg.norm(axis):
        raise ValueError("its axis is zero")
    lower, upper = (float(get_attribute("limit", key, "0")) for key in ("lower", "upper"))
    if kind == "continuous":
        lower, upper = -math.inf, math.inf
    if not lower <= upper:
        raise ValueError("its lower limit is above its upper one")
    # CAD exporters write 0 for an unspecified velocity limit.
    velocity = float(get_attribute("limit", "velocity", "0"))
    mimic = (
        get_attribute("mimic", "joint"),
        _parse_number(get_attribute("mimic", "multiplier", "1")),
        _parse_number(get_attribute("mimic", "offset", "0")),
    )
    return Joint(
        name=element.get("name", ""),
        lower=lower,
        upper=upper,
        velocity=velocity if velocity > 0 else math.inf,
        kind=kind,
        parent=parent,
        child=child,
        origin=create_origin_matrix(
            *(_parse_vector(get_attribute("origin", key, "0 0 0")) for key in ("xyz", "rpy"))
        ),
        axis=axis / (np.linalg.norm(axis) or 1.0),
        mimic=mimic if mimic[0] else None,
    )


def _parse_number(text: str) -> float:
    if not abs(value := float(text)) < _MAX_MAGNITUDE:
        raise ValueError(f"'{text}' is not a number of metres or radians")
    return value


def _parse_vector(text: str) -> Array:
    if len(tokens := text.split()) != 3:
        raise ValueError(f"'{text}' is not three numbers")
    return np.array([_parse_number(word) for word in tokens])


def create_origin_matrix(xyz: Array, rpy: Array) -> Array:
    """Convert a URDF <origin> to a homogeneous transform.

    Parameters
    ----------
    xyz : ndarray, shape (3,)
        The translation, in metres.
    rpy : ndarray of float, shape (3,)
        Roll, pitch and yaw about the fixed x, y and z axes, in radians.

    Returns
    -------
    ndarray, shape (4, 4)
    """
    roll, pitch, yaw = (cv2.Rodrigues(rotation_vector)[0] for rotation_vector in np.diag(rpy))
    origin = np.eye(4)
    origin[:3, :3] = yaw @ pitch @ roll
    origin[:3, 3] = xyz
    return origin
