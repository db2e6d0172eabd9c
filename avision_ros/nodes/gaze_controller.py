"""The `gaze_controller` node: computes the next view and a category from a view's features."""

import math
from collections import deque
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from std_srvs.srv import SetBool

from avision_ros.errors import UserError
from avision_ros.gaze import GazeController, GazeModel, GazeSettings
from avision_ros.gaze.motion import EYE_URDF
from avision_ros.head.head_state import HeadState
from avision_ros.head.kinematics import Head, Positions
from avision_ros.io.configuration import Configuration
from avision_ros.io.images import IMAGE_SUFFIXES
from avision_ros.nodes.base import StageNode
from avision_ros.records import SECOND, Fixation, Frame
from avision_ros.ros.messages.point_clouds import create_fixations_message, read_features
from avision_ros.ros.node_settings import GazeControllerNodeSettings
from avision_ros.ros.qos import LATEST_QOS
from avision_ros.ros.services.hold_state import HoldState
from avision_ros.ros.topics.detection_output import DetectionOutput
from avision_ros.ros.topics.images import FrameBuffer
from avision_ros.ros.topics.joints import HeadCommandPublisher, subscribe_joint_states
from avision_ros.simulation.settings import SimulatorSettings
from avision_ros.simulation.world import load_world
from avision_ros.visualization.drawing import draw_path

_GOAL_TOLERANCE = math.radians(0.05)  # At every joint, for a view to count as reached.
_ID_RANGE = 2**30


class GazeControllerNode(StageNode):
    """Runs one network step per view, and moves a window or the eye to the next view.

    A result's fixation is the processed view, and its id is the step number. Changing a setting
    starts a new trial.

    - Subscribes: `features`, `image` or `image/compressed`, `camera_info`, `joint_states`.
    - Publishes: `results`, `detections`, `markers`, `gaze_controller/debug_image`, and `fixations`
      (the window) or `head_controller/joint_trajectory` (the eye).
    - Services: `hold`, if it moves the eye.
    """

    OWN_SETTINGS = GazeControllerNodeSettings
    STAGE_SETTINGS = (GazeSettings,)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        node_settings = self.config[GazeControllerNodeSettings]
        self._stage = GazeController.load(node_settings.model, self.config[GazeSettings])
        self._hold, self._step_id = HoldState(self.get_namespace(), node_settings.held), 0
        self._path: deque[Fixation] = deque(maxlen=self._stage.model.steps)
        self._body = HeadState(Head.load(EYE_URDF))
        self._frames = FrameBuffer(self)
        self._output = DetectionOutput(self)
        if self._stage.moves == "eye":
            self._commands = HeadCommandPublisher(
                self, node_settings.only_simulator, _GOAL_TOLERANCE
            )
            subscribe_joint_states(self, self._on_joints)
            self.create_service(SetBool, "hold", self._on_hold)
        else:
            self._window_publisher = self.create_output(PointCloud2, "fixations")
        self.create_subscription(PointCloud2, "features", self._on_features, LATEST_QOS)

    @classmethod
    def get_implied_settings(cls, config: Configuration) -> dict[str, Any]:
        sections = config.to_sections()
        name = config[GazeControllerNodeSettings].model or config[GazeSettings].controller
        if "head_sim" in sections and not any(
            config.is_given("gaze_controller", key) for key in ("model", "controller")
        ):
            name = _select_shipped_model(config[SimulatorSettings])
        model = GazeModel.load(name)
        values = {"gaze_controller.model": name, "features.descriptor": model.descriptor}
        if model.world and "head_sim" in sections:
            _check_simulator(config, name, model)
            values |= {"head_sim.urdf": EYE_URDF, "head_sim.world": model.world}
        elif model.world and "camera" in sections:
            _check_source(Path(sections["camera"]["source"]).expanduser(), name)
        return values

    def configure(self) -> None:
        self._stage.settings = self.config[GazeSettings]
        self._stage.reset()
        self._path.clear()
        self._step_id += 1  # Invalidates a pending view of the previous trial.

    def _on_hold(self, request: SetBool.Request, _: SetBool.Response) -> SetBool.Response:
        warning = self._hold.set_held(request.data)
        state = "The eye is held." if request.data else "Released."
        return SetBool.Response(success=True, message=f"{state} {warning}".strip())

    def _on_joints(self, stamp: int, positions: Positions) -> None:
        self._body.observe_joints(stamp, positions)
        self._commands.monitor.observe_joints(stamp, positions)

    def _on_features(self, cloud: PointCloud2) -> None:
        self._frames.request_frame(cloud.header, partial(self._process_view, cloud))

    def _process_view(self, cloud: PointCloud2, frame: Frame) -> None:
        stage, features = self._stage, read_features(cloud, self._stage.descriptor)
        height, width = frame.image.shape[:2]
        stage.image_size = width, height
        window, calibration = stage.state.window, self._frames.input.get_calibration(frame)
        stamp = self._body.observe_frame(replace(frame, arrival=self.get_time_ns()), calibration)
        if features.boxes and (
            self._step_id in features.boxes if window else self._is_at_goal(stamp)
        ):
            view = replace(
                window or Fixation(width / 2, height / 2, height / 2, 1.0), id=self._step_id
            )
            step_result = stage.step(features.vectors[0])
            self._step_id = (self._step_id + 1) % _ID_RANGE
            self._path.append(view)
            detection = step_result.to_detection(frame.image)
            ray = next(iter(features.rays.values()))
            draw_image = partial(draw_path, frame.image, self._path)
            self._output.publish(cloud.header, {0: detection}, {0: ray}, draw_image, [view])
        self._request_view(cloud.header, frame, stamp)

    def _is_at_goal(self, stamp: int) -> bool:
        return self._get_goal_distance(stamp) < _GOAL_TOLERANCE

    def _get_goal_distance(self, stamp: int) -> float:
        """Return the largest joint error in radians at `stamp`; infinite without joint states."""
        goal, positions = self._stage.state.joints or {}, self._body.joints.get_positions(stamp)
        if not self._body.joints.has_recent_states(goal, stamp, SECOND // 2):
            return math.inf
        return max(abs(positions[name] - angle) for name, angle in goal.items())

    def _request_view(self, header: Header, frame: Frame, stamp: int) -> None:
        """Request the next view. This repeats on every frame, so a lost message is harmless."""
        step_result = self._stage.state
        if step_result.window:
            window, calibration = (
                replace(step_result.window, id=self._step_id),
                self._frames.input.get_calibration(frame),
            )
            self._window_publisher.publish(create_fixations_message(header, [window], calibration))
            return
        distance, goal = self._get_goal_distance(stamp), step_result.joints or {}
        if self._hold.is_held:
            self.health.problem = "The eye is held; `avision release` lets it move."
        elif math.isinf(distance):
            self.health.problem = f"No fresh joint states for {', '.join(goal)}."
        else:
            self.health.problem = self._commands.describe_fault()
            speed = self.config[GazeControllerNodeSettings].eye_speed
            waypoint = (distance / speed, list(goal.values()))
            self._commands.send_trajectory(list(goal), [waypoint])


def _select_shipped_model(simulator: SimulatorSettings) -> str:
    is_panorama = simulator.panorama or load_world(simulator.world)[0].panorama
    return "places" if is_panorama else "solids"


def _check_simulator(config: Configuration, name: str, model: GazeModel) -> None:
    """Raise UserError if the head or world differs from training; labels would be wrong."""
    simulator = config[SimulatorSettings]
    if config.is_given("head_sim", "urdf") and Path(simulator.urdf).stem != EYE_URDF:
        raise UserError(f"The controller '{name}' moves the head {EYE_URDF}; omit urdf:=.")
    training_world = load_world(model.world)[0]
    simulated_world = (
        load_world(simulator.world)[0] if config.is_given("head_sim", "world") else training_world
    )
    if simulated_world.eye != training_world.eye:
        raise UserError(
            f"The controller '{name}' needs the 'eye' of the world '{model.world}', which "
            f"'{simulator.world}' lacks; omit world:=, or give a model:= trained in that "
            "world."
        )
    if model.kind == "objects" and (simulator.panorama or simulated_world.panorama):
        raise UserError(
            f"The controller '{name}' classifies objects, not panoramas; try model:=places."
        )


def _check_source(source: Path, name: str) -> None:
    if source.suffix.lower() in IMAGE_SUFFIXES and source.is_file():
        raise UserError(
            f"The controller '{name}' moves an eye, so it cannot run on a still image; omit "
            "source:=, and give a panorama with --set panorama=FILE."
        )
