"""Annotated views and training samples from a simulated table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from avision_ros.errors import UserError
from avision_ros.head.gaze_solver import GazeSolver
from avision_ros.head.simulation import Simulator, SimulatorSettings
from avision_ros.records import Array, Box, Detection, Image, compute_iou
from avision_ros.tabletop.samples import Sample
from avision_ros.tabletop.segmenter import Segmenter
from avision_ros.tabletop.segments import Segment
from avision_ros.tabletop.settings import PoseSettings

FIRST_TRAINING_SEED = 1_000_000  # Lower seeds are reserved for testing and interactive use.
_FIXATION_COUNT = 3
_MAX_FEW_SHOT_POSE_COUNT = 20
_FIXATION_STD = 0.08  # metres
_MAX_FAILED_TABLE_COUNT = 10


@dataclass(frozen=True, eq=False)
class AnnotatedView:
    """An image, and the ground-truth box of the visible part of each object."""

    image: Image
    objects: list[Detection]

    def is_fully_visible(self, box: Box) -> bool:
        x, y, width, height = box
        return min(x, y, self.image.shape[1] - x - width, self.image.shape[0] - y - height) > 1


def aim_head(simulator: Simulator, point: Sequence[float] | Array) -> None:
    """Aim the head at `point`, in metres in its base frame, and simulate until it settles."""
    aiming, target = GazeSolver(simulator.head), np.asarray(point, float)
    positions = aiming.solve_eyes(aiming.solve_neck(aiming.rest_positions, target), target)
    simulator.follow(list(positions), [(0.0, list(positions.values()))])
    simulator.step(10.0)


def capture_view(simulator: Simulator, point: Sequence[float] | Array) -> AnnotatedView:
    """Aim the head at `point`, in metres in its base frame, and render an annotated view."""
    aim_head(simulator, point)
    return AnnotatedView(simulator.render(), simulator.visible_objects())


def generate_table_views(settings: SimulatorSettings) -> Iterator[AnnotatedView]:
    """Yield a table's initial view, then views aimed near up to three random objects."""
    rng = np.random.default_rng(settings.seed)
    with Simulator(settings) as simulator:
        yield AnnotatedView(simulator.render(), simulator.visible_objects())
        objects = simulator.objects
        for index in rng.permutation(len(objects))[:_FIXATION_COUNT]:
            yield capture_view(
                simulator, objects[index].centre + rng.normal(0, _FIXATION_STD, 3) * (1, 1, 0)
            )


def match_segment(box: Box, segments: Sequence[Segment]) -> int | None:
    """Return the index of the segment with the highest box IoU with `box`, if that exceeds 0.5."""
    ious = [compute_iou(box, segment.box) for segment in segments]
    return int(np.argmax(ious)) if max(ious, default=0) > 0.5 else None


def generate_samples(
    world: str, segmenter: Segmenter, settings: PoseSettings, seed: int
) -> Iterator[Sample]:
    """Yield training samples of each object of a world, from randomised tables.

    Parameters
    ----------
    world : str
        A shipped world's name, or a YAML file.
    segmenter : Segmenter
    settings : PoseSettings
        The number of views per object.
    seed : int

    Raises
    ------
    UserError
        If an object is not segmented fully visible on 10 consecutive tables.
    """
    rng = np.random.default_rng(seed)
    quota = {True: settings.whole_poses, False: settings.cut_poses}
    with Simulator(SimulatorSettings.preset(world=world)) as simulator:
        remaining_counts = {
            (item.name, is_complete): quota[is_complete]
            for item in simulator.objects
            for is_complete in quota
        }
    failed_table_count = 0
    while incomplete_labels := [
        name
        for (name, is_complete), remaining_count in remaining_counts.items()
        if is_complete and remaining_count
    ]:
        if (failed_table_count := failed_table_count + 1) > _MAX_FAILED_TABLE_COUNT:
            raise UserError(
                f"'{incomplete_labels[0]}' in {world} was not segmented fully visible on "
                f"{_MAX_FAILED_TABLE_COUNT} tables; place it in the camera's view, apart from "
                "other objects, on a table of a different colour."
            )
        table = SimulatorSettings.preset(
            world=world, seed=int(rng.integers(FIRST_TRAINING_SEED, 2**31))
        )
        if settings.vary_camera:
            size, light, noise = rng.choice([1, 2]), rng.uniform(0.55, 1.25), rng.uniform(-4, 4)
            table = table.changed(
                width=320 * size, height=240 * size, light=light, noise=max(0, noise)
            )
        samples = list(_generate_table_samples(table, segmenter))
        if (
            settings.whole_poses <= _MAX_FEW_SHOT_POSE_COUNT
        ):  # One pose per table maximises the variety of instances.
            samples = list(
                {(s.label, is_complete): (s, is_complete) for s, is_complete in samples}.values()
            )
        for sample, is_complete in samples:
            if remaining_counts[sample.label, is_complete]:
                remaining_counts[sample.label, is_complete] -= 1
                failed_table_count = 0 if is_complete else failed_table_count
                yield sample


def _generate_table_samples(
    table: SimulatorSettings, segmenter: Segmenter
) -> Iterator[tuple[Sample, bool]]:
    """Yield a sample of each segmented object in each view, and whether it is fully visible."""
    for view in generate_table_views(table):
        segments = segmenter.segments(view.image)
        for truth in view.objects:
            if (index := match_segment(truth.box, segments)) is not None:
                x, y, width, height = truth.box
                crop = view.image[y : y + height, x : x + width].copy()
                sample = Sample(
                    str(truth.label), segments[index].features, f"seed {table.seed}", crop
                )
                yield sample, view.is_fully_visible(truth.box)
