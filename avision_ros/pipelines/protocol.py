"""The interfaces through which the offline commands use every pipeline."""

# The default methods ignore arguments that their overrides use.
# ruff: noqa: ARG002

from abc import abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from avision_ros.errors import UserError
from avision_ros.io.configuration import Configuration
from avision_ros.io.frames import Source
from avision_ros.records import Detection, Frame, Image, Result
from avision_ros.settings import Settings

if TYPE_CHECKING:
    from avision_ros.io.annotations.data_set import DataSet

type ImageClassifier = Callable[[Image], Detection]
type Trial = tuple[Image, str, Detection]  # The last view, the true label and the prediction.


class FrameProcessor(Protocol):
    """Computes a `Result` for each frame of an input. It may keep state between frames.

    Attributes
    ----------
    has_object_map : bool
        Whether `create_scene_record` describes a map, which `avision run` writes to `scene.json`.
    """

    has_object_map: ClassVar[bool] = False

    @abstractmethod
    def __call__(self, frame: Frame) -> Result:
        """Process the next frame."""

    def start(self, source: Source) -> None:
        """Prepare for the frames of `source`, before the first is read."""
        return

    def create_scene_record(self) -> dict[str, Any]:
        """Return the object map after the last frame, as JSON-compatible values."""
        return {}


class Pipeline(Protocol):
    """A stateless, picklable factory of one pipeline's processors and models.

    Implementations subclass it to inherit the defaults, which reject unsupported operations.

    Attributes
    ----------
    name : str
        As given on the command line.
    settings_classes : tuple of type
        The settings that its `Configuration` must contain.
    is_trainable : bool
        Whether it implements `train` and `create_classifier`.
    accepts_boxes : bool
        Whether it implements `train_boxes`. Its model is then an object store.
    has_world_trials : bool
        Whether it implements `run_world_trials`.
    """

    name: ClassVar[str]
    settings_classes: ClassVar[tuple[type[Settings], ...]]
    is_trainable: ClassVar[bool] = False
    accepts_boxes: ClassVar[bool] = False
    has_world_trials: ClassVar[bool] = False

    @abstractmethod
    def create_processor(self, config: Configuration, model: Path | None) -> FrameProcessor:
        """Create the processor that `avision run` calls on each frame.

        Parameters
        ----------
        config : Configuration
        model : Path or None
            A file from `train`. None selects the shipped model, if the pipeline has one.

        Raises
        ------
        UserError
            If `model` is unreadable, or is None and required.
        """

    def apply_defaults(self, config: Configuration) -> Configuration:
        """Return `config` with this pipeline's own defaults for the settings not given."""
        return config

    def apply_model_settings(self, config: Configuration, model: Path) -> Configuration:
        """Return `config` with the values stored in `model` for the settings not given."""
        return config

    def train(self, data: Path, model: Path, config: Configuration) -> str:
        """Train on the class directories in `data`, write `model`, and return a summary.

        Raises
        ------
        UserError
            If `data` is unusable or `model` cannot be written.
        """
        raise UserError(f"The {self.name} pipeline is not trainable; use 'avision run'.")

    def train_boxes(self, data_set: "DataSet", model: Path, config: Configuration) -> str:
        """Add the labelled boxes of `data_set` to the store at `model`, and return a summary."""
        raise UserError(f"The {self.name} pipeline cannot train on boxes; give class directories.")

    def create_classifier(self, config: Configuration, model: Path) -> ImageClassifier:
        """Return a function from a BGR image to the one detection that labels it."""
        raise UserError(f"The {self.name} pipeline has no classifier; give --labels CSV.")

    def run_world_trials(self, world: Path, model: Path, config: Configuration) -> Iterator[Trial]:
        """Run `model` on held-out trials in a simulated `world`."""
        raise UserError(f"The {self.name} pipeline has no simulated trials; give recorded data.")
