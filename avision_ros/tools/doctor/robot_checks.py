"""The checks that `avision doctor` runs on a live robot."""

from collections.abc import Iterator
from itertools import product

from rclpy.duration import Infinite
from rclpy.qos import QoSCompatibility, QoSProfile, qos_check_compatible

from avision_ros.errors import UserError
from avision_ros.head.checks import topics
from avision_ros.head.checks.axes import check_axes
from avision_ros.head.checks.finding import Finding
from avision_ros.head.checks.trials import run_axis_trials
from avision_ros.head.gaze_solver import GazeSolver
from avision_ros.head.kinematics import Head
from avision_ros.head.settings import SaccadeSettings
from avision_ros.io.calibration import Calibration, read_calibration
from avision_ros.ros.node_settings import ImageNodeSettings
from avision_ros.ros.services.hold_state import get_hold_path
from avision_ros.ros.topics.images import decode_frame
from avision_ros.ros.topics.joints import list_controllers
from avision_ros.tools.doctor.robot_probe import RobotProbe

_TRAJECTORY_TYPE = "trajectory_msgs/msg/JointTrajectory"
# Our publishers' QoS, as discovery would report it.
_COMMAND_QOS = QoSProfile(depth=1, deadline=Infinite, liveliness_lease_duration=Infinite)
_NON_BLOCKING_FAULTS = (
    "image frame",
    "QoS",
)  # These affect neither the safety nor the validity of the axis test.


class RobotChecker:
    """Checks the head model and calibration that the nodes would use with the same settings."""

    def __init__(
        self, robot: RobotProbe, settings: SaccadeSettings, camera: ImageNodeSettings
    ) -> None:
        self._robot, self._settings, self._camera = robot, settings, camera
        self._urdf_is_given = "urdf" in settings.model_fields_set
        self._aiming: GazeSolver | None = None
        self._calibration: Calibration | None = None
        self._faults: list[str] = []

    def check_topics(self) -> list[Finding]:
        """Record the robot's topics and check them, without publishing."""
        self._robot.record_topics()
        findings = [*self._check_images(), *self._check_head(), *self._check_qos()]
        self._faults = [subject for state, subject, _ in findings if state == "FAULT"]
        return findings

    def check_axes(self) -> list[Finding]:
        """Move each joint and check the image motion; raise UserError if moving is unsafe.

        Call `check_topics` first.
        """
        robot, aiming, calibration = self._robot, self._aiming, self._calibration
        robot.check_exclusive_control()
        if (hold_path := get_hold_path(robot.node.get_namespace())).exists():
            raise UserError(f"Not moving the head: it is held. To release it, delete {hold_path}.")
        if faults := [subject for subject in self._faults if subject not in _NON_BLOCKING_FAULTS]:
            raise UserError(f"Not moving the head; first fix: {', '.join(dict.fromkeys(faults))}.")
        if aiming is None or calibration is None:
            raise UserError("There is no head to move; start its drivers, or leave out --move.")
        robot.connect_controller()
        try:
            trials = list(run_axis_trials(robot, aiming, robot.positions, calibration))
        except KeyboardInterrupt:
            raise KeyboardInterrupt("The head was sent back to where it started.") from None
        return list(check_axes(aiming.head, calibration, trials))

    def _check_images(self) -> Iterator[Finding]:
        robot = self._robot
        if robot.image is None:
            yield self._diagnose_missing_messages(
                "image", robot.images.topic, "sensor_msgs/msg/Image"
            )
            return
        yield from topics.check_timing("image", robot.images, self._settings.stale_timeout)
        try:
            height, width = decode_frame(robot.image).image.shape[:2]
        except UserError as error:
            yield Finding("FAULT", "image format", str(error))
            return
        encoding = getattr(robot.image, "encoding", None) or robot.image.format
        yield Finding("ok", "image format", f"{width}×{height}, {encoding}")
        try:
            yield from self._check_calibration(width, height, robot.image.header.frame_id)
        except UserError as error:
            yield Finding("FAULT", "calibration", str(error))

    def _check_calibration(self, width: int, height: int, frame_id: str) -> Iterator[Finding]:
        info, camera, calibration = self._robot.info, self._camera, None
        if camera.calibration:
            calibration = read_calibration(camera.calibration)
        elif info:
            calibration = Calibration.from_message(info)
            if calibration and info.header.frame_id != frame_id:
                frames = f"'{info.header.frame_id}', and the image from '{frame_id}'"
                fix = "give each camera's topics a namespace of their own"
                yield Finding("FAULT", "camera_info", f"it is from {frames}; {fix}")
        if calibration is None:
            self._calibration = Calibration.from_field_of_view(width, height, camera.field_of_view)
            cause = f"{'no intrinsics in' if info else 'no message on'} {self._robot.info_topic}"
            fallback = f"field_of_view ({camera.field_of_view:g} rad) is used"
            yield Finding("absent", "calibration", f"{cause}, so {fallback}; calibrate the camera")
            return
        calibration = (
            calibration.to_rectified() if "image_rect" in self._robot.images.topic else calibration
        )
        self._calibration = calibration.scale_to_size(width, height)
        yield topics.check_calibration(calibration, width, height)

    def _check_head(self) -> Iterator[Finding]:
        robot, settings = self._robot, self._settings
        if robot.states:
            yield from topics.check_timing("joint_states", robot.joints, settings.stale_timeout)
        else:
            finding = self._diagnose_missing_messages(
                "joint_states", robot.joints.topic, "sensor_msgs/msg/JointState"
            )
            if not (self._urdf_is_given or robot.description):
                yield Finding("absent", "head", f"a fixed camera needs none: {finding.detail}")
                return
            yield finding
        uses_description = robot.description and not self._urdf_is_given
        source = robot.description_topic if uses_description else settings.urdf
        try:
            load_head, urdf = (
                (Head.from_urdf, robot.description) if uses_description else (Head.load, source)
            )
            self._aiming = aiming = GazeSolver(
                load_head(urdf, settings.camera_frame), settings.joints
            )
        except UserError as error:
            yield Finding("FAULT", "URDF", f"{source}: {error}")
            return
        default = (
            ""
            if uses_description or self._urdf_is_given
            else " (the default; no --urdf or robot_description)"
        )
        yield Finding("ok", "URDF", source + default)
        if robot.image:
            yield topics.check_image_frame(robot.image.header.frame_id, aiming.head)
        if robot.states:
            yield from topics.check_joint_states(
                robot.states, aiming, settings, bool(robot.get_competing_publishers())
            )
        yield self._check_controller()

    def _check_controller(self) -> Finding:
        topic = self._robot.trajectory_topic
        subscribers = list_controllers(self._robot.node, topic)
        if not subscribers:
            fix = "start a joint_trajectory_controller named head_controller"
            if other_topics := self._list_other_topics(topic, _TRAJECTORY_TYPE):
                fix += f", or remap the topic to {other_topics}"
            return Finding("FAULT", "controller", f"no subscriber on {topic}; {fix}")
        for subscriber in subscribers:
            if subscriber.topic_type != _TRAJECTORY_TYPE:
                fault = f"takes {subscriber.topic_type}; use a joint_trajectory_controller"
            elif mismatch := _describe_qos_mismatch(_COMMAND_QOS, subscriber.qos_profile):
                fault = f"has an incompatible QoS ({mismatch}); use the default QoS"
            else:
                return Finding("ok", "controller", f"{subscriber.node_name} subscribes to {topic}")
        return Finding("FAULT", "controller", f"{subscriber.node_name} {fault}")

    def _check_qos(self) -> Iterator[Finding]:
        """Yield a fault for each publisher and subscriber with incompatible QoS, ours included."""
        robot, node = self._robot, self._robot.node
        for topic in (
            *(robot.images.topic, robot.info_topic, robot.joints.topic),
            *(robot.trajectory_topic, robot.description_topic),
        ):
            for publisher, subscriber in product(
                node.get_publishers_info_by_topic(topic),
                node.get_subscriptions_info_by_topic(topic),
            ):
                if mismatch := _describe_qos_mismatch(
                    publisher.qos_profile, subscriber.qos_profile
                ):
                    is_own = subscriber.node_name == node.get_name()
                    name = "avision" if is_own else subscriber.node_name
                    pair = f"{name} cannot receive from {publisher.node_name}"
                    fix = "make the publisher's QoS as strong as the subscriber's"
                    yield Finding("FAULT", "QoS", f"on {topic}, {pair} ({mismatch}); {fix}")

    def _diagnose_missing_messages(self, subject: str, topic: str, message_type: str) -> Finding:
        if publishers := self._robot.node.get_publishers_info_by_topic(topic):
            name, offered = publishers[0].node_name, publishers[0].topic_type
            fix = (
                "read its log"
                if offered == message_type
                else f"it is {offered}, and {message_type} is needed"
            )
            return Finding(
                "FAULT", subject, f"{name} advertises {topic} but no message was received; {fix}"
            )
        other_topics = self._list_other_topics(topic, message_type)
        fix = (
            f"did you mean {other_topics}?"
            if other_topics
            else "start its driver, in this ROS_DOMAIN_ID"
        )
        return Finding("FAULT", subject, f"nothing publishes {topic}; {fix}")

    def _list_other_topics(self, topic: str, message_type: str) -> str:
        """Format up to six topics of `message_type`, excluding `topic`."""
        topic_types = self._robot.node.get_topic_names_and_types()
        return " or ".join(
            [
                name
                for name, message_types in topic_types
                if message_type in message_types and name != topic
            ][:6]
        )


def _describe_qos_mismatch(offered: QoSProfile, requested: QoSProfile) -> str:
    """Return why the two profiles are incompatible; empty if they are compatible."""
    compatibility, reason = qos_check_compatible(offered, requested)
    return (
        reason.removeprefix("ERROR: ").split(";")[0]
        if compatibility == QoSCompatibility.ERROR
        else ""
    )
