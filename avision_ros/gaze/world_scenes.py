"""Scenes of the 3D tasks: one seed of a simulated world, viewed by a pan-tilt eye."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.gaze.descriptors import DESCRIPTOR_LENGTHS, Descriptor, describe_image
from avision_ros.gaze.motion import EYE_JOINTS, EYE_URDF, MotionModel
from avision_ros.head.simulation import Simulator, SimulatorSettings
from avision_ros.io.images import open_image_header
from avision_ros.records import Array
from avision_ros.resources import find_resource
from avision_ros.simulation.panorama import is_panorama
from avision_ros.simulation.world import CubeMapCamera, Variation, load_world


@dataclass(frozen=True)
class WorldScene:
    """A seeded instance of `world`. `panorama` and `variation` override the world's values."""

    label: str
    world: str
    seed: int
    panorama: Path | None = None
    variation: Variation | None = None

    @property
    def settings(self) -> SimulatorSettings:
        """The `head_sim` settings that reproduce this scene, provided that `variation` is None."""
        values = {"world": self.world, "seed": self.seed, "panorama": str(self.panorama or "")}
        return SimulatorSettings.from_values({"urdf": EYE_URDF, **values})

    @property
    def files(self) -> list[Path]:
        return [find_resource("worlds", self.world, ".yaml"), *filter(None, [self.panorama])]

    def create_simulator(self) -> Simulator:
        return Simulator(self.settings, self.variation)

    def compute_views(self, descriptor: Descriptor, motion: MotionModel) -> tuple[Array, Array]:
        mtimes = tuple(file.stat().st_mtime_ns for file in self.files)
        return _render_view_tables(self, motion, mtimes)[descriptor], np.zeros(
            motion.points[::-1], bool
        )


def get_world_eye(world: str) -> CubeMapCamera:
    """Return the `eye` entry of `world`, without which rendering all views would take hours."""
    if eye := load_world(world)[0].eye:
        return eye
    raise UserError(f"The world '{world}' has no 'eye' entry; see worlds/solids.yaml.")


def get_object_labels(world: str) -> list[str]:
    """Return the object labels of `world`. Seed s shows the one at index s modulo their count."""
    get_world_eye(world)
    description = load_world(world)[0]
    if not (description.variation and description.objects):
        raise UserError(
            f"The world '{world}' needs 'objects' and a 'variation', to show one object at a time; "
            "see worlds/solids.yaml."
        )
    return [item.label for item in description.objects]


def are_panoramas(classes: Mapping[str, Sequence[Path]]) -> bool:
    """Return whether all images have a 2:1 aspect ratio, reading only their headers."""
    return all(_is_panorama(path) for paths in classes.values() for path in paths)


def _is_panorama(path: Path) -> bool:
    with path.open("rb") as file:
        return is_panorama(*open_image_header(file, str(path)).size)


@lru_cache(maxsize=1024)
def _render_view_tables(
    scene: WorldScene, motion: MotionModel, _mtimes: object
) -> dict[Descriptor, Array]:
    """Render each view once for all descriptors, since rendering dominates the cost."""
    pans, tilts = (axis.tolist() for axis in motion.get_lattice_axes())
    tables = {
        name: np.empty((len(tilts), len(pans), n), np.uint8)
        for name, n in DESCRIPTOR_LENGTHS.items()
    }
    with scene.create_simulator() as simulator:
        for row, column in np.ndindex(len(tilts), len(pans)):
            joints = dict(zip(EYE_JOINTS, (pans[column], tilts[row]), strict=True))
            grey = cv2.cvtColor(simulator.render_positions(joints), cv2.COLOR_BGR2GRAY)
            for name, table in tables.items():
                table[row, column] = describe_image(grey, name)
    return tables
