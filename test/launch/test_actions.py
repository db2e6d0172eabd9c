"""The actions, `detections_3d` and object TF frames. These need a ROS install."""

import pytest

pytest.importorskip("avision_ros_interfaces", reason="the actions need a build of interfaces/")

from action_msgs.msg import GoalStatus
from avision_ros_interfaces.action import Find, Teach
from avision_ros_interfaces.msg import Status
from rclpy.action import ActionClient
from rclpy.time import Time
from tf2_ros import Buffer, TransformListener
from vision_msgs.msg import Detection2DArray, Detection3DArray

from avision_ros import outcomes


class Goal:
    def __init__(self, probe, client, goal):
        self.probe, self.feedback = probe, []
        probe.wait_until(client.server_is_ready)
        sent = client.send_goal_async(goal, lambda message: self.feedback.append(message.feedback))
        probe.wait_until(sent.done)
        self.handle = sent.result()
        self.response = self.handle.get_result_async()

    def wait_for_state(self, state):
        return self.probe.wait_until(lambda: [f for f in self.feedback if f.state == state])[0]

    def wait_for_result(self):
        self.probe.wait_until(self.response.done)
        return self.response.result().status, self.response.result().result


def get_xyz(vector):
    return vector.x, vector.y, vector.z


def test_the_status_codes_are_those_of_the_client():
    codes = {status.name: getattr(Status, status.name) for status in outcomes.Status}
    assert codes == outcomes.Status.__members__


def test_actions_teach_and_find_an_object_that_is_then_in_tf(probe, table_camera):
    table_camera.has_geometry = True
    probe.start_node("scene_memory", teach_time=0.5, search_time=120.0)
    find_client, teach_client = (
        ActionClient(probe.node, Find, "find"),
        ActionClient(probe.node, Teach, "teach"),
    )
    probe.stack.callback(find_client.destroy)
    probe.stack.callback(teach_client.destroy)
    detections_2d = probe.record_topic(Detection2DArray, "detections")
    detections_3d, buffer = probe.record_topic(Detection3DArray, "detections_3d"), Buffer()
    probe.stack.callback(TransformListener(buffer, probe.node).unregister)
    probe.wait_until(lambda: detections_3d and detections_3d[-1].header.frame_id == "map")
    expected = pytest.approx(table_camera.BLOCK_POSITION, abs=0.01)

    for goal, code in [
        (Find.Goal(label="Blue block"), Status.UNKNOWN_LABEL),
        (Find.Goal(label="Blue block", seconds=-1.0), Status.INVALID_REQUEST),
    ]:
        status, result = Goal(probe, find_client, goal).wait_for_result()
        assert (status, result.status.code, result.object.id) == (
            GoalStatus.STATUS_ABORTED,
            code,
            0,
        )

    point = list(map(float, table_camera.BLOCK_PIXEL))
    long_goal = Goal(probe, teach_client, Teach.Goal(label="wrong", point=point, seconds=99.0))
    block_id = long_goal.wait_for_state("collecting").region
    queued = Goal(probe, teach_client, Teach.Goal(label="Blue block", region=block_id))
    queued.wait_for_state("queued")
    long_goal.handle.cancel_goal_async()
    status, result = long_goal.wait_for_result()
    assert (status, result.status.code) == (GoalStatus.STATUS_CANCELED, Status.CANCELLED)
    status, result = queued.wait_for_result()
    assert (status, result.object.id) == (GoalStatus.STATUS_SUCCEEDED, block_id)
    assert list(result.views) == [view["id"] for view in probe.client.views("Blue block")]
    assert probe.client.labels() == ["Blue block"]

    status, result = Goal(probe, find_client, Find.Goal(label="Blue block")).wait_for_result()
    assert (status, result.status.code) == (GoalStatus.STATUS_SUCCEEDED, Status.SUCCEEDED)
    assert result.object.pose.header.frame_id == "map"
    assert get_xyz(result.object.pose.pose.position) == expected

    frame = f"{probe.namespace[1:]}/objects/blue_block_{block_id}"
    probe.wait_until(lambda: buffer.can_transform("map", frame, Time()))
    assert get_xyz(buffer.lookup_transform("map", frame, Time()).transform.translation) == expected
    (block,) = probe.wait_until(lambda: [d for d in detections_3d[-1].detections if d.results])
    assert (block.id, block.results[0].hypothesis.class_id) == (str(block_id), "Blue block")
    assert get_xyz(block.bbox.center.position) == expected
    assert block.bbox.size.y == pytest.approx(table_camera.BLOCK_WIDTH, abs=0.015)
    assert str(block_id) in [detection.id for detection in detections_2d[-1].detections]

    table_camera.has_block = False
    probe.wait_until(
        lambda: not any(detection.results for detection in detections_3d[-1].detections)
    )
    search = Goal(probe, find_client, Find.Goal(label="Blue block", seconds=99.0))
    probe.wait_until(lambda: any(f.state == "searching" and f.elapsed > 0 for f in search.feedback))
    search.handle.cancel_goal_async()
    assert search.wait_for_result()[0] == GoalStatus.STATUS_CANCELED
