"""One entry of the object map."""

import math
from dataclasses import dataclass, field
from typing import Self

import cv2
import numpy as np

from avision_ros.explore.label_evidence import LabelEvidence
from avision_ros.explore.observation import Observation
from avision_ros.explore.position import DistancePrior, Position, Ray
from avision_ros.explore.template import Template
from avision_ros.explore.tracker import Track
from avision_ros.explore.view import View
from avision_ros.recognition.crops import create_encoder_input, extract_crop
from avision_ros.records import Array

_THUMBNAIL_SIZE = 64
_MIN_DISPLACEMENT = 0.02  # Metres.
_MAX_DRIFT = 0.05  # Radians of estimated image motion, after which a position is unreliable.


@dataclass(frozen=True, eq=False)
class Surface:
    """The surface data of an object's best observation.

    Attributes
    ----------
    offsets, colours : ndarray, shape (N, 3)
        The visible points in metres from the object's position, and their BGR colours. Both are
        empty without depth.
    radius : float
        In radians, as seen from `origin`.
    thumbnail : ndarray of uint8
        A JPEG file.
    """

    offsets: Array
    colours: Array
    radius: float
    origin: Array
    thumbnail: Array

    @classmethod
    def from_observation(cls, observation: Observation) -> Self:
        view, points = observation.view, observation.points
        offsets, colours = np.empty((0, 3)), np.empty((0, 3), np.uint8)
        if points is not None:
            columns, rows = observation.pixels.astype(int).T
            offsets, colours = points - np.median(points, axis=0), view.image[rows, columns]
        crop = create_encoder_input(
            extract_crop(view.image, observation.detection.box), _THUMBNAIL_SIZE
        )
        thumbnail = cv2.imencode(".jpg", crop, (cv2.IMWRITE_JPEG_QUALITY, 85))[1]
        return cls(offsets, colours, observation.radius, view.origin, thumbnail)


@dataclass(eq=False)
class MapObject:
    """An object's identity, label, position and track. Times are those of `View.time`.

    Attributes
    ----------
    estimate : Position
        Where it is now.
    rest_estimate : Position
        Where it last stood still; `estimate` differs from this only during a move.
    drift : float
        The pose's drift when `rest_estimate` was made.
    is_verified : bool
        False from when it is loaded, or its position has drifted, until it is seen again.
    is_suspect : bool
        Its label has appeared elsewhere, so it may have been moved.
    sessions : dict
        The label of each teach session that showed this object, by the session's id. It is
        emptied when the object could have been exchanged.
    """

    id: int
    track: Track
    estimate: Position
    rest_estimate: Position
    surface: Surface
    evidence: LabelEvidence = field(default_factory=LabelEvidence)
    drift: float = 0.0
    is_present: bool = True
    is_verified: bool = True
    is_certain: bool = False
    is_announced: bool = False
    is_suspect: bool = False
    is_selected: bool = False
    has_lost_selection: bool = False
    has_stale_label: bool = False  # The library has changed since it was classified.
    has_user_contour: bool = False  # A user has refined its contour.
    is_missing: bool = False  # The last view showed its position empty.
    miss_count: int = 0  # Searches and verifications that have not found it since it was seen.
    refresh_count: int = 0  # Verifications in a row that did not renew its template.
    sessions: dict[int, str] = field(default_factory=dict)
    last_stamp: int = 0
    missing_duration: float = 0.0  # For which its position has been seen empty.
    lost_duration: float = 0.0  # For which it has been neither matched nor seen to be missing.
    hidden_duration: float = 0.0  # For which a steady camera has not seen it at its position.
    first_time: float = -math.inf
    seen_time: float = -math.inf  # Of the last match.
    named_time: float = -math.inf  # Of the last view in which the backend gave it `label`.
    examined_time: float = -math.inf  # Of the last view in which it was classified or missed.
    change_time: float = -math.inf  # When it last moved.
    appearance_time: float = -math.inf  # When it appeared at a position that was seen without it.
    gaze_time: float = -math.inf  # When the gaze last left it.

    @classmethod
    def from_observation(
        cls, object_id: int, observation: Observation, prior: DistancePrior
    ) -> Self:
        """Create a map entry from its first observation.

        Parameters
        ----------
        object_id : int
        observation : Observation
        prior : DistancePrior
            The expected distance from the camera, which one ray does not determine without depth.

        Returns
        -------
        MapObject
        """
        view, estimate = observation.view, Position.fit([create_ray(observation)], prior)
        track = Track(Template.from_observation(observation), estimate.point)
        return cls(
            *(object_id, track, estimate, estimate, Surface.from_observation(observation)),
            drift=view.pose.drift,
            last_stamp=view.frame.stamp,
            first_time=view.time,
            seen_time=view.time,
        )

    @property
    def label(self) -> str | None:
        return self.evidence.label

    @property
    def score(self) -> float:
        return self.evidence.score

    @property
    def position(self) -> Array:
        """Metres in the fixed frame: with depth, the median of the visible surface."""
        return self.estimate.point

    @property
    def covariance(self) -> Array:
        return self.estimate.covariance

    @property
    def has_depth(self) -> bool:
        return self.estimate.has_depth

    @property
    def radius(self) -> float:
        """Half of its greatest apparent extent, in metres."""
        return self.surface.radius * math.dist(self.position, self.surface.origin)

    @property
    def size(self) -> Array:
        """Its extent along the fixed frame's axes in metres; without depth, a bounding cube's."""
        if not len(self.surface.offsets):
            return np.full(3, 2 * self.radius)
        return np.ptp(np.percentile(self.surface.offsets, (2, 98), axis=0), axis=0)

    def compute_discrepancy(self, ray: Ray, estimate: Position | None = None) -> float:
        """Compute how far a ray misses this object.

        Parameters
        ----------
        ray : Ray
            In the fixed frame.
        estimate : Position, optional
            By default, the object's own `estimate`.

        Returns
        -------
        float
            Dimensionless. A value above 1 means that the ray observes another position.
        """
        tolerance = max(self.radius, _MIN_DISPLACEMENT)
        return (estimate or self.estimate).compute_discrepancy(ray, tolerance)

    def has_drifted(self, view: View) -> bool:
        """Return whether the estimated pose has drifted too far for its position to hold."""
        return view.pose.drift - self.drift > _MAX_DRIFT

    def mark_seen(self, view: View) -> None:
        """Discard the evidence of its absence."""
        self.seen_time, self.last_stamp, self.is_suspect = view.time, view.frame.stamp, False
        self.missing_duration = self.lost_duration = self.hidden_duration = self.miss_count = 0

    def restart_estimate(self, ray: Ray) -> None:
        """Discard the earlier rays, keeping the distance."""
        self.estimate = Position.fit([ray], DistancePrior(math.dist(self.position, ray.origin)))


def create_ray(observation: Observation) -> Ray:
    """Return the line of sight of `observation`."""
    origin, direction = observation.view.origin, observation.direction
    return Ray(origin, direction, observation.angular_noise, observation.distance)
