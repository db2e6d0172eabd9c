"""Converts the demo's video to the README's animation."""

import argparse
from itertools import pairwise
from pathlib import Path

import cv2
from PIL import Image as Pillow

from avision_ros.io.sources import Selection, open_source

_WIDTH = 896  # Pixels.
_FRAME_INTERVAL = 0.4  # Seconds of the video.
_SPEED = 2.0
_QUALITY = 45


def write_animation(video_path: Path, output_path: Path) -> None:
    """Write the video at `video_path` as a looping WebP at twice its speed."""
    images, stamps = [], []
    with open_source(str(video_path)) as source:
        for frame in source.read_frames(Selection(interval=_FRAME_INTERVAL)):
            scale = _WIDTH / frame.image.shape[1]
            image = cv2.resize(frame.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            images.append(Pillow.fromarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)))
            stamps.append(frame.stamp)
    intervals = [end - start for start, end in pairwise(stamps)]
    durations = [round(interval / 1e6 / _SPEED) for interval in intervals] + [2000]  # Milliseconds.
    images[0].save(
        output_path,
        "WEBP",
        save_all=True,
        append_images=images[1:],
        duration=durations,
        quality=_QUALITY,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        "python -m avision_ros.visualization.animation", description=__doc__
    )
    parser.add_argument("video", type=Path, help="the demo's annotated.mp4")
    parser.add_argument("output", type=Path, help="the WebP file to write")
    arguments = parser.parse_args()
    write_animation(arguments.video, arguments.output)
