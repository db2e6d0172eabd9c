"""Classification and grasp accuracy for the paper's ten objects on the simulated table."""

import math
from collections import defaultdict

import cv2
import numpy as np

from avision_ros.experiments.tabletop.splits import (
    FEW_SHOT_COUNT,
    TRUSTED_COUNT,
    Split,
    create_rich_segmenter,
)
from avision_ros.head.simulation import Simulator, SimulatorSettings
from avision_ros.io.configuration import Configuration
from avision_ros.pipelines.grasping import View
from avision_ros.pipelines.tabletop import create_stages
from avision_ros.records import Array
from avision_ros.tabletop import TabletopSettings
from avision_ros.tabletop.reports import draw_scene_views
from avision_ros.tabletop.samples import Sample
from avision_ros.tabletop.settings import PoseSettings
from avision_ros.tabletop.simulated_data import (
    FIRST_TRAINING_SEED,
    capture_view,
    generate_samples,
    generate_table_views,
    match_segment,
)
from avision_ros.visualization.drawing import draw_detections
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Report

_MIN_ELONGATION = 1.5  # Length divided by width; the yaw of a rounder object is not scored.


def create_simulated_split(config: Configuration, table_count: int) -> Split:
    """Create a split whose test set is all fully visible objects in four views per table."""
    segmenter = create_rich_segmenter(config)
    poses = PoseSettings.preset("paper", whole_poses=FEW_SHOT_COUNT + TRUSTED_COUNT)
    train = list(generate_samples("table", segmenter, poses, config.seed))
    test, object_count = [], 0
    for table in show_progress(_create_test_tables(config, table_count), "simulate"):
        for view in generate_table_views(table):
            segments = segmenter.segments(view.image)
            for truth in (truth for truth in view.objects if view.is_fully_visible(truth.box)):
                object_count += 1
                if (index := match_segment(truth.box, segments)) is not None:
                    test.append(Sample(str(truth.label), segments[index].features))
    return Split.from_samples("the simulated table", train, test, object_count)


def report_scene(report: Report, config: Configuration) -> None:
    """Add the paper's Figure 5 to `report`."""
    segmenter, classifier = create_stages(config, None)
    with Simulator(_create_test_tables(config, 1)[0].changed(width=640, height=480)) as simulator:
        image = simulator.render()
    segmentation = segmenter.segment_image(image)
    edges, segments = draw_scene_views(segmentation).values()
    annotated = draw_detections(image, classifier.detect(segmentation.segments))
    figure = cv2.vconcat([cv2.hconcat([image, edges]), cv2.hconcat([segments, annotated])])
    report.add_image(
        "scene", figure, "Figure 5: the frame, its edges, its segments and their labels."
    )


def report_grasps(report: Report, config: Configuration, table_count: int) -> None:
    """Aim at each object, and compare the grasp of its best detection with the ground truth."""
    (segmenter, classifier), settings = create_stages(config, None), config[TabletopSettings]
    errors: dict[str, list[tuple[float, ...]]] = defaultdict(list)
    for table in show_progress(_create_test_tables(config, table_count), "grasp"):
        with Simulator(table) as simulator:
            for truth, mesh in zip(simulator.objects, simulator.get_triangles(), strict=False):
                segments = segmenter.segments(capture_view(simulator, truth.centre).image)
                camera = simulator.head.pose(simulator.positions)
                view = View(segments, classifier.detect(segments), simulator.calibration, camera)
                if not (grasps := view.compute_grasps(truth.name, settings, confident_only=True)):
                    errors[truth.name].append((math.nan,) * 4)
                    continue
                grasp = grasps[0]
                is_upright = truth.name in settings.upright_objects
                centre = _compute_base_centre(mesh.points) if is_upright else truth.centre[:2]
                yaw_error = grasp.yaw - 2 * math.atan2(*truth.orientation[2:])
                has_axis = truth.size[0] > _MIN_ELONGATION * truth.size[1] and not is_upright
                errors[truth.name].append(
                    (
                        1e3 * math.dist(grasp.position[:2], centre),
                        1e3 * math.dist(grasp.position[:2], truth.centre[:2]),
                        1e3 * abs(grasp.width - truth.size[1]),
                        math.degrees(abs(math.remainder(yaw_error, math.pi)))
                        if has_axis
                        else math.nan,
                    )
                )
    all_errors = [error for object_errors in errors.values() for error in object_errors]
    report.add_table(
        "grasps",
        [
            _summarise_grasp_errors(name, np.array(object_errors))
            for name, object_errors in {"(all)": all_errors, **errors}.items()
        ],
        f"Grasp errors on {table_count} test tables at 320×240, with the shipped model. The "
        "true position is below the centre of the object's bounding box; for the mug, whose "
        "handle is often occluded, it is the axis of its body. An undetected object counts "
        "as not within 1 cm.",
    )


def _summarise_grasp_errors(name: str, errors: Array) -> dict[str, object]:
    columns = [column[~np.isnan(column)] for column in errors.T]
    position, box_centre_error, width, yaw = (
        column.mean() if len(column) else None for column in columns
    )
    return {
        "object": name,
        "found %": 100 * len(columns[0]) / len(errors),
        "within 1 cm %": 100 * np.mean(errors[:, 0] <= 10),
        "mean mm": position,
        "worst mm": max(columns[0], default=None),
        "from box centre mm": box_centre_error,
        "width mm": width,
        "yaw °": yaw,
    }


def _compute_base_centre(points: Array) -> Array:
    base = points[points[:, 2] < points[:, 2].min() + 0.001, :2]
    return (base.min(axis=0) + base.max(axis=0)) / 2


def get_test_seeds(config: Configuration, count: int) -> list[int]:
    """Return the seeds of `count` tables on which no model is trained."""
    return [(config.seed * 1000 + index) % FIRST_TRAINING_SEED for index in range(count)]


def _create_test_tables(config: Configuration, count: int) -> list[SimulatorSettings]:
    return [SimulatorSettings.preset(seed=seed) for seed in get_test_seeds(config, count)]
