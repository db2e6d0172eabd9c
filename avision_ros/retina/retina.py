"""Balasuriya's software retina, as used by Ozimek et al. (2017)."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.records import Array, Image, Point
from avision_ros.retina.cortex import Cortex, Mapping
from avision_ros.retina.ganglion import SURROUND_RATIO, compute_ganglion_responses
from avision_ros.retina.receptive_fields import ReceptiveFields, validate_fixation
from avision_ros.retina.splatting import BLACK, Colour, SplatRenderer
from avision_ros.retina.tessellation import Tessellation

MIN_FIELD, MAX_FIELD = 8, 4096
PAPER_SIZES = {"4k": (168, 96 * 179), "50k": (930, 150_000)}  # (field, cortex_pixels)
# The authors' map. Its alpha is 15 pixels of the 4k retina's radius of 84.
PAPER_CORTEX: dict[str, Any] = {"mapping": "polar", "alpha": 0.18, "overlap": False}


@dataclass(frozen=True, eq=False)
class Retina:
    """A space-variant image sampler: a tessellation at a size in pixels, with its cortical map.

    Create one with `Retina.standard`. It is immutable, and builds its lookup tables on first use.

    Attributes
    ----------
    tessellation : Tessellation
        The node positions in the unit disc.
    field : int
        The diameter in pixels, from 8 to 4096.
    cortex_pixels : int
        The approximate pixel count of the cortical image.
    mapping : {"log_polar", "polar"}
        The conformal map log(z + alpha), or the authors' map without the logarithm.
    alpha : float
        Each hemifield's offset from the pole, as a fraction of the radius.
    overlap : bool
        Extend each hemifield past the vertical meridian, to fill the cortical image.

    References
    ----------
    Ozimek, Balog, Wong, Esparon and Siebert (2017), §3.

    Examples
    --------
    >>> retina = Retina.standard("50k")
    >>> vector = retina.sample(image, (x, y))
    >>> retina.cortical(vector), retina.backproject(vector)
    """

    tessellation: Tessellation
    field: int
    cortex_pixels: int
    mapping: Mapping = "log_polar"  # These three are also the `retina` node's defaults.
    alpha: float = 0.4
    overlap: bool = True

    def __post_init__(self) -> None:
        if not MIN_FIELD <= self.field <= MAX_FIELD:
            raise UserError(f"field must be {MIN_FIELD} to {MAX_FIELD} pixels, not {self.field}.")
        if self.mapping not in ("polar", "log_polar") or not self.alpha > 0:
            raise UserError(
                "mapping must be 'polar' or 'log_polar' and alpha must be positive, not "
                f"{self.mapping!r} and {self.alpha}."
            )

    @classmethod
    def standard(cls, name: str | Path = "4k", **changes: Any) -> "Retina":
        """Load one of the paper's retinas, or create one from a tessellation file.

        Parameters
        ----------
        name : str or Path
            "4k" (4,196 nodes, 168 pixels), "50k" (50,000 nodes, 930 pixels), or a file from
            `avision tessellate` or `avision train retina`.
        **changes
            Values for `field`, `cortex_pixels`, `mapping`, `alpha` or `overlap`. The default cortex
            is the `retina` node's; pass `**PAPER_CORTEX` for the authors' map.

        Returns
        -------
        Retina

        Raises
        ------
        UserError
            If `name` is neither a standard name nor a tessellation file, or a value is out of
            range.
        """
        tessellation = Tessellation.load(name)
        if name in PAPER_SIZES:
            return replace(cls(tessellation, *PAPER_SIZES[str(name)]), **changes)
        return cls.from_tessellation(tessellation, **changes)

    @classmethod
    def from_tessellation(cls, tessellation: Tessellation, **changes: Any) -> "Retina":
        """Create a retina whose foveal node spacing is one pixel.

        Parameters
        ----------
        tessellation : Tessellation
        **changes
            Values for `field`, `cortex_pixels`, `mapping`, `alpha` or `overlap`. By default,
            `cortex_pixels` is four times the node count.

        Returns
        -------
        Retina

        Raises
        ------
        UserError
            If a value is out of range.
        """
        fovea = tessellation.spacing[: max(1, len(tessellation) // 20)]
        field = _clamp_field(round(2 / float(fovea.mean())))
        return replace(cls(tessellation, field, 4 * len(tessellation)), **changes)

    def fitted(self, shape: tuple[int, ...]) -> "Retina":
        """Return this retina scaled to the shorter side of an image.

        Parameters
        ----------
        shape : tuple of int
            The image's shape, starting with height and width.
        """
        field = _clamp_field(min(shape[:2]))
        return self if field == self.field else replace(self, field=field)

    def __len__(self) -> int:
        return len(self.tessellation)

    def __repr__(self) -> str:
        return f"Retina({len(self):,} nodes, {self.field} px, {self.mapping} cortex)"

    @property
    def points(self) -> Array:
        """The node positions (x, y) in pixels from the fixation, shape (nodes, 2), fovea first."""
        return self.tessellation.points.astype(float) * (self.field / 2)

    @property
    def data_reduction(self) -> float:
        """The number of pixels in the retina's bounding square, per node."""
        return self.field**2 / len(self)

    def sample(self, image: Image, fixation: Point) -> Array:
        """Compute the image vector: the Gaussian-weighted mean of each receptive field.

        Parameters
        ----------
        image : ndarray, shape (height, width, 3) or (height, width)
            BGR or grey, of any real dtype; values are not rescaled.
        fixation : (x, y)
            The centre of the retina in pixels, to 1/32 pixel. It may be outside the image.

        Returns
        -------
        ndarray of float32, shape (nodes, 3) or (nodes,)
            Ordered from the fovea outwards. A field that crosses the border averages its visible
            part, and one outside the image gives 0.

        Raises
        ------
        UserError
            If `image` has another shape or a non-finite value, or `fixation` is not a finite point.
        """
        return self.fields.sample(image, fixation)

    def cortical(self, vector: Array) -> Image:
        """Render the cortical image of an image vector.

        Parameters
        ----------
        vector : ndarray, shape (nodes, 3) or (nodes,)
            From `sample`.

        Returns
        -------
        ndarray of uint8, shape (height, width, 3) or (height, width)
            About `cortex_pixels` pixels. The two hemifields join at the fovea in the centre column,
            with the periphery at the left and right.

        Raises
        ------
        UserError
            If the shape of `vector` does not match this retina.
        """
        return self.cortex.render_vector(vector)

    def backproject(self, vector: Array) -> Image:
        """Reconstruct the sampled image from an image vector.

        Parameters
        ----------
        vector : ndarray, shape (nodes, 3) or (nodes,)
            From `sample`.

        Returns
        -------
        ndarray of uint8, shape (field, field, 3) or (field, field)
            The fixation is at `field // 2` on both axes. Pixels outside the disc are 0.

        Raises
        ------
        UserError
            If the shape of `vector` does not match this retina.
        """
        return self.backprojector.render_vector(vector)

    def in_frame(
        self, vector: Array, fixation: Point, shape: tuple[int, ...], background: Colour = BLACK
    ) -> Image:
        """Back-project an image vector into the coordinates of the sampled image.

        Parameters
        ----------
        vector : ndarray, shape (nodes, 3) or (nodes,)
            From `sample`.
        fixation : (x, y)
            The point at which it was sampled, in pixels.
        shape : tuple of int
            The output's height and width; further elements are ignored.
        background : (blue, green, red)
            The colour outside the disc.

        Returns
        -------
        ndarray of uint8, shape (height, width, 3) or (height, width)

        Raises
        ------
        UserError
            If `vector` does not match this retina, or `fixation` is not a finite point.
        """
        corner = np.subtract(validate_fixation(fixation), self.field // 2)
        return _translate_image(
            self.backprojector.render_vector(vector, background), corner, shape, background
        )

    def mask_image(self, image: Image, fixation: Point) -> Image:
        """Crop an image to the retina's field of view, at full resolution.

        Parameters
        ----------
        image : ndarray of uint8, shape (height, width, 3) or (height, width)
        fixation : (x, y)
            The centre of the retina, in pixels.

        Returns
        -------
        ndarray of uint8, shape (field, field, 3) or (field, field)
            In the layout of `backproject`, and black outside the disc.

        Raises
        ------
        UserError
            If `fixation` is not a finite point.
        """
        corner = np.subtract(self.field // 2, validate_fixation(fixation))
        view = _translate_image(image, corner, self.backprojector.shape)
        return cv2.bitwise_and(view, view, mask=self.backprojector.mask.view(np.uint8))

    def ganglion(self, image: Image, fixation: Point) -> dict[str, Array]:
        """Compute the responses of centre-surround ganglion cells.

        Parameters
        ----------
        image : ndarray, shape (height, width, 3) or (height, width)
            BGR or grey, from 0 to 255.
        fixation : (x, y)
            The centre of the retina in pixels.

        Returns
        -------
        dict of str to ndarray, shape (nodes, 2)
            The rectified ON and OFF responses in [0, 1] of "intensity", "red_green", "blue_yellow",
            "red_centre", "green_centre", "blue_centre", "yellow_centre", "double_red_green" and
            "double_blue_yellow".

        Raises
        ------
        UserError
            As for `sample`.
        """
        surround = self.surround_fields.sample(image, fixation)
        surround[~self.fields.compute_visibility(image.shape, fixation)] = (
            0  # Suppresses responses to the image border.
        )
        return compute_ganglion_responses(self.sample(image, fixation), surround)

    def to_retina(self, cortical_points: Array) -> Array:
        """Invert the retino-cortical transform (Ozimek et al. 2017, §3).

        Parameters
        ----------
        cortical_points : ndarray, shape (n, 2)
            (x, y) in pixels of the cortical image.

        Returns
        -------
        ndarray, shape (n, 2)
            Offsets (x, y) from the fixation, in pixels of the input image.
        """
        return self.cortex.to_disc(cortical_points) * (self.field / 2)

    @cached_property
    def fields(self) -> ReceptiveFields:
        return ReceptiveFields(self.points, self.tessellation.spacing * (self.field / 2))

    @cached_property
    def surround_fields(self) -> ReceptiveFields:
        spacing = np.maximum(self.tessellation.spacing * (self.field / 2), 1)
        return ReceptiveFields(self.points, SURROUND_RATIO * spacing)

    @cached_property
    def backprojector(self) -> SplatRenderer:
        centre = self.field // 2
        y, x = np.ogrid[-centre : self.field - centre, -centre : self.field - centre]
        disc = x**2 + y**2 <= (self.field / 2) ** 2
        return SplatRenderer(self.fields.gaussians, np.arange(len(self)), disc, (centre, centre))

    @cached_property
    def cortex(self) -> Cortex:
        return Cortex(self.tessellation, self.mapping, self.alpha, self.overlap, self.cortex_pixels)


def _clamp_field(field: int) -> int:
    return min(max(field, MIN_FIELD), MAX_FIELD)


def _translate_image(
    image: Image, corner: Array, shape: tuple[int, ...], background: Colour = BLACK
) -> Image:
    """Return an image of `shape` with the top left of `image` at `corner`."""
    shift = np.column_stack([np.eye(2), corner])
    return cv2.warpAffine(image, shift, (shape[1], shape[0]), borderValue=background)
