"""Measures whether a teach request learns only its intended target."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from avision_ros.detection import Detector
from avision_ros.detection.views import select_evenly
from avision_ros.explore import Request, Status
from avision_ros.io.configuration import Configuration
from avision_ros.io.datasets import list_class_images
from avision_ros.io.images import read_image
from avision_ros.io.sources import open_source
from avision_ros.pipelines.explore import OfflineExplorer
from avision_ros.records import SECOND, Array, Detection, Frame, Image
from avision_ros.visualization.drawing import draw_detections
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Report

_LABEL = "target"
_FRAME_RATE, _WAIT_FRAME_COUNT = 15, 150
_LEFT, _CENTRE, _RIGHT = (95, 215), (315, 215), (535, 215)  # The bottles, in pixels.
_CLICKS = {  # The frames at 15 Hz in which each bottle is clicked. Half are then taken away.
    _LEFT: (10, 60, 210),
    _CENTRE: (10, 60, 125, 210, 240, 370, 410),
    _RIGHT: (10, 80, 125, 210, 260, 300, 340, 370, 390, 410),
}
_SCENES_PER_SESSION = 13


def report_pointing(report: Report, config: Configuration, video: Path) -> None:
    """Click a bottle in `video`, wait 10 s and name it; show what each of 20 trials learnt."""
    with open_source(str(video)) as source:
        frames = list(source.read_frames())[::2]
    trials = [(point, index) for point, indices in _CLICKS.items() for index in indices]
    detector, images, learnt_count = Detector(), [], 0
    for point, index in show_progress(trials, "Pointing"):
        detector.forget(*detector.labels)
        explorer = OfflineExplorer(config, detector)
        explorer.step(frames[index])
        selection = explorer.pipeline.select([point]).outcome
        assert selection
        assert selection.object
        for frame in frames[index + 1 : index + _WAIT_FRAME_COUNT]:
            explorer.step(frame)
        request = explorer.pipeline.teach(_LABEL, selection.object["id"])
        is_learnt = _complete_request(explorer, request, iter(frames[index + _WAIT_FRAME_COUNT :]))
        learnt_count += is_learnt
        clicked = [Detection(None, 0.0, selection.object["box"])]
        last = frames[index + _WAIT_FRAME_COUNT].image
        crops = [sample.crop() for sample in detector.objects.get(_LABEL, [])]
        row = [draw_detections(frames[index].image, clicked), last, *crops[:3]]
        image = np.hstack(
            [cv2.resize(part, (part.shape[1] * 160 // len(part), 160)) for part in row]
        )
        images.append((image, "Learnt" if is_learnt else "Refused"))
    report.add_table(
        "pointing",
        [{"Trials": len(trials), "Learnt": learnt_count, "Refused": len(trials) - learnt_count}],
        "The images show each click, the frame 10 s later and the views that were learnt.",
    )
    report.add_gallery("pointing", images)


def report_busy_background(
    report: Report, config: Configuration, scene_directory: Path, eth80_directory: Path
) -> None:
    """Move an ETH-80 object in front of a still scene, and teach it with no target given."""
    scenes = sorted(scene_directory.glob("*.jpg"))
    files = [
        paths[len(paths) // 2] for paths in list_class_images(eth80_directory / "test").values()
    ]
    detector, images, false_count, frame_count = Detector(), [], 0, 0
    for index, path in enumerate(show_progress(files, "Teach sessions")):
        detector.forget(*detector.labels)
        own_scenes = select_evenly(scenes[index :: len(files)], _SCENES_PER_SESSION)
        backgrounds = [read_image(scene) for scene in own_scenes]
        mask = read_image(eth80_directory / "masks" / path.parent.name / f"{path.stem}.png")
        frames = _generate_frames(backgrounds[0], read_image(path), mask[..., 0] > 127)
        explorer = OfflineExplorer(config, detector)
        for _ in range(2 * _FRAME_RATE):
            explorer.step(next(frames))
        if _complete_request(explorer, explorer.pipeline.teach(_LABEL), frames):
            images.append((detector.objects[_LABEL][0].crop(), path.parent.name))
            false_count += sum(any(d.label for d in detector.detect(b)) for b in backgrounds)
            frame_count += len(backgrounds)
    row = {
        "Teach sessions": len(files),
        "Learnt": len(images),
        "Frames without the object": frame_count,
        "With its name": false_count,
    }
    report.add_table(
        "background",
        [row],
        "The frames are the session's own background and other views of that scene. Target: 1%.",
    )
    report.add_gallery("background", images)


def _complete_request(explorer: OfflineExplorer, request: Request, frames: Iterator[Frame]) -> bool:
    while request.outcome is None:
        explorer.step(next(frames))
    return request.outcome.status is Status.SUCCEEDED


def _generate_frames(background: Image, image: Image, mask: Array) -> Iterator[Frame]:
    """One second of `background`, and then the masked `image` turning near its centre."""
    size: Sequence[int] = background.shape[1::-1]
    for index in range(20 * _FRAME_RATE):
        frame, phase = background.copy(), index / _FRAME_RATE
        if phase >= 1:
            centre = np.divide(image.shape[1::-1], 2)
            warp = cv2.getRotationMatrix2D(centre.tolist(), 15 * np.sin(2 * phase), 0.6)
            warp[:, 2] += np.divide(size, 2) - centre + (40 * np.sin(1.5 * phase), 0)
            is_object = cv2.warpAffine(mask.astype(np.float32), warp, size) > 0.9
            frame[is_object] = cv2.warpAffine(image, warp, size)[is_object]
        yield Frame(frame, index * SECOND // _FRAME_RATE, continues=index > 0)
