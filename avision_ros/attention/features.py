"""Feature planes: intensity, opponent colours and Gabor energy (§3.2 to §3.4)."""

import cv2
import numpy as np

from avision_ros.attention.filters import downsample_bgr
from avision_ros.errors import UserError
from avision_ros.records import Array, Image

_HUE_SCALE = 64  # Scales colour ratios to the range of grey levels.
_GABOR_SIGMA = 2.0
_GABOR_WAVELENGTH = 6.0


def limit_resolution(image: Image, max_pixels: int) -> Image:
    """Convert `image` to BGR, and halve it until it has at most `max_pixels`, unless that is 0."""
    image = _convert_to_bgr(image)
    while 0 < max_pixels < image.shape[0] * image.shape[1]:
        size = (image.shape[1] + 1) // 2, (image.shape[0] + 1) // 2
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return image


def split_colour_planes(image: Image, half_size: bool) -> Array:
    """Split an image into colour planes.

    Parameters
    ----------
    image : ndarray of uint8
        Grey, BGR or BGRA.
    half_size : bool
        Whether to halve the width and height.

    Returns
    -------
    ndarray of float32, shape (3, rows, columns)
        Blue, green and red, from 0 to 255.
    """
    image = _convert_to_bgr(image)
    if not half_size:
        return np.ascontiguousarray(image.transpose(2, 0, 1), np.float32)
    rows = np.ascontiguousarray(image).reshape(len(image), -1)
    # Affects only this view; avoids a second specialisation of the kernel.
    rows.flags.writeable = False
    return downsample_bgr(rows)


def _convert_to_bgr(image: Image) -> Image:
    if not isinstance(image, np.ndarray):
        raise UserError(f"The image is a {type(image).__name__}; pass a NumPy array of uint8.")
    if image.dtype != np.uint8:
        raise UserError(
            f"The image has dtype {image.dtype}; scale it to 0-255 and convert it to uint8."
        )
    if image.size == 0 or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)):
        raise UserError(
            f"An image cannot have the shape {image.shape}; pass height × width grey, BGR or BGRA."
        )
    if image.shape[2:] == (3,):
        return image
    return cv2.cvtColor(
        image, cv2.COLOR_BGRA2BGR if image.shape[2:] == (4,) else cv2.COLOR_GRAY2BGR
    )


def compute_opponent_planes(planes: Array, decouple_hue: bool) -> list[Array]:
    """Compute the intensity and colour-opponent planes (Heinen & Engel 2009, §3.2 and §3.3).

    Parameters
    ----------
    planes : ndarray of float32, shape (3, rows, columns)
        From `split_colour_planes`.
    decouple_hue : bool
        Whether to divide the colours by the intensity, and use the paper's rectified R, G, B and Y
        channels. Colour is then zero below a tenth of the maximum intensity. Otherwise the planes
        are linear in `planes`.

    Returns
    -------
    list of ndarray, shape (rows, columns)
        Intensity, red-green and blue-yellow, in grey levels.
    """
    blue, green, red = planes
    intensity = (blue + green + red) / 3
    if not decouple_hue:
        return [intensity, 0.7 * (red - green), 0.8 * blue - 0.4 * (red + green)]
    is_bright = intensity > intensity.max() / 10  # As in NVT; hue is noisy at low intensity.
    b, g, r = planes * (is_bright * np.float32(_HUE_SCALE) / np.maximum(intensity, 1))
    tuned = [r - (g + b) / 2, g - (r + b) / 2, b - (r + g) / 2, np.minimum(r, g) - b]
    red, green, blue, yellow = (np.maximum(colour, 0) for colour in tuned)
    return [intensity, red - green, blue - yellow]


def compute_gabor_energies(plane: Array) -> list[Array]:
    """Return the magnitudes of complex Gabor responses at 0°, 45°, 90° and 135°."""
    offsets = np.arange(-6, 7)
    envelope = np.exp(-0.5 * (offsets / _GABOR_SIGMA) ** 2)
    envelope /= envelope.sum()
    phase = 2 * np.pi * offsets / _GABOR_WAVELENGTH
    cos, sin = envelope * np.cos(phase), envelope * np.sin(phase)
    diagonal_cos, diagonal_sin = (
        envelope * np.cos(phase / 2**0.5),
        envelope * np.sin(phase / 2**0.5),
    )

    def filter_separable(source: Array, x_kernel: Array, y_kernel: Array) -> Array:
        return cv2.sepFilter2D(source, -1, x_kernel, y_kernel, borderType=cv2.BORDER_REPLICATE)

    high_pass = plane - filter_separable(plane, envelope, envelope)  # Removes the DC response.
    cc, cs, sc, ss = (
        filter_separable(high_pass, x_kernel, y_kernel)
        for x_kernel in (diagonal_cos, diagonal_sin)
        for y_kernel in (diagonal_cos, diagonal_sin)
    )
    at_45 = cv2.magnitude(cc - ss, sc + cs)
    at_135 = cv2.magnitude(np.add(cc, ss, out=cc), np.subtract(sc, cs, out=sc))
    del cc, cs, sc, ss  # 33 MB each at 4K
    at_0 = cv2.magnitude(
        filter_separable(high_pass, cos, envelope), filter_separable(high_pass, sin, envelope)
    )
    at_90 = cv2.magnitude(
        filter_separable(high_pass, envelope, cos), filter_separable(high_pass, envelope, sin)
    )
    return [at_0, at_45, at_90, at_135]


def compute_opponent_orientations(plane: Array) -> list[Array]:
    """Return the differences of orthogonal Gabor energies, scaled to match intensity contrast."""
    at_0, at_45, at_90, at_135 = compute_gabor_energies(plane)
    return [6 * (at_0 - at_90), 6 * (at_45 - at_135)]
