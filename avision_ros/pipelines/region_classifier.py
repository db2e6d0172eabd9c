"""Classifies a frame's regions with temporal smoothing, offline and in the recogniser node."""

import math
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from avision_ros.io.configuration import Configuration
from avision_ros.recognition import FeatureSettings, Recogniser, RecogniserSettings
from avision_ros.recognition.crops import extract_crop, get_image_box
from avision_ros.recognition.open_set import Prediction
from avision_ros.recognition.settings import DEFAULT_ENCODER
from avision_ros.recognition.store import read_store
from avision_ros.recognition.temporal_smoothing import TemporalSmoother
from avision_ros.records import Array, Box, Detection, Frame, Image

type RegionLabeller = Callable[[Frame, Mapping[int, Box]], dict[int, Detection]]

WHOLE_IMAGE_ID = 2**31 - 1  # The region id of the whole image.

_MODEL_INDEPENDENT_SETTINGS = {
    *("regions", "screen", "min_relative_sharpness", "framing"),
    *("steady_time", "lesson_time", "lesson_crops"),
}
_SETTLING_TIME = 5.0  # Seconds for which a tracked label may predate a change to the store.
_CONFIDENT_SCORE = 0.8  # If two scores exceed this, the object taught later wins.


class ClassifiedView(NamedTuple):
    """One frame's image and its detections by region id."""

    image: Image
    detections: Mapping[int, Detection]
    focus_id: int


class RegionClassifier:
    """Labels regions, and also the whole image if any object was taught from close-ups.

    Any thread may read `view` and call `invalidate_labels`. The other methods are not thread-safe.

    Parameters
    ----------
    recogniser : Recogniser
    regions_only : bool
        Whether to classify only the given vectors, never the whole image or new crops.
    label_regions : callable, optional
        Labels the regions in place of the recogniser, and may add regions. It is skipped if only
        close-ups were taught and the whole image matches one confidently.
    """

    def __init__(
        self,
        recogniser: Recogniser,
        regions_only: bool = False,
        label_regions: RegionLabeller | None = None,
    ) -> None:
        self.label_regions = label_regions
        self.verify_box: Callable[[Image, Box], Detection] | None = None  # Of the same detector.
        self._change_time = -math.inf
        self._recogniser, self._regions_only = recogniser, regions_only
        self._smoother = TemporalSmoother(recogniser.settings)
        self._objects = recogniser.objects
        self._last_input: tuple[Frame, Mapping[int, Box], Array] | None = None
        self.view: ClassifiedView | None = None
        self._is_outdated = False
        self.focus: Detection | None = None  # The main detection of the last frame.

    @property
    def has_scene_samples(self) -> bool:
        """Whether anything was taught from a region of a scene."""
        return bool(self._get_labels_by_framing(scenes=True))

    def step(self, frame: Frame, boxes: Mapping[int, Box], vectors: Array) -> dict[int, Detection]:
        """Classify the regions of the next frame.

        Parameters
        ----------
        frame : Frame
        boxes : mapping of int to (x, y, width, height)
            In pixels, by region id.
        vectors : ndarray, shape (len(boxes), length)

        Returns
        -------
        dict of int to Detection
            By region id, the focus first. The focus is `WHOLE_IMAGE_ID` if the whole image matches
            best.
        """
        recogniser, smoother = self._recogniser, self._smoother
        if not frame.continues or self._is_outdated or recogniser.objects is not self._objects:
            self._is_outdated = False
            smoother.reset()
        smoother.settings, self._objects = recogniser.settings, recogniser.objects
        self._last_input = frame, boxes, vectors
        close_up_labels = self._get_labels_by_framing(scenes=False)
        whole_prediction = recogniser.recognise(frame.image) if close_up_labels else None
        is_close_up = (
            whole_prediction
            and whole_prediction.label
            and whole_prediction.score >= _CONFIDENT_SCORE
        )
        detected: dict[int, Detection] = {}
        if self.label_regions and (self.has_scene_samples or not is_close_up):
            detected = self.label_regions(frame, boxes)
            boxes = {key: detection.box for key, detection in detected.items()}
            predictions = {
                k: Prediction(d.label, d.score, d.label or d.nearest) for k, d in detected.items()
            }
        else:
            crops = (
                None
                if self._regions_only
                else [extract_crop(frame.image, b) for b in boxes.values()]
            )
            predictions = dict(zip(boxes, recogniser.classify_vectors(vectors, crops), strict=True))
        if whole_prediction:
            boxes = {**boxes, WHOLE_IMAGE_ID: get_image_box(frame.image)}
            predictions[WHOLE_IMAGE_ID] = whole_prediction
        detections = smoother.step(frame.stamp, boxes, list(predictions.values()))
        labelled = dict(zip(boxes, detections, strict=True))
        if not frame.continues:  # Restores the masks and the unsmoothed scores.
            labelled |= detected
        whole = labelled.pop(WHOLE_IMAGE_ID, None)
        if whole and whole.label in close_up_labels and self._is_whole_preferred(whole, labelled):
            labelled = {WHOLE_IMAGE_ID: whole, **labelled}
        focus_id, self.focus = next(iter(labelled.items()), (WHOLE_IMAGE_ID, None))
        if whole and not (self.focus and self.focus.label) and not self.has_scene_samples:
            focus_id, self.focus = WHOLE_IMAGE_ID, whole
        in_view = {**labelled, focus_id: self.focus} if self.focus else labelled
        self.view = ClassifiedView(frame.image, in_view, focus_id)
        return labelled

    def invalidate_labels(self) -> None:
        """Discard the label votes after the model of `label_regions` has changed. Thread-safe."""
        self._is_outdated, self._change_time = True, time.monotonic()

    def confirm_label(self, image: Image, detection: Detection) -> Detection:
        """Verify `detection` synchronously, unless it has a label that is known to be current."""
        is_settled = detection.label and time.monotonic() - self._change_time > _SETTLING_TIME
        if self.verify_box is None or is_settled:
            return detection
        verified = self.verify_box(image, detection.box)
        return replace(detection, label=verified.label, score=verified.score)

    def get_focus_label(self) -> tuple[bool, str]:
        """Return (True, the focus's label), or (False, the reason that it has none)."""
        if not self._recogniser.objects:
            return False, "nothing taught"
        is_outdated = self._is_outdated or self._recogniser.objects is not self._objects
        if self._last_input and is_outdated:  # `ask` after `teach` must not wait for a frame.
            self.step(*self._last_input)
        if self.focus is None:
            return False, "no region"
        return self.focus.label is not None, self.focus.label or "unknown"

    def _get_labels_by_framing(self, scenes: bool) -> set[str]:
        """Return the labels with samples cropped from scenes if `scenes`, else with close-ups."""
        objects, framing = self._recogniser.objects, self._recogniser.settings.framing
        framing = "scene" if self._regions_only else framing
        if framing != "auto":
            return set(objects) if scenes == (framing == "scene") else set()
        return {
            name
            for name, samples in objects.items()
            if any(s.from_scene == scenes for s in samples)
        }

    def _is_whole_preferred(self, whole: Detection, parts: Mapping[int, Detection]) -> bool:
        """Return whether no region with another label has a higher priority than `whole`."""
        labels = list(self._objects)  # In teaching order.

        def compute_priority(detection: Detection) -> tuple[float, int]:
            order = labels.index(detection.label) if detection.label in labels else -1
            return min(detection.score, _CONFIDENT_SCORE), order

        competing_labels = (
            self._get_labels_by_framing(scenes=True) if whole.score > 0.5 else set(labels)
        )
        others = (part for part in parts.values() if part.label in competing_labels - {whole.label})
        return all(compute_priority(part) <= compute_priority(whole) for part in others)


def uses_detector(features: FeatureSettings, settings: RecogniserSettings) -> bool:
    """Return whether the detector, and not the recogniser, labels the objects in a scene."""
    if settings.naming != "auto":
        return settings.naming == "detector"
    changed = features.model_dump(exclude_defaults=True) | settings.model_dump(
        exclude_defaults=True
    )
    return changed.keys() <= _MODEL_INDEPENDENT_SETTINGS


def resolve_store_path(model: str, namespace: str) -> Path:
    """Return the path `model`, or if it is empty the namespace's default store in `$ROS_HOME`."""
    home = Path(os.environ.get("ROS_HOME") or "~/.ros")
    return Path(model or home / "avision_ros" / namespace.strip("/") / "objects.db").expanduser()


def apply_recogniser_settings(config: Configuration, model: Path | None) -> Configuration:
    """Return `config` with the settings stored in `model` for those not given.

    A preset other than `default` takes the place of the stored settings.
    """
    if config.preset != "default" or model is None or not model.expanduser().exists():
        return config
    metadata, given_values = read_store(model, samples=False).metadata, config.values
    saved = {key: metadata.get(key, {}) for key in ("features", "recogniser")}
    encoder = saved["features"].get("encoder", DEFAULT_ENCODER)
    if given_values.get("features", {}).get("encoder", encoder) != encoder:
        encoder_keys = ("layer", "weights", "input_size", "pixels")  # Specific to the old one.
        saved["features"] = {k: v for k, v in saved["features"].items() if k not in encoder_keys}
    return replace(
        config, values=given_values | {key: saved[key] | given_values.get(key, {}) for key in saved}
    )


def load_recognition_settings(
    config: Configuration, model: Path
) -> tuple[FeatureSettings, RecogniserSettings]:
    """Return the feature and recogniser settings, after `apply_recogniser_settings`."""
    config = apply_recogniser_settings(config, model)
    return config[FeatureSettings], config[RecogniserSettings]
