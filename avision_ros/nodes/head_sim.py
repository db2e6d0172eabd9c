"""The `head_sim` node: a simulated head with the topics of a real one."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any

from geometry_msgs.msg import Quaternion
from sensor_msgs.msg import CameraInfo, Image, JointState
from std_msgs.msg import ColorRGBA, Header, String
from trajectory_msgs.msg import JointTrajectory
from visualization_msgs.msg import Marker, MarkerArray

from avision_ros.errors import UserError
from avision_ros.head.arm import TRAJECTORY_TOPIC
from avision_ros.head.simulation import Simulator, SimulatorSettings
from avision_ros.nodes.base import StageNode
from avision_ros.records import SECOND, Result
from avision_ros.ros.messages import markers
from avision_ros.ros.messages.conversion import (
    create_camera_info_message,
    create_duration,
    create_header,
    create_point_message,
    read_waypoints,
)
from avision_ros.ros.node_settings import HeadSimNodeSettings
from avision_ros.ros.qos import LATCHED_QOS, LATEST_QOS, QUEUED_QOS
from avision_ros.ros.simulator.clock import SimulatorClock
from avision_ros.ros.simulator.mobile_base import WORLD_FRAME, SimulatedBase
from avision_ros.ros.topics.depth_output import DepthOutput
from avision_ros.ros.topics.images import (
    ImageOutput,
    get_second_camera_topic,
    publish_image,
    resolve_camera_topics,
)
from avision_ros.ros.topics.pause_listener import PauseListener
from avision_ros.ros.topics.publishing import publish_if_subscribed
from avision_ros.simulation.scene import ColouredTriangles, ObjectTruth

_OBSERVER_IMAGE_PERIOD = SECOND // 12
_MESH_PERIOD = 0.2  # Seconds between mesh updates of moving objects.
_GROUND_TRUTH_PERIOD = 1.0  # Boxes are republished and expire, so that rviz drops an absent object.


class HeadSimNode(StageNode):
    """Executes joint trajectories, and publishes the rendered images and their ground truth.

    - Subscribes: `head_controller/joint_trajectory`, `head_sim/arm_controller/joint_trajectory`
      (with `arm`), `cmd_vel` (Twist), `scene_memory/paused`.
    - Publishes: `image`, `image/compressed`, `camera_info`, `depth/image_raw` (with `depth`),
      `right/image` and `right/camera_info` (with `stereo`), `joint_states`, `odom`, `tf` and
      `tf_static` (`map`, `odom` and the base frame; they need `tf2_msgs`), `/clock` (under
      `use_sim_time`, unless another node does), `ground_truth` (a box marker for each object,
      its name as the namespace), `ground_truth/boxes` (a `results` record of the boxes in each
      image), `world` (the meshes in `map`, for rviz; those of the arm and of moving objects are on
      `markers`), `head_sim/debug_image` (the observer camera).
    """

    OWN_SETTINGS = HeadSimNodeSettings
    STAGE_SETTINGS = (SimulatorSettings,)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._simulator = Simulator(self.config[SimulatorSettings])
        self._period = round(SECOND / self._simulator.settings.rate)
        self._simulator_clock = SimulatorClock(self, self._period)
        self._stamp, self._observer_stamp = self.get_time_ns(), 0
        self._images = ImageOutput(self)
        self._depth = DepthOutput(self) if self._simulator.settings.depth else None
        self._second_camera = None
        if self._simulator.settings.stereo and self._simulator.head.second_camera_frame:
            raw, _, info = resolve_camera_topics(
                self, get_second_camera_topic(resolve_camera_topics(self)[0])
            )
            self._second_camera = (
                self.create_output(Image, raw),
                self.create_output(CameraInfo, info),
            )
        self._base = SimulatedBase(self, self._simulator)
        self._pause_listener = PauseListener(self)
        self._joint_state_publisher = self.create_output(JointState, "joint_states")
        self._box_publisher = self.create_output(String, "ground_truth/boxes")
        self._observer_publisher = self.create_output(Image, "head_sim/debug_image")
        self._ground_truth_publisher = self.create_output(MarkerArray, "ground_truth", LATCHED_QOS)
        self._world_publisher = self.create_output(MarkerArray, "world", LATCHED_QOS)
        self._marker_publisher = self.create_output(MarkerArray, "markers")
        self._world_is_published = False
        self._moving_names: set[str] = set()
        self._publish_ground_truth()
        on_trajectory = partial(self._on_trajectory, self._simulator.follow)
        self.create_subscription(
            JointTrajectory, "head_controller/joint_trajectory", on_trajectory, LATEST_QOS
        )
        if arm := self._simulator.arm:
            on_trajectory = partial(self._on_trajectory, arm.follow)
            self.create_subscription(JointTrajectory, TRAJECTORY_TOPIC, on_trajectory, QUEUED_QOS)
        self.create_steady_timer(_MESH_PERIOD, self._publish_meshes)
        self.create_steady_timer(self._period / SECOND, self._step_simulation)
        self.create_steady_timer(_GROUND_TRUTH_PERIOD, self._publish_ground_truth)

    def configure(self) -> None:
        previous_arrangement = self._simulator.settings.arrangement
        self._simulator.settings = self.config[SimulatorSettings]
        if self._simulator.settings.depth and not self._depth:
            self._depth = DepthOutput(self)
        if self._simulator.settings.arrangement != previous_arrangement:
            self._world_is_published = False
            self._publish_ground_truth()

    def close(self) -> None:
        self._simulator.close()

    def _on_trajectory(self, follow: Callable[..., None], trajectory: JointTrajectory) -> None:
        try:
            follow(trajectory.joint_names, read_waypoints(trajectory, self._stamp))
        except UserError as error:
            self.log_warning(f"Refused a trajectory: {error}")

    def _step_simulation(self) -> None:
        simulator = self._simulator
        stamp = self._simulator_clock.advance_time()
        if stamp in (0, self._stamp):  # Simulated time has not started, or is paused.
            return
        simulator.step(max(0, stamp - (self._stamp or stamp)) / SECOND)
        self._stamp = stamp
        self._joint_state_publisher.publish(_create_joint_state(stamp, simulator))
        self._base.publish_pose(stamp)
        if not self._pause_listener.is_paused:
            self._publish_images(create_header(stamp, simulator.head.camera_frame))
        if (
            simulator.settings.moving
            or simulator.base_velocity.any()
            or (simulator.arm and simulator.arm.is_active)
        ):
            self._publish_ground_truth()

    def _publish_meshes(self) -> None:
        if not (
            self._marker_publisher.get_subscription_count()
            or self._world_publisher.get_subscription_count()
        ):
            return
        if (names := self._simulator.get_moving_names()) != self._moving_names:
            self._moving_names, self._world_is_published = names, False
        if names:
            publish_if_subscribed(self._marker_publisher, self._create_moving_meshes)
        if not self._world_is_published and self._world_publisher.get_subscription_count():
            self._world_publisher.publish(self._create_static_meshes())
            self._world_is_published = True

    def _publish_images(self, header: Header) -> None:
        simulator = self._simulator
        with self.processing(header):
            image = simulator.render()
            if self._second_camera:
                images, infos = self._second_camera
                second = create_header(self._stamp, simulator.head.second_camera_frame)
                infos.publish(create_camera_info_message(second, simulator.calibration))
                publish_image(images, second, simulator.render_second_camera)
            if self._depth and simulator.settings.depth:
                self._depth.publish(header, simulator.render_depth)
            self._images.publish(header, image, simulator.calibration)
        publish_if_subscribed(self._box_publisher, self._create_boxes_record)
        if abs(self._stamp - self._observer_stamp) >= _OBSERVER_IMAGE_PERIOD:
            self._observer_stamp = self._stamp
            publish_image(self._observer_publisher, header, simulator.render_outside)

    def _publish_ground_truth(self) -> None:
        boxes = self._create_markers(
            _create_box_marker, self._simulator.objects, self._simulator.head.base_frame
        )
        self._ground_truth_publisher.publish(MarkerArray(markers=boxes))

    def _create_static_meshes(self) -> MarkerArray:
        meshes = self._simulator.get_triangles(in_world=True)
        static_meshes = [mesh for mesh in meshes if mesh.name not in self._moving_names]
        return MarkerArray(
            markers=[
                Marker(action=Marker.DELETEALL),
                *self._create_markers(_create_mesh_marker, static_meshes),
            ]
        )

    def _create_moving_meshes(self) -> MarkerArray:
        all_meshes = self._simulator.get_triangles(in_world=True)
        meshes = self._create_markers(
            _create_mesh_marker, [mesh for mesh in all_meshes if mesh.name in self._moving_names]
        )
        for mesh in meshes:
            mesh.lifetime = create_duration(0.5)
        return MarkerArray(markers=meshes)

    def _create_boxes_record(self) -> String:
        result = Result(self.get_name(), self._stamp, detections=self._simulator.visible_objects())
        return String(data=result.to_json())

    def _create_markers(
        self, create_marker: Callable[..., Marker], items: Sequence[Any], frame: str = WORLD_FRAME
    ) -> list[Marker]:
        header = Header(frame_id=frame)
        # Ids are per object name, so they stay stable when another object is removed.
        indices: defaultdict[str, Iterator[int]] = defaultdict(count)
        return [create_marker(header, next(indices[item.name]), item) for item in items]


def _create_joint_state(stamp: int, simulator: Simulator) -> JointState:
    positions, velocities = simulator.positions, simulator.velocities
    return JointState(
        header=create_header(stamp),
        name=list(positions),
        position=list(map(float, positions.values())),
        velocity=[float(velocities[name]) for name in positions],
    )


def _create_box_marker(header: Header, index: int, ground_truth: ObjectTruth) -> Marker:
    box = markers.create_marker(
        header,
        ground_truth.name,
        index,
        Marker.CUBE,
        ground_truth.size,
        markers.GREY,
        position=ground_truth.centre,
        lifetime=3 * _GROUND_TRUTH_PERIOD,
    )
    box.pose.orientation = Quaternion(
        **dict(zip("xyzw", map(float, ground_truth.orientation), strict=True))
    )
    return box


def _create_mesh_marker(header: Header, index: int, triangles: ColouredTriangles) -> Marker:
    mesh = markers.create_marker(
        header, triangles.name, index, Marker.TRIANGLE_LIST, (1, 1, 1), markers.WHITE, lifetime=0
    )
    mesh.frame_locked = True  # rviz's fixed frame may be the moving base.
    mesh.points = [create_point_message(point) for point in triangles.points]
    mesh.colors = [ColorRGBA(r=r, g=g, b=b, a=1.0) for r, g, b in triangles.colours.tolist()]
    return mesh
