"""The attention stage: fixations with track ids and a focus, for still images and video."""

import math
from typing import ClassVar, Literal

from pydantic import Field

from avision_ros.attention.nlook import Nlook
from avision_ros.attention.regions import centre_on_objects
from avision_ros.attention.settings import NlookSettings
from avision_ros.attention.sift import Sift
from avision_ros.attention.tracking import FixationTracker, FocusSelector
from avision_ros.io.stamps import StreamClock
from avision_ros.records import SECOND, Fixation, Frame
from avision_ros.settings import Settings


class AttentionSettings(Settings):
    """The number of fixations per frame, their tracking, and the timing of the focus."""

    section = "attention"
    presets: ClassVar = {"paper": {"whole_objects": False}}

    method: Literal["nlook", "sift"] = Field(
        "nlook", description="The saliency model: NLOOK, or SIFT keypoint density."
    )
    count: int = Field(10, ge=1, le=500, description="Maximum number of fixations per frame.")
    whole_objects: bool = Field(
        False,
        description="Move each fixation to the centre of its segmented region, one per region.",
    )
    focus_time: float = Field(
        0.5,
        ge=0,
        le=3600,
        description="Seconds for which one fixation holds the focus (is listed first), on video.",
    )
    recovery_time: float = Field(
        8.0, ge=0, le=3600, description="Seconds over which the inhibition of a past focus decays."
    )
    dropout_time: float = Field(
        1.0, ge=0, le=60, description="Seconds for which an unobserved fixation keeps its id."
    )
    min_gate: float = Field(
        0.04,
        gt=0,
        le=1,
        frozen=True,
        description="Distance that a fixation may move between frames and keep its id, as a "
        "fraction of the image diagonal. A larger fixation may move by its radius.",
    )


class Attention:
    """Computes the fixations of each frame, and tracks them between frames.

    Parameters
    ----------
    nlook : NlookSettings
        The saliency model.
    settings : AttentionSettings
        The number of fixations, their tracking, and the timing of the focus.

    Examples
    --------
    >>> attention = Attention(NlookSettings(), AttentionSettings())
    >>> fixations = attention.step(Frame(image, stamp, continues=True))
    """

    def __init__(self, nlook: NlookSettings, settings: AttentionSettings) -> None:
        self.nlook, self._sift = Nlook(nlook), Sift()
        self.settings = settings
        self._size = (0, 0)
        self._clock = StreamClock()
        self._reset_tracking()

    def configure(self, nlook: NlookSettings, settings: AttentionSettings) -> None:
        """Apply new settings from the next frame, keeping track ids and inhibition."""
        self.nlook.settings = nlook
        self.settings = settings

    @property
    def method(self) -> Nlook | Sift:
        """The saliency model that `settings.method` selects."""
        return self._sift if self.settings.method == "sift" else self.nlook

    def step(self, frame: Frame) -> list[Fixation]:
        """Process one frame.

        Parameters
        ----------
        frame : Frame
            Tracking is reset if `continues` is False, the image size changes, or time jumps
            backwards.

        Returns
        -------
        list of Fixation
            The focus of attention, then the others by decreasing saliency, each with its track
            `id`. On a still image the focus is the most salient. The focus does not affect the
            `saliency` values.

        Raises
        ------
        UserError
            If the image has an unsupported dtype or shape.
        """
        settings = self.settings
        fixations = self.method.fixations(frame.image, settings.count)
        if settings.whole_objects:
            fixations = centre_on_objects(frame.image, fixations)
        self._advance_clock(frame)
        time = self._clock.time / SECOND
        fixations = self._tracker.assign_ids(fixations, time, settings.dropout_time)
        return self._focus.reorder_fixations(
            fixations, time, settings.focus_time, settings.recovery_time
        )

    def _advance_clock(self, frame: Frame) -> None:
        """Advance the clock to `frame`, and reset tracking if the stream is discontinuous."""
        size = frame.image.shape[:2]
        if not frame.continues or size != self._size:
            self._clock.reset()
        self._size = size
        if not self._clock.advance_to(frame.stamp):
            self._reset_tracking()

    def _reset_tracking(self) -> None:
        self._tracker = FixationTracker(self.settings.min_gate * math.hypot(*self._size))
        self._focus = FocusSelector()
