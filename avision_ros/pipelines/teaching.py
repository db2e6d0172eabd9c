"""Selects the target object of the recogniser node's `ask`, `teach`, `correct` and `reject`."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Literal, NamedTuple

from avision_ros.errors import UserError
from avision_ros.outcomes import Outcome, RequestError, Status
from avision_ros.pipelines.new_object import NewObject, NewObjectFinder, PointSegmenter
from avision_ros.pipelines.region_classifier import WHOLE_IMAGE_ID, RegionClassifier
from avision_ros.recognition import Recogniser, TeachResult
from avision_ros.recognition.crops import extract_crop
from avision_ros.recognition.enrolment import EnrolmentSession
from avision_ros.recognition.labels import validate_label
from avision_ros.recognition.samples import Sample
from avision_ros.records import (
    Box,
    Detection,
    Frame,
    Image,
    Point,
    compute_box_centre,
    compute_iou,
    contains_point,
)

_POLL_PERIOD = 0.02  # Seconds, as are the next three.
_TARGET_TIMEOUT = 2.0
_FRAME_TIMEOUT = 5.0  # By which a session may overrun if frames are late or missing.
_REPLY_LIFETIME = 60.0
_MAX_QUEUED_COUNT = 16
_PART_MARGIN = 0.5  # Of a region's size: another region within this is part of the same object.
_MAX_DISPLACEMENT = 1.0  # Of its size: a new object's maximum movement between two views.
_MIN_MATCH_IOU = 0.3
_NO_TARGET_MESSAGE = "No target object; bring one into view, give its box, or teach the centre."


class _Target(NamedTuple):
    """The object of a request. `region` is None if attention has no region on it."""

    image: Image
    region: int | None
    detection: Detection


class _AskReply(NamedTuple):
    target: _Target
    new_object_point: Point | None
    time: float


class Teacher:
    """Serves requests about the frames that `classifier` labels.

    `add_frame` and `ask` run on the frame thread. The other methods block, and run on other
    threads.

    Parameters
    ----------
    recogniser : Recogniser
    classifier : RegionClassifier
    segment : callable, optional
        Segments the object at a point. Given if the detector labels the objects in scenes.
    on_change : callable
        Called after each change of `recogniser`, before the reply.
    """

    def __init__(
        self,
        recogniser: Recogniser,
        classifier: RegionClassifier,
        segment: PointSegmenter | None = None,
        on_change: Callable[[], object] = lambda: None,
    ) -> None:
        self._recogniser, self._classifier = recogniser, classifier
        self._segment, self._on_change = segment, on_change
        self._finder = NewObjectFinder()
        self._regions: Mapping[int, Box] = {}
        self._session: EnrolmentSession | None = None
        self._last_reply: _AskReply | None = None
        self._queue: dict[threading.Event, str | None] = {}  # Request ids by cancellation event.
        self._queue_lock, self._closing = threading.Lock(), threading.Event()

    def add_frame(self, frame: Frame, regions: Mapping[int, Box]) -> None:
        """Add the frame that `classifier` has just labelled, with attention's `regions`."""
        self._finder.update(frame)
        self._regions = regions
        if session := self._session:
            session.add_frame(frame.image, frame.stamp, regions)

    def ask(self) -> tuple[bool, str]:
        """As `get_focus_label`, but a labelled object just brought into view takes precedence."""
        _, message = self._classifier.get_focus_label()
        new_object, target = self._finder.find_object(), self._get_focus()
        target = target and self._confirm_label(target)
        is_labelled = bool(target and target.detection.label)
        new_target = new_object and self._find_detection(new_object)
        if new_target and target and new_target.region != target.region:
            new_target = self._confirm_label(new_target)
            if not is_labelled or (new_target.detection.label and target.region != WHOLE_IMAGE_ID):
                target = new_target
        point = new_object.target.point if new_object else None
        self._last_reply = _AskReply(target, point, time.monotonic()) if target else None
        if target is None or not self._recogniser.objects:
            return False, message
        return target.detection.label is not None, target.detection.label or "unknown"

    def teach(
        self,
        label: str,
        where: Box | int | Literal["fixation", "centre"] = "fixation",
        seconds: float | None = None,
        view_count: int = 0,
        request_id: str | None = None,
    ) -> Outcome:
        """Run a teach session, after those already queued.

        Parameters
        ----------
        label : str
        where : (x, y, width, height), int, "fixation" or "centre"
            A box in pixels, a region id, the object just brought into view (else the only one in
            view), or the centre of the image.
        seconds : float, optional
            The session's duration. The default is `lesson_time`.
        view_count : int
            The views are augmented to this count.
        request_id : str, optional
            Identifies the request to `cancel`.

        Raises
        ------
        UserError
            If there is no such object, no frame was received, or the request was cancelled.
        """
        session = EnrolmentSession(self._recogniser, label, where, seconds)
        with self._wait_in_queue(request_id) as cancelled:
            self._last_reply = None
            if where == "fixation" and self._wait_for_target(session, cancelled):
                self._follow_new_object(session, cancelled)
            else:
                self._collect_views(session, view_count, cancelled)
            _check_cancellation(cancelled)
            result = session.finish(view_count)
            self._on_change()
        return _create_outcome(result)

    def correct(self, label: str, region: int | None = None) -> Outcome:
        """Relabel `region`; or else the object last brought into view or asked about, or the focus.

        Raises
        ------
        UserError
            If that object is not in view.
        """
        label, target = validate_label(label), self._confirm_label(self._find_target(region))
        crop = extract_crop(target.image, target.detection.box)
        sample = Sample.from_crop(crop, from_scene=target.region != WHOLE_IMAGE_ID)
        result = self._recogniser.correct_samples(label, lambda: [sample])
        self._on_change()
        return _create_outcome(result, f"{_describe_target(target)} is now '{label}'. ")

    def reject(self, region: int | None = None) -> str:
        """Add an object, selected as for `correct`, as a negative sample of its current label."""
        target = self._confirm_label(self._find_target(region))
        if not (label := target.detection.label):
            raise UserError(f"{_describe_target(target)} has no label to reject.")
        reply = self._recogniser.reject(label, target.image, target.detection.box)
        self._on_change()
        return reply

    def cancel(self, request_id: str | None = None) -> str:
        """Cancel the session with `request_id`, or all sessions, and discard their views."""
        with self._queue_lock:
            events = [
                event for event, queued_id in self._queue.items() if request_id in (None, queued_id)
            ]
        for event in events:
            event.set()
        return "Stopped." if events else "No teach session is running."

    def close(self) -> None:
        """End any running session early. It keeps the views collected so far."""
        self._closing.set()

    @contextmanager
    def _wait_in_queue(self, request_id: str | None) -> Iterator[threading.Event]:
        cancelled = threading.Event()
        with self._queue_lock:
            if len(self._queue) >= _MAX_QUEUED_COUNT:
                raise UserError(f"{_MAX_QUEUED_COUNT} teach requests are queued; wait for them.")
            self._queue[cancelled] = request_id
        try:
            for _ in self._poll_until(math.inf, cancelled):
                with self._queue_lock:
                    if next(iter(self._queue)) is cancelled:
                        break
            else:
                cancelled.set()
            _check_cancellation(cancelled)
            yield cancelled
        finally:
            with self._queue_lock:
                del self._queue[cancelled]

    def _poll_until(self, timeout: float, cancelled: threading.Event) -> Iterator[None]:
        deadline = time.monotonic() + timeout
        while not (cancelled.is_set() or self._closing.is_set() or time.monotonic() > deadline):
            yield
            cancelled.wait(_POLL_PERIOD)

    def _wait_for_target(self, session: EnrolmentSession, cancelled: threading.Event) -> bool:
        """Return True once `session` has a view of a new object, or False for a single region."""
        view = self._classifier.view
        for _ in self._poll_until(_FRAME_TIMEOUT, cancelled):
            if self._classifier.view is not view:
                break
        else:
            _check_cancellation(cancelled)
            raise RequestError(
                Status.NO_FRAMES,
                f"No frames were received within {_FRAME_TIMEOUT} s; check the camera.",
            )
        for _ in self._poll_until(_TARGET_TIMEOUT, cancelled):
            new_object, region = self._finder.find_object(), self._find_single_region()
            is_edge = new_object and new_object.target.box and not new_object.is_whole
            if (
                new_object
                and region
                and is_edge
                and contains_point(region, new_object.target.point, 0.2)
            ):
                return False  # The object in view has only moved a little.
            if new_object and self._add_view(session, new_object):
                return True
            if region:
                return False
        _check_cancellation(cancelled)
        raise RequestError(Status.NO_TARGET, _NO_TARGET_MESSAGE)

    def _follow_new_object(self, session: EnrolmentSession, cancelled: threading.Event) -> None:
        period, image = session.seconds / self._recogniser.settings.lesson_crops, None
        for _ in self._poll_until(session.seconds, cancelled):
            new_object = self._finder.find_object()
            assert session.box
            if new_object and new_object.image is not image:
                image = new_object.image
                if contains_point(session.box, new_object.target.point, _MAX_DISPLACEMENT):
                    self._add_view(session, new_object)
                cancelled.wait(period)

    def _add_view(self, session: EnrolmentSession, new_object: NewObject) -> bool:
        box = new_object.find_box(self._segment)
        if box:
            # Without the detector, queries use attention's regions, so those are taught too.
            session.add_view(new_object.image, box, {} if self._segment else self._regions)
        return bool(box)

    def _collect_views(
        self, session: EnrolmentSession, view_count: int, cancelled: threading.Event
    ) -> None:
        self._session = session
        try:
            for _ in self._poll_until(session.seconds + _FRAME_TIMEOUT, cancelled):
                if session.is_complete:
                    break
                session.precompute_augmentation(view_count)
        finally:
            self._session = None

    def _find_single_region(self) -> Box | None:
        boxes = list(self._regions.values())
        largest = max(boxes, key=lambda box: box[2] * box[3], default=None)
        is_single = largest and all(
            contains_point(largest, compute_box_centre(b), _PART_MARGIN) for b in boxes
        )
        return largest if is_single else None

    def _confirm_label(self, target: _Target) -> _Target:
        if target.region == WHOLE_IMAGE_ID:
            return target
        detection = self._classifier.confirm_label(target.image, target.detection)
        return target._replace(detection=detection)

    def _get_focus(self) -> _Target | None:
        view = self._classifier.view
        if view is None or view.focus_id not in view.detections:
            return None
        return _Target(view.image, view.focus_id, view.detections[view.focus_id])

    def _list_targets(self) -> list[_Target]:
        view = self._classifier.view
        return [_Target(view.image, *item) for item in view.detections.items()] if view else []

    def _find_detection(self, new_object: NewObject) -> _Target | None:
        """Return the region that contains `new_object`, preferring a labelled one."""
        targets = [
            target
            for target in self._list_targets()
            if target.region != WHOLE_IMAGE_ID
            and contains_point(target.detection.box, new_object.target.point)
        ]
        return max(targets, key=lambda target: bool(target.detection.label), default=None)

    def _find_target(self, region: int | None) -> _Target:
        last_reply, self._last_reply = self._last_reply, None
        if region is not None:
            if target := next((s for s in self._list_targets() if s.region == region), None):
                return target
            raise RequestError(
                Status.TARGET_LOST, f"Object {region} is not in view; show it again."
            )
        if last_reply and time.monotonic() - last_reply.time > _REPLY_LIFETIME:
            last_reply = None
        new_object, focus = self._finder.find_object(), self._get_focus()
        if focus and focus.region == WHOLE_IMAGE_ID:
            return focus
        asked_target = last_reply and self._find_match(last_reply.target)
        if new_object and (new_target := self._create_target(new_object)):
            earlier_point = last_reply and last_reply.new_object_point
            was_present = earlier_point and contains_point(
                new_target.detection.box, earlier_point, _PART_MARGIN
            )
            is_asked = asked_target and contains_point(
                new_target.detection.box, compute_box_centre(asked_target.detection.box)
            )
            if is_asked or not (asked_target and was_present):
                return new_target
        if last_reply and not asked_target and focus and not self._find_single_region():
            message = f"{_describe_target(last_reply.target)} is no longer in view; show it again."
            raise RequestError(Status.TARGET_LOST, message)
        if target := asked_target or focus:
            return target
        raise RequestError(
            Status.NO_TARGET, "There is no detection to correct; show the object first."
        )

    def _create_target(self, new_object: NewObject) -> _Target | None:
        """Return `new_object` with its current label, and the box that `teach` would use."""
        target = self._find_detection(new_object)
        if target and not self._segment:
            return target
        if (box := new_object.find_box(self._segment)) is None:
            return target
        label, region = (target.detection.label, target.region) if target else (None, None)
        return _Target(new_object.image, region, Detection(label, 0.0, box))

    def _find_match(self, earlier: _Target) -> _Target | None:
        def measure_agreement(target: _Target) -> float:
            iou = compute_iou(target.detection.box, earlier.detection.box)
            return iou + (target.region == earlier.region)

        best = max(self._list_targets(), key=measure_agreement, default=None)
        return best if best and measure_agreement(best) > _MIN_MATCH_IOU else None


def _check_cancellation(cancelled: threading.Event) -> None:
    if cancelled.is_set():
        raise RequestError(Status.CANCELLED, "Cancelled; the store is unchanged.")


def _describe_target(target: _Target) -> str:
    x, y = compute_box_centre(target.detection.box)
    position = "in the close-up" if target.region == WHOLE_IMAGE_ID else f"at ({x:.0f}, {y:.0f})"
    label = target.detection.label
    return f"The '{label}' {position}" if label else f"The unknown object {position}"


def _create_outcome(result: TeachResult, prefix: str = "") -> Outcome:
    return Outcome(Status.SUCCEEDED, f"{prefix}{result}", views=result.views)
