from fractions import Fraction

import av
import numpy as np
import pytest
from rosbags import rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from avision_ros.errors import UserError
from avision_ros.io.sources import Selection, open_source
from avision_ros.records import SECOND

FRAME_COUNT = 12
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
FFMPEG_PACKET = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
COMPRESSED_VIDEO = "foxglove_msgs/msg/CompressedVideo"
DEFINITIONS = {
    FFMPEG_PACKET: "std_msgs/Header header,int32 width,int32 height,string encoding,uint64 pts,"
    "uint8 flags,bool is_bigendian,uint8[] data",
    COMPRESSED_VIDEO: "builtin_interfaces/Time timestamp,string frame_id,uint8[] data,"
    "string format",
}
STORE = get_typestore(Stores.ROS2_JAZZY)
for type_name, definition in DEFINITIONS.items():
    STORE.register(get_types_from_msg(definition.replace(",", "\n"), type_name))


def encode_packets(encoder_name="libx264", b_frames=0):
    """Frame i has the grey level 20 i, and every fourth is a key frame."""
    encoder = av.CodecContext.create(encoder_name, "w")
    encoder.width, encoder.height, encoder.pix_fmt = 64, 64, "yuv420p"
    encoder.time_base = Fraction(1, 10)
    encoder.options = {
        "g": "4",
        "bf": str(b_frames),
        "x264-params": "scenecut=0:b-adapt=0",
        "x265-params": "log-level=none",
    }
    packets = []
    for index in range(FRAME_COUNT):
        frame = av.VideoFrame.from_ndarray(np.full((64, 64, 3), 20 * index, np.uint8), "bgr24")
        frame.pts = index
        packets += encoder.encode(frame)
    return [(packet.pts, bytes(packet)) for packet in [*packets, *encoder.encode(None)]]


def write_bag(path, packets, type_name=COMPRESSED_IMAGE, format_name="h264"):
    with rosbag2.Writer(path, version=9) as writer:
        connection = writer.add_connection("/image/ffmpeg", type_name, typestore=STORE)
        for order, (index, payload) in enumerate(packets):
            stamp = STORE.types["builtin_interfaces/msg/Time"](index + 1, 0)
            header = STORE.types["std_msgs/msg/Header"](stamp, "eye")
            data = np.frombuffer(payload, np.uint8)
            fields = {
                COMPRESSED_IMAGE: (header, format_name, data),
                FFMPEG_PACKET: (header, 64, 64, format_name, index, 0, False, data),
                COMPRESSED_VIDEO: (stamp, "eye", data, format_name),
            }[type_name]
            content = STORE.serialize_cdr(STORE.types[type_name](*fields), type_name)
            writer.write(connection, order * SECOND, content)
    return open_source(str(path), "/image")


def read_verified_indices(frames):
    indices = []
    for frame in frames:
        indices.append(frame.stamp // SECOND - 1)
        assert frame.image.mean() == pytest.approx(20 * indices[-1], abs=5)
    return indices


@pytest.mark.parametrize(
    ("type_name", "format_name", "encoder_name", "b_frames"),
    [
        (COMPRESSED_IMAGE, "h264", "libx264", 0),
        (COMPRESSED_VIDEO, "h264", "libx264", 0),
        (COMPRESSED_VIDEO, "vp9", "libvpx-vp9", 0),
        (COMPRESSED_VIDEO, "av1", "libsvtav1", 0),
        (COMPRESSED_IMAGE, "vp8", "libvpx", 0),
        (FFMPEG_PACKET, "libx264", "libx264", 2),
        (FFMPEG_PACKET, "hevc;yuv420p;bgr8;bgr8", "libx265", 2),
    ],
)
def test_every_frame_has_its_own_stamp(tmp_path, type_name, format_name, encoder_name, b_frames):
    packets = encode_packets(encoder_name, b_frames)
    source = write_bag(tmp_path / "bag", packets, type_name, format_name)
    assert read_verified_indices(source) == list(range(FRAME_COUNT))
    assert source.skipped_count == 0


def test_selection_is_decoded_from_the_unselected_packets(tmp_path):
    source = write_bag(tmp_path / "bag", encode_packets())
    assert read_verified_indices(source.read_frames(Selection(start=2, every=3))) == [2, 5, 8, 11]


def test_frames_before_the_first_key_frame_are_counted(tmp_path):
    source = write_bag(tmp_path / "bag", encode_packets()[2:])
    assert read_verified_indices(source) == list(range(4, FRAME_COUNT))
    assert (source.skipped_count, next(source.enumerate_frames())[0]) == (2, 3)


def test_corrupt_packet_drops_frames_until_the_next_key_frame(tmp_path):
    packets = encode_packets()
    packets[5] = 5, b"\xff" * 40
    source = write_bag(tmp_path / "bag", packets)
    assert read_verified_indices(source) == [0, 1, 2, 3, 4, 8, 9, 10, 11]
    assert source.skipped_count == 3


def test_unknown_codec_is_rejected_with_a_hint(tmp_path):
    with pytest.raises(UserError, match=r"'theora' video.*republish"):
        list(write_bag(tmp_path / "bag", [(0, b"0")], FFMPEG_PACKET, "theora"))
