"""Reads mesh files and the visuals of a URDF."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from avision_ros.errors import UserError
from avision_ros.head.kinematics import Head
from avision_ros.head.urdf import parse_urdf
from avision_ros.records import Array
from avision_ros.simulation.meshes import Mesh
from avision_ros.simulation.poses import create_pose
from avision_ros.simulation.primitives import create_box, create_cylinder, create_sphere

_MAX_TRIANGLE_COUNT = 40_000  # per file; bounds the rendering time
_MAX_TEXTURE_SIZE = (1024, 1024)
_DEFAULT_COLOUR = (0.75, 0.75, 0.75)


def read_object(path: Path) -> list[Mesh]:
    """Return the meshes of a mesh file, or of a URDF with its joints at zero."""
    if path.suffix.lower() != ".urdf" or not path.is_file():
        return _read_mesh(path, _DEFAULT_COLOUR)
    links, joints = parse_urdf(path.read_bytes())
    tree = Head(links, joints, camera_frame=links[0])
    meshes = [mesh.apply_transform(tree.pose({}, link)) for link, mesh in read_visuals(path)]
    if not meshes:
        raise UserError(f"{path} has no visual geometry; add a <visual> to a link.")
    return meshes


def read_visuals(path: Path, skip_unreadable: bool = False) -> Iterator[tuple[str, Mesh]]:
    """Yield the link name and mesh of each visual, in the link's frame.

    An invalid visual raises UserError, unless `skip_unreadable` is set.
    """
    robot = ElementTree.fromstring(path.read_bytes().lstrip())
    for link in robot.findall("link"):
        for visual in link.findall("visual"):
            try:
                origin = create_pose(
                    *(_parse_numbers(visual, "origin", key, "0 0 0") for key in ("xyz", "rpy"))
                )
                for mesh in _parse_geometry(visual, _parse_colour(visual, robot), path):
                    yield link.get("name", ""), mesh.apply_transform(origin)
            except (ValueError, TypeError) as error:
                if not skip_unreadable:
                    name = link.get("name")
                    raise UserError(f"Invalid visual of link '{name}' in {path}: {error}") from None


def _parse_numbers(parent: ElementTree.Element, tag: str, key: str, default: str = "") -> Array:
    element = parent.find(tag)
    return np.array((default if element is None else element.get(key, default)).split(), float)


def _parse_colour(visual: ElementTree.Element, robot: ElementTree.Element) -> Array:
    """Return the visual's inline colour, else that of the material that it references."""
    inline_materials = visual.findall("material")
    referenced_materials = [
        other
        for reference in inline_materials
        for other in robot.iter("material")
        if other.get("name") == reference.get("name")
    ]
    colours = (
        _parse_numbers(material, "color", "rgba")
        for material in inline_materials + referenced_materials
    )
    return next((colour[:3] for colour in colours if len(colour) >= 3), np.array(_DEFAULT_COLOUR))


def _parse_geometry(visual: ElementTree.Element, colour: Array, urdf: Path) -> list[Mesh]:
    if (size := _parse_numbers(visual, "geometry/box", "size")).size:
        return [create_box(size, colour)]
    if (radius := _parse_numbers(visual, "geometry/sphere", "radius")).size:
        return [create_sphere(radius.item(), colour)]
    if (radius := _parse_numbers(visual, "geometry/cylinder", "radius")).size:
        return [
            create_cylinder(
                radius.item(), _parse_numbers(visual, "geometry/cylinder", "length").item(), colour
            )
        ]
    if (element := visual.find("geometry/mesh")) is None:
        raise UserError("its geometry must be a box, a sphere, a cylinder or a mesh.")
    scale = _parse_numbers(visual, "geometry/mesh", "scale", "1")
    path = _resolve_mesh_path(element.get("filename", ""), urdf)
    return [mesh.apply_scale(scale) for mesh in _read_mesh(path, colour)]


def _resolve_mesh_path(name: str, urdf: Path) -> Path:
    """Resolve a mesh URI without ROS, searching the URDF's ancestor directories for package://."""
    if not name.startswith("package://"):
        return urdf.parent / name.removeprefix("file://")
    package, _, relative_path = name.removeprefix("package://").partition("/")
    candidates = (
        ancestor / subdirectory / relative_path
        for ancestor in urdf.resolve().parents
        for subdirectory in (package, "")
    )
    return next(filter(Path.is_file, candidates), urdf.parent / relative_path)


def _read_mesh(path: Path, colour: Any) -> list[Mesh]:
    """Read a mesh file. `colour` is the default for parts without one."""
    if not path.is_file():
        raise UserError(f"{path} is not a file; give a path relative to the file that names it.")
    import trimesh

    try:
        parts = [
            part for part in trimesh.load_scene(path).dump() if isinstance(part, trimesh.Trimesh)
        ]
    except Exception as error:  # trimesh's loaders raise unrelated exception types
        reason = " ".join(str(error).split())
        raise UserError(
            f"Cannot read {path} ({reason}); save it as OBJ, STL, PLY or GLB."
        ) from None
    count = sum(len(part.faces) for part in parts)
    if not 0 < count <= _MAX_TRIANGLE_COUNT:
        raise UserError(
            f"{path} has {count:,} triangles; give a mesh of 1 to {_MAX_TRIANGLE_COUNT:,}."
        )
    return [_convert_mesh(part, colour) for part in parts if len(part.faces)]


def _convert_mesh(part: Any, colour: Any) -> Mesh:
    part.remove_unreferenced_vertices()
    if part.visual.kind == "texture":
        material = part.visual.material
        image = getattr(material, "image", None) or getattr(material, "baseColorTexture", None)
        if image is not None and part.visual.uv is not None:
            image = image.convert("RGB")
            image.thumbnail(_MAX_TEXTURE_SIZE)
            uv = part.visual.uv * (1, -1) + (0, 1)
            texture = np.asarray(image, np.float32) / 255
            return Mesh(
                np.array(part.vertices), part.vertex_normals, uv, np.array(part.faces), texture
            )
        colour = material.main_color[:3] / 255
    elif part.visual.kind is not None:
        colour = part.visual.face_colors[:, :3].mean(axis=0) / 255
    part = part.smooth_shaded  # splits sharp edges, which would otherwise look rounded
    return Mesh.from_colour(
        np.array(part.vertices), part.vertex_normals, np.array(part.faces), colour
    )
