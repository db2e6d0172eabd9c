"""The explore pipeline: the one frame loop, for the node, offline runs and experiments alike."""

import math
import threading
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from avision_ros.explore.backend import RegionBackend
from avision_ros.explore.commands import Commands
from avision_ros.explore.coverage import Coverage
from avision_ros.explore.gaze import HeadCommand
from avision_ros.explore.map_file import MapFile
from avision_ros.explore.map_object import MapObject
from avision_ros.explore.record import create_mask, create_object_record, select_fixations
from avision_ros.explore.scene import Scene
from avision_ros.explore.scheduler import InlineExecutor
from avision_ros.explore.settings import ExploreSettings
from avision_ros.explore.verification_priority import Demand
from avision_ros.explore.view import View, measure_motion
from avision_ros.head.head_state import FIXED_CAMERA, FIXED_FRAME
from avision_ros.head.pose_source import CameraPose, PoseSource
from avision_ros.io.calibration import Calibration
from avision_ros.io.stamps import StreamClock
from avision_ros.outcomes import Outcome, Status
from avision_ros.records import SECOND, Array, Box, Detection, Fixation, Frame

_SAVE_PERIOD = 5.0  # Seconds.
_READY_TIMEOUT = 1.0  # Seconds; a shorter loss of control over the head ends no request.
_SPEED_WINDOW = 0.1  # Seconds over which the camera's speed is smoothed.


@dataclass(frozen=True)
class Step:
    """The results for one frame.

    Attributes
    ----------
    detections : list of Detection
        The visible objects with their ids, that of the gaze first.
    classification_request : (int, Box) or None
        The id and box of the object that the retina is to fixate now.
    """

    detections: list[Detection]
    fixations: list[Fixation]
    command: HeadCommand | None = None
    classification_request: tuple[int, Box] | None = None


class ExplorePipeline(Commands):
    """Tracks objects on every frame, keeps a map of them, and chooses where to look.

    Every method may be called from any thread. The requests are those of `Commands`.

    Parameters
    ----------
    settings : ExploreSettings
        May be replaced at any time, as may `backend`.
    backend : RegionBackend
    pose_source : PoseSource
    executor : Executor, optional
        Runs the backend's jobs, with one worker. By default they run inline, which is repeatable.
    map_path : Path, optional
        The file that keeps the map and the next object id across restarts.

    Attributes
    ----------
    can_command_head : bool
        Set it while head commands would be obeyed. Otherwise the gaze is virtual.
    paused : bool
        While it is set, frames are ignored.

    Examples
    --------
    >>> pipeline = ExplorePipeline(settings, DetectorBackend(detector), pose_source)
    >>> request = pipeline.find("mug")
    >>> while request.outcome is None:
    ...     step = pipeline.step(next(frames), calibration)
    """

    def __init__(
        self,
        settings: ExploreSettings,
        backend: RegionBackend,
        pose_source: PoseSource,
        executor: Executor | None = None,
        map_path: Path | None = None,
    ) -> None:
        self.settings, self.backend, self.pose_source = settings, backend, pose_source
        self.can_command_head = False
        self._executor, self._map_file = executor or InlineExecutor(), MapFile(map_path)
        self._clock, self._demand = StreamClock(), Demand()
        self._classification_request_time = self._save_time = self._ready_time = -math.inf
        self._saved_revision, self._has_unchecked_labels = 0, False
        super().__init__(
            Scene(settings, backend, self._executor, self._map_file), threading.RLock()
        )

    @property
    def objects(self) -> list[MapObject]:
        """The objects of the map by id, including recently removed ones."""
        with self._lock:
            return self.scene.map.listed_objects

    def step(
        self, frame: Frame, calibration: Calibration, fixations: Sequence[Fixation] | None = None
    ) -> Step:
        """Track the objects in the next frame, advance the requests, and select the gaze.

        Parameters
        ----------
        frame : Frame
            If it does not continue the stream, or its size or fixed frame has changed, the map is
            reset and running requests fail.
        calibration : Calibration
            Of `frame.image`.
        fixations : sequence of Fixation, optional
            Bottom-up attention's proposals, in pixels. By default, the previous ones are kept.

        Returns
        -------
        Step
            Empty while `paused`, or if the camera's pose is unavailable.
        """
        with self._lock:
            view = None if self.paused else self._create_view(frame, calibration)
            if view is None:
                return Step([], [])
            scene = self.scene
            demand = self._demand = Demand(
                fixations=self._demand.fixations if fixations is None else fixations,
                fixation_time=self._demand.fixation_time if fixations is None else view.time,
            )
            self._ready_time = view.time if self.can_command_head else self._ready_time
            is_ready = view.time - self._ready_time < _READY_TIMEOUT
            scene.policy.can_turn = is_ready and scene.policy.coverage is not None
            self._check_loaded_labels()
            scene.updater.track_objects(view)
            if (gaze := scene.policy.gaze) and gaze.landing_time is not None:
                demand.target = gaze.target
            self._advance_requests(view, demand)
            scene.scheduler.step(view, demand)
            command = scene.policy.step(view, scene.scheduler.is_idle)
            if view.time - self._save_time >= _SAVE_PERIOD:
                self._save_map(view)
            return self._create_step(view, command)

    def process_still_image(
        self, frame: Frame, calibration: Calibration, fixations: Sequence[Fixation]
    ) -> Step:
        """Start a new map from one image, and search all of it.

        Parameters
        ----------
        frame : Frame
        calibration : Calibration
            Of `frame.image`.
        fixations : sequence of Fixation
            Bottom-up attention's proposals, in pixels.

        Returns
        -------
        Step
            Every detection of the backend, with its mask and an id. It has no head command.
        """
        with self._lock:
            pose = CameraPose(FIXED_CAMERA, FIXED_FRAME, frame.stamp)
            view = View(frame, 0.0, calibration, pose, settings=self.settings)
            self._reset_scene(view)
            scene = self.scene
            scene.updater.track_objects(view)
            scene.scheduler.process_still_image(view, fixations)
            detections = [
                replace(found, id=entry.id if entry else next(self._map_file))
                if found.label or found.nearest or entry is None
                else replace(found, label=entry.label, score=entry.score, id=entry.id)
                for found, entry in scene.scheduler.detections
            ]
            best = next((entry for _, entry in scene.scheduler.detections if entry), None)
            return Step(detections, select_fixations(best, fixations))

    def create_instance_mask(self) -> Array:
        """Render the visible objects of the last frame as a label image.

        Returns
        -------
        ndarray of int32, shape (height, width)
            The id of the object at each pixel, or 0.

        Raises
        ------
        UserError
            If the pipeline is paused, or no frame has arrived.
        """
        with self._lock:
            return create_mask(self.scene.visible_objects, self._get_view())

    def get_cloud(self, object_id: int) -> tuple[Array, Array]:
        """Return the surface points of the object with the id `object_id`.

        Returns
        -------
        points : ndarray, shape (N, 3)
            Metres in the fixed frame. Empty without depth.
        colours : ndarray, shape (N, 3)
            BGR, from 0 to 255.

        Raises
        ------
        UserError
            If no such object is present.
        """
        with self._lock:
            entry = self.scene.get_object(object_id)
            return entry.position + entry.surface.offsets, entry.surface.colours

    def create_scene_record(self) -> dict[str, Any]:
        """Return the map, the gaze and the running requests as JSON-compatible data."""
        with self._lock:
            view, policy = self.view, self.scene.policy
            gaze = policy.gaze
            return {
                "stamp": view.frame.stamp if view else 0,
                "frame": view.pose.frame if view else FIXED_FRAME,
                "image_size": view and view.size.tolist(),
                "camera": view
                and {
                    "position": view.origin.round(4).tolist(),
                    "direction": view.rotation[:, 2].round(5).tolist(),
                },
                "has_head": policy.coverage is not None,
                "paused": self.paused,
                "gaze": {
                    "id": gaze.target.id if gaze and gaze.target else None,
                    "reason": gaze.reason if gaze else None,
                    "virtual": not policy.can_turn,
                },
                "objects": [create_object_record(entry, view) for entry in self.objects if view],
                "events": [asdict(event) for event in self.scene.map.events],
                "requests": [r.to_dict() for r in self._requests if r.outcome is None],
            }

    def close(self) -> None:
        """Cancel the requests and save the map. The executor belongs to the caller."""
        with self._lock:
            self.cancel()
            self._store_map()
            self._map_file.close()

    def _create_view(self, frame: Frame, calibration: Calibration) -> View | None:
        pose, last, previous_time = (
            self.pose_source.get_pose(frame, calibration),
            self.view,
            self._clock.time,
        )
        if pose is None:
            return None
        is_same_camera = last is not None and (
            (last.pose.frame, last.pose.base is None, last.image.shape)
            == (pose.frame, pose.base is None, frame.image.shape)
        )
        if not (frame.continues and is_same_camera):
            self._clock.reset()
        if not self._clock.advance_to(frame.stamp) or last is None:
            view = View(
                frame, last.time + 1 if last else 0.0, calibration, pose, settings=self.settings
            )
            self._reset_scene(view)
            return view
        self.scene.map.settings, self.scene.scheduler.backend = self.settings, self.backend
        elapsed = (self._clock.time - previous_time) / SECOND
        if (
            frame.stamp == last.frame.stamp
            and 0 < pose.capture_time - last.pose.capture_time < SECOND
        ):
            elapsed = (pose.capture_time - last.pose.capture_time) / SECOND  # From arrival times.
        rotation, translation = measure_motion(last.pose.camera, pose.camera)
        speed = (rotation + translation / self.settings.distance) / elapsed
        if pose.base is None:  # The joint states determine whether a head is stationary.
            speed += (last.speed - speed) * math.exp(-elapsed / _SPEED_WINDOW)
        return View(frame, last.time + elapsed, calibration, pose, speed, self.settings)

    def _reset_scene(self, view: View) -> None:
        """Positions are invalid after a jump back in time, or a change of camera or frame."""
        self._store_map()
        for request in self._requests:
            if self.view and request.can_cancel:
                request.finish(Outcome(Status.FAILED, "The image stream restarted; try again."))
        for entry in self.scene.map.objects:
            entry.is_present = False
        coverage = Coverage(view.pose.head) if view.pose.head else None
        self.scene = Scene(self.settings, self.backend, self._executor, self._map_file, coverage)
        self._demand, self._saved_revision = Demand(), 0
        if view.pose.is_persistent:
            self.scene.map.objects = self._map_file.load_objects(view.pose.frame)
            for entry in self.scene.map.objects:
                entry.seen_time = view.time - 1
            self._has_unchecked_labels = True

    def _check_loaded_labels(self) -> None:
        """Clear the labels of a loaded map that were forgotten or renamed while it was closed."""
        if self._has_unchecked_labels and self.backend.is_ready:
            self._has_unchecked_labels = False
            if {entry.label for entry in self.scene.map.objects} - {None, *self.backend.labels}:
                self.scene.update_labels({})

    def _store_map(self) -> None:
        if self.view and self.view.pose.is_persistent:
            self._map_file.store_objects(self.view.pose.frame, self.objects)

    def _save_map(self, view: View) -> None:
        if view.pose.is_persistent and self._saved_revision != self.scene.map.revision:
            self._saved_revision, self._save_time = self.scene.map.revision, view.time
            self._store_map()
            self._map_file.save()

    def _create_step(self, view: View, command: HeadCommand | None) -> Step:
        gaze = self.scene.policy.gaze
        target = gaze.target if gaze else None
        detections = [
            Detection(entry.label, entry.score, entry.track.box, id=entry.id)
            for entry in sorted(self.scene.visible_objects, key=lambda entry: entry is not target)
            if entry.track.box
        ]
        request = None
        is_due = view.time - self._classification_request_time >= 0.99 / self.settings.look_rate
        if is_due and target and target.track.is_visible and target.track.box:
            request, self._classification_request_time = (target.id, target.track.box), view.time
        return Step(detections, select_fixations(target, self._demand.fixations), command, request)
