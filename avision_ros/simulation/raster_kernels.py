"""Numba kernels that rasterise triangles and shade the visible pixels.

Triangles are set up in homogeneous pixel coordinates (x z, y z, z), so those that cross the image
plane need no clipping: Olano and Greer, "Triangle scan conversion using 2D homogeneous
coordinates", 1997.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from avision_ros.records import Array

_MIN_DEPTH = 0.01  # metres
_EDGE_TOLERANCE = 1e-6  # pixels; closes cracks between adjacent triangles
_MIPMAP_SPAN_LENGTH = 8  # pixels of a row that share a mipmap level

_kernel = njit(cache=True, nogil=True, error_model="numpy")


@_kernel
def transform_vertices(
    vertices: Array, normals: Array, bodies: Array, projections: Array, lights: Array
) -> Array:
    """Return homogeneous pixel coordinates and diffuse shading, shape (N, 4).

    `projections` (B, 3, 4) and `lights` (B, 3) are in the frame of each body.
    """
    result = np.empty((len(vertices), 4))
    for index in range(len(vertices)):
        body, shading = bodies[index], 0.0
        for row in range(3):
            value = projections[body, row, 3]
            for column in range(3):
                value += projections[body, row, column] * vertices[index, column]
            result[index, row] = value
            shading += normals[index, row] * lights[body, row]
        result[index, 3] = max(shading, 0.0)
    return result


@_kernel
def _cross_points(points: Array, a: int, b: int) -> tuple[float, float, float]:
    return (
        points[a, 1] * points[b, 2] - points[a, 2] * points[b, 1],
        points[a, 2] * points[b, 0] - points[a, 0] * points[b, 2],
        points[a, 0] * points[b, 1] - points[a, 1] * points[b, 0],
    )


@njit(inline="always")
def _fill_rows(
    edges: Array, face: int, top: int, bottom: int, visible: Array, inverse_depth: Array
) -> None:
    slope = edges[face, 0, 0] + edges[face, 1, 0] + edges[face, 2, 0]
    for y in range(top, bottom + 1):
        left, right, intercept = 0.0, visible.shape[1] - 1.0, 0.0
        for edge in range(3):
            gradient = edges[face, edge, 0]
            offset = edges[face, edge, 1] * y + edges[face, edge, 2]
            intercept += offset
            if gradient > 0:
                left = max(left, -offset / gradient - _EDGE_TOLERANCE)
            elif gradient < 0:
                right = min(right, -offset / gradient + _EDGE_TOLERANCE)
            elif offset < 0:
                right = -1.0
        if left > right:
            continue
        for x in range(np.uint64(math.ceil(left)), np.uint64(math.floor(right) + 1)):
            value = np.float32(slope * x + intercept)
            if value > inverse_depth[y, x]:
                inverse_depth[y, x], visible[y, x] = value, face


@_kernel
def rasterise_faces(
    points: Array, faces: Array, width: int, height: int
) -> tuple[Array, Array, Array]:
    """Return the front face at each pixel (-1 for none), its inverse depth, and the edge functions.

    Edge function i of a face, shape (M, 3, 3), maps (x, y, 1) to the barycentric weight of vertex
    i divided by the depth. It is defined only for faces that cover a pixel.
    """
    visible = np.full((height, width), -1, np.int32)
    inverse_depth = np.zeros((height, width), np.float32)
    edges = np.empty((len(faces), 3, 3))
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        za, zb, zc = points[a, 2], points[b, 2], points[c, 2]
        first = _cross_points(points, b, c)
        determinant = first[0] * points[a, 0] + first[1] * points[a, 1] + first[2] * za
        if determinant >= 0 or max(za, zb, zc) < _MIN_DEPTH:
            continue
        top, bottom = 0, height - 1
        if min(za, zb, zc) >= _MIN_DEPTH:
            xa, xb, xc = points[a, 0] / za, points[b, 0] / zb, points[c, 0] / zc
            ya, yb, yc = points[a, 1] / za, points[b, 1] / zb, points[c, 1] / zc
            top = max(top, math.ceil(min(ya, yb, yc)))
            bottom = min(bottom, math.floor(max(ya, yb, yc)))
            if top > bottom or max(0, math.ceil(min(xa, xb, xc))) > min(width, max(xa, xb, xc)):
                continue
        second, third = _cross_points(points, c, a), _cross_points(points, a, b)
        scale = 1 / determinant
        for k in range(3):
            edges[face, 0, k] = first[k] * scale
            edges[face, 1, k] = second[k] * scale
            edges[face, 2, k] = third[k] * scale
        _fill_rows(edges, face, top, bottom, visible, inverse_depth)
    return visible, inverse_depth, edges


@_kernel
def _blend_texels(first: int, second: int, weight: int) -> int:
    """Interpolate three channels, 16 bits apart, by `weight` / 256."""
    return ((first * (256 - weight) + second * weight) >> 8) & 0xFF00FF00FF


@_kernel
def _load_texel(atlas: Array, index: int) -> int:
    texel: Any = np.int64(atlas[np.uint64(index)])
    return (texel & 0xFF00FF) | (texel & 0xFF00) << 24


@_kernel
def shade_pixels(
    visible: Array,
    inverse_depth: Array,
    edges: Array,
    points: Array,
    uv: Array,
    faces: Array,
    bodies: Array,
    levels: Array,
    atlas: Array,
    ambient: float,
    background: int,
) -> tuple[Array, Array]:
    """Return the packed BGRA colour and the body at each pixel.

    `levels` (B, L, 3) holds the offset in `atlas`, width and height of each body's mipmap levels.
    Each level is stored with one additional row and column.
    """
    height, width = visible.shape
    image = np.full((height, width), background, np.uint32)
    body_image = np.full((height, width), -1, np.int32)
    for y in range(height):
        end = 0
        while end < width:
            start, face = end, visible[y, end]
            end += 1
            while end < min(width, start + _MIPMAP_SPAN_LENGTH) and visible[y, end] == face:
                end += 1
            if face < 0:
                continue
            body = bodies[faces[face, 0]]
            # u, v, shading and 1, each divided by the depth, are linear in x and y.
            u = ux = uy = v = vx = vy = shading = shading_x = wx = wy = 0.0
            for corner in range(3):
                vertex, ex, ey = faces[face, corner], edges[face, corner, 0], edges[face, corner, 1]
                weight = ex * start + ey * y + edges[face, corner, 2]
                cu, cv, light = uv[vertex, 0], uv[vertex, 1], 256 * (ambient + points[vertex, 3])
                u, ux, uy = u + weight * cu, ux + ex * cu, uy + ey * cu
                v, vx, vy = v + weight * cv, vx + ex * cv, vy + ey * cv
                shading, shading_x = shading + weight * light, shading_x + ex * light
                wx, wy = wx + ex, wy + ey
            depth = 1 / inverse_depth[y, start]
            jacobian = (ux - u * depth * wx) * (vy - v * depth * wy)
            jacobian -= (uy - u * depth * wy) * (vx - v * depth * wx)
            texel_count = abs(jacobian) * depth * depth * levels[body, 0, 1] * levels[body, 0, 2]
            level = 0
            while texel_count > 1.5 and level + 1 < levels.shape[1]:
                texel_count, level = texel_count / 4, level + 1
            offset = levels[body, level, 0]
            columns, rows = levels[body, level, 1], levels[body, level, 2]
            for x in range(np.uint64(start), np.uint64(end)):
                depth = 1 / inverse_depth[y, x]
                column = min(max(int(u * depth * 256 * columns) - 128, 0), 256 * (columns - 1))
                row = min(max(int(v * depth * 256 * rows) - 128, 0), 256 * (rows - 1))
                above = offset + (row >> 8) * (columns + 1) + (column >> 8)
                below, column_weight = above + columns + 1, column & 255
                texel = _blend_texels(
                    _blend_texels(
                        _load_texel(atlas, above), _load_texel(atlas, above + 1), column_weight
                    ),
                    _blend_texels(
                        _load_texel(atlas, below), _load_texel(atlas, below + 1), column_weight
                    ),
                    row & 255,
                )
                gain = int(shading * depth)
                blue = min((texel & 255) * gain >> 8, 255)
                red = min((texel >> 16 & 255) * gain >> 8, 255)
                green = min((texel >> 32) * gain >> 8, 255)
                image[y, x], body_image[y, x] = blue | green << 8 | red << 16, body
                u, v, shading = u + ux, v + vx, shading + shading_x
    return image, body_image
