"""The retina stage: controls the virtual gaze, and samples each frame."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from avision_ros.io.stamps import StreamClock
from avision_ros.records import SECOND, Fixation, Frame, Image, Point
from avision_ros.retina.cortex import Mapping
from avision_ros.retina.ganglion import CellType, colourise_response
from avision_ros.retina.glimpse import Glimpse
from avision_ros.retina.retina import MAX_FIELD, PAPER_CORTEX, Retina
from avision_ros.settings import Settings

GEOMETRY_SETTINGS = {
    "fit",
    "field",
    "mapping",
    "alpha",
    "overlap",
}


class RetinaSettings(Settings):
    """The retina's tessellation, size and cortical map, and its gaze control."""

    section = "retina"
    presets: ClassVar = {"paper": {"fit": False, "hide_rim": False, **PAPER_CORTEX}}

    tessellation: str = Field(
        "4k", description="4k, 50k, or a file from `avision tessellate` or `avision train retina`."
    )
    fit: bool = Field(
        True,
        description="Scale the retina to the image's shorter side; false keeps its native size.",
    )
    field: int = Field(
        0, ge=0, le=MAX_FIELD, description="Diameter in pixels; 0 derives it according to `fit`."
    )
    mapping: Mapping = Field(
        Retina.mapping,
        description="The cortical map: conformal log-polar, or the authors' polar map.",
    )
    alpha: float = Field(
        Retina.alpha,
        ge=0.005,
        le=2,
        description="Each hemifield's offset from the pole, as a fraction of the radius.",
    )
    overlap: bool = Field(
        Retina.overlap,
        description="Extend each hemifield past the vertical meridian, to fill the cortical image.",
    )
    follow: bool = Field(
        True,
        description="Move the retina to fixations; false keeps it centred, for a moving camera.",
    )
    gaze_view: Literal["backprojection", "cortical", "image"] = Field(
        "backprojection",
        description="The image that attention searches, and the coordinates of its fixations.",
    )
    hide_rim: bool = Field(
        True,
        description="Fill the unsampled part of the gaze view with its mean colour, not black.",
    )
    dwell: float = Field(
        0.3, ge=0, le=3600, description="Minimum time between saccades, in seconds."
    )
    inhibited_fixations: int = Field(
        8, ge=0, le=1000, description="Number of past fixations under inhibition of return."
    )
    inhibition_radius: float = Field(
        0.1,
        ge=0,
        le=1,
        description="Radius of the inhibition of return, as a fraction of the diameter.",
    )
    max_eccentricity: float = Field(
        0.75,
        gt=0,
        le=1,
        description="Fixations beyond this fraction of the radius rank last, because the retina's "
        "boundary is itself salient. Not used if `gaze_view` is 'image'.",
    )
    ganglion_cell: CellType = Field(
        "double_red_green", description="The cell type shown in the ganglion view."
    )
    link_quality: int = Field(
        100,
        ge=1,
        le=100,
        description=(
            "100 encodes the image vector losslessly. Lower values are JPEG qualities, which "
            "reduce bandwidth and classification accuracy."
        ),
    )
    device: str = Field(
        "",
        description="A torch device, such as 'cuda', on which `RetinaLayer` computes the vector "
        "and the cortical image; '' runs the CPU kernels, without torch.",
    )

    def create_retina(self) -> Retina:
        """Create the configured retina, before it is fitted to an image."""
        create_retina = Retina.standard(
            self.tessellation, mapping=self.mapping, alpha=self.alpha, overlap=self.overlap
        )
        return replace(create_retina, field=self.field) if self.field else create_retina


def _create_retina_on_device(settings: RetinaSettings) -> Retina:
    if not settings.device:
        return settings.create_retina()
    from avision_ros.retina.device_retina import DeviceRetina  # Imports torch.

    return DeviceRetina.from_retina(settings.create_retina(), settings.device)


class RetinaStage:
    """Samples frames at a virtual gaze point that attention moves.

    Call `step` with each frame, then `select_gaze` with the fixations found in
    `render_gaze_view()`.

    Attributes
    ----------
    glimpse : Glimpse
        The sample of the latest frame. Views of it are rendered only on request.
    saliency : float
        The saliency of the fixation that the gaze is on.
    is_dwelling : bool
        True until `settings.dwell` seconds after a saccade.
    """

    glimpse: Glimpse

    def __init__(self, settings: RetinaSettings) -> None:
        self.settings = settings
        self._retina = _create_retina_on_device(settings)
        self._frame: Frame | None = None
        self._gaze: Point = (0, 0)
        self.saliency = 0.0
        self._landing_stamp = 0  # Of the first frame at the current gaze.
        self._clock, self._landing_time = StreamClock(), 0
        self.is_dwelling = False
        self._visited: deque[Point] = deque(maxlen=settings.inhibited_fixations)

    def configure(self, settings: RetinaSettings) -> None:
        """Apply `settings` from the next frame, keeping the gaze. On error nothing changes."""
        geometry = {"tessellation", "device", *GEOMETRY_SETTINGS}
        if settings.model_dump(include=geometry) != self.settings.model_dump(include=geometry):
            self._retina = _create_retina_on_device(settings)
        self._visited = deque(self._visited, maxlen=settings.inhibited_fixations)
        self.settings = settings

    def step(self, frame: Frame, fixation: Point | None = None) -> Glimpse:
        """Sample `frame` at `fixation`, or else at the current gaze, which starts at the centre."""
        height, width = shape = frame.image.shape[:2]
        if self.settings.fit and not self.settings.field:
            self._retina = self._retina.fitted(shape)
        previous_frame = self._frame
        if previous_frame and not (frame.continues and shape == self.glimpse.shape):
            self._clock.reset()
        is_new_scene = not self._clock.advance_to(frame.stamp)
        if is_new_scene or not self.settings.follow:
            self._gaze, self.saliency = (width // 2, height // 2), 0.0
            self._visited.clear()
        self._gaze = fixation or self._gaze
        if is_new_scene or self._gaze != self.glimpse.fixation:
            self._landing_stamp, self._landing_time = frame.stamp, self._clock.time
            self._visited.append(self._gaze)
        self._landing_stamp = min(
            self._landing_stamp, frame.stamp
        )  # `select_gaze` must accept this frame's stamp.
        is_time_advancing = (
            not is_new_scene and previous_frame is not None and frame.stamp != previous_frame.stamp
        )
        dwell_time = self._clock.time - self._landing_time
        self.is_dwelling = is_time_advancing and dwell_time < self.settings.dwell * SECOND
        self.glimpse, self._frame = Glimpse.take(self._retina, frame.image, self._gaze), frame
        return self.glimpse

    def needs_fixations(self) -> bool:
        """Return whether the gaze may move. There is no dwell if timestamps do not advance."""
        return self._frame is not None and self.settings.follow and not self.is_dwelling

    def select_gaze(self, fixations: Sequence[Fixation], stamp: int = 0) -> None:
        """Set the next gaze to the first of `fixations` that is neither inhibited nor peripheral.

        `stamp` is that of the frame in which they were found; those from before the last saccade
        are ignored. If all are inhibited, one is still selected.
        """
        if not fixations or not self.needs_fixations() or 0 < stamp < self._landing_stamp:
            return
        points = np.array([(fixation.x, fixation.y) for fixation in fixations], float)
        if self.settings.gaze_view == "cortical":
            points = self.glimpse.retina.to_retina(points) + self.glimpse.fixation
        inside = ((points > -1) & (points < self.glimpse.shape[::-1])).all(axis=1)
        if candidates := np.flatnonzero(inside).tolist():
            best_index = min(candidates, key=lambda index: self._compute_penalties(points[index]))
            self._gaze, self.saliency = (
                tuple(points[best_index].tolist()),
                fixations[best_index].saliency,
            )

    def render_gaze_view(self) -> Image:
        """Render the image in which attention searches for the next fixation."""
        if self.settings.gaze_view == "image":
            return self._image
        retina, fixation, shape = self.glimpse.retina, self.glimpse.fixation, self.glimpse.shape
        vector, background = self.glimpse.vector.copy(), np.zeros(3)
        if self.settings.hide_rim:  # A black background would make the disc's boundary salient.
            is_visible = retina.fields.compute_visibility(shape, fixation)
            vector[~is_visible] = background[:] = vector[is_visible].mean(axis=0).round()
        if self.settings.gaze_view == "cortical":
            return retina.cortex.render_vector(vector, background.tolist())
        return retina.in_frame(vector, fixation, shape, background.tolist())

    def render_ganglion_view(self) -> Image:
        """Render the responses of `settings.ganglion_cell`: ON in orange and OFF in blue."""
        retina, fixation = self.glimpse.retina, self.glimpse.fixation
        response = retina.ganglion(self._image, fixation)[self.settings.ganglion_cell]
        return retina.in_frame(colourise_response(response), fixation, self.glimpse.shape)

    @property
    def _image(self) -> Image:
        assert self._frame is not None, "step must be called before a view is rendered"
        return self._frame.image

    def _compute_penalties(self, point: Point) -> tuple[bool, bool]:
        """Return whether `point` is inhibited, and whether it is near the retina's boundary."""
        field = self.glimpse.retina.field
        nearest = min((math.dist(point, past) for past in self._visited), default=math.inf)
        eccentricity = math.dist(point, self.glimpse.fixation) / (field / 2)
        is_peripheral = eccentricity > self.settings.max_eccentricity
        return (
            nearest < self.settings.inhibition_radius * field,
            is_peripheral and self.settings.gaze_view != "image",
        )
