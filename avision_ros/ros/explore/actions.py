"""The `find` and `teach` actions. Importing this needs the `avision_ros_interfaces` package."""

from collections.abc import Callable
from functools import partial
from typing import Any

from avision_ros_interfaces.action import Find, Teach
from avision_ros_interfaces.msg import MapObject, Status
from geometry_msgs.msg import Vector3
from rclpy.action import ActionServer, CancelResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.callback_groups import ReentrantCallbackGroup

from avision_ros.explore import Request
from avision_ros.outcomes import Outcome
from avision_ros.ros.explore.services import SceneServices
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.services import requests
from avision_ros.ros.services.reply import Reply
from avision_ros.ros.services.server import ServiceServer

_FEEDBACK_PERIOD = 0.1  # Seconds.


class SceneActions:
    """The action servers. They accept every goal, so that a failure has a status and a message."""

    def __init__(
        self, node: MonitoredNode, services: ServiceServer, scene_services: SceneServices
    ) -> None:
        self._services, self._scene_services = services, scene_services
        self._goals: dict[str, tuple[ServerGoalHandle, Any]] = {}  # With their action types.
        self._timer = node.create_steady_timer(_FEEDBACK_PERIOD, self._publish_feedback)
        self._timer.cancel()
        self._servers = [
            ActionServer(
                node,
                action_type,
                name,
                partial(self._execute_goal, action_type, handler),
                callback_group=ReentrantCallbackGroup(),
                cancel_callback=self._cancel_goal,
            )
            for name, action_type, handler in [
                ("find", Find, self._find_object),
                ("teach", Teach, self._teach_object),
            ]
        ]

    def close(self) -> None:
        for server in self._servers:
            server.destroy()

    def _find_object(self, goal: Find.Goal, request_id: str) -> Outcome:
        values = {"label": goal.label, "seconds": goal.seconds or None, "request_id": request_id}
        return self._scene_services.find_object(requests.FindRequest.from_values(values))

    def _teach_object(self, goal: Teach.Goal, request_id: str) -> Outcome:
        box = (goal.box.x_offset, goal.box.y_offset, goal.box.width, goal.box.height)
        values = {
            "label": goal.label,
            "region": goal.region or None,
            "box": box if any(box) else None,
            "point": tuple(goal.point) or None,
            "seconds": goal.seconds or None,
            "request_id": request_id,
        }
        return self._scene_services.teach_object(requests.TeachObjectRequest.from_values(values))

    async def _execute_goal(
        self, action_type: Any, handler: Callable[[Any, str], Outcome], handle: ServerGoalHandle
    ) -> Any:
        request_id = _get_request_id(handle)
        self._goals[request_id] = handle, action_type
        self._timer.reset()
        reply = Reply.from_outcome(
            await self._services.run_request(partial(handler, handle.request, request_id))
        )
        del self._goals[request_id]
        if reply:
            handle.succeed()
        elif handle.is_cancel_requested:
            handle.canceled()
        else:
            handle.abort()
        result = action_type.Result(
            status=Status(code=int(reply.status), message=reply.message),
            object=_create_object_message(reply),
        )
        if action_type is Teach:
            result.views = reply.views
        return result

    def _cancel_goal(self, handle: ServerGoalHandle) -> CancelResponse:
        self._scene_services.cancel_calls(_get_request_id(handle))
        return CancelResponse.ACCEPT

    def _publish_feedback(self) -> None:
        if not self._goals:
            self._timer.cancel()
        for request_id, (handle, action_type) in self._goals.items():
            if handle.is_cancel_requested:  # The request may have been made after the cancel.
                self._scene_services.cancel_calls(request_id)
            request = self._scene_services.get_request(request_id)
            if request is None or request.outcome is None:
                handle.publish_feedback(_create_feedback(action_type.Feedback, request))


def _get_request_id(handle: ServerGoalHandle) -> str:
    return bytes(handle.goal_id.uuid).hex()


def _create_feedback(feedback_type: Any, request: Request | None) -> Any:
    if request is None:
        return feedback_type(state="queued")
    fields = feedback_type.get_fields_and_field_types()
    values = {key: value for key, value in request.feedback.items() if key in fields and value}
    return feedback_type(state=request.state, **values)


def _create_object_message(reply: Reply) -> MapObject:
    if (entry := reply.object) is None:
        return MapObject()
    return MapObject(
        id=entry["id"],
        label=entry["label"] or "",
        score=float(entry["score"]),
        pose=reply.pose,
        size=Vector3(**dict(zip("xyz", map(float, entry["size"]), strict=True))),
        uncertainty=float(entry["uncertainty"]),
    )
