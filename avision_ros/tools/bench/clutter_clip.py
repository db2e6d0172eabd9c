"""A rendered RGB-D clip of a cluttered table, on which taught objects appear one at a time."""

import math
from dataclasses import dataclass, field

from avision_ros.detection import Detector
from avision_ros.head.simulation import Simulator, SimulatorSettings
from avision_ros.io.calibration import Calibration
from avision_ros.recognition import Recogniser
from avision_ros.recognition.crops import extract_crop
from avision_ros.records import Box
from avision_ros.tools.bench.frame_publisher import PreparedFrame

RATE = 30  # Frames a second.
_SETTINGS = SimulatorSettings(
    world="clutter", width=640, height=480, depth=True, noise=2, depth_noise=0.002
)
_SWAY_AMPLITUDE = math.radians(1.5)
_SWAY_FRAME_COUNT = 120  # One period, and the interval between appearances.
_POSE_COUNT = 41  # Frames with the same pose share their messages.
_TEACH_VIEW_COUNT = 4


@dataclass
class Clip:
    """The frames, each one's true boxes by name, and the index at which each object appears."""

    calibration: Calibration
    frames: list[PreparedFrame] = field(default_factory=list)
    boxes: list[dict[str, Box]] = field(default_factory=list)
    first_indices: dict[str, int] = field(default_factory=dict)


def teach_objects(model: Detector | Recogniser) -> None:
    """Teach `model` each object from base poses all round the table, in another layout."""
    views: dict[str, list] = {}
    with Simulator(_SETTINGS.changed(layout=1)) as simulator:
        for x, y, yaw in simulator.generate_base_poses(2 * _TEACH_VIEW_COUNT):
            for offset in (0.0, -0.5, 0.5):
                simulator.set_base_pose((x, y, yaw + offset))
                image = simulator.render()
                for name, box in _get_whole_boxes(simulator).items():
                    views.setdefault(name, []).append((image, box))
    for name, own_views in views.items():
        selected = own_views[:: math.ceil(len(own_views) / _TEACH_VIEW_COUNT)]
        images, boxes = map(list, zip(*selected, strict=True))
        if isinstance(model, Detector):
            model.teach(name, images, boxes)
        else:
            model.teach(name, list(map(extract_crop, images, boxes)))


def create_clip() -> Clip:
    """Render the clip. Every object that is wholly in view appears in it."""
    with Simulator(_SETTINGS) as simulator:
        clip, base = Clip(simulator.calibration), simulator.base_pose
        x, y, yaw = base[0, 3], base[1, 3], math.atan2(base[1, 0], base[0, 0])
        simulator.render()
        names = list(_get_whole_boxes(simulator))
        for count in range(len(names) + 1):
            simulator.settings = _SETTINGS.changed(absent=names[count:])
            if count:
                clip.first_indices[names[count - 1]] = len(clip.frames)
            rendered: dict[int, tuple[PreparedFrame, dict[str, Box]]] = {}
            for index in range(_SWAY_FRAME_COUNT):
                step = round(_POSE_COUNT // 2 * math.sin(math.tau * index / _SWAY_FRAME_COUNT))
                if step not in rendered:
                    simulator.set_base_pose((x, y, yaw + _SWAY_AMPLITUDE * 2 * step / _POSE_COUNT))
                    image, depth = simulator.render(), simulator.render_depth()
                    frame = PreparedFrame.create(image, depth, simulator.camera_pose)
                    rendered[step] = frame, _get_whole_boxes(simulator, margin=0)
                clip.frames.append(rendered[step][0])
                clip.boxes.append(rendered[step][1])
    return clip


def _get_whole_boxes(simulator: Simulator, margin: int = 16) -> dict[str, Box]:
    """Return the boxes that are at least `margin` pixels inside the last image."""
    size = simulator.calibration.width, simulator.calibration.height
    return {
        str(found.label): found.box
        for found in simulator.visible_objects()
        if all(margin <= found.box[i] <= size[i] - margin - found.box[i + 2] for i in (0, 1))
    }
