"""Runs an encoder network in ONNX Runtime, on CUDA if it is available."""

from typing import Any

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.io.onnx_files import open_session
from avision_ros.recognition.networks import Network
from avision_ros.records import Array, Image

_PIXEL_FORMATS = {  # Whether the channel order is RGB, then each channel's mean and scale.
    "unit": (True, (0, 0, 0), (255, 255, 255)),
    "imagenet": (True, (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "caffe": (False, (103.939, 116.779, 123.68), (1, 1, 1)),
}


class Encoder:
    """Maps a BGR image of `size` × `size` pixels to the selected layers' outputs. Thread-safe."""

    def __init__(self, network: Network) -> None:
        name = network.settings.encoder
        self._session = _open_network(network)
        inputs = self._session.get_inputs()
        shape: list[Any] = inputs[0].shape if len(inputs) == 1 else []
        if len(shape) != 4 or 3 not in (shape[1], shape[3]):
            raise UserError(f"{name} must take one input: a batch of colour images.")
        self._input = inputs[0].name
        self._outputs = [output.name for output in self._session.get_outputs()]
        if not network.is_torch_model:
            # A user's model may have further outputs, such as boxes or masks.
            del self._outputs[1:]
        self._is_channels_last = shape[1] != 3
        has_fixed_size = isinstance(shape[2], int) and shape[2] > 0
        self.size: int = shape[2] if has_fixed_size else network.settings.input_size or 224
        self._is_rgb, mean, scale = _PIXEL_FORMATS[network.pixel_format]
        self._mean, self._gain = np.array(mean, np.float32), 1 / np.array(scale, np.float32)
        try:
            self(np.zeros((self.size, self.size, 3), np.uint8))
        except Exception:  # ONNX Runtime's errors have no narrower base class.
            raise UserError(
                f"{name} does not run on one float32 image of {self.size}×{self.size}; "
                "export it for a single square image, or set input_size."
            ) from None

    def __call__(self, image: Image) -> list[Array]:
        outputs = self._session.run(self._outputs, {self._input: self.create_batch(image)})
        return [output[0].astype(np.float32, copy=False) for output in outputs]

    def create_batch(self, image: Image) -> Array:
        """Convert a BGR uint8 `image` to a normalised float32 batch of one."""
        planes = np.array(cv2.split(image)[:: -1 if self._is_rgb else 1], np.float32)
        planes -= self._mean[:, None, None]
        planes *= self._gain[:, None, None]
        return (planes.transpose(1, 2, 0) if self._is_channels_last else planes)[None]


def _open_network(network: Network) -> Any:
    graph = network.load_graph()
    try:
        return open_session(graph)
    except ModuleNotFoundError:
        raise
    except Exception:  # ONNX Runtime's errors have no narrower base class.
        file = graph if isinstance(graph, str) else network.settings.encoder
        raise UserError(f"{file} is not a usable ONNX file; replace or delete it.") from None
