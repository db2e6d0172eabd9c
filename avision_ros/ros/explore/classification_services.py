"""The recogniser's side of `RemoteBackend`: classification results and teach services."""

from collections.abc import Mapping
from dataclasses import asdict

from pydantic import Field
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from avision_ros.errors import UserError
from avision_ros.outcomes import Outcome, Status
from avision_ros.recognition import Recogniser, TeachResult
from avision_ros.recognition.enrolment import EnrolmentSession
from avision_ros.records import Box, Detection, Frame, Image
from avision_ros.ros.messages.point_clouds import create_classifications_message
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.services.requests import EmptyRequest, LabelRequest
from avision_ros.ros.services.server import ServiceServer


class _StartSessionRequest(LabelRequest):
    seconds: float = Field(gt=0, le=120)
    views: int = Field(0, ge=0, le=64)


class _RelabelRequest(LabelRequest):
    region: int
    sessions: tuple[int, ...] = ()


class ClassificationServices:
    """Publishes `recogniser/answers`, and offers the teach services that `scene_memory` calls.

    `start_session` collects the view in each classification request, until `finish_session` adds
    them to the store or `cancel_session` discards them. `correct_look` and `reject_look` apply
    to the last request, which must contain `region`.
    """

    def __init__(
        self, node: MonitoredNode, services: ServiceServer, recogniser: Recogniser
    ) -> None:
        self._recogniser = recogniser
        self._result_publisher = node.create_output(PointCloud2, "recogniser/answers")
        self._last_request: tuple[Image, Mapping[int, Box]] | None = None
        self._session: tuple[EnrolmentSession, int] | None = (
            None  # With the number of views to augment to.
        )
        services.offer_command(
            "recogniser/start_session", _StartSessionRequest, self._start_session
        )
        services.offer_command("recogniser/finish_session", EmptyRequest, self._finish_session)
        services.offer_command("recogniser/cancel_session", EmptyRequest, self._cancel_session)
        services.offer_command("recogniser/correct_look", _RelabelRequest, self._correct_region)
        services.offer_command("recogniser/reject_look", _RelabelRequest, self._reject_region)

    def publish_results(
        self, header: Header, frame: Frame, detections: Mapping[int, Detection]
    ) -> None:
        """Publish `detections`, and keep their image and boxes for the teach services."""
        boxes = {object_id: detection.box for object_id, detection in detections.items()}
        self._last_request = frame.image, boxes
        if (session := self._session) and boxes:
            session[0].add_frame(frame.image, frame.stamp, {0: next(iter(boxes.values()))})
        self._result_publisher.publish(create_classifications_message(header, detections))

    def _start_session(self, request: _StartSessionRequest) -> str:
        self._session = (
            EnrolmentSession(self._recogniser, request.label, 0, request.seconds),
            request.views,
        )
        return f"Collecting views of '{request.label}'."

    def _finish_session(self, _request: EmptyRequest) -> Outcome:
        session, self._session = self._session, None
        if session is None:
            raise UserError("The recogniser has no session, and may have restarted; teach again.")
        return _create_outcome(session[0].finish(session[1]))

    def _cancel_session(self, _request: EmptyRequest) -> str:
        self._session = None
        return "Discarded the views."

    def _correct_region(self, request: _RelabelRequest) -> Outcome:
        image, box = self._get_region(request.region)
        return _create_outcome(
            self._recogniser.correct(request.label, image, box, sessions=request.sessions)
        )

    def _reject_region(self, request: _RelabelRequest) -> str:
        image, box = self._get_region(request.region)
        return self._recogniser.reject(request.label, image, box, sessions=request.sessions)

    def _get_region(self, region: int) -> tuple[Image, Box]:
        if (last_request := self._last_request) is None or region not in last_request[1]:
            raise UserError(f"The last classification request lacks object {region}; try again.")
        return last_request[0], last_request[1][region]


def _create_outcome(result: TeachResult) -> Outcome:
    return Outcome(Status.SUCCEEDED, str(result), views=result.views, details=asdict(result))
