import av
import cv2
import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.io.images import write_image
from avision_ros.io.sources import Selection, open_source
from avision_ros.records import SECOND
from avision_ros.visualization.video import VideoWriter


def create_uniform_image(level):
    return np.full((32, 48, 3), level, np.uint8)


@pytest.fixture
def video(tmp_path):
    """Frame n is at n / 10 seconds, and has the brightness n."""
    with VideoWriter(tmp_path / "clip: 杯.MP4") as writer:
        for index in range(200):
            writer.write(create_uniform_image(index), index * SECOND // 10)
    return writer.path


def test_image_files_are_ordered_and_invalid_ones_skipped_on_each_pass(tmp_path, caplog):
    for number in (10, 2):
        write_image(tmp_path / f"{number}.png", create_uniform_image(number))
    (tmp_path / "1.png").write_text("not an image")
    source = open_source(str(tmp_path))
    for _ in range(2):
        assert [(f.image[0, 0, 0], f.continues) for f in source] == [(2, False), (10, False)]
    assert (source.has_still_images, source.is_live, source.frame_count, source.skipped_count) == (
        True,
        False,
        3,
        1,
    )
    assert "1.png" in caplog.text


def test_single_invalid_image_raises_without_a_warning(tmp_path, caplog):
    (tmp_path / "1.png").touch()
    with pytest.raises(UserError, match="not a readable image"):
        list(open_source(str(tmp_path / "1.png")))
    assert not caplog.text


def test_video_selection_seeks_by_time(video):
    frames = list(open_source(str(video)).read_frames(Selection(start=13, end=14, every=5)))
    assert [frame.stamp for frame in frames] == [13 * SECOND, 13.5 * SECOND]
    assert [frame.image.mean() for frame in frames] == pytest.approx([130, 135], abs=2)
    with pytest.raises(UserError, match="no frames between"):
        list(open_source(str(video)).read_frames(Selection(start=60)))


def test_truncated_video_yields_intact_frames_and_warns(video, caplog):
    streamable = video.with_name("streamable.mp4")  # Its index precedes the frames.
    options = {"movflags": "faststart"}
    with av.open(str(video)) as source, av.open(str(streamable), "w", options=options) as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                target.mux(packet)
    video.write_bytes(streamable.read_bytes()[:-500])
    assert 100 < len(list(open_source(str(video)))) < 200
    assert "truncated or damaged" in caplog.text


@pytest.mark.parametrize("suffix", ["avi", "mkv", "ts", "h264"])
def test_other_containers_give_times_from_zero_in_order(tmp_path, suffix):
    with av.open(str(tmp_path / f"a.{suffix}"), "w") as container:
        stream = container.add_stream("libx264", 25, width=48, height=32)
        for index in range(20):
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(create_uniform_image(2 * index), "bgr24"))
            )
        container.mux(stream.encode(None))
    stamps = [frame.stamp for frame in open_source(str(tmp_path / f"a.{suffix}"))]
    assert stamps == [index * SECOND // 25 for index in range(20)]


def test_metadata_that_is_not_utf8_is_accepted(tmp_path):
    path = tmp_path / "clip.mkv"
    with av.open(str(path), "w") as container:
        container.metadata["title"] = "caf?"
        stream = container.add_stream("libx264", 25, width=48, height=32)
        stream.metadata["title"] = "caf?"
        container.mux(stream.encode(av.VideoFrame.from_ndarray(create_uniform_image(0), "bgr24")))
        container.mux(stream.encode(None))
    assert path.read_bytes().count(b"caf?") == 2
    path.write_bytes(path.read_bytes().replace(b"caf?", "café".encode("latin-1")))
    assert len(list(open_source(str(path)))) == 1


def test_display_rotation_is_applied(tmp_path):
    sideways = create_uniform_image(0)
    sideways[:, :16] = 255  # The top edge, stored on the left.
    with av.open(str(tmp_path / "phone.mp4"), "w") as container:
        stream = container.add_stream("libx264", 30, width=48, height=32)
        stream.set_display_rotation(-90)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(sideways, "bgr24")))
        container.mux(stream.encode(None))
    (frame,) = open_source(str(tmp_path / "phone.mp4"))
    assert frame.image.shape == (48, 32, 3)
    assert frame.image[:12].min() > 200


def create_jpeg(width, height, declared_side=None):
    data = bytearray(cv2.imencode(".jpg", np.zeros((height, width, 3), np.uint8))[1])
    if declared_side:
        size_offset = data.index(b"\xff\xc0") + 5
        data[size_offset : size_offset + 4] = declared_side.to_bytes(2, "big") * 2
    return bytes(data)


def test_size_change_is_a_discontinuity_and_oversized_frame_is_skipped(tmp_path):
    (tmp_path / "a.mjpeg").write_bytes(
        create_jpeg(64, 48) * 2 + create_jpeg(8, 8, 12_000) + create_jpeg(33, 95) * 2
    )
    source = open_source(str(tmp_path / "a.mjpeg"))
    frames = [(frame.image.shape[1], frame.continues) for frame in source]
    assert (frames, source.skipped_count) == ([(64, False), (64, True), (33, False), (33, True)], 1)


def test_oversized_video_is_rejected(tmp_path):
    (tmp_path / "a.mjpeg").write_bytes(create_jpeg(8, 8, 12_000) * 2)
    with pytest.raises(UserError, match="67 megapixels"):
        list(open_source(str(tmp_path / "a.mjpeg")))


def test_variable_frame_rate_preserves_stamps(tmp_path):
    stamps = [milliseconds * 10**6 for milliseconds in (0, 20, 520, 553, 2000)]
    with VideoWriter(tmp_path / "a.mp4") as writer:
        for stamp in stamps:
            writer.write(create_uniform_image(0), stamp)
    assert [frame.stamp for frame in open_source(str(writer.path))] == stamps


@pytest.mark.parametrize(
    ("name", "message"),
    [("gone.mp4", "does not exist"), ("", "no images"), ("a.txt", "video"), ("a.mp4", "video")],
)
def test_unsupported_input_is_rejected(tmp_path, name, message):
    for text_file in ("a.txt", "a.mp4"):
        (tmp_path / text_file).write_text("some notes\n" * 200)
    with pytest.raises(UserError, match=message):
        open_source(str(tmp_path / name))
