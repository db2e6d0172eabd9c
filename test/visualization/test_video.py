import av
import numpy as np
import pytest

from avision_ros.io.sources import open_source
from avision_ros.visualization.video import VideoWriter

COLOUR = (40, 120, 200)
MILLISECOND = 1_000_000


def write_and_read_video(path, sizes, stamps):
    with VideoWriter(path) as video:
        for size, stamp in zip(sizes, stamps, strict=True):
            video.write(np.full((*size, 3), COLOUR, np.uint8), stamp * MILLISECOND)
    return list(open_source(str(path)))


@pytest.mark.parametrize(
    ("stamps", "times"),
    [
        ([500, 540, 640, 660], [0, 40, 140, 160]),
        ([0, 0, 0], [0, 33, 67]),
        ([500, 600, 100, 200, 10**9], [0, 100, 200, 300, 400]),
    ],
)
def test_invalid_stamp_intervals_reuse_the_last_valid_interval(tmp_path, stamps, times):
    frames = write_and_read_video(tmp_path / "a.mp4", [(16, 16)] * len(stamps), stamps)
    assert [round(frame.stamp / MILLISECOND) for frame in frames] == times


@pytest.mark.parametrize("first_size", [(1, 1), (33, 47)])
def test_odd_and_changing_sizes_keep_their_colour(tmp_path, first_size):
    frames = write_and_read_video(tmp_path / "a.mp4", [first_size, (90, 80)], [0, 40])
    assert len(frames) == 2
    for frame in frames:
        assert frame.image.shape[:2] == (first_size[0] + 1, first_size[1] + 1)
        assert frame.image[first_size[0] // 2, first_size[1] // 2] == pytest.approx(COLOUR, abs=6)


def test_output_is_h264_yuv420p(tmp_path):
    write_and_read_video(tmp_path / "a.mp4", [(16, 16)], [0])
    with av.open(str(tmp_path / "a.mp4")) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")


def test_unclosed_video_is_readable_up_to_its_last_key_frame(tmp_path):
    with VideoWriter(tmp_path / "complete.mp4") as video:
        for index in range(130):
            video.write(np.full((48, 64, 3), index, np.uint8), index * 40 * MILLISECOND)
        (tmp_path / "truncated.mp4").write_bytes(video.path.read_bytes())
    for name, expected_count in ("truncated.mp4", 120), ("complete.mp4", 130):
        with av.open(tmp_path / name) as container:
            assert len(list(container.decode(video=0))) == expected_count
