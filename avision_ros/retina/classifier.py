"""Classifies cortical images, and pools the predictions of recent fixations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from avision_ros.errors import UserError
from avision_ros.io.model_files import (
    check_replaceable,
    load_model,
    report_invalid_model,
    save_model,
)
from avision_ros.io.stamps import StreamClock
from avision_ros.records import SECOND, Array, Box, Detection, Point
from avision_ros.retina.backbone import Backbone
from avision_ros.retina.glimpse import Glimpse
from avision_ros.retina.network import Network
from avision_ros.retina.retina import Retina
from avision_ros.retina.tessellation import MODEL_FORMAT, STANDARD_NAMES, Tessellation
from avision_ros.retina.view_renderer import ViewRenderer
from avision_ros.settings import Settings

_RETINA_FIELDS = ("field", "cortex_pixels", "mapping", "alpha", "overlap")


class ClassifierSettings(Settings):
    """The pooling of predictions over fixations."""

    section = "retina_classifier"

    fixations: int = Field(
        4,
        ge=1,
        le=64,
        description="Number of fixations pooled per prediction, and taken per still image.",
    )
    memory: float = Field(
        2.0, ge=0, le=3600, description="Maximum age of a pooled fixation in seconds, on video."
    )
    min_score: float = Field(
        0.0,
        ge=0,
        le=1,
        description="Minimum probability for a label; below it the result is unknown.",
    )


@dataclass(frozen=True, eq=False)
class RetinaModel:
    """A trained network, its class labels, and the renderer of its cortical images."""

    network: Network
    labels: Sequence[str]
    renderer: ViewRenderer
    # The values of `stage.GEOMETRY_SETTINGS` in training.
    optics: Mapping[str, Any] = field(default_factory=dict)

    def compute_log_probabilities(self, glimpse: Glimpse) -> Array:
        """Return a log-probability per label. `glimpse` must use the model's tessellation."""
        actual, expected = glimpse.retina.tessellation, self.renderer.retina.tessellation
        if actual.fingerprint != expected.fingerprint:
            raise UserError(
                f"The model was trained on the {expected.name} retina but received a glimpse "
                f"from the {actual.name} retina; set retina.tessellation to the model's file, "
                "or retrain."
            )
        cortical = self.renderer.render_cortical(glimpse.vector)
        return self.network.compute_log_probabilities(self.renderer.compute_network_input(cortical))

    def get_retina_settings(self, path: Path | str) -> dict[str, Any]:
        """Return the retina settings used in training; `path` is the model's file."""
        name = self.renderer.retina.tessellation.name
        return {"tessellation": name if name in STANDARD_NAMES else str(path), **self.optics}

    def save(self, path: Path) -> None:
        network, renderer = self.network, self.renderer
        meta = {
            "labels": list(self.labels),
            "retina": {name: getattr(renderer.retina, name) for name in _RETINA_FIELDS},
            "optics": dict(self.optics),
            "sharpen": renderer.sharpen,
            "layers": len(network.weights),
            "strides": network.strides,
        }
        arrays = {
            "points": renderer.retina.tessellation.points,
            "spacing": renderer.retina.tessellation.spacing,
            "trunk": np.frombuffer(renderer.backbone.graph if renderer.backbone else b"", np.uint8),
            "mean": network.mean,
            "spread": network.std,
            **{f"weight{index}": weight for index, weight in enumerate(network.weights)},
            **{f"bias{index}": bias for index, bias in enumerate(network.biases)},
        }
        save_model(path, *MODEL_FORMAT, meta, arrays)

    @classmethod
    def load(cls, path: Path | str) -> "RetinaModel":
        meta, arrays = load_model(path, *MODEL_FORMAT)
        with report_invalid_model(path):
            model = cls._from_arrays(meta, arrays)
            side = round(model.renderer.retina.cortex_pixels**0.5)
            blank = model.renderer.compute_network_input(np.zeros((side, side, 3), np.uint8))
            scores = model.network.compute_log_probabilities(blank)
            if scores.shape != (len(model.labels),) or not np.isfinite(scores).all():
                raise ValueError
        return model

    @classmethod
    def _from_arrays(cls, meta: Mapping[str, Any], arrays: Mapping[str, Array]) -> "RetinaModel":
        weights, biases = (
            tuple(arrays[f"{kind}{index}"] for index in range(meta["layers"]))
            for kind in ("weight", "bias")
        )
        network = Network(arrays["mean"], arrays["spread"], weights, biases, tuple(meta["strides"]))
        retina = Retina(Tessellation(arrays["points"], arrays["spacing"]), **meta["retina"])
        retina = replace(retina, overlap=bool(retina.overlap))
        backbone = Backbone(arrays["trunk"].tobytes()) if arrays["trunk"].size else None
        renderer = ViewRenderer(retina, float(meta["sharpen"]), backbone)
        return cls(network, meta["labels"], renderer, dict(meta.get("optics", {})))

    @staticmethod
    def check_savable(path: Path) -> None:
        """Raise UserError if `path` is another kind of file. Call this before training."""
        check_replaceable(path, *MODEL_FORMAT)


@dataclass(frozen=True)
class _Vote:
    stamp: int
    box: Box
    log_probabilities: Array


class Classifier:
    """The classifier stage. `settings` may be replaced between steps."""

    def __init__(self, model: RetinaModel, settings: ClassifierSettings) -> None:
        self.model, self.settings = model, settings
        self._votes: dict[Point, _Vote] = {}  # oldest first
        self._shape = (0, 0)
        self._clock = StreamClock()

    def step(self, glimpse: Glimpse, stamp: int = 0, continues: bool = True) -> Detection:
        """Classify a glimpse, pooled with the latest glimpse at each recent fixation.

        Parameters
        ----------
        glimpse : Glimpse
        stamp : int
            The frame's timestamp in nanoseconds.
        continues : bool
            False discards the earlier fixations.

        Returns
        -------
        Detection
            Its score is the softmax of the mean log-probabilities, and its box bounds the pooled
            glimpses.

        Raises
        ------
        UserError
            If the tessellation of `glimpse` is not the model's.
        """
        if not continues or glimpse.shape != self._shape:
            self._clock.reset()
        is_continuous = self._clock.advance_to(stamp)
        vote = _Vote(stamp, glimpse.box, self.model.compute_log_probabilities(glimpse))
        earlier = [
            (point, previous)
            for point, previous in self._votes.items()
            if is_continuous
            and point != glimpse.fixation
            and stamp - previous.stamp <= self.settings.memory * SECOND
        ]
        self._votes = dict([*earlier, (glimpse.fixation, vote)][-self.settings.fixations :])
        self._shape = glimpse.shape

        pooled = np.mean([previous.log_probabilities for previous in self._votes.values()], axis=0)
        score = float(np.exp(pooled.max() - np.logaddexp.reduce(pooled)))
        best_index = int(pooled.argmax())
        label = self.model.labels[best_index] if score >= self.settings.min_score else None
        return Detection(
            label, score, _compute_bounding_box([previous.box for previous in self._votes.values()])
        )


def _compute_bounding_box(boxes: Sequence[Box]) -> Box:
    corners, sizes = np.hsplit(np.array(boxes), 2)
    (left, top), (right, bottom) = corners.min(0).tolist(), (corners + sizes).max(0).tolist()
    return left, top, right - left, bottom - top
