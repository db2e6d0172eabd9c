"""The Python client of a running pipeline. The `avision` commands and the dashboard use it."""

import json
import uuid
from collections.abc import Sequence
from typing import Any

from rclpy.node import Node
from std_srvs.srv import SetBool, Trigger

from avision_ros.errors import UserError
from avision_ros.outcomes import Status as Status
from avision_ros.records import Box, Point
from avision_ros.ros.context import Connection
from avision_ros.ros.services.caller import (
    NODE_DISCOVERY_TIMEOUT,
    REQUEST_TIMEOUT,
    ServiceCaller,
    create_command_request,
)
from avision_ros.ros.services.reply import Reply as Reply

_RESUME_TIMEOUT = 10.0  # Seconds for which `resume` may wait for the other nodes.
_CANCEL_TIMEOUT = 2.0  # Seconds to discover `cancel`, and again for its reply, after Ctrl-C.


class Client(Connection, ServiceCaller):
    """Calls the services of a running pipeline. It is thread-safe, and needs no `rclpy.init()`.

    A request that the pipeline rejects or cannot complete returns a false `Reply`. Every method
    raises `UserError` if its service is unavailable or does not respond in time. Ctrl-C cancels
    the request that it interrupts.

    Parameters
    ----------
    namespace : str
        The namespace of the pipeline's nodes.
    timeout : float
        Seconds to wait for a service to appear, and for a response beyond the request's own
        duration.

    Examples
    --------
    >>> with Client() as robot:
    ...     robot.teach("mug", point=(320, 240))
    ...     print(robot.find("mug").position)
    """

    _UNAVAILABLE_HINT = "start the pipeline, and check the namespace and ROS_DOMAIN_ID"

    def __init__(self, namespace: str = "", timeout: float = 10.0) -> None:
        Connection.__init__(self, namespace)
        ServiceCaller.__init__(self, self.node, timeout, self.executor)

    def hold(self) -> Reply:
        """Stop the head, and send it no commands until `release`. This persists across restarts."""
        return self._set_flag("hold", True)

    def release(self) -> Reply:
        """Allow the head to move."""
        return self._set_flag("hold", False)

    def pause(self) -> Reply:
        """Stop processing frames, which frees the CPU and cancels the running requests."""
        return self._set_flag("pause", True)

    def resume(self) -> Reply:
        """End a pause. Returns once frames are processed again and the head is ready."""
        return self._set_flag("pause", False)

    def select(
        self,
        points: Sequence[Point] = (),
        background_points: Sequence[Point] = (),
        box: Box | None = None,
        stamp: int | None = None,
        region: int | None = None,
    ) -> Reply:
        """Segment one object and pin it as a target.

        Parameters
        ----------
        points, background_points : sequence of (x, y)
            Pixels on the object, and pixels to exclude from its mask.
        box : (x, y, width, height), optional
            The object's bounding box, in pixels.
        stamp : int, optional
            The stamp in nanoseconds of the recent frame that the pixels refer to. By default, the
            newest frame.
        region : int, optional
            The id of a selection to refine. Without pixels, that object is pinned unchanged.

        Returns
        -------
        Reply
            `object["id"]` is the object's id.
        """
        prompt = {
            "points": _flatten_points(points),
            "background_points": _flatten_points(background_points),
            "box": _convert_box(box),
        }
        return self.call_command("select", REQUEST_TIMEOUT, stamp=stamp, region=region, **prompt)

    def deselect(self, region: int) -> Reply:
        """Unpin the selected object with the id `region`."""
        return self.call_command("deselect", 0, region=region)

    def teach(
        self,
        label: str,
        *,
        box: Box | None = None,
        centre: bool = False,
        region: int | None = None,
        point: Point | None = None,
        seconds: float | None = None,
        request_id: str | None = None,
    ) -> Reply:
        """Collect views of one object, and add them to the store under `label`.

        Without `box`, `centre`, `region` or `point`, the target is the object that was most
        recently selected or brought into view.

        Parameters
        ----------
        label : str
        box : (x, y, width, height), optional
            The target's bounding box in the newest image, in pixels.
        centre : bool
            Whether the target is at the image centre.
        region : int, optional
            The target's id.
        point : (x, y), optional
            A pixel on the target. Only `explore` accepts it.
        seconds : float, optional
            The duration of view collection, at most 120. By default, the pipeline's setting.
        request_id : str, optional
            Any string, to pass to `cancel`.

        Returns
        -------
        Reply
            `views` holds the ids of the new views.
        """
        target = {
            "box": _convert_box(box),
            "where": "centre" if centre else None,
            "region": region,
            "point": None if point is None else _flatten_points([point]),
        }
        return self._call_cancellable("teach", request_id, label=label, seconds=seconds, **target)

    def correct(
        self, label: str, region: int | None = None, request_id: str | None = None
    ) -> Reply:
        """Relabel an object, and update the store accordingly.

        Parameters
        ----------
        label : str
            The correct label.
        region : int, optional
            The object's id. By default, the object that `ask` last reported.
        request_id : str, optional
            Any string, to pass to `cancel`.
        """
        return self._call_cancellable("correct", request_id, label=label, region=region)

    def reject(self, region: int | None = None, request_id: str | None = None) -> Reply:
        """Mark an object as a negative sample of its current label.

        Parameters
        ----------
        region : int, optional
            The object's id. By default, the object that `ask` last reported.
        request_id : str, optional
            Any string, to pass to `cancel`.
        """
        return self._call_cancellable("reject", request_id, region=region)

    def cancel(self, request_id: str | None = None) -> Reply:
        """Cancel the request `request_id`, by default all. Each returns `Status.CANCELLED`."""
        return self.call_command("cancel", 0, request_id=request_id)

    def undo(self, change_id: int | None = None) -> Reply:
        """Revert the last change to the store.

        Parameters
        ----------
        change_id : int, optional
            An `id` from `history`. The change is reverted only if it is the last one.
        """
        return self.call_command("undo", REQUEST_TIMEOUT, change_id=change_id)

    def history(self) -> list[dict[str, Any]]:
        """Return the `id`, `time` and `description` of each revertible change, newest first."""
        return self._get_json("history")

    def views(self, label: str) -> list[dict[str, Any]]:
        """Return the `id`, `session` and `thumbnail` (a base64 JPEG) of each view of `label`.

        Raises
        ------
        UserError
            If `label` is not in the store.
        """
        if not (reply := self.call_command("views", REQUEST_TIMEOUT, label=label)):
            raise UserError(reply.message)
        return json.loads(reply.message)

    def remove_view(self, view_id: int) -> Reply:
        """Remove one view from the store, by its id in `views`."""
        return self.call_command("remove_view", REQUEST_TIMEOUT, id=int(view_id))

    def purge(self) -> Reply:
        """Permanently delete removed views and objects, and clear the undo history."""
        return self.call_command("purge", REQUEST_TIMEOUT)

    def forget(self, label: str) -> Reply:
        """Remove `label` and its views from the store. `undo` restores them."""
        return self.call_command("forget", REQUEST_TIMEOUT, label=label)

    def rename(self, label: str, new_label: str) -> Reply:
        """Change `label` to `new_label` in the store."""
        return self.call_command("rename", REQUEST_TIMEOUT, label=label, new_label=new_label)

    def labels(self) -> list[str]:
        """Return the labels in the store."""
        return self._get_json("list")

    def ask(self) -> Reply:
        """Get the label of the attended object.

        Returns
        -------
        Reply
            `message` is the label or, on failure, "unknown", "no region" or "nothing taught".
        """
        response = self.call_service(Trigger, "ask", Trigger.Request())
        return Reply(response.success, response.message)

    def grasp(self, label: str, request_id: str | None = None) -> Reply:
        """Find an object, and compute a grasp for it, which is also published on `grasp_pose`.

        Parameters
        ----------
        label : str
        request_id : str, optional
            Any string, to pass to `cancel`.

        Returns
        -------
        Reply
            `pose` is the grasp pose. `details` has `position`, `width` and `height` in metres, and
            `yaw` in radians.
        """
        return self._call_cancellable("grasp", request_id, label=label)

    def find(
        self, label: str, seconds: float | None = None, request_id: str | None = None
    ) -> Reply:
        """Locate a taught object: check its last known position, then search for it.

        Parameters
        ----------
        label : str
        seconds : float, optional
            The search timeout, at most 120. By default, the `search_time` setting.
        request_id : str, optional
            Any string, to pass to `cancel`.

        Returns
        -------
        Reply
            `position` is in metres in `frame`, and `pose` is the same as a PoseStamped. On failure,
            `status` gives the cause.
        """
        return self._call_cancellable("find", request_id, label=label, seconds=seconds)

    def cloud(self, label: str | None = None, *, region: int | None = None) -> Reply:
        """Get the point cloud of a mapped object, and select it for the `object_cloud` topic.

        Parameters
        ----------
        label : str, optional
        region : int, optional
            The object's id. At least one of `label` and `region` is required.

        Returns
        -------
        Reply
            `details` has `points` (N, 3) in metres in `frame`, and their BGR `colours` (N, 3).
        """
        return self.call_command("cloud", 0, label=label, region=region)

    def look(self, point: Point | None = None, *, region: int | None = None) -> Reply:
        """Direct the gaze at a pixel or an object.

        Parameters
        ----------
        point : (x, y), optional
            A pixel of the newest image.
        region : int, optional
            The object's id. One of `point` and `region` is required.

        Returns
        -------
        Reply
            Returned without waiting for the head to move.
        """
        x, y = (None, None) if point is None else map(float, point)
        return self.call_command("look", 0, x=x, y=y, region=region)

    def follow(self, region: int | None) -> Reply:
        """Keep the gaze on the object with the id `region`; None stops following."""
        return self.call_command("follow", 0, region=region)

    def scene(self) -> dict[str, Any]:
        """Return the scene record, as published on the `scene` topic."""
        return self._get_json("scene")

    def _call_cancellable(self, name: str, request_id: str | None, **arguments: Any) -> Reply:
        request_id = request_id or uuid.uuid4().hex
        # The request may be queued behind another one.
        work_timeout = REQUEST_TIMEOUT + (arguments.get("seconds") or 0)
        try:
            return self.call_command(name, work_timeout, request_id=request_id, **arguments)
        except (KeyboardInterrupt, UserError) as error:
            # An abandoned request could still move the head or change the store.
            timeout = _CANCEL_TIMEOUT if isinstance(error, KeyboardInterrupt) else 0.0
            self._try_command("cancel", create_command_request(request_id=request_id), timeout)
            raise

    def _get_json(self, name: str) -> Any:
        response = self.call_service(Trigger, name, Trigger.Request())
        if not response.success:
            raise UserError(response.message)
        return json.loads(response.message)

    def _set_flag(self, name: str, value: bool) -> Reply:
        response = self.call_service(SetBool, name, SetBool.Request(data=value), _RESUME_TIMEOUT)
        return Reply(response.success, response.message)


def _flatten_points(points: Sequence[Point]) -> list[float] | None:
    """Return [x0, y0, x1, y1, ...] or None, since ROS parameters cannot be nested or empty."""
    return [float(value) for point in points for value in point] or None


def _convert_box(box: Box | None) -> list[int] | None:
    return None if box is None else [int(value) for value in box]


class NodeClient(Client):
    """A `Client` on a node that is already spinning.

    Any thread may call it except the node's executor thread, which receives the responses.
    """

    _UNAVAILABLE_HINT = ServiceCaller._UNAVAILABLE_HINT

    def __init__(self, node: Node, timeout: float = NODE_DISCOVERY_TIMEOUT) -> None:
        ServiceCaller.__init__(self, node, timeout)

    def close(self) -> None:
        """Abort the pending calls. The node is left running."""
        self.abort_calls()
