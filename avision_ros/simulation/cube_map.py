"""A cube map of the scene, from which each view of a rotating camera is one remap.

This is about 100 times as fast as rendering each view, so a controller can be evolved on the same
pixels that it receives live. It is exact for a rotation about the optical centre.
"""

from functools import lru_cache

import cv2
import numpy as np

from avision_ros.records import Array, Image
from avision_ros.simulation.rasteriser import Rasteriser
from avision_ros.simulation.renderer import PyBulletRenderer

_FOCAL_LENGTH_RATIO = 1.5  # of the faces to the camera
_FACE_MARGIN = 3  # pixels by which the faces overlap, so that no warp or blur crosses a seam
_BLUR_SIGMA = 0.6  # pixels of a face

# Each face's optical frame (right, down, forward, as columns), looking along +x, -x, +y and so on.
_FACES = np.array(
    [
        np.roll([[0, 0, sign], [-sign, 0, 0], [0, -1, 0]], axis, axis=0)
        for axis in range(3)
        for sign in (1, -1)
    ],
    float,
)


class CubeMap:
    """Six faces in one row, each rendered on first use."""

    def __init__(
        self, renderer: PyBulletRenderer | Rasteriser, centre: Array, focal: float
    ) -> None:
        self._renderer, self._centre = renderer, centre
        self._focal = round(_FOCAL_LENGTH_RATIO * focal)
        self._face_size = 2 * (self._focal + _FACE_MARGIN) + 1
        self._image = np.zeros((self._face_size, 6 * self._face_size, 3), np.uint8)
        self._bodies = np.full(self._image.shape[:2], -1, np.float32)
        self._rendered_faces: set[int] = set()

    def sample_image(self, rotation: Array, matrix: Array, size: tuple[int, int]) -> Image:
        """Return the BGR view of an optical frame with the 3x3 orientation `rotation`."""
        return self._sample_view(self._image, rotation, matrix, size, cv2.INTER_LINEAR)

    def sample_bodies(self, rotation: Array, matrix: Array, size: tuple[int, int]) -> Array:
        """Return the body index at each pixel of that view, or -1."""
        return self._sample_view(self._bodies, rotation, matrix, size, cv2.INTER_NEAREST)

    def invalidate_faces(self) -> None:
        """Discard the rendered faces, after a change of the scene."""
        self._rendered_faces.clear()

    def _sample_view(
        self,
        source: Array,
        rotation: Array,
        matrix: Array,
        size: tuple[int, int],
        interpolation: int,
    ) -> Array:
        to_rays = (rotation @ np.linalg.inv(matrix)).round(9)
        integer_map, fraction_map, faces = _compute_maps(tuple(to_rays.ravel()), size, self._focal)
        for face in faces - self._rendered_faces:
            self._render_face(face)
        return cv2.remap(source, integer_map, fraction_map, interpolation)

    def _render_face(self, face: int) -> None:
        centre, face_size = self._focal + _FACE_MARGIN, self._face_size
        matrix = np.array([[self._focal, 0, centre], [0, self._focal, centre], [0, 0, 1]])
        pose = np.r_[np.c_[_FACES[face], self._centre], [(0, 0, 0, 1)]]
        view = self._renderer.render(pose, matrix, (face_size, face_size))
        region = np.s_[:, face * face_size : (face + 1) * face_size]
        self._image[region] = cv2.GaussianBlur(view.image, (3, 3), _BLUR_SIGMA)
        self._bodies[region] = view.bodies
        self._rendered_faces.add(face)


@lru_cache(maxsize=640)  # evolution requests the same few hundred views of every scene
def _compute_maps(
    to_rays: tuple[float, ...], size: tuple[int, int], focal: int
) -> tuple[Array, Array, frozenset[int]]:
    """Return OpenCV's two fixed-point maps into the cube map, and the faces that they use."""
    pixels = np.stack([*np.meshgrid(*map(np.arange, size)), np.ones(size[::-1])], axis=-1)
    rays = pixels @ np.reshape(to_rays, (3, 3)).T
    faces = (rays @ _FACES[:, :, 2].T).argmax(axis=-1)
    local = np.einsum("yxi,yxij->yxj", rays, _FACES[faces])
    coordinates = focal * local[..., :2] / local[..., 2:] + focal + _FACE_MARGIN
    coordinates[..., 0] += faces * (2 * (focal + _FACE_MARGIN) + 1)
    integer_map, fraction_map = cv2.convertMaps(
        coordinates.astype(np.float32), np.empty(0), cv2.CV_16SC2
    )
    return integer_map, fraction_map, frozenset(np.unique(faces).tolist())
