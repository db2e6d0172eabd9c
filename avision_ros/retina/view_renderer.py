"""Renders a fixation as the input of a classification network."""

from dataclasses import dataclass
from typing import Literal

import cv2

from avision_ros.records import Array, Image, Point
from avision_ros.retina.backbone import Backbone
from avision_ros.retina.retina import Retina

View = Literal["cortical", "back-projected", "conventional"]

SHARPENING_SIGMA = 1.5  # pixels


@dataclass(frozen=True, eq=False)
class ViewRenderer:
    """Renders a view of a fixation and, if there is a `backbone`, extracts its features."""

    retina: Retina
    sharpen: float = 0.0  # Unsharp mask gain; offsets the blur of sampling and splatting.
    backbone: Backbone | None = None

    def render_view(self, view: View, image: Image, fixation: Point) -> Image:
        """Render one of the three views that Ozimek et al. (2017, §4) compare.

        Parameters
        ----------
        view : {"cortical", "back-projected", "conventional"}
            "conventional" is the retina's field of view at full resolution.
        image : ndarray of uint8, shape (height, width, 3)
            In BGR order.
        fixation : (x, y)
            In pixels of `image`.

        Returns
        -------
        ndarray of uint8, shape (rows, columns, 3)
        """
        if view == "conventional":
            return self.retina.mask_image(image, fixation)
        vector = self.retina.sample(image, fixation)
        if view == "cortical":
            return self.render_cortical(vector)
        return self._sharpen_image(self.retina.backproject(vector))

    def render_cortical(self, vector: Array) -> Image:
        render_view = self._sharpen_image(self.retina.cortical(vector))
        return (
            render_view if render_view.ndim == 3 else cv2.cvtColor(render_view, cv2.COLOR_GRAY2BGR)
        )

    def compute_network_input(self, render_view: Image) -> Array:
        return self.backbone(render_view) if self.backbone else render_view

    def _sharpen_image(self, image: Image) -> Image:
        if not self.sharpen:
            return image
        blurred = cv2.GaussianBlur(image, (0, 0), SHARPENING_SIGMA)
        return cv2.addWeighted(image, 1 + self.sharpen, blurred, -self.sharpen, 0)
