"""Computes a CNN feature vector for each image region."""

import re
from collections.abc import Sequence

import numpy as np

from avision_ros.recognition.crops import create_encoder_input, extract_crop, validate_image
from avision_ros.recognition.encoder import Encoder
from avision_ros.recognition.illumination import create_illumination_copies
from avision_ros.recognition.illumination_normalisation import normalise_illumination
from avision_ros.recognition.networks import Network, compute_digest
from avision_ros.recognition.pooling import normalise_vector, pool_layers
from avision_ros.recognition.settings import FeatureSettings
from avision_ros.records import Array, Box, Image

_DESCRIPTOR_VERSION = 4  # Increment when the vectors change, so that stores are re-encoded.


class FeatureExtractor:
    """Encodes crops as unit feature vectors (Keller & Lohan 2020, §3). Thread-safe.

    Parameters
    ----------
    settings : FeatureSettings, optional
        The default preset if omitted.

    Attributes
    ----------
    descriptor : str
        Identifies the feature space: vectors are comparable only if their descriptors are equal.
    vector_length : int

    Raises
    ------
    UserError
        If the encoder is unknown, or its weights are neither cached nor downloadable.
    """

    def __init__(self, settings: FeatureSettings | None = None) -> None:
        self.settings = settings = settings or FeatureSettings.preset()
        self.network = network = Network(settings)
        self.encoder = Encoder(network)
        family = re.sub("[^a-z0-9]", "", network.name.lower().partition("_")[0])[:16]
        steps = (settings.pooling, settings.level_light, settings.fusion, _DESCRIPTOR_VERSION)
        self.descriptor = f"{family}_{compute_digest(network.identity, *steps)}"
        self.vector_length = len(self.encode_crop(np.zeros((8, 8, 3), np.uint8)))

    def encode_boxes(self, image: Image, boxes: Sequence[Box]) -> Array:
        """Compute the feature vector of each box in an image.

        Parameters
        ----------
        image : ndarray of uint8, (height, width, 3)
            BGR; grey and BGRA are converted.
        boxes : sequence of (x, y, width, height)
            In pixels.

        Returns
        -------
        ndarray of float32, (len(boxes), vector_length)

        Raises
        ------
        UserError
            If `image` is not a uint8 image, or a box is outside it.
        """
        image = validate_image(image)
        return self.encode_crops([extract_crop(image, box) for box in boxes])

    def encode_crops(self, crops: Sequence[Image]) -> Array:
        """Return the float32 vectors (len(crops), vector_length) of BGR `crops`."""
        return np.array([self.encode_crop(c) for c in crops], np.float32).reshape(
            -1, self.vector_length
        )

    def encode_crop(self, crop: Image) -> Array:
        """Encode one crop.

        With `settings.fusion`, the features of its relit copies are concatenated (Keller & Lohan
        2020, §4.3).

        Parameters
        ----------
        crop : ndarray of uint8, shape (height, width, 3)
            BGR, of any size, with the object at its centre.

        Returns
        -------
        ndarray, shape (vector_length,)
            A unit vector.
        """
        parts = []
        for copy in create_illumination_copies(
            create_encoder_input(crop, self.encoder.size), self.settings.fusion
        ):
            normalised = normalise_illumination(copy) if self.settings.level_light else copy
            parts += pool_layers(self.encoder(normalised), self.settings.pooling)
        return normalise_vector(np.concatenate(parts))
