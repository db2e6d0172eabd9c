"""Reproducible test trials, disjoint from training, for offline and live evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from avision_ros.errors import UserError
from avision_ros.gaze.image_scenes import FOLD_RANGES, ImageScene
from avision_ros.gaze.model import GazeModel
from avision_ros.gaze.synthetic_images import SYNTHETIC_OBJECTS
from avision_ros.gaze.task import Task, Trials
from avision_ros.gaze.world_scenes import WorldScene, get_object_labels
from avision_ros.records import Point


@dataclass(frozen=True)
class UnseenTrial:
    """A test trial.

    Attributes
    ----------
    scene : ImageScene or WorldScene
        Has the true `label`. Show `scene.image()` to a window controller, or start `head_sim` with
        `scene.settings` for an eye controller.
    start : tuple of float
        The initial gaze position, for `GazeController.reset` or the setting `start`.
    """

    scene: ImageScene | WorldScene
    start: Point

    def offline_accuracy(self, model: GazeModel) -> float:
        """Return the kernel's noise-free accuracy, from 0 to 1, over the trial's second half."""
        task = Task.from_scenes([self.scene], model.labels, model.descriptor, model.motion)
        trial = Trials(np.zeros(1, int), np.array([self.start], np.float32), 0)
        scores = task.run_trials(
            model.network.select_members(None), trial, steps=model.steps, noise=0
        )
        return float(scores.accuracy.mean())


def unseen_trial(
    model: GazeModel, number: int, files: Mapping[str, Sequence[Path]] | None = None
) -> UnseenTrial:
    """Create a test trial for a model.

    Parameters
    ----------
    model : GazeModel
    number : int
        Determines the trial. Consecutive numbers cycle through the classes.
    files : mapping of str to sequence of Path, optional
        The images or panoramas of each class. Not needed for a world or the synthetic objects.

    Returns
    -------
    UnseenTrial

    Raises
    ------
    UserError
        If the trial's class needs an image and `files` has none.
    """
    rng = np.random.default_rng([number, 1])
    x, y = model.motion.sample_starts(4, rng)[0].tolist()
    if model.kind == "objects":
        names = get_object_labels(model.world)
        return UnseenTrial(WorldScene(names[number % len(names)], model.world, number), (x, y))
    repetition, index = divmod(number, len(model.labels))
    label = model.labels[index]
    paths = (files or {}).get(label)
    if not paths and (model.kind == "panoramas" or label not in SYNTHETIC_OBJECTS):
        raise UserError(f"A trial of '{label}' needs an image; add a class directory of that name.")
    file = paths[repetition % len(paths)] if paths else None
    if model.kind == "panoramas":
        return UnseenTrial(WorldScene(label, model.world, number, file), (x, y))
    scale_change, angle = (rng.uniform(-1, 1, 2) * FOLD_RANGES[1]).tolist()
    return UnseenTrial(ImageScene(label, file, 1 + scale_change, angle), (x, y))
