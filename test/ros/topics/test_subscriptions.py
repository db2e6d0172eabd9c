import pytest

pytest.importorskip("rclpy")

from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image

from avision_ros.ros.topics.subscriptions import QosMatchedSubscription


def test_reliability_follows_the_publisher_with_a_single_reader(probe):
    received = []
    subscription = QosMatchedSubscription(
        probe.node, Image, "image", lambda *m: received.append(m), 1
    )

    def get_reliabilities():
        images = [s for s in probe.node.subscriptions if s.msg_type is Image]
        return [s.qos_profile.reliability.name for s in images]

    assert get_reliabilities() == ["RELIABLE"]
    for qos, expected in ((qos_profile_sensor_data, "BEST_EFFORT"), (5, "RELIABLE")):
        publisher = probe.node.create_publisher(Image, "image", qos)
        received.clear()

        def publish_image(publisher=publisher):
            subscription.match_publishers()
            assert len(get_reliabilities()) <= 1
            publisher.publish(Image())

        probe.wait_until(
            lambda expected=expected: received and get_reliabilities() == [expected], publish_image
        )
        probe.node.destroy_publisher(publisher)
