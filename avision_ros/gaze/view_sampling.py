"""Samples a controller's views from a single image, for offline inference."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from avision_ros.errors import UserError
from avision_ros.gaze.image_scenes import create_window, describe, letterbox_image
from avision_ros.gaze.model import GazeModel
from avision_ros.gaze.motion import IMAGE_SIZE
from avision_ros.gaze.world_scenes import WorldScene
from avision_ros.io.images import write_image
from avision_ros.records import Array, Fixation, Image
from avision_ros.simulation.panorama import is_panorama
from avision_ros.simulation.world import Variation

ViewSampler = Callable[
    [Array], tuple[Array, Fixation]
]  # Maps a gaze position to its descriptor, and its fixation in the image.

_MARKER_RADIUS_FRACTION = 0.04  # Of the image height: the radius of an eye's fixation.


def open_view_sampler(image: Image, model: GazeModel) -> AbstractContextManager[ViewSampler]:
    """Open a sampler of the views that `model` has of `image`.

    Parameters
    ----------
    image : ndarray of uint8, shape (H, W, 3)
        Any image for a window controller; an equirectangular panorama for an eye controller.
    model : GazeModel

    Returns
    -------
    context manager of ViewSampler

    Raises
    ------
    UserError
        On entry, if an eye controller's `image` does not have a 2:1 aspect ratio.
    """
    if model.kind == "pictures":
        return nullcontext(_create_window_sampler(image, model))
    return _open_panorama_sampler(image, model)


def _create_window_sampler(image: Image, model: GazeModel) -> ViewSampler:
    letterboxed, window_size, (height, width) = (
        letterbox_image(image),
        model.motion.window,
        image.shape[:2],
    )

    def sample_view(position: Array) -> tuple[Array, Fixation]:
        corner = model.motion.to_point(position)
        vector = describe(
            letterboxed, model.descriptor, create_window(corner, window_size, IMAGE_SIZE)
        )
        return vector, create_window(corner, window_size, (width, height))

    return sample_view


@contextmanager
def _open_panorama_sampler(image: Image, model: GazeModel) -> Iterator[ViewSampler]:
    height, width = image.shape[:2]
    if not is_panorama(width, height):
        raise UserError(
            f"A panorama controller needs an image twice as wide as high; got {width}×{height}."
        )
    with TemporaryDirectory() as directory:
        file = Path(directory) / "panorama.bmp"
        write_image(file, image)
        simulator = WorldScene("", model.world, 0, file, Variation()).create_simulator()

    def sample_view(position: Array) -> tuple[Array, Fixation]:
        joints = model.motion.to_joint_angles(position)
        forward, left, up = simulator.head.pose(joints)[:3, 2]
        x = (0.5 - math.atan2(left, forward) / math.tau) * width
        fixation = Fixation(
            x, (0.5 - math.asin(up) / math.pi) * height, _MARKER_RADIUS_FRACTION * height, 1.0
        )
        return describe(simulator.render_positions(joints), model.descriptor), fixation

    with simulator:
        yield sample_view
