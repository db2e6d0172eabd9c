"""The recogniser: incremental open-set classification of object crops."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from avision_ros.errors import UserError
from avision_ros.recognition.boxed_images import Boxes, pair_with_boxes, read_box
from avision_ros.recognition.contents import BACKGROUND, Assignment, Contents, View
from avision_ros.recognition.crops import (
    downscale_crop,
    extract_crop,
    get_image_box,
    is_close_up,
    validate_image,
)
from avision_ros.recognition.feature_extractor import FeatureExtractor
from avision_ros.recognition.illumination import create_illumination_copies
from avision_ros.recognition.library import ObjectLibrary
from avision_ros.recognition.negative_samples import load_negative_vectors
from avision_ros.recognition.open_set import OpenSetClassifier, Prediction
from avision_ros.recognition.samples import Sample, select_distinct_samples, select_sharp_samples
from avision_ros.recognition.settings import FeatureSettings, RecogniserSettings
from avision_ros.recognition.store import Store, acquire_store, read_store
from avision_ros.recognition.teach_result import TeachResult
from avision_ros.recognition.training import Trainer
from avision_ros.records import Array, Image
from avision_ros.threads import limit_blas_to_one_thread

_log = logging.getLogger(__name__)

type Images = Image | Iterable[Image]


class Recogniser(ObjectLibrary[OpenSetClassifier]):
    """Learns objects from a few crops, and classifies new crops (Keller & Lohan 2020).

    A crop is a BGR uint8 image with the object at its centre. `Recogniser()` and `load` keep
    changes in memory until `save`; `open` saves each change at once. One thread may classify while
    others teach. A call that raises changes nothing.

    Parameters
    ----------
    features : FeatureSettings, optional
        Selects the encoder.
    settings : RecogniserSettings, optional
        Selects the classifier, augmentation and rejection thresholds.

    Raises
    ------
    UserError
        If the encoder is unknown, or its weights are neither cached nor downloadable.

    Examples
    --------
    >>> recogniser = Recogniser()
    >>> recogniser.teach("mug", crops)
    >>> recogniser.recognise(crop).label
    """

    _USES_VECTORS = True

    def __init__(
        self, features: FeatureSettings | None = None, settings: RecogniserSettings | None = None
    ) -> None:
        super().__init__()
        self.extractor = FeatureExtractor(features)
        self.settings = settings or RecogniserSettings.preset()

    @classmethod
    def load(
        cls,
        path: Path | str,
        features: FeatureSettings | None = None,
        settings: RecogniserSettings | None = None,
    ) -> "Recogniser":
        """Load an in-memory copy of a store. The file is not modified.

        Parameters
        ----------
        path : path-like
        features : FeatureSettings, optional
        settings : RecogniserSettings, optional
            Each replaces the stored settings. If the encoding changes, the crops are re-encoded.

        Raises
        ------
        UserError
            If `path` is missing, damaged, of a newer format or not a store.
        """
        return cls._from_contents(read_store(path), features, settings, None)

    @classmethod
    def open(
        cls,
        path: Path | str,
        features: FeatureSettings | None = None,
        settings: RecogniserSettings | None = None,
    ) -> "Recogniser":
        """Open or create a store, to which every change is saved until `close`.

        The parameters are those of `load`.

        Raises
        ------
        UserError
            If `path` is not a valid store, is not writable, or has another writer.
        """
        with acquire_store(path) as store:
            return cls._from_contents(store.read(), features, settings, store)

    def recognise(self, image: Image) -> Prediction:
        """Classify the object at the centre of an image.

        Parameters
        ----------
        image : ndarray of uint8, (height, width, 3)
            BGR; grey and BGRA are converted.

        Returns
        -------
        Prediction
            `label` (None for unknown), `score` from 0 to 1, and `nearest`, the best match.

        Raises
        ------
        UserError
            If `image` is not a uint8 image.
        """
        crops = [downscale_crop(validate_image(image))]
        return self.classify_vectors(self.extractor.encode_crops(crops), crops)[0]

    def classify_vectors(
        self, vectors: Array, crops: Sequence[Image] | None = None
    ) -> list[Prediction]:
        """Classify feature vectors.

        Parameters
        ----------
        vectors : ndarray, (N, extractor.vector_length)
            The output of a FeatureExtractor with the same `descriptor`.
        crops : sequence of N images, optional
            The crops that `vectors` encode. Without them, geometric verification is skipped.

        Returns
        -------
        list of Prediction
            One for each row.

        Raises
        ------
        UserError
            If `vectors` has another length or is not finite, or `crops` does not have N images.
        """
        vectors, model = np.asarray(vectors, np.float32), self._model
        if not len(vectors):
            return []
        if vectors.shape[1:] != (self.extractor.vector_length,) or not np.isfinite(vectors).all():
            raise UserError(f"These are not {self.extractor.descriptor} vectors; use one encoder.")
        if model is None:
            return [Prediction(None, 0.0)] * len(vectors)
        if crops is not None and len(crops) != len(vectors):
            raise UserError(
                f"Got {len(crops)} crops for {len(vectors)} vectors; give one for each."
            )
        settings = self.settings
        is_enabled = settings.verification and settings.classifier == "ridge"
        crops = (
            [validate_image(crop) for crop in crops] if crops is not None and is_enabled else None
        )
        with limit_blas_to_one_thread():
            return model.classify_vectors(vectors, settings.strictness, crops)

    def teach(self, label: str, images: Images, boxes: Boxes = None) -> TeachResult:
        """Add views to a new or existing object, as one session.

        Parameters
        ----------
        label : str
        images : ndarray of uint8, (height, width, 3), or an iterable of them
        boxes : (x, y, width, height) or a sequence of them, optional
            The object's box in each image, in pixels. Where it is None, the image is a crop.

        Returns
        -------
        TeachResult
            The counts of added and dropped views, and their ids. `str` gives a message.

        Raises
        ------
        UserError
            If `label` is blank, an image is not uint8 or a box is outside its image.
        """
        return self.teach_samples({label: self.create_samples(images, boxes)})[0]

    def create_samples(self, images: Images, boxes: Boxes = None) -> list[Sample]:
        """Crop the object from each image, as `teach` does, without encoding it.

        Parameters
        ----------
        images : ndarray of uint8, or iterable of them
            Grey, BGR or BGRA.
        boxes : (x, y, width, height) or iterable of them, optional
            The object's box in each image, in pixels. Where it is None, the whole image is the
            crop.

        Returns
        -------
        list of Sample
            One for each image, to pass to `encode_sample` or `teach_samples`.

        Raises
        ------
        UserError
            If an image is invalid, a box is malformed or outside its image, or the numbers of boxes
            and images differ.
        """
        if boxes is None:  # Downscale while iterating, to bound the memory for a generator.
            crops = pair_with_boxes(
                images, load=lambda image: downscale_crop(validate_image(image))
            )
            return [Sample.from_crop(crop, from_scene=False) for crop, _ in crops]
        samples = []
        for image, given_box in pair_with_boxes(images, boxes, validate_image):
            box = get_image_box(image) if given_box is None else read_box(image, given_box)
            samples.append(
                Sample.from_crop(extract_crop(image, box), from_scene=not is_close_up(image, box))
            )
        return samples

    def encode_sample(self, sample: Sample) -> Sample:
        """Return `sample` with its `vectors`. Thread-safe, and the slowest step of teaching."""
        if sample.vectors is not None:
            return sample
        images = create_illumination_copies(sample.crop(), self.settings.augmentation)
        if self.settings.decoys:
            images.append(sample.create_hard_negative())
        return replace(sample, vectors=self.extractor.encode_crops(images).astype(np.float16))

    @classmethod
    def _from_contents(
        cls,
        contents: Contents,
        features: FeatureSettings | None,
        settings: RecogniserSettings | None,
        store: Store | None,
    ) -> "Recogniser":
        metadata = contents.metadata
        recogniser = cls(
            features or FeatureSettings.from_values(metadata.get("features", {})),
            settings or RecogniserSettings.from_values(metadata.get("recogniser", {})),
        )
        if (
            contents.objects
            and metadata.get("encoding") != recogniser._create_metadata()["encoding"]
        ):
            if "encoding" in metadata:
                _log.warning("The encoder has changed, so the taught crops are being re-encoded.")
            views = {
                view_id: View(assignment, replace(sample, vectors=None))
                for view_id, (assignment, sample) in contents.views.items()
            }
            contents = replace(contents, views=views)
        recogniser._adopt_contents(contents, store, contents.groups)
        return recogniser

    @cached_property
    def _trainer(self) -> Trainer:
        return Trainer(self.settings, load_negative_vectors(self.extractor))

    def _filter_samples(
        self, candidates: Sequence[Sample], known: Sequence[Sample]
    ) -> tuple[list[Sample], int, int]:
        if self.settings.screen:
            sharp = select_sharp_samples(candidates, self.settings.min_relative_sharpness)
            new = select_distinct_samples(sharp, known)
        else:
            sharp, files = list(candidates), {sample.file for sample in known}
            new = [sample for sample in sharp if sample.file not in files]
        return new, len(candidates) - len(sharp), len(sharp) - len(new)

    def _encode_samples(self, assignment: Assignment, samples: Sequence[Sample]) -> list[Sample]:
        return list(samples) if assignment == BACKGROUND else list(map(self.encode_sample, samples))

    def _get_embedding(self, sample: Sample) -> Array | None:
        return None if sample.vectors is None else sample.vectors[0]

    def _fit_model(self, contents: Contents) -> OpenSetClassifier:
        return self._trainer.fit(contents.objects, contents.negatives)

    def _create_metadata(self) -> dict[str, Any]:
        features = self.extractor.settings.model_dump(exclude_defaults=True)
        for key, value in features.items():
            if key in ("encoder", "weights") and Path(value).is_file():
                features[key] = str(Path(value).resolve())  # Independent of the working directory.
        return {
            **self._contents.metadata,
            "encoding": f"{self.extractor.descriptor} {self.settings.training_copies}",
            "features": features,
            # Not stored, so that the framing of one `train` does not apply to later teaching.
            "recogniser": self.settings.model_dump(
                exclude_defaults=True, exclude={"framing", "naming"}
            ),
        }
