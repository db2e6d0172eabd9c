"""The parameters of an evolved controller, and their file format."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from avision_ros.gaze.descriptors import DESCRIPTOR_LENGTHS, Descriptor
from avision_ros.gaze.motion import MotionModel
from avision_ros.gaze.network import MOTOR_COUNT, Network
from avision_ros.gaze.protocols import PROTOCOLS
from avision_ros.io.model_files import load_model, report_invalid_model, save_model
from avision_ros.resources import find_resource

FILE_KIND, FILE_VERSION = "gaze", 1


@dataclass(frozen=True, eq=False)
class GazeModel:
    """An evolved network, with the descriptor and motion model that it was evolved with.

    Attributes
    ----------
    network : Network
    labels : tuple of str
    descriptor : {"grey", "ulbp", "hog"}
    motion : MotionModel
    steps : int
        The length of a trial.
    kind : {"pictures", "objects", "panoramas"}
        The task.
    world : str
        The simulated world of an eye controller; empty for a window controller.
    """

    network: Network
    labels: tuple[str, ...]
    descriptor: Descriptor
    motion: MotionModel
    steps: int
    kind: str
    world: str

    @classmethod
    def load(cls, name_or_path: str | Path) -> Self:
        """Load a shipped model by name, or a file that `save` wrote.

        Raises
        ------
        UserError
            If `name_or_path` does not exist or is not a valid gaze model.
        """
        path = Path(name_or_path)
        if not path.suffix and len(path.parts) == 1 and not path.is_file():
            path = find_resource("config/gaze", name_or_path, ".npz")
        metadata, arrays = load_model(path, FILE_KIND, FILE_VERSION)
        with report_invalid_model(path):
            pairs = {key: tuple(metadata["motion"][key]) for key in ("low", "high", "points")}
            metadata |= {
                "labels": tuple(metadata["labels"]),
                "motion": MotionModel(**metadata["motion"] | pairs),
            }
            model = cls(Network(**arrays), **metadata)
            model._validate_parameters()
        return model

    def save(self, path: Path | str) -> None:
        """Write the model to `path` atomically."""
        metadata = asdict(self)
        save_model(path, FILE_KIND, FILE_VERSION, metadata, metadata.pop("network")._asdict())

    def _validate_parameters(self) -> None:
        """Run one step, which raises if the parameters are inconsistent or not finite."""
        output_count, network, motion = MOTOR_COUNT + len(self.labels), self.network, self.motion
        _, outputs = network.integrate_step(
            np.zeros(DESCRIPTOR_LENGTHS[self.descriptor] + output_count), network.initial
        )
        is_finite = np.isfinite(
            np.r_[outputs, motion.to_point(motion.step_scale), motion.window]
        ).all()
        if not (
            is_finite
            and len(outputs) == output_count
            and range(self.steps)
            and self.kind in PROTOCOLS
        ):
            raise ValueError
