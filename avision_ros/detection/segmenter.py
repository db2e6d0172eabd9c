"""Segments objects at point and box prompts with SAM 2.1."""

import threading
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from avision_ros.detection.networks.checkpoints import SAM2, standardize_pixels
from avision_ros.detection.networks.sam_decoder import build_decoder
from avision_ros.detection.networks.sam_encoder import TRAINING_SIZE, build_encoder
from avision_ros.detection.parallel import map_parallel
from avision_ros.detection.resampling import resize_image
from avision_ros.records import Array, Image

POINT_PROMPT, BOX_PROMPT = (1,), (2, 3)  # SAM's labels: a foreground point; a box's two corners.
CLOSE_UP_SIZE = (224, 224)  # The input size for an image of one object.

type Size = tuple[int, int]

_SMALL_FRAME_SIZE, _FRAME_SIZE = (448, 448), (672, 448)
_CELL_SIZE = 16
_MIN_WINDOW_SIZE = 448  # A smaller window makes the decoder prefer parts to wholes.
_BATCH_SIZE = 2  # Larger batches overflow the CPU's cache.


@dataclass(frozen=True)
class ImageEmbedding:
    """The encoder's outputs for one image, by the names of the decoder's inputs."""

    tensors: dict[str, Array]
    size: Size  # of the encoder's input


class Segmenter:
    """SAM 2.1 tiny, on inputs much smaller than its 1024×1024. Thread-safe.

    A small input is given the position embeddings of a central window of the full size. That keeps
    the spacing between cells that the network was trained with, and gives better masks than
    rescaled embeddings do.
    """

    def __init__(self) -> None:
        self._decoder = SAM2.open_graph("sam-decoder", build_decoder)
        self._encoders: dict[Size, Any] = {}
        self._encoder_lock = threading.Lock()
        self._frequencies, self._label_embeddings, self._padding = SAM2.load_tensors(
            "sam-prompts",
            "shared_image_embedding.positional_embedding",
            "prompt_encoder.point_embed.weight",
            "prompt_encoder.not_a_point_embed.weight",
        )

    def encode_frame(self, image: Image) -> ImageEmbedding:
        """Encode a whole BGR camera frame."""
        height, width = image.shape[:2]
        if max(height, width) <= max(_SMALL_FRAME_SIZE):
            return self.encode_image(image, _SMALL_FRAME_SIZE)
        return self.encode_image(image, _FRAME_SIZE if width >= height else _FRAME_SIZE[::-1])

    def encode_image(self, image: Image, size: Size) -> ImageEmbedding:
        """Encode a BGR `image`, stretched to `size`: a width and a height in multiples of 224."""
        width, height = size
        with self._encoder_lock:
            if size not in self._encoders:
                build = partial(build_encoder, height=height, width=width)
                self._encoders[size] = SAM2.open_graph(f"sam-encoder-{width}x{height}", build)
        pixels = standardize_pixels(resize_image(image, width, height)).transpose(2, 0, 1)
        names = ["stride16", "stride8", "stride4"]
        outputs = self._encoders[size].run(names, {"image": np.ascontiguousarray(pixels[None])})
        cells = np.indices((height // _CELL_SIZE, width // _CELL_SIZE))[::-1].reshape(2, -1).T
        positions = self._embed_points((cells[None] + 0.5) * _CELL_SIZE / size, size)
        return ImageEmbedding(dict(zip(names, outputs, strict=True), positions=positions), size)

    def predict_masks(
        self, embedding: ImageEmbedding, points: Array, labels: tuple[int, ...]
    ) -> tuple[Array, Array]:
        """Decode a batch of prompts.

        Parameters
        ----------
        embedding : ImageEmbedding
        points : ndarray, (prompts, points, 2)
            x and y as fractions of the image's width and height.
        labels : tuple of int
            The role of each point: `POINT_PROMPT` or `BOX_PROMPT`.

        Returns
        -------
        logits : ndarray, (prompts, 4, height / 4, width / 4)
            Positive inside a mask. Index 0 suits an unambiguous prompt, such as a box; the other
            three are alternatives for a single point.
        iou : ndarray, (prompts, 4)
            The network's estimate of each mask's quality.
        """
        prompts = self._embed_points(points, embedding.size) + self._label_embeddings[list(labels)]
        prompts = np.concatenate([prompts, np.tile(self._padding, (len(prompts), 1, 1))], axis=1)
        outputs = map_parallel(
            lambda batch: self._decoder.run(None, {**embedding.tensors, "prompts": batch}),
            np.split(prompts, range(_BATCH_SIZE, len(prompts), _BATCH_SIZE)),
        )
        logits, iou = (np.concatenate(parts) for parts in zip(*outputs, strict=True))
        columns, rows = (side // _CELL_SIZE for side in embedding.size)
        logits = logits.reshape(-1, rows, columns, 2, 2, 2, 2).transpose(0, 1, 3, 5, 2, 4, 6)
        return logits.reshape(len(prompts), -1, 4 * rows, 4 * columns), iou

    def _embed_points(self, points: Array, size: Size) -> Array:
        extent = np.maximum(size, _MIN_WINDOW_SIZE) / TRAINING_SIZE
        angles = (2 * np.pi * (extent * (2 * points - 1)) @ self._frequencies).astype(np.float32)
        return np.concatenate([np.sin(angles), np.cos(angles)], axis=-1)
