"""Bakes soft shadows and specular highlights into textures; the renderers have neither."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from avision_ros.records import Array
from avision_ros.simulation.meshes import Mesh, normalise_vectors
from avision_ros.simulation.textures import upsample_grid
from avision_ros.simulation.world import Light, Table

_TOP_TEXTURE_SIZE = 768  # texels along the table's longer side
_SPECULAR_EXPONENT = 50
_MAX_CONTACT_HEIGHT = 0.012  # metres; lower triangles cause ambient occlusion


def bake_highlight(mesh: Mesh, light: Light, viewpoint: Array) -> Mesh:
    """Return `mesh` with the Blinn-Phong highlight for `viewpoint` added to its texture."""
    if mesh.normal_map is None:
        return mesh
    halfway = normalise_vectors(
        normalise_vectors(light.direction)
        + normalise_vectors(viewpoint - mesh.vertices.mean(axis=0))
    )
    cosines = (normalise_vectors(upsample_grid(mesh.normal_map)) @ halfway).clip(0, 1)[..., None]
    specular = mesh.gloss * (0.85 * cosines**_SPECULAR_EXPONENT + 0.15 * cosines**6)
    return replace(mesh, texture=mesh.texture + specular * (1 - mesh.texture))


def get_top_size(table: Table) -> tuple[int, int]:
    """Return the width and height of the table top's texture, in texels."""
    columns, rows = (
        max(round(side * (_TOP_TEXTURE_SIZE / max(table.size))), 1) for side in table.size
    )
    return columns, rows


def bake_table_shadows(
    table: Table, light: Light, meshes: Sequence[Mesh], texture: Array | None = None
) -> Array:
    """Return the table top's texture with the shadows of `meshes`. Columns are x, rows are y."""
    density = _TOP_TEXTURE_SIZE / max(table.size)
    columns, rows = get_top_size(table)
    corner = np.subtract(table.centre, np.divide(table.size, 2))
    light_slope = np.divide(light.direction[:2], light.direction[2])
    cast, contact = np.zeros((2, rows, columns), np.uint8)
    for mesh in meshes:
        triangles = mesh.vertices[mesh.faces]
        ground, heights = triangles[..., :2] - corner, triangles[..., 2:] - table.height
        _fill_triangles(
            cast, (ground - heights * light_slope)[heights.min(axis=(1, 2)) > -1e-3] * density
        )
        _fill_triangles(
            contact, ground[np.abs(heights).max(axis=(1, 2)) < _MAX_CONTACT_HEIGHT] * density
        )
    shade = sum(
        cv2.GaussianBlur(mask, (0, 0), sigma * density).astype(np.float32)
        for mask, sigma in ((cast, 0.006), (contact, 0.004))
    )
    albedo = np.array(table.colour, np.float32) if texture is None else texture
    return np.expand_dims(1 - light.shadow / 255 * shade, 2) * albedo


def _fill_triangles(mask: Array, triangles: Array) -> None:
    for triangle in triangles.clip(-4 * _TOP_TEXTURE_SIZE, 4 * _TOP_TEXTURE_SIZE).astype(np.int32):
        cv2.fillConvexPoly(mask, triangle, (255,))
