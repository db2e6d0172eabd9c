"""A frozen, pretrained feature extractor, stored in the model file as an ONNX graph."""

import cv2
import numpy as np

from avision_ros.io.onnx_files import open_session
from avision_ros.records import Array, Image


class Backbone:
    """Extracts features with an ONNX `graph` whose input is one square RGB image in [0, 1]."""

    def __init__(self, graph: bytes) -> None:
        self.graph = graph
        self._session = open_session(graph)
        self._input = self._session.get_inputs()[0]
        self.side: int = self._input.shape[-1]

    def __call__(self, image: Image) -> Array:
        """Return the global average of each output channel, for a BGR uint8 `image`."""
        square = cv2.resize(image, (self.side, self.side), interpolation=cv2.INTER_CUBIC)
        batch = np.array([cv2.split(square)[::-1]], np.float32) / 255
        maps = self._session.run(None, {self._input.name: batch})[0][0]
        maps = maps.T if maps.ndim == 2 else maps  # a transformer gives tokens x channels
        return maps.reshape(len(maps), -1).mean(axis=1)
