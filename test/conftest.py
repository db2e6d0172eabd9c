"""Fixtures for the whole suite: real data, and a probe that starts nodes and exchanges messages."""

import itertools
import os
import signal
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import settings

# No test may reach a robot on the same network, or another test run on this computer.
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = str(30 + os.getpid() % 70)
os.environ.pop("ROS_STATIC_PEERS", None)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
settings.load_profile("seeded")

# Seconds; the first start compiles kernels. Only a failing test waits this long.
WAIT_TIMEOUT = 180
_namespace_indices = itertools.count()


@pytest.fixture(scope="session")
def data():
    """The directory of real images and recordings, which is not part of the repository."""
    if not os.environ.get("AVISION_DATA"):
        pytest.skip("AVISION_DATA is not set to the directory of real data")
    return Path(os.environ["AVISION_DATA"]).resolve()


class Probe:
    """Starts nodes in a unique namespace, and uses their topics, services and parameters."""

    def __init__(self, stack):
        from rcl_interfaces.msg import Log

        from avision_ros.nodes.client import Client

        self.namespace = f"/test_{next(_namespace_indices)}"
        self.client = stack.enter_context(Client(self.namespace, timeout=WAIT_TIMEOUT))
        self.node = self.client.node
        self.stack = stack
        self._publishers = {}
        self._processes = []
        self.allows_errors = False
        self.node.create_subscription(Log, "/rosout", self._on_log, 100)

    def _on_log(self, log):
        """Fail the test on an unexpected exception, which the node itself only logs."""
        if f"/{log.name}".startswith(f"{self.namespace}.") and not self.allows_errors:
            assert not log.msg.startswith("Traceback"), log.msg

    def start_node(self, name, *remappings, **parameters):
        from avision_ros.ros.launch_graph.runner import start_node_process

        arguments = ["--ros-args"]
        for rule in (f"__ns:={self.namespace}", *remappings):
            arguments += ["-r", rule]
        for key, value in parameters.items():
            arguments += ["-p", f"{key}:={value}"]
        context = ExitStack()
        process = context.enter_context(start_node_process(name, arguments))
        self._processes.append(process)
        self.stack.callback(self._stop_node, process, context)
        return process

    def kill_node(self, process):
        """Send SIGKILL. A node that any other signal kills fails the test."""
        process.kill()
        assert process.wait() == -signal.SIGKILL, f"{process.args} had already exited"
        self._processes.remove(process)

    def _stop_node(self, process, context):
        # The SIGTERM of teardown may precede the signal handlers of a node that has just started.
        allowed_signals = {signal.SIGTERM} if process.poll() is None else set()
        context.close()
        if process in self._processes and process.returncode < 0:
            assert -process.returncode in allowed_signals, (
                f"{process.args} was killed by signal {-process.returncode}"
            )

    def record_topic(self, message_type, topic, qos=100):
        """Return a list to which the topic's messages are appended while the probe spins."""
        received = []
        self.node.create_subscription(message_type, topic, lambda m: received.append(m), qos)
        return received

    def publish(self, topic, message, qos=10):
        key = (topic, type(message))
        if key not in self._publishers:
            self._publishers[key] = self.node.create_publisher(type(message), topic, qos)
        self._publishers[key].publish(message)

    def spin(self, seconds):
        end = time.monotonic() + seconds
        while (remaining := end - time.monotonic()) > 0:
            self.client.executor.spin_once(remaining)

    def wait_until(self, condition, step=lambda: None):
        """Call `step` and spin until `condition` returns a true value; return that value."""
        deadline = time.monotonic() + WAIT_TIMEOUT
        while not (outcome := condition()):
            assert time.monotonic() < deadline, f"the condition was not met within {WAIT_TIMEOUT} s"
            for process in self._processes:
                assert not process.poll(), f"{process.args} exited with code {process.returncode}"
            step()
            self.spin(0.03)
        return outcome

    def create_header(self, frame_id="camera"):
        from avision_ros.ros.messages.conversion import create_header

        return create_header(self.node.get_clock().now().nanoseconds, frame_id)

    def publish_image(self, image, topic="image"):
        from avision_ros.ros.messages.conversion import create_image_message

        self.publish(topic, create_image_message(self.create_header(), image))

    def call_service(self, service_type, name, **fields):
        return self.client.call_service(service_type, name, service_type.Request(**fields))

    def set_parameter(self, node, key, value):
        from rcl_interfaces.srv import SetParameters
        from rclpy.parameter import Parameter

        parameter = Parameter(key, value=value).to_parameter_msg()
        return self.call_service(
            SetParameters, f"{node}/set_parameters", parameters=[parameter]
        ).results[0]

    def watch_status(self, node):
        """Return a function that gets the node's latest diagnostic message and values, or {}."""
        from diagnostic_msgs.msg import DiagnosticArray

        arrays = self.record_topic(DiagnosticArray, "/diagnostics")

        def get_status():
            statuses = [s for a in arrays for s in a.status if s.name == f"{self.namespace}/{node}"]
            return (
                {"message": statuses[-1].message, **{v.key: v.value for v in statuses[-1].values}}
                if statuses
                else {}
            )

        return get_status


@pytest.fixture
def probe(monkeypatch, tmp_path_factory):
    pytest.importorskip("rclpy", reason="the nodes need ROS 2, or the `ros` extra")
    monkeypatch.setenv("ROS_HOME", str(tmp_path_factory.mktemp("ros")))  # holds the default store
    monkeypatch.delenv("AVISION_ISOLATED", raising=False)  # left by a test that runs the demo
    with ExitStack() as stack:
        yield Probe(stack)


@pytest.fixture
def red_disc():
    """A 320x240 grey image with a red disc of radius 18 at (220, 80)."""
    image = np.full((240, 320, 3), 128, np.uint8)
    return cv2.circle(image, (220, 80), 18, (30, 30, 220), -1, cv2.LINE_AA)


class TableCamera:
    """Publishes a ball and a block on a table from 0.8 m above, on a thread, at 10 Hz.

    With `has_geometry` it adds depth, camera_info and its pose in `map` as odometry.
    """

    BLOCK_PIXEL = (67, 167)
    BLOCK_POSITION = (-0.2313, -0.1188, 0.05)  # Of its top face, which is longer along x.
    BLOCK_WIDTH = 0.09

    def __init__(self, namespace):
        from avision_ros.ros.context import Connection

        self.ball, self.has_block, self.has_geometry, self.offset = (220, 80), True, False, 0.0
        self._connection, self._publishers = Connection(namespace), {}
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._publish_frames)
        self._thread.start()

    def close(self):
        self._closing.set()
        self._thread.join()
        self._connection.close()

    def _render_frame(self):
        image = np.full((240, 320, 3), 110, np.uint8)
        depth = np.full((240, 320), 0.8, np.float32)
        if self.has_block and not self.offset:
            image[150:186, 40:96], depth[150:186, 40:96] = (220, 90, 20), 0.75
            image[160:166, 50:70] = (250, 200, 160)
        if (ball := self.ball) and not self.offset:
            cv2.circle(image, ball, 22, (30, 30, 220), -1, cv2.LINE_AA)
            cv2.circle(image, (ball[0] - 8, ball[1] - 8), 6, (160, 160, 255), -1, cv2.LINE_AA)
            cv2.circle(depth, ball, 22, 0.72, -1)
        return image, depth

    def _publish_frames(self):
        from avision_ros.io.calibration import Calibration
        from avision_ros.records import Transform
        from avision_ros.ros.messages.conversion import (
            create_camera_info_message,
            create_header,
            create_image_message,
        )
        from avision_ros.ros.messages.geometry import create_depth_message, create_odometry_message

        node = self._connection.node
        calibration = Calibration.from_field_of_view(320, 240, 2 * np.arctan(160 / 300))
        while not self._closing.wait(0.1):
            stamp, (image, depth) = node.get_clock().now().nanoseconds, self._render_frame()
            header, pose, messages = create_header(stamp, "camera"), np.diag([1.0, -1, -1, 1]), {}
            pose[:3, 3] = self.offset, 0, 0.8
            if self.has_geometry:
                messages["odom"] = create_odometry_message(Transform(stamp, "map", "camera", pose))
                messages["camera_info"] = create_camera_info_message(header, calibration)
                messages["depth/image_raw"] = create_depth_message(header, depth)
            for topic, message in (
                messages | {"image": create_image_message(header, image)}
            ).items():
                if topic not in self._publishers:
                    self._publishers[topic] = node.create_publisher(type(message), topic, 10)
                self._publishers[topic].publish(message)


@pytest.fixture
def table_camera(probe):
    with closing(TableCamera(probe.namespace)) as camera:
        yield camera


@pytest.fixture(autouse=True)
def restore_scheduling_policy():
    """As root, the SVT-AV1 encoder makes its caller real-time, which nodes would inherit."""
    yield
    if hasattr(os, "sched_getscheduler") and os.sched_getscheduler(0) == os.SCHED_FIFO:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
