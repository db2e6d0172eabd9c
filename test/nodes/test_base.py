"""The behaviour of `StageNode`, tested on a node in this process."""

import threading
import time
from itertools import count
from types import SimpleNamespace

import pytest

pytest.importorskip("rclpy")

from rcl_interfaces.srv import SetParametersAtomically
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from avision_ros.errors import UserError
from avision_ros.nodes.base import StageNode
from avision_ros.nodes.client import NodeClient
from avision_ros.ros.executors import open_ros_session
from avision_ros.ros.messages.conversion import create_header, create_image_message, get_stamp
from avision_ros.ros.node_settings import ImageInputSettings
from avision_ros.ros.services.caller import create_server_monitor
from avision_ros.ros.services.requests import LabelRequest
from avision_ros.ros.services.server import ServiceServer
from avision_ros.ros.topics import images
from avision_ros.ros.topics.images import FrameBuffer, ImageInput


class FlakySettings(ImageInputSettings):
    section = "flaky"


class FlakyNode(StageNode):
    """Raises on a message whose frame_id is not an integer, and on every request."""

    OWN_SETTINGS = FlakySettings

    def __init__(self, namespace=""):
        super().__init__(namespace=namespace)
        self.numbers, self.frames = [], FrameBuffer(self)
        self.create_subscription(Header, "numbers", self._on_number, 100)
        ServiceServer(self).offer_command("forget", LabelRequest, lambda _: 1 / 0)

    def _on_number(self, header):
        with self.processing(header):
            self.numbers.append(int(header.frame_id))


@pytest.fixture
def executors():
    with open_ros_session() as executors:
        yield executors


@pytest.fixture
def idle_node():
    with open_ros_session():
        yield (node := FlakyNode())
        node.destroy_node()


def test_exceptions_drop_messages_until_the_consecutive_error_limit(probe, executors, capfd):
    probe.allows_errors = True
    executors.add_node(node := FlakyNode(probe.namespace))

    def publish_inputs(*texts):
        executors.wait(0)
        for text in texts:
            probe.publish("numbers", Header(frame_id=text), 100)

    probe.wait_until(lambda: len(node.numbers) > 60, lambda: publish_inputs(*["x", "1"] * 10))
    assert node.health.error_count >= 60
    assert capfd.readouterr().err.count("Traceback") == 1
    assert "Internal error in flaky (ZeroDivisionError" in probe.client.forget("mug").message
    with pytest.raises(ValueError, match="invalid literal"):
        probe.wait_until(lambda: False, lambda: publish_inputs(*"x" * 20))


def test_warnings_are_throttled_per_message(idle_node, capfd):
    for text in ("1 is short.", "2 is short.", "It is dark."):
        idle_node.log_warning(text)
    logged = [line.partition("]: ")[2] for line in capfd.readouterr().err.splitlines()]
    assert logged == ["1 is short.", "It is dark."]


def test_diagnostics_report_the_cause_of_missing_input(idle_node):
    def get_message():
        return idle_node.health.create_status(
            "flaky", time.monotonic() + 9, idle_node.describe_missing_input()
        ).message

    assert get_message().endswith("nothing publishes /image")
    with idle_node.processing(Header()):
        images.decode_frame(Image(encoding="16UC1"))
    assert get_message().startswith("This is a depth image")


def test_on_request_node_is_stale_only_with_a_pending_request(idle_node, red_disc):
    def is_healthy_after(seconds):
        return (
            idle_node.health.create_status("flaky", time.monotonic() + seconds).message == "running"
        )

    frames = FrameBuffer(idle_node, on_request=True)
    assert is_healthy_after(9)
    frames.request_frame(create_header(1), lambda _: None)
    assert not is_healthy_after(9)
    frames._on_image(create_image_message(create_header(1), red_disc))
    assert is_healthy_after(9)


def test_frame_buffer_evicts_by_size_and_by_use(idle_node, red_disc, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(images, "time", clock)
    monkeypatch.setattr(images, "_MAX_BUFFER_BYTES", 20 * red_disc.nbytes)
    for stamp in range(1, 101):
        clock.monotonic = lambda stamp=stamp: stamp / 10
        idle_node.frames._on_image(create_image_message(create_header(stamp), red_disc))
    served_stamps = []
    for stamp in (80, 81, 90, 90, 85, 0):
        idle_node.frames.request_frame(
            create_header(stamp), lambda frame: served_stamps.append(frame.stamp)
        )
    assert served_stamps == [81, 90, 90, 100]


def test_overloaded_input_drops_frames_instead_of_queueing(probe, executors, red_disc):
    node, received_stamps, sent = FlakyNode(probe.namespace), [], count(1)
    unblock_event = threading.Event()

    def on_image(get_message):
        received_stamps.append(get_stamp(get_message.header))
        unblock_event.wait(20)

    def publish_inputs():
        probe.publish("image", create_image_message(create_header(next(sent)), red_disc[:8, :8]))

    ImageInput(node, on_image)
    executors.add_node(node)
    probe.wait_until(lambda: received_stamps, publish_inputs)
    for _ in range(100):
        publish_inputs()
    probe.spin(0.2)
    unblock_event.set()
    probe.wait_until(lambda: received_stamps[-1] > received_stamps[0] + 100, publish_inputs)
    assert len([stamp for stamp in received_stamps if stamp <= received_stamps[0] + 100]) < 20
    assert node.health.dropped_count > 80


def test_node_client_calls_services_until_closed(probe, executors):
    probe.allows_errors = True
    executors.add_node(node := FlakyNode(probe.namespace))
    client = NodeClient(node, timeout=60)
    assert "ZeroDivisionError" in client.forget("mug").message
    client.close()
    with pytest.raises(UserError, match=r"Nothing offers .*/hold; check that its node runs"):
        client.hold()


def test_server_monitor_detects_a_replaced_server(probe, executors):
    first = FlakyNode(probe.namespace)
    client = probe.node.create_client(SetParametersAtomically, "forget")
    probe.wait_until(lambda: client.service_is_ready() and _count_nodes(probe) == 1)
    # The graph attributes a service to its node later than the service becomes ready.
    list_services = probe.node.get_service_names_and_types_by_node
    probe.wait_until(
        lambda: f"{probe.namespace}/forget" in dict(list_services("flaky", probe.namespace))
    )
    is_server_lost = create_server_monitor(probe.node, client)
    executors.add_node(FlakyNode(probe.namespace))
    probe.wait_until(lambda: _count_nodes(probe) == 2)
    assert not is_server_lost()
    first.destroy_node()
    probe.wait_until(lambda: is_server_lost() and client.service_is_ready())


def _count_nodes(probe):
    publishers = probe.node.get_publishers_info_by_topic("/diagnostics")
    return sum(publisher.node_namespace == probe.namespace for publisher in publishers)


@pytest.mark.parametrize("arguments", [["--params-file", "nowhere.yaml"], ["count:=5"], ["-p"]])
def test_invalid_ros_arguments_raise_user_error(arguments):
    with (
        pytest.raises(UserError, match="ROS could not start"),
        open_ros_session(["--ros-args", *arguments]),
    ):
        pass
