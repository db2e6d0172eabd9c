"""The camera model that the offline pipelines assume for an uncalibrated input."""

from avision_ros.io.calibration import DEFAULT_FIELD_OF_VIEW, Calibration
from avision_ros.records import Image


def create_default_calibration(image: Image) -> Calibration:
    """Return a pinhole calibration for the size of `image`, with the default field of view."""
    height, width = image.shape[:2]
    return Calibration.from_field_of_view(width, height, DEFAULT_FIELD_OF_VIEW)
