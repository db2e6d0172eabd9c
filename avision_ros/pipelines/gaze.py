"""The gaze pipeline: an evolved controller that moves a window or an eye, and classifies."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import override

from avision_ros.errors import UserError
from avision_ros.gaze import (
    EvolutionSettings,
    GazeController,
    GazeModel,
    GazeSettings,
    describe,
    model_selection,
)
from avision_ros.gaze.datasets import load_dataset
from avision_ros.gaze.settings import StudySettings
from avision_ros.gaze.unseen import unseen_trial
from avision_ros.gaze.view_sampling import open_view_sampler
from avision_ros.gaze.world_scenes import WorldScene
from avision_ros.io.configuration import Configuration
from avision_ros.pipelines.protocol import FrameProcessor, ImageClassifier, Pipeline, Trial
from avision_ros.records import Detection, Frame, Image, Result
from avision_ros.visualization.progress import show_progress

SETTINGS = (GazeSettings, EvolutionSettings, StudySettings)

WORLD_TRIAL_COUNT = 200


class GazeProcessor(FrameProcessor):
    """Runs a whole trial on a still image, and one controller step on each later video frame."""

    def __init__(self, config: Configuration, model: Path | None) -> None:
        self._controller = GazeController.load(model, config[GazeSettings])

    @override
    def __call__(self, frame: Frame) -> Result:
        controller = self._controller
        if not frame.continues:
            controller.reset()
        if controller.model.kind == "objects":  # A recorded camera cannot be steered.
            output = controller.step(describe(frame.image, controller.descriptor))
            return Result(frame.source, frame.stamp, detections=[output.to_detection(frame.image)])
        scan_path = []
        with open_view_sampler(frame.image, controller.model) as sample_view:
            for _ in range(1 if frame.continues else controller.model.steps):
                vector, fixation = sample_view(controller.position)
                output = controller.step(vector)
                scan_path.append(fixation)
        fixations = [
            replace(fixation, id=index) for index, (fixation, _) in enumerate(groupby(scan_path))
        ]
        return Result(frame.source, frame.stamp, fixations, [output.to_detection(frame.image)])


class GazePipeline(Pipeline):
    """Evolved gaze control, for images, panoramas or simulated objects."""

    name = "gaze"
    settings_classes = SETTINGS
    is_trainable = True
    has_world_trials = True

    @override
    def create_processor(self, config: Configuration, model: Path | None) -> GazeProcessor:
        return GazeProcessor(config, model)

    @override
    def train(self, data: Path, model: Path, config: Configuration) -> str:
        """Evolve a controller on class directories of images or panoramas, or on a world."""
        settings = config[EvolutionSettings]
        dataset = load_dataset(data, settings, config.seed)
        best, evolution = model_selection.train_best_model(dataset, model, settings, config.seed)
        caveat = ""
        if leaked_labels := dataset.find_leaked_labels():
            caveat = f" (optimistic for {', '.join(leaked_labels)}: too few images to hold any out)"
        return (
            f"Evolved a gaze controller for {len(best.labels)} classes of {best.kind} with the "
            f"{best.descriptor} descriptor in {evolution.fitness.size:,} evaluations; validation "
            f"accuracy {evolution.best.validation_accuracy:.1%}{caveat}. Saved {model}."
        )

    @override
    def create_classifier(self, config: Configuration, model: Path) -> ImageClassifier:
        """Label an image by the controller's output at the end of a trial."""
        if (loaded := GazeModel.load(model)).kind == "objects":
            raise UserError(
                f"{model} controls a moving camera; evaluate it on its world, {loaded.world}."
            )
        process = GazeProcessor(config, model)

        def classify_image(image: Image) -> Detection:
            (detection,) = process(Frame(image)).detections or ()
            return detection

        return classify_image

    @override
    def run_world_trials(self, world: Path, model: Path, config: Configuration) -> Iterator[Trial]:
        loaded = GazeModel.load(model)
        if loaded.kind != "objects":
            raise UserError(f"{model} was trained on {loaded.kind}; give it class directories.")
        controller = GazeController(replace(loaded, world=str(world)), config[GazeSettings])
        for trial_index in show_progress(range(WORLD_TRIAL_COUNT), "evaluate"):
            trial = unseen_trial(controller.model, trial_index)
            assert isinstance(trial.scene, WorldScene)
            output = controller.reset(trial.start)
            with trial.scene.create_simulator() as simulator:
                for _ in range(loaded.steps):
                    view = simulator.render_positions(output.joints or {})
                    output = controller.step(describe(view, controller.descriptor))
            yield view, trial.scene.label, output.to_detection(view)


PIPELINE = GazePipeline()
