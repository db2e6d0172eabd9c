"""Opens any input as a frame source, inferring its type from its path or URL."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from avision_ros.errors import UserError
from avision_ros.io.bags.layout import find_bags, list_bag_files
from avision_ros.io.cameras import CameraSource, CaptureSettings
from avision_ros.io.frames import LazyFrame, Selection, Source
from avision_ros.io.images import IMAGE_SUFFIXES, list_image_files, list_visible_entries, read_image
from avision_ros.records import Frame

__all__ = ["CaptureSettings", "Selection", "Source", "find_image_files", "list_bags", "open_source"]

_log = logging.getLogger(__name__)


def open_source(
    input: str, topic: str | None = None, capture: CaptureSettings | None = None
) -> Source:
    """Open an input as an iterable of `Frame`.

    Parameters
    ----------
    input : str
        An image, a directory of images, a video, a bag, a camera ("0", "/dev/video0") or a stream
        URL. `env:NAME` is replaced by that environment variable, which keeps a URL's password off
        the command line.
    topic : str, optional
        A bag's image topic; required if it has several.
    capture : CaptureSettings, optional
        Properties to request from a local camera.

    Returns
    -------
    Source
        Use it as a context manager, so that a device is released.

    Raises
    ------
    UserError
        If the input does not exist or cannot be opened, or the topic is ambiguous.

    Examples
    --------
    >>> with open_source("my_bag", topic="/camera/image_raw") as source:
    ...     shapes = [frame.image.shape for frame in source]
    """
    input = _expand_variable(input)
    if re.match(r"[A-Za-z][\w+.-]+://", input):
        from avision_ros.io.videos import open_stream  # PyAV and rosbags are slow to import.

        return open_stream(input)
    path = Path(input).expanduser()
    if input.startswith(("/dev/video", "/dev/v4l/")) or (input.isdecimal() and not path.exists()):
        return CameraSource(input, capture or CaptureSettings.preset())
    if not input or not path.exists():
        raise UserError(
            f"'{input}' does not exist; give an image, directory, video, bag, camera index or URL."
        )
    if bags := list_bags(input):
        if len(bags) > 1:
            raise UserError(f"{path} holds {len(bags)} bags; give one, such as {bags[0]}.")
        path = bags[0]
    if list_bag_files(path):
        from avision_ros.io.bags.source import BagSource

        return BagSource(path, topic)
    if topic:
        _log.warning("%s is not a bag, so the topic %s is ignored.", path, topic)
    if path.is_dir():
        return ImageFileSource(path, find_image_files(path))
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return ImageFileSource(path, [path])
    from avision_ros.io.videos import VideoSource

    return VideoSource(str(path.resolve()), str(path))


def _expand_variable(source: str) -> str:
    if not (match := re.fullmatch(r"env:(\w+)", source)):
        return source
    if not (value := os.environ.get(match[1])):
        raise UserError(f"The environment variable {match[1]} is not set; export the URL in it.")
    return value


def list_bags(input: str) -> list[Path]:
    """Return the bags below the directory `input`; empty if it is one bag or has more images."""
    path = Path(input).expanduser()
    if "://" in input or not path.is_dir() or list_bag_files(path):
        return []
    bags = find_bags(path)
    return bags if len(bags) >= len(list_image_files(path)) else []


class ImageFileSource(Source):
    """Image files as frames. Stamps are zero, so that results do not depend on file times."""

    has_still_images = True

    def __init__(self, path: Path, files: Sequence[Path]) -> None:
        super().__init__(str(path))
        if not files:
            raise UserError(f"{path} holds no images or bags; to use a video, give its file.")
        self._files = files
        self.frame_count = len(files)

    def _iterate_lazy_frames(self, _start: float) -> Iterator[LazyFrame]:
        return (LazyFrame(0.0, partial(self._read_frame, file)) for file in self._files)

    @staticmethod
    def _read_frame(file: Path) -> Frame:
        return Frame(read_image(file), 0, str(file))


def find_image_files(directory: Path, depth: int = 4) -> list[Path]:
    """Return the images in `directory` or, if none, in its subdirectories except run outputs."""
    files = list_image_files(directory)
    if files or depth == 1:
        return files
    subdirectories = [
        path
        for path in list_visible_entries(directory)
        if path.is_dir() and not _is_output_directory(path)
    ]
    return [file for path in subdirectories for file in find_image_files(path, depth - 1)]


def _is_output_directory(directory: Path) -> bool:
    run_directory = directory.parent if directory.name in ("annotated", "figures") else directory
    return (run_directory / "report.html").exists() or (run_directory / "results.jsonl").exists()
