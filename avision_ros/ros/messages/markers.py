"""Markers for rviz. Each is identified by namespace and id, and expires unless republished."""

from collections.abc import Iterable, Sequence

from geometry_msgs.msg import Pose, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker

from avision_ros.records import Array
from avision_ros.ros.messages.conversion import create_duration, create_point_message

Colour = tuple[float, float, float, float]
Vector = Sequence[float] | Array

YELLOW: Colour = (1.0, 0.8, 0.1, 0.6)
RED: Colour = (0.9, 0.15, 0.15, 0.9)
GREY: Colour = (0.4, 0.4, 0.5, 0.35)
WHITE: Colour = (1.0, 1.0, 1.0, 1.0)

DEFAULT_DISTANCE = 0.5  # Metres along the ray, for an object of unknown depth.


def create_marker(
    header: Header,
    namespace: str,
    marker_id: int,
    marker_type: int,
    size: Vector,
    colour: Colour,
    *,
    position: Vector = (0, 0, 0),
    lifetime: float = 0.5,
) -> Marker:
    """Return a marker that expires after `lifetime` seconds, or never if that is 0."""
    return Marker(
        header=header,
        ns=namespace,
        id=marker_id % 2**31,
        type=marker_type,
        pose=Pose(position=create_point_message(position)),
        scale=Vector3(x=float(size[0]), y=float(size[1]), z=float(size[2])),
        color=ColorRGBA(**dict(zip("rgba", colour, strict=True))),
        lifetime=create_duration(lifetime),
    )


def create_sphere(
    header: Header, namespace: str, marker_id: int, position: Vector, radius: float, colour: Colour
) -> Marker:
    return create_marker(
        header, namespace, marker_id, Marker.SPHERE, [2 * radius] * 3, colour, position=position
    )


def create_line_strip(
    header: Header, namespace: str, points: Iterable[Vector], colour: Colour
) -> Marker:
    strip = create_marker(header, namespace, 0, Marker.LINE_STRIP, (0.003, 0, 0), colour)
    strip.points = [create_point_message(point) for point in points]
    return strip


def create_text(
    header: Header, namespace: str, marker_id: int, position: Vector, text: str
) -> Marker:
    size = (0.012, 0, 0.03)  # x is the width of a space character; rviz defaults to 1 m.
    text_marker = create_marker(
        header, namespace, marker_id, Marker.TEXT_VIEW_FACING, size, WHITE, position=position
    )
    text_marker.text = text
    return text_marker
