"""Inference with an evolved gaze controller: one network step per descriptor vector."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from avision_ros.errors import UserError
from avision_ros.gaze.descriptors import DESCRIPTOR_LENGTHS
from avision_ros.gaze.image_scenes import create_window
from avision_ros.gaze.model import GazeModel
from avision_ros.gaze.motion import IMAGE_SIZE
from avision_ros.gaze.network import MOTOR_COUNT, sigmoid
from avision_ros.gaze.settings import GazeSettings
from avision_ros.records import Array, Detection, Fixation, Image, Point


@dataclass(frozen=True, slots=True)
class GazeState:
    """The next gaze target and the current prediction of a `GazeController`.

    Attributes
    ----------
    window : Fixation or None
        The next window, in image pixels. None for an eye controller.
    joints : dict of str to float, or None
        The next pan and tilt, in radians. None for a window controller.
    label : str or None
        The predicted class. None before the first step.
    confidence : float
        The network's output for `label`, from 0 to 1. It is not a calibrated probability.
    settled : bool
        Whether the prediction is from the second half of a trial, the only part that evolution
        scores.
    """

    window: Fixation | None
    joints: dict[str, float] | None
    label: str | None
    confidence: float
    settled: bool

    def to_detection(self, image: Image) -> Detection:
        """Return the prediction as a detection of all of `image`, unlabelled unless `settled`."""
        label = self.label if self.settled else None
        return Detection(label, self.confidence, (0, 0, image.shape[1], image.shape[0]))


class GazeController:
    """Runs an evolved network on a sequence of views.

    Compute the descriptor of the view that `state` selects, pass it to `step`, and repeat. An eye
    must reach `state.joints` before the next image is captured.

    Parameters
    ----------
    model : GazeModel
    settings : GazeSettings, optional

    Attributes
    ----------
    descriptor : {"grey", "ulbp", "hog"}
        The descriptor that `step` requires; pass it to `describe`.
    labels : tuple of str
    moves : {"window", "eye"}
    image_size : tuple of int
        The (width, height) of the images, in pixels. It may be assigned at any time.
    position : ndarray, shape (2,)
        The gaze position, from 0 to 1 on each axis.
    """

    _potentials: Array
    _feedback: Array

    def __init__(self, model: GazeModel, settings: GazeSettings | None = None) -> None:
        self.model, self.settings = model, settings or GazeSettings()
        self.descriptor, self.labels = model.descriptor, model.labels
        self.moves = model.motion.moves
        self.image_size = IMAGE_SIZE
        self.reset()

    @classmethod
    def load(cls, model: str | Path | None = None, settings: GazeSettings | None = None) -> Self:
        """Create a controller from a model file or a shipped model.

        Parameters
        ----------
        model : str or Path, optional
            A file, or "drawings", "solids" or "places". The default is `settings.controller`.
        settings : GazeSettings, optional

        Raises
        ------
        UserError
            If `model` does not exist or is not a valid gaze model.
        """
        settings = settings or GazeSettings()
        return cls(GazeModel.load(model or settings.controller), settings)

    @property
    def state(self) -> GazeState:
        """The current gaze target and prediction."""
        motion = self.model.motion
        if self.moves == "eye":
            return GazeState(None, motion.to_joint_angles(self.position), *self._prediction)
        window = create_window(motion.to_point(self.position), motion.window, self.image_size)
        return GazeState(window, None, *self._prediction)

    def reset(self, start: Point | None = None) -> GazeState:
        """Clear the network's state and the prediction, and move the gaze to `start`.

        Parameters
        ----------
        start : tuple of float, optional
            The position, from 0 to 1 on each axis. The default is `settings.start`.

        Returns
        -------
        GazeState
        """
        self.position = np.clip(self.settings.start if start is None else start, 0, 1).astype(
            np.float32
        )
        self._prediction: tuple[str | None, float, bool] = (None, 0.0, False)
        self._begin_trial()
        return self.state

    def step(self, vector: Array) -> GazeState:
        """Advance the network by one view (equations 7 to 9) and move the gaze (equations 1 to 6).

        The network restarts every `settings.restart_after` steps. The last settled prediction is
        then kept until the new one settles.

        Parameters
        ----------
        vector : ndarray, shape (F,)
            The result of `describe` for the current view, from 0 to 1.

        Returns
        -------
        GazeState

        Raises
        ------
        UserError
            If `vector` is not finite, or does not have the length of `descriptor`.
        """
        feature_count, motion = DESCRIPTOR_LENGTHS[self.descriptor], self.model.motion
        if np.shape(vector) != (feature_count,) or not np.isfinite(vector).all():
            raise UserError(
                f"vector must be a '{self.descriptor}' descriptor of {feature_count} finite "
                f"values; got shape {np.shape(vector)}."
            )
        if 0 < self.settings.restart_after <= self._step_count:
            self._begin_trial()
        inputs = np.concatenate([vector, self._feedback], dtype=np.float32)
        self._potentials, outputs = self.model.network.integrate_step(inputs, self._potentials)
        self._feedback = sigmoid(outputs)
        self.position = (
            self.position + (self._feedback[:MOTOR_COUNT] - 0.5) * motion.step_scale
        ).clip(0, 1)
        if motion.feeds_position:
            self._feedback[:MOTOR_COUNT] = self.position
        is_settled = (
            self._step_count >= min(self.model.steps, self.settings.restart_after or np.inf) // 2
        )
        if is_settled or not self._prediction[2]:
            class_index = int(outputs[MOTOR_COUNT:].argmax())
            self._prediction = (
                self.labels[class_index],
                float(self._feedback[MOTOR_COUNT + class_index]),
                is_settled,
            )
        self._step_count += 1
        return self.state

    def _begin_trial(self) -> None:
        self._step_count, self._potentials = 0, self.model.network.initial
        self._feedback = np.zeros(MOTOR_COUNT + len(self.labels), np.float32)
        self._feedback[:MOTOR_COUNT] = self.position if self.model.motion.feeds_position else 0.5
