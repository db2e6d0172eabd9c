"""The frames of a label template, marked by a JPEG comment so that no other file is replaced."""

import io
from pathlib import Path

import PIL.Image

from avision_ros.errors import UserError
from avision_ros.io.files import write_files
from avision_ros.records import Image

_COMMENT = b"avision template frame"
_MAX_COMMENT_END = 64  # Bytes. The comment follows the JFIF header.


def write_template_frame(directory: Path, frame_number: int, image: Image) -> None:
    """Write a BGR `image` to `directory`, as a JPEG named after `frame_number`."""
    buffer = io.BytesIO()
    PIL.Image.fromarray(image[..., ::-1]).save(buffer, "JPEG", quality=95, comment=_COMMENT)
    write_files({directory / f"{frame_number:06d}.jpg": buffer.getvalue()})


def check_frames_replaceable(directory: Path) -> None:
    """Raise UserError if a file below `directory` has a frame's name but not our comment."""
    for path in directory.rglob("??????*.jpg"):
        if path.stem.isdecimal():
            with path.open("rb") as file:
                if _COMMENT not in file.read(_MAX_COMMENT_END):
                    raise UserError(
                        f"{path} is not marked as a template frame, so not even --overwrite "
                        "replaces it; move it, or choose another --out."
                    )
