"""The services of `scene_memory`. Each translates its arguments into one call of the pipeline."""

import json
import time
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial

from avision_ros.errors import UserError
from avision_ros.explore import ExplorePipeline, MapObject, Request
from avision_ros.explore.grasp import measure_support_height
from avision_ros.explore.requests import NO_FRAMES_MESSAGE, create_outcome
from avision_ros.explore.view import View
from avision_ros.head.cloud_grasp import compute_grasp
from avision_ros.outcomes import Outcome, RequestError, Status
from avision_ros.recognition.labels import validate_label
from avision_ros.records import Point
from avision_ros.ros.explore.backend import SceneBackend
from avision_ros.ros.explore.map_output import MapOutput
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.services import requests
from avision_ros.ros.services.reply import Reply
from avision_ros.ros.services.server import ServiceServer

_CANCELLED = Outcome(Status.CANCELLED, "Stopped.")


@dataclass(eq=False)
class _Call:
    """A call in progress. It has no `request` while it waits for the networks or a mask."""

    request_id: str
    request: Request | None = None
    is_cancelled: bool = False


class SceneServices:
    """The service handlers. The public ones are shared with the actions, and block until done."""

    def __init__(
        self,
        node: MonitoredNode,
        services: ServiceServer,
        pipeline: ExplorePipeline,
        backend: SceneBackend,
        output: MapOutput,
    ) -> None:
        self._node, self._pipeline, self._backend, self._output = node, pipeline, backend, output
        self._calls: list[_Call] = []
        services.offer_command("find", requests.FindRequest, self.find_object)
        services.offer_command("teach", requests.TeachObjectRequest, self.teach_object)
        services.offer_command("correct", requests.CorrectRequest, self._correct_label)
        services.offer_command("reject", requests.RejectRequest, self._reject_label)
        services.offer_command("select", requests.SelectRequest, self._select_object)
        services.offer_command("deselect", requests.DeselectRequest, self._deselect_object)
        services.offer_command(
            "cancel", requests.CancellableRequest, lambda a: self.cancel_calls(a.request_id)
        )
        services.offer_command("look", requests.LookAtRequest, self._look_at_target)
        services.offer_command("follow", requests.FollowRequest, self._follow_object)
        services.offer_command("cloud", requests.CloudRequest, self._get_cloud)
        services.offer_command("grasp", requests.FindRequest, self._compute_grasp)
        services.offer_trigger("ask", self._get_attended_label)
        services.offer_trigger("scene", lambda: (True, json.dumps(pipeline.create_scene_record())))
        backend.offer_library(services, pipeline.update_labels)

    def find_object(self, arguments: requests.FindRequest) -> Outcome:
        """Search for an object and, if it is found, select it for `object_cloud`."""
        find = partial(self._pipeline.find, arguments.label, arguments.seconds)
        outcome = self._run_request(arguments.request_id, find)
        if outcome.status is Status.SUCCEEDED and outcome.object:
            self._output.cloud_id = outcome.object["id"]
        return outcome

    def teach_object(self, arguments: requests.TeachObjectRequest) -> Outcome:
        """Teach one object, after any earlier teach requests."""

        def submit_request(request_id: str) -> Request:
            label, region = validate_label(arguments.label), arguments.region
            if arguments.point and region is None:
                selection = self._pipeline.select([arguments.point])
                if not (selection.outcome and selection.outcome.object):
                    return selection
                region = selection.outcome.object["id"]
            return self._pipeline.teach(
                label,
                region,
                arguments.box,
                centre=arguments.where == "centre",
                seconds=arguments.seconds,
                request_id=request_id,
                view_count=arguments.views or None,
            )

        return self._run_request(arguments.request_id, submit_request)

    def cancel_calls(self, request_id: str | None = None) -> str:
        """Cancel the call with `request_id`, or all. A change that is being saved is completed."""
        calls = [call for call in self._calls.copy() if request_id in (None, call.request_id)]
        for call in calls:
            call.is_cancelled = True
        self._pipeline.cancel(request_id)
        if any(call.request and call.request.outcome is None for call in calls):
            return "A change is already being saved; use undo to revert it."
        return f"Cancelled {len(calls)} request{'s' * (len(calls) != 1)}."

    def get_request(self, request_id: str) -> Request | None:
        """Return the pipeline's request with `request_id`, or None if it is not in progress."""
        return next((c.request for c in self._calls.copy() if c.request_id == request_id), None)

    def _run_request(self, request_id: str | None, submit: Callable[..., Request]) -> Outcome:
        call = _Call(request_id or uuid.uuid4().hex)
        self._calls.append(call)
        try:
            self._backend.wait_until_ready()
            if call.is_cancelled:
                return _CANCELLED
            request = call.request = submit(request_id=call.request_id)
            if call.is_cancelled:
                request.cancel()
            request.wait()
            return request.outcome or _CANCELLED
        finally:
            self._calls.remove(call)

    def _correct_label(self, arguments: requests.CorrectRequest) -> Outcome:
        correct = partial(self._pipeline.correct, arguments.label, arguments.region)
        return self._run_request(arguments.request_id, correct)

    def _reject_label(self, arguments: requests.RejectRequest) -> Outcome:
        reject = partial(self._pipeline.reject, arguments.region)
        return self._run_request(arguments.request_id, reject)

    def _select_object(self, arguments: requests.SelectRequest) -> Outcome | None:
        self._backend.wait_until_ready()
        self._check_frames()
        points, background = map(_pair_values, (arguments.points, arguments.background_points))
        prompt = (points, background, arguments.box, arguments.stamp, arguments.region)
        return self._pipeline.select(*prompt).outcome

    def _deselect_object(self, arguments: requests.DeselectRequest) -> str:
        self._pipeline.deselect(arguments.region)
        return f"Deselected object {arguments.region}."

    def _look_at_target(self, arguments: requests.LookAtRequest) -> str:
        self._check_frames()
        x, y, region = arguments.x, arguments.y, arguments.region
        self._pipeline.look(None if x is None or y is None else (x, y), region)
        return (
            f"Looking at ({x:.0f}, {y:.0f})." if region is None else f"Looking at object {region}."
        )

    def _follow_object(self, arguments: requests.FollowRequest) -> str:
        region = arguments.region
        if region is not None:
            self._check_frames()
        self._pipeline.follow(region)
        return "The gaze is free." if region is None else f"Following object {region}."

    def _get_attended_label(self) -> tuple[bool, str]:
        is_stale = self._pipeline.paused or self._node.health.is_stale(time.monotonic())
        entry = None if is_stale else self._pipeline.ask()
        if entry is None:
            return False, "no region"
        return entry.label is not None, entry.label or "unknown"

    def _get_cloud(self, arguments: requests.CloudRequest) -> Outcome:
        entry, view = self._get_object(arguments.label, arguments.region)
        points, colours = self._pipeline.get_cloud(entry.id)
        if not len(points):
            message = f"Object {entry.id} was seen without depth; check depth_topic."
            return create_outcome(Status.FAILED, message, entry, view)
        self._output.cloud_id = entry.id
        message = f"Object {entry.id} has {len(points)} points in {view.pose.frame}."
        details = {"points": points.astype(float).round(4).tolist(), "colours": colours.tolist()}
        return replace(create_outcome(Status.SUCCEEDED, message, entry, view), details=details)

    def _compute_grasp(self, arguments: requests.FindRequest) -> Outcome:
        find_outcome = self.find_object(arguments)
        if find_outcome.status is not Status.SUCCEEDED or find_outcome.object is None:
            return find_outcome
        entry, view = self._get_object(None, find_outcome.object["id"])
        if view.pose.is_estimated:
            message = "A grasp needs the direction of gravity; provide TF, or the URDF and joints."
            return replace(find_outcome, status=Status.FAILED, message=message)
        support_height = measure_support_height(view, find_outcome.object["box"])
        points, _ = self._pipeline.get_cloud(entry.id)
        try:
            grasp = compute_grasp(points, entry.surface.origin, support_height)
        except UserError as error:
            return replace(find_outcome, status=Status.FAILED, message=str(error))
        values = dict(zip("xyz", grasp.position, strict=True), yaw=grasp.yaw, width=grasp.width)
        message = " ".join(f"{name}={value:.3f}" for name, value in values.items())
        outcome = replace(find_outcome, message=message, details=asdict(grasp))
        self._output.grasp_publisher.publish(Reply.from_outcome(outcome).pose)
        return outcome

    def _get_object(self, label: str | None, region: int | None) -> tuple[MapObject, View]:
        """Return the matching object, preferring verified then high-scoring ones, and the view."""
        if label is None and region is None:
            raise UserError("Give a label, or an object's id as region.")
        label, view = label and validate_label(label), self._pipeline.view
        matches = [
            entry
            for entry in self._pipeline.objects
            if entry.is_present and region in (None, entry.id) and label in (None, entry.label)
        ]
        if not (matches and view):
            name = f"'{label}'" if region is None else region
            raise RequestError(Status.NOT_FOUND, f"No object {name} is in the map; try find.")
        return max(matches, key=lambda entry: (entry.is_verified, entry.score)), view

    def _check_frames(self) -> None:
        if not self._pipeline.paused and self._node.health.is_stale(time.monotonic()):
            raise RequestError(Status.NO_FRAMES, NO_FRAMES_MESSAGE)


def _pair_values(values: tuple[float, ...]) -> list[Point]:
    return list(zip(values[::2], values[1::2], strict=True))
