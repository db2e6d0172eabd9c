"""A scripted user at the simulated table: it moves objects, teaches them and checks the robot."""

import json
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from geometry_msgs.msg import PointStamped
from rcl_interfaces.srv import SetParametersAtomically
from std_msgs.msg import String
from std_srvs.srv import Trigger

from avision_ros.errors import UserError
from avision_ros.head.kinematics import Head
from avision_ros.head.simulation import SimulatorSettings
from avision_ros.nodes.base import StageNode
from avision_ros.nodes.client import NodeClient, Reply
from avision_ros.ros.executors import ExecutorGroup
from avision_ros.ros.launch_graph.graph import LaunchGraph
from avision_ros.ros.messages.conversion import create_header, create_point_message
from avision_ros.ros.node_settings import NodeSettings, SceneMemoryNodeSettings
from avision_ros.ros.qos import LATCHED_QOS, QUEUED_QOS
from avision_ros.ros.services.caller import create_command_request
from avision_ros.simulation.mobile_base import generate_base_poses
from avision_ros.simulation.world import load_world
from avision_ros.tools.demo.ground_truth import Entry, GroundTruth

START_TIMEOUT = 180.0  # Seconds; the first start compiles the kernels.
SIMULATOR_DEFAULTS = {  # An RGB-D camera in clutter, at a rate that leaves CPU time for the video.
    "world": "clutter",
    "width": 640,
    "height": 480,
    "rate": 15.0,
    "depth": True,
    "noise": 2.0,
    "depth_noise": 0.002,
    "base_speed": 0.25,
}

_RESPONSE_TIMEOUT = 60.0  # Seconds without a result or a reply.
_MAX_SEARCH_TIME = 120.0  # Seconds of wall time.
# The following are seconds of the robot's time.
_TEACH_TIME = 0.4  # More of a still object would only repeat the same view.
_SACCADE_TIMEOUT = 2.0
_SEARCH_TIMEOUT = 20.0
_DRIVE_TIMEOUT = 20.0


class ScriptedUserSettings(NodeSettings):
    section = "scripted_user"


class ScriptedUserNode(StageNode):
    """Has the ground truth, which the robot does not. The script given to `run_script` calls it.

    Attributes
    ----------
    simulator_settings : SimulatorSettings
        The initial settings.
    robot : NodeClient
    truth : GroundTruth
    scene : dict
        The newest scene record.
    """

    OWN_SETTINGS = ScriptedUserSettings

    def __init__(self, plan: LaunchGraph) -> None:
        super().__init__()
        self.simulator_settings = settings = plan.config[SimulatorSettings]
        self._head = Head.load(settings.urdf, settings.camera_frame)
        self.robot, self.truth = NodeClient(self, _RESPONSE_TIMEOUT), GroundTruth(self, self._head)
        self.scene: dict[str, Any] = {"stamp": 0, "gaze": {"id": None}, "objects": [], "events": []}
        self.dashboard = ""
        self._rate = min(plan.config[SceneMemoryNodeSettings].rate, settings.rate)
        self._first_result_time = self._last_result_time = time.monotonic()
        self._stopping = threading.Event()
        self._library = self.create_client(Trigger, "list")  # Offered once the networks are loaded.
        self._gaze_targets = self.create_output(PointStamped, "gaze_target")
        self.create_subscription(String, "scene", self._on_scene, LATCHED_QOS)
        self.create_subscription(String, "dashboard/address", self._on_address, LATCHED_QOS)
        self.create_subscription(String, "results", self._on_result, QUEUED_QOS)

    @property
    def is_ready(self) -> bool:
        has_head = self.scene.get("has_head") and not self.scene["gaze"]["virtual"]
        has_inputs = self.health.processed_count and self.dashboard and self.truth.is_ready
        return bool(has_inputs and has_head and self._library.service_is_ready())

    @property
    def seconds(self) -> float:
        """The robot's time, counted in its results, so that a slow computer is given longer."""
        return self.health.processed_count / self._rate

    @property
    def real_time_factor(self) -> float:
        """The fraction of its frame rate that the robot has kept up."""
        return self.seconds / max(self.seconds, time.monotonic() - self._first_result_time)

    @property
    def entries(self) -> list[Entry]:
        """The objects that the robot believes to be present."""
        return [entry for entry in self.scene["objects"] if entry["present"]]

    def run_script(self, script: Callable[[], None], nodes: ExecutorGroup, seconds: float) -> bool:
        """Run `script`, once only, until it ends (True) or is stopped after `seconds`."""
        deadline = time.monotonic() + seconds
        with ThreadPoolExecutor(1, "script") as worker:
            try:
                running = worker.submit(script)
                while not (has_ended := running.done()) and time.monotonic() < deadline:
                    nodes.wait(0.05)
            finally:
                self._stopping.set()
                self.robot.close()
        if has_ended:
            running.result()
        return has_ended

    def wait_until(self, condition: Callable[[], object], timeout: float) -> bool:
        """Return whether `condition` became true within `timeout` seconds of the robot's time."""
        end = self.seconds + timeout
        while not (is_met := condition()) and self.seconds < end:
            if self._stopping.wait(0.05):
                raise InterruptedError
            if time.monotonic() - self._last_result_time > _RESPONSE_TIMEOUT:
                raise UserError("No result received within 60 s; run `avision doctor`.")
        return bool(is_met)

    def wait_for(self, seconds: float) -> None:
        """Wait for `seconds` of the robot's time."""
        self.wait_until(lambda: False, seconds)

    def wait_for_scene(self, stamp: int = 0) -> None:
        """Wait until `scene` describes the frame of `stamp` or a later one; by default, of now."""
        stamp = stamp or self.get_time_ns()
        self.wait_until(lambda: self.scene["stamp"] >= stamp, math.inf)

    def set_simulator(self, **settings: Any) -> Reply:
        """Change the simulator's live settings."""
        service, request = "head_sim/set_parameters_atomically", create_command_request(**settings)
        result = self.robot.call_service(SetParametersAtomically, service, request).result
        self.wait_for_scene()
        self.wait_for_scene()  # The simulator stalls after one frame, to redraw the outside view.
        return Reply(result.successful, result.reason)

    def drive_base(self, bearing: float) -> Reply:
        """Drive round the table to `bearing` radians from the start, anticlockwise."""
        world = load_world(self.simulator_settings.world)[0]
        # The outer two of three poses are a third of their arc from its centre.
        goal = generate_base_poses(world, 3, None, 3 * abs(bearing))[2 if bearing > 0 else 0]
        if not (reply := self.set_simulator(base=[float(value) for value in goal])):
            return reply

        def has_arrived() -> bool:
            pose = np.asarray(self.truth.base_pose)
            heading = pose[0, 0] * math.cos(goal[2]) + pose[1, 0] * math.sin(goal[2])
            return math.dist(pose[:2, 3], goal[:2]) < 0.002 and heading > 0.9999

        return Reply(self.wait_until(has_arrived, _DRIVE_TIMEOUT), "The base's goal is blocked.")

    def find_entry(self, name: str) -> Entry | None:
        """Return the robot's entry of that name, if it lies on the true object."""
        named = (entry for entry in self.entries if entry["label"] == name)
        return next((e for e in named if self.truth.measure_position_error(e) is not None), None)

    def teach_object(self, name: str) -> Reply:
        """Turn the head to an object, drag a box round it and name it, in two tries at most."""
        for message_suffix in ("", ", at the second try"):
            self._turn_head(name)
            stamp, box = self.truth.get_box(name)
            if box is None:
                return Reply(False, f"Could not teach the {name}: it is hidden.")
            self.wait_for_scene(stamp)
            reply = self.robot.select(box=box, stamp=stamp)
            if reply and reply.object:
                reply = self.robot.teach(name, region=reply.object["id"], seconds=_TEACH_TIME)
            if reply:
                return Reply(True, f"Taught the {name}{message_suffix}.")
        return Reply(False, f"Could not teach the {name}: {reply.message}")

    def find_object(self, name: str) -> Reply:
        """Ask for an object. It is found only if the reply's position is on the true object."""
        method = "from memory" if self.find_entry(name) else "by searching"
        timeout = round(min(_SEARCH_TIMEOUT / self.real_time_factor, _MAX_SEARCH_TIME))
        start_time, reply = time.monotonic(), self.robot.find(name, timeout)
        seconds = time.monotonic() - start_time
        if not (reply and reply.object and reply.position):
            return Reply(False, f"{reply.status.name}: {reply.message}")
        if (error := self.truth.measure_position_error(reply.object)) is None:
            return Reply(False, f"The {name} is not where the robot claims: {reply.message}")
        position = ", ".join(f"{value:.2f}" for value in reply.position)
        return Reply(
            True,
            f"Found the {name} {method} in {seconds:.1f} s: ({position}) m in {reply.frame},"
            f" {100 * error:.1f} cm from its centre.",
        )

    def _turn_head(self, name: str) -> None:
        """Publish a gaze target, as a click in rviz does, and wait for the head to settle."""
        position = np.append(self.truth.get_object(name).position, 1)
        point = create_point_message(np.linalg.solve(np.asarray(self.truth.base_pose), position))
        header = create_header(self.get_time_ns(), self._head.base_frame)
        self._gaze_targets.publish(PointStamped(header=header, point=point))
        self.wait_until(lambda: self.truth.is_fixated(name), _SACCADE_TIMEOUT)
        self.wait_for(0.3)

    def _on_scene(self, scene: String) -> None:
        self.scene = json.loads(scene.data)

    def _on_address(self, address: String) -> None:
        self.dashboard = address.data

    def _on_result(self, _result: String) -> None:
        self._last_result_time = time.monotonic()
        if not self.health.processed_count:
            self._first_result_time = self._last_result_time
        self.health.record_input(self._last_result_time)
