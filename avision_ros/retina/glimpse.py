"""The retina's sample of one frame at one fixation."""

from dataclasses import dataclass

from avision_ros.records import Array, Box, Fixation, Image, Point
from avision_ros.retina.retina import Retina

FOVEA_FRACTION = 0.1  # of the radius, in the standard retinas


def create_fovea_fixation(
    point: Point, field: int, saliency: float = 0.0, index: int = 0
) -> Fixation:
    """Create a Fixation whose radius is that of a retina's fovea.

    Parameters
    ----------
    point : (x, y)
        In pixels.
    field : int
        The retina's diameter, in pixels.
    saliency : float
    index : int
        Becomes the fixation's `id`.
    """
    return Fixation(*point, FOVEA_FRACTION * field / 2, saliency, index)


@dataclass(frozen=True, eq=False)
class Glimpse:
    """An image vector, with the geometry needed to render it.

    Attributes
    ----------
    retina : Retina
        The retina that sampled it.
    vector : ndarray of float32, shape (nodes, 3) or (nodes,)
    fixation : (x, y)
        In pixels of the frame.
    shape : (height, width)
        The size of the frame.
    """

    retina: Retina
    vector: Array
    fixation: Point
    shape: tuple[int, int]

    @classmethod
    def take(cls, retina: Retina, image: Image, fixation: Point) -> "Glimpse":
        """Sample an image with a retina.

        Parameters
        ----------
        retina : Retina
        image : ndarray, shape (height, width, 3) or (height, width)
            BGR or grey.
        fixation : (x, y)
            The centre of the retina, in pixels. It may be outside the image.

        Returns
        -------
        Glimpse

        Raises
        ------
        UserError
            If `image` has another shape or a non-finite value, or `fixation` is not a finite point.
        """
        return cls(retina, retina.sample(image, fixation), fixation, image.shape[:2])

    def cortical(self) -> Image:
        """Render the uint8 cortical image; see `Retina.cortical`."""
        return self.retina.cortical(self.vector)

    def backprojection(self) -> Image:
        """Render the uint8 back-projection, in the size and coordinates of the frame."""
        return self.retina.in_frame(self.vector, self.fixation, self.shape)

    @property
    def box(self) -> Box:
        """The retina's bounding square (x, y, width, height), clipped to the frame."""
        corner = [round(value) - self.retina.field // 2 for value in self.fixation]
        (left, right), (top, bottom) = (
            [min(max(edge, 0), size) for edge in (start, start + self.retina.field)]
            for start, size in zip(corner, self.shape[::-1], strict=True)
        )
        return left, top, right - left, bottom - top
