"""Reads, writes and lists image files."""

import io
import logging
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import IO

import cv2
import numpy as np
from PIL import ExifTags, ImageOps
from PIL import Image as Pillow

from avision_ros.errors import UserError
from avision_ros.io.files import write_files
from avision_ros.io.intensity import IntensityScaler
from avision_ros.records import Image

_log = logging.getLogger(__name__)

MAX_PIXELS = 8192 * 8192
MAX_SIDE = 32_000  # OpenCV's warps use 16-bit pixel coordinates.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".avif"}
    | {".ppm", ".pgm", ".pbm", ".pnm"}
    | {".heic", ".heif", ".hif"}
)
_SYSTEM_DIRECTORIES = {"@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
_SIZE_LIMIT_HINT = f"the limit is {MAX_PIXELS // 10**6} megapixels, so scale it down"

# Pillow warns only of sizes that `check_size` rejects.
warnings.filterwarnings("ignore", category=Pillow.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")  # Invalid metadata.


def read_image(path: Path | str) -> Image:
    """Read an image file.

    EXIF orientation and ICC profiles are applied, 16-bit and float samples are scaled to 8 bits,
    and transparency is composited on white.

    Returns
    -------
    ndarray of uint8, shape (height, width, 3)
        BGR.

    Raises
    ------
    UserError
        If the file is unreadable or corrupt, or exceeds `MAX_PIXELS` or `MAX_SIDE`.
    """
    try:
        with Path(path).expanduser().open("rb") as file:
            return decode_image_file(file, str(path))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def read_geometry(path: Path) -> tuple[tuple[int, int], int]:
    """Return an image's stored width and height, and its EXIF orientation from 1 to 8."""
    try:
        with path.open("rb") as file:
            header, orientation = open_image_header(file, str(path)), None
            size = header.size
            with suppress(Exception):  # Invalid EXIF data is ignored.
                orientation = header.getexif().get(ExifTags.Base.Orientation)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if header.format == "TIFF" and orientation in (5, 6, 7, 8):  # Pillow reports it upright.
        size = size[::-1]
    return size, orientation if isinstance(orientation, int) and 1 <= orientation <= 8 else 1


def read_valid_images(
    paths: Iterable[Path], level: int = logging.WARNING
) -> Iterator[tuple[Path, Image]]:
    """Yield (path, image) for each readable file. Others are skipped and logged at `level`."""
    for path in paths:
        try:
            image = read_image(path)
        except UserError as error:
            _log.log(level, "Skipped: %s", error)
        else:
            yield path, image


def decode_image_file(file: IO[bytes], name: str) -> Image:
    """Decode an open image file, as `read_image` does.

    Parameters
    ----------
    file : binary file object
    name : str
        Identifies the file in error messages.

    Returns
    -------
    ndarray of uint8, shape (height, width, 3)
        BGR, with the EXIF orientation applied.

    Raises
    ------
    UserError
        If the file is not an image, is damaged or is too large.
    """
    pil_image = open_image_header(file, name)
    try:
        if _is_16_bit_colour(pil_image):
            return _decode_16_bit_colour(file)
        pil_image.load()
        return _convert_to_bgr(_apply_exif_orientation(pil_image))
    except MemoryError:
        raise
    except Exception as error:  # Each Pillow decoder raises its own error types.
        raise UserError(f"{name} is damaged ({error}); replace or remove it.") from None


def convert_pil_image(pil_image: Pillow.Image) -> Image:
    """Convert a PIL image to BGR as `read_image` does. `pil_image` is not modified."""
    return _convert_to_bgr(_apply_exif_orientation(pil_image.copy()))


def open_image_header(file: IO[bytes], name: str) -> Pillow.Image:
    """Open `file` without decoding it; raise UserError if it is not an image or is too large."""
    try:
        pil_image = _open_with_plugins(file)
    except Pillow.DecompressionBombError:
        raise UserError(f"{name} is too large; {_SIZE_LIMIT_HINT}.") from None
    except Exception:
        raise UserError(f"{name} is not a readable image; save it as JPEG or PNG.") from None
    check_size(pil_image.width, pil_image.height, name)
    return pil_image


def check_size(width: int, height: int, name: str) -> None:
    """Raise UserError if the size is empty, or exceeds `MAX_PIXELS` or `MAX_SIDE`."""
    if width <= 0 or height <= 0:
        raise UserError(f"{name} is empty ({width}×{height} pixels); check its source.")
    if width * height > MAX_PIXELS:
        raise UserError(f"{name} is {width}×{height} pixels; {_SIZE_LIMIT_HINT}.")
    if max(width, height) > MAX_SIDE:
        raise UserError(
            f"{name} is {width}×{height}; the limit is {MAX_SIDE:,} a side, so crop it."
        )


def write_image(path: Path | str, image: Image) -> None:
    """Write `image` atomically in the format of the suffix of `path`, creating parent directories.

    Parameters
    ----------
    path : Path or str
    image : ndarray, shape (height, width, 3) or (height, width)
        BGR or grey.

    Raises
    ------
    UserError
        If the suffix is unsupported or the file cannot be written.
    """
    path = Path(path).expanduser()
    if not cv2.haveImageWriter(f"image{path.suffix}"):
        raise UserError(f"Cannot write {path}: end its name with .jpg or .png.")
    is_encoded, data = cv2.imencode(path.suffix, image)
    if not is_encoded:
        raise UserError(f"Cannot write {path}: that format cannot hold this image; use .png.")
    write_files({path: data.tobytes()})


def list_image_files(directory: Path | str) -> list[Path]:
    """Return the image files directly in `directory`, in natural order."""
    entries = list_visible_entries(Path(directory))
    return [path for path in entries if path.suffix.lower() in IMAGE_SUFFIXES and path.is_file()]


def list_visible_entries(directory: Path) -> list[Path]:
    """Return the non-hidden entries of `directory` in natural order: frame2 before frame10."""
    try:
        entries = [path for path in directory.iterdir() if not is_hidden(path.name)]
    except OSError as error:
        raise UserError(f"Cannot read the directory {directory}: {error.strerror}.") from None
    return sorted(entries, key=_compute_natural_sort_key)


def is_hidden(name: str) -> bool:
    """Return whether a file manager hides the file or directory called `name`."""
    return name.startswith((".", "__MACOSX")) or name in _SYSTEM_DIRECTORIES


def _open_with_plugins(file: IO[bytes]) -> Pillow.Image:
    """Open `file`, importing the HEIF plugin only if Pillow's own formats do not match."""
    with suppress(Pillow.UnidentifiedImageError):
        return Pillow.open(file)
    from pillow_heif import register_heif_opener

    register_heif_opener()
    return Pillow.open(file)


def _compute_natural_sort_key(path: Path) -> tuple[list[str | Decimal], str]:
    parts = re.split(r"(\d+(?:\.\d+)?)", path.stem.casefold())  # Names may be timestamps.
    return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def _is_16_bit_colour(pil_image: Pillow.Image) -> bool:
    """Detect 16-bit RGB, of which Pillow keeps only the high byte: nearly black for 10-bit data."""
    return pil_image.mode == "RGB" and "RGB;16" in str(getattr(pil_image, "tile", ""))


def _decode_16_bit_colour(file: IO[bytes]) -> Image:
    file.seek(0)
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
    samples = cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags)
    if samples is None:
        raise ValueError("its 16-bit samples cannot be decoded")
    return IntensityScaler().scale(samples, is_grey=False)


def _apply_exif_orientation(pil_image: Pillow.Image) -> Pillow.Image:
    with suppress(Exception):  # Invalid EXIF data raises only after the pixels are transposed.
        ImageOps.exif_transpose(pil_image, in_place=True)
    return pil_image


def _convert_to_srgb(pil_image: Pillow.Image) -> Pillow.Image:
    """Apply an embedded colour profile, such as a phone's Display P3. An invalid one is ignored."""
    data = pil_image.info.get("icc_profile")
    if not data or pil_image.mode not in ("RGB", "RGBA", "CMYK"):
        return pil_image
    from PIL import ImageCms  # Slow to import, and most images have no profile.

    with suppress(OSError, ImageCms.PyCMSError):
        profile = ImageCms.ImageCmsProfile(io.BytesIO(data))
        if not ImageCms.getProfileDescription(profile).startswith("sRGB"):
            mode = "RGBA" if pil_image.mode == "RGBA" else "RGB"
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(pil_image, profile, srgb, outputMode=mode) or pil_image
    return pil_image


def _convert_to_bgr(pil_image: Pillow.Image) -> Image:
    if pil_image.mode.startswith("I"):  # 16- or 32-bit grey, which Pillow would clip.
        grey = IntensityScaler().scale(np.asarray(pil_image).clip(0, 65535), is_grey=True)
        return cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
    if pil_image.mode == "F":
        values = np.nan_to_num(np.asarray(pil_image)).clip(0)
        white = max(1.0, float(np.quantile(values, 0.999)))
        if white > 1:  # Physical units, such as kelvins.
            samples = np.rint(values.clip(0, white) * (65535 / white))
            grey = IntensityScaler().scale(samples, is_grey=True)
        else:
            grey = cv2.convertScaleAbs(values, alpha=255)
        return cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
    pil_image = _convert_to_srgb(pil_image)
    if pil_image.mode in ("RGBA", "LA", "PA") or "transparency" in pil_image.info:
        background = Pillow.new("RGBA", pil_image.size, "white")
        pil_image = Pillow.alpha_composite(background, pil_image.convert("RGBA"))
    if pil_image.mode != "RGB":
        pil_image = pil_image.convert("RGB")
    return cv2.cvtColor(np.asarray(pil_image), cv2.COLOR_RGB2BGR)
