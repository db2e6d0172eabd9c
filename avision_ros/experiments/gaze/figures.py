"""A study's plots: fitness curves, separability over time, and gaze paths on the scenes."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from avision_ros.experiments.gaze.cue_scenes import CORNERS, LABELS, CueScene
from avision_ros.experiments.gaze.replicates import Arrays, Replicate
from avision_ros.gaze.image_scenes import ImageScene
from avision_ros.gaze.motion import EYE_URDF, MotionModel
from avision_ros.gaze.task import Scene
from avision_ros.gaze.world_scenes import WorldScene
from avision_ros.head.camera import project
from avision_ros.head.kinematics import Head
from avision_ros.records import Array, Image
from avision_ros.visualization.drawing import draw_caption, letterbox_image
from avision_ros.visualization.report import Report

_MAX_PATHS_PER_SCENE = 4  # on a scene
_TILE_SIZE = 240


def plot_fitness_curves(
    report: Report, name: str, results: Mapping[str, Mapping[str, Sequence[Arrays]]]
) -> None:
    """Plot the best fitness per generation. `results` is keyed by preset, then descriptor."""
    description = (
        "Best fitness per generation (Figures 10, 11, 13, 14, 16 and 17). Line: the run with "
        "the best validation score. Band: the mean of all runs ± one standard deviation."
    )
    with report.add_plot(f"{name}-fitness", description, columns=len(results)) as panels:
        for axes, (preset, groups) in zip(np.ravel(panels), results.items(), strict=True):
            for descriptor, runs in groups.items():
                best = max(runs, key=get_validation_score)["fitness"]
                (line,) = axes.plot(best, linewidth=0.8, label=descriptor)
                generation_count = min(len(run["fitness"]) for run in runs)
                curves = np.array([run["fitness"][:generation_count] for run in runs])
                low, high = (curves.mean(axis=0) + sign * curves.std(axis=0) for sign in (-1, 1))
                axes.fill_between(
                    range(generation_count), low, high, color=line.get_color(), alpha=0.2
                )
            axes.set(title=f"{preset} preset", xlabel="Generation", ylabel="Fitness")
            axes.legend()


def report_behaviour(
    report: Report, name: str, preset: str, best: Sequence[tuple[Replicate, Arrays]]
) -> None:
    """Plot the MGSI and gaze paths of `best`: one (replicate, behaviour) pair per descriptor."""
    description = f"MGSI of the views at each step (Figures 12, 15 and 18), {preset} preset."
    with report.add_plot(
        f"{name}-{preset}-mgsi", description, columns=len(best), height=3
    ) as panels:
        for axes, (replicate, behaviour) in zip(np.ravel(panels), best, strict=True):
            axes.plot(behaviour["mgsi"], label=replicate.run.dataset.labels)
            axes.set(title=replicate.run.descriptor, xlabel="Step", ylabel="MGSI", ylim=(0, 1.02))
            axes.legend(fontsize="x-small")
    report.add_image(
        f"{name}-{preset}-paths",
        np.vstack([_draw_paths_by_class(*item) for item in best]),
        f"Gaze paths on unseen scenes, {preset} preset, from the dot to the ring.",
    )


def get_validation_score(result: Arrays) -> float:
    """Return the best `ValidationResult.score` of a run."""
    return float(result["best"][-1])


def draw_paths_by_cue(replicate: Replicate, behaviour: Arrays, title: str) -> Image:
    """Draw gaze paths of the cue task on the first test scene of each cue, side by side.

    Parameters
    ----------
    replicate : Replicate
        A run whose test scenes come from `create_cue_scenes`.
    behaviour : dict
        The result of `replicate.behaviour()`.
    title : str
        The caption of each tile.
    """
    motion, tiles = replicate.run.settings.create_motion_model(replicate.run.dataset.kind), []
    for index in range(0, len(CORNERS) * len(LABELS), len(LABELS)):
        paths = behaviour["paths"][behaviour["scenes"] == index][:_MAX_PATHS_PER_SCENE]
        tile = draw_caption(_draw_paths(replicate.test_scenes[index], motion, paths), title)
        tiles.append(np.pad(tile, ((4, 4), (4, 4), (0, 0)), constant_values=255))
    return np.hstack(tiles)


def _draw_paths_by_class(replicate: Replicate, behaviour: Arrays) -> Image:
    run, tiles = replicate.run, []
    for label in run.dataset.labels:
        index = next(i for i in behaviour["scenes"] if replicate.test_scenes[i].label == label)
        paths = behaviour["paths"][behaviour["scenes"] == index][:_MAX_PATHS_PER_SCENE]
        tile = _draw_paths(
            replicate.test_scenes[index], run.settings.create_motion_model(run.dataset.kind), paths
        )
        tiles.append(draw_caption(tile, f"{run.descriptor}: {label}"))
    return np.hstack(tiles)


def _draw_paths(scene: Scene, motion: MotionModel, paths: Array) -> Image:
    """Draw `paths` as window centres on the image, or as optical axes on the eye's central view."""
    if isinstance(scene, ImageScene | CueScene):
        image, points = scene.image(), motion.to_point(paths) + motion.window / 2
    else:
        assert isinstance(scene, WorldScene)
        centre_joints, head = motion.to_joint_angles(np.full(2, 0.5)), Head.load(EYE_URDF)
        optical_axes = [
            head.pose(motion.to_joint_angles(position))[:3, 2] for position in paths.reshape(-1, 2)
        ]
        with scene.create_simulator() as simulator:
            image = letterbox_image(
                simulator.render_positions(centre_joints), _TILE_SIZE, _TILE_SIZE
            )
            camera = simulator.calibration.scale_to_size(_TILE_SIZE, _TILE_SIZE)
        points = project(camera, optical_axes @ head.pose(centre_joints)[:3, :3]).reshape(
            paths.shape
        )
    canvas = image.copy()
    for path in np.rint(points).astype(np.int32):
        for colour, width in (((0, 0, 0), 3), ((60, 220, 255), 1)):
            cv2.polylines(canvas, [path], False, colour, width, cv2.LINE_AA)
            cv2.circle(canvas, path[0].tolist(), 2 + width // 2, colour, -1, cv2.LINE_AA)
            cv2.circle(canvas, path[-1].tolist(), 7, colour, width, cv2.LINE_AA)
    return canvas
