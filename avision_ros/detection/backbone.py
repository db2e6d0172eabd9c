"""Extracts DINOv2 features, from a whole frame and from foveal crops alike."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import PIL.Image

from avision_ros.detection.networks.checkpoints import DINOV2, standardize_pixels
from avision_ros.detection.networks.dinov2 import build_backbone
from avision_ros.records import Array, Image

PATCH_SIZE = 14
FEATURE_SIZE = 384


class Features(NamedTuple):
    """The class token (FEATURE_SIZE,), and three layers' patches (rows * columns, FEATURE_SIZE)."""

    class_token: Array
    layer6: Array
    layer9: Array
    layer12: Array


class Backbone:
    """DINOv2 ViT-S/14. Thread-safe."""

    def __init__(self) -> None:
        self._session = DINOV2.open_graph("dinov2", build_backbone)
        (table,) = DINOV2.load_tensors("positions", "pos_embed")
        side = round(table.shape[1] ** 0.5)
        self._positions = table.reshape(side, side, FEATURE_SIZE)

    def extract_features(self, image: Image, as_window: bool = False) -> Features:
        """Run the network on one image.

        Images are not batched, because the quantization range is the batch's, so that one result
        would depend on the others.

        Parameters
        ----------
        image : ndarray of uint8, shape (height, width, 3)
            BGR, with sides that are multiples of `PATCH_SIZE`.
        as_window : bool
            Give a small image the position embeddings of the centre of a large one, which makes its
            patches comparable with a frame's.

        Returns
        -------
        Features
        """
        rows, columns = (side // PATCH_SIZE for side in image.shape[:2])
        patches = image.reshape(rows, PATCH_SIZE, columns, PATCH_SIZE, 3).swapaxes(1, 2)
        side = len(self._positions)
        vertical, horizontal = (_create_sampling(side, n, as_window) for n in (rows, columns))
        positions = horizontal @ np.tensordot(vertical, self._positions, 1)
        inputs = {
            "patches": standardize_pixels(patches).reshape(1, rows * columns, -1),
            "positions": positions.reshape(-1, FEATURE_SIZE),
        }
        class_tokens, *layers = self._session.run(None, inputs)
        return Features(class_tokens[0, 0], *(layer[0] for layer in layers))


@lru_cache(maxsize=32)
def _create_sampling(side: int, length: int, as_window: bool) -> Array:
    """Return the (length, side) matrix that crops one axis, or resizes it bicubically."""
    if as_window:
        return np.eye(length, side, (side - length) // 2, np.float32)
    identity = PIL.Image.fromarray(np.eye(side, dtype=np.float32))
    return np.asarray(identity.resize((side, length), PIL.Image.Resampling.BICUBIC))
