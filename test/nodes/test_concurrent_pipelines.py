import json
import subprocess
import sys
from contextlib import ExitStack
from itertools import count

import pytest

pytest.importorskip("rclpy")
pytest.importorskip("onnxruntime")

from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image
from std_msgs.msg import String

from avision_ros.pipelines import PIPELINES
from avision_ros.records import SECOND
from avision_ros.ros.launch_graph.graph import LaunchArguments, build_launch_graph
from avision_ros.ros.messages.conversion import create_header, create_image_message, get_stamp

AVISION = [sys.executable, "-c", "import sys, avision_ros.cli.main as m; sys.exit(m.main())"]


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_pipeline_runs_twice_in_namespaces_on_simulated_time(probe, red_disc, pipeline):
    sides = {"left": 0, "right": 1}  # The last digit of each side's stamps.
    results = {side: probe.record_topic(String, f"{side}/results") for side in sides}
    stamps = count(SECOND, SECOND // 30)

    def publish_inputs():
        stamp = next(stamps) // 10 * 10
        probe.publish("/clock", Clock(clock=create_header(stamp).stamp))
        for side, digit in sides.items():
            image = create_image_message(create_header(stamp + digit, "camera"), red_disc)
            probe.publish(f"{side}/image", image)

    with ExitStack() as stack:
        processes = []
        for side in sides:
            arguments = ["source:=topic", "tf:=false", "use_sim_time:=true"]
            command = [*AVISION, "up", pipeline, f"namespace:={probe.namespace}/{side}", *arguments]
            processes.append(stack.enter_context(subprocess.Popen(command)))
            stack.callback(processes[-1].terminate)
        probe.wait_until(
            lambda: any(r.poll() for r in processes) or all(r[2:] for r in results.values()),
            publish_inputs,
        )
        assert [process.poll() for process in processes] == [None, None]
    assert all(process.returncode >= 0 for process in processes), "killed by a signal"
    for side, digit in sides.items():
        assert {json.loads(result.data)["stamp"] % 10 for result in results[side]} == {digit}


def test_explore_recovers_from_reverse_start_order_and_sigkill(probe, red_disc):
    nodes = build_launch_graph("explore", LaunchArguments(source="topic", tf=False)).nodes
    chain = ["retina", "scene_memory", "attention"]
    processes = {name: probe.start_node(name, **nodes[name]) for name in chain}
    results, views = (
        probe.record_topic(String, "results"),
        probe.record_topic(Image, "retina/cortical"),
    )

    def wait_for_new_outputs():
        start_stamp = probe.node.get_clock().now().nanoseconds

        def has_new_outputs():
            record = json.loads(results[-1].data) if results else {"stamp": 0}
            is_viewed = views and get_stamp(views[-1].header) > start_stamp
            return is_viewed and record["stamp"] > start_stamp and record["detections"]

        return probe.wait_until(has_new_outputs, lambda: probe.publish_image(red_disc))

    def list_image_readers():
        readers = probe.node.get_subscriptions_info_by_topic("image")
        return {bytes(reader.endpoint_gid) for reader in readers}

    earlier_id = wait_for_new_outputs()[0]["id"]
    for name in chain:
        earlier_readers = list_image_readers()
        probe.kill_node(processes[name])
        probe.start_node(name, **nodes[name])
        # Until it is matched, the new reader would get fragments addressed to the killed one,
        # which can hang Fast DDS 2.14; see `QosMatchedSubscription`.
        probe.wait_until(lambda earlier=earlier_readers: list_image_readers() - earlier)
        detections = wait_for_new_outputs()
    assert detections[0]["id"] > earlier_id
