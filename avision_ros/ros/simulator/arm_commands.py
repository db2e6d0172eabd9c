"""Publishes trajectories to the simulator's arm, and never to a real one."""

import threading
import time
from collections import deque
from collections.abc import Sequence

from trajectory_msgs.msg import JointTrajectory

from avision_ros.head.arm import HOME_POSITIONS, TRAJECTORY_TOPIC
from avision_ros.head.kinematics import Positions
from avision_ros.outcomes import RequestError, Status
from avision_ros.records import SECOND
from avision_ros.ros.messages.conversion import Waypoints, create_trajectory_message
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.topics.joints import list_controllers

_SIMULATOR_NODE = "head_sim"
_REST_STATE_COUNT = 3  # Consecutive joint states that must agree for the arm to be at rest.
_MAX_REST_TRAVEL = 1e-3  # Metres or radians.
_REST_TIMEOUT = 10.0  # Seconds beyond three times a trajectory's duration.


class ArmCommandPublisher:
    """Publishes trajectories and waits for them, on a thread other than the node's.

    Parameters
    ----------
    cancel_event : threading.Event
        Stops the arm and ends the wait.
    """

    def __init__(self, node: MonitoredNode, cancel_event: threading.Event) -> None:
        self._node, self._cancel_event = node, cancel_event
        self._publisher = node.create_output(JointTrajectory, TRAJECTORY_TOPIC)
        self._states: deque[tuple[int, Positions]] = deque(maxlen=_REST_STATE_COUNT)

    @property
    def is_available(self) -> bool:
        """Whether the simulator alone reports joint states and receives the trajectories."""
        node, topic = self._node, self._publisher.topic_name
        peers = (node.get_publishers_info_by_topic("joint_states"), list_controllers(node, topic))
        names = ({peer.node_name for peer in endpoints} for endpoints in peers)
        return bool(self._states) and all(node_names == {_SIMULATOR_NODE} for node_names in names)

    def observe_joints(self, stamp: int, positions: Positions) -> None:
        """Record a joint state if it has the arm's joints."""
        if positions.keys() >= HOME_POSITIONS.keys():
            self._states.append((stamp, {name: positions[name] for name in HOME_POSITIONS}))

    def get_positions(self) -> Positions:
        """Return the newest positions of the arm's joints."""
        return self._states[-1][1]

    def follow_trajectory(self, names: Sequence[str], waypoints: Waypoints) -> None:
        """Send a trajectory, and return once its time has passed and the arm is at rest.

        Raises
        ------
        RequestError
            If the arm is not available, does not come to rest, or is stopped by `cancel_event`.
        """
        if not self.is_available:
            raise RequestError(
                Status.FAILED, f"{_SIMULATOR_NODE} is no longer the only controller."
            )
        self._publisher.publish(create_trajectory_message(names, waypoints))
        duration = waypoints[-1][0]
        end_stamp, deadline = None, time.monotonic() + 3 * duration + _REST_TIMEOUT
        send_stamp = self._states[-1][0]
        while time.monotonic() < deadline:
            if self._cancel_event.wait(0.01):
                self._publisher.publish(create_trajectory_message([], []))
                raise RequestError(Status.CANCELLED, "The grasp was cancelled.")
            states = self._states.copy()
            (oldest_stamp, oldest), (_, newest) = states[0], states[-1]
            if (
                end_stamp is None and oldest_stamp > send_stamp
            ):  # The trajectory has started by now.
                end_stamp = oldest_stamp + round(duration * SECOND)
            travel = max(abs(newest[name] - oldest[name]) for name in newest)
            if end_stamp is not None and oldest_stamp >= end_stamp and travel < _MAX_REST_TRAVEL:
                return
        raise RequestError(Status.FAILED, "The arm did not come to rest; check joint_states.")
