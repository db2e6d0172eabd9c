import re
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import CompressionType, Writer
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from avision_ros.io.bags.storage import zstd
from avision_ros.io.bags.writer import BagWriter, create_message, get_writer_typestore
from avision_ros.io.sources import open_source

IMAGES = np.random.default_rng(0).integers(0, 256, (8, 24, 32, 3), np.uint8)
IMAGE_TYPE = "sensor_msgs/msg/Image"


def create_image_message(index):
    header = create_message(
        "std_msgs/Header", create_message("builtin_interfaces/Time", index + 1, 0), "eye"
    )
    return create_message("sensor_msgs/Image", header, 24, 32, "bgr8", 0, 96, IMAGES[index].ravel())


def write_chunked_bag(path):
    """Write four chunks of two images each, and return the file."""
    with BagWriter(path) as bag:
        for index in range(len(IMAGES)):
            bag.write_message("/image", index + 1, create_image_message(index))
            if index % 2:
                bag.flush()
    return path / f"{path.name}_0.mcap"


def write_library_bag(path, **options):
    with path.open("wb") as file:
        writer = Writer(file, chunk_size=4000, **options)
        writer.start("ros2")
        schema_id = writer.register_schema(IMAGE_TYPE, "ros2msg", b"")
        channel_id = writer.register_channel("/image", "cdr", schema_id)
        for index in range(len(IMAGES)):
            data = get_writer_typestore().serialize_cdr(create_image_message(index), IMAGE_TYPE)
            writer.add_message(channel_id, index + 1, bytes(data), index + 1)
        writer.finish()
    return path


def read_chunk_indexes(path):
    with path.open("rb") as file:
        return make_reader(file).get_summary().chunk_indexes


def flip_bit(content, offset, bit=0):
    return content[:offset] + bytes([content[offset] ^ 1 << bit]) + content[offset + 1 :]


def read_verified_indices(path):
    """Return the index of each frame that is read, after checking its pixels."""
    frames = list(open_source(str(path)))
    indices = [frame.stamp // 10**9 - 1 for frame in frames]
    assert np.array_equal([frame.image for frame in frames], IMAGES[indices])
    return indices


def test_written_bag_is_named_for_reindexing_and_opens_in_rosbags(tmp_path):
    file = write_chunked_bag(tmp_path / "walk")
    assert re.fullmatch(r".+_\d+\.mcap", file.name)
    with rosbag2.Reader(tmp_path / "walk") as reader:
        assert [time for _, time, _ in reader.messages()] == list(range(1, 9))
        assert reader.connections[0].ext.offered_qos_profiles[0].depth == 10


@pytest.mark.parametrize("has_summary", [True, False])
def test_bit_flip_loses_at_most_one_chunk(tmp_path, caplog, has_summary):
    file = write_chunked_bag(tmp_path / "walk")
    chunk = read_chunk_indexes(file)[1]
    content = file.read_bytes() if has_summary else file.read_bytes()[:-40]
    random = np.random.default_rng(1)
    for offset in [*range(60), *random.integers(60, chunk.chunk_length, 60)]:
        file.write_bytes(flip_bit(content, chunk.chunk_start_offset + offset, random.integers(8)))
        caplog.clear()
        indices = read_verified_indices(file)
        assert indices in ([0, 1, 4, 5, 6, 7], list(range(8))), offset
        assert ("corrupt chunk" in caplog.text) == (len(indices) < 8), offset


@pytest.mark.parametrize("has_summary", [True, False])
@pytest.mark.parametrize("compression", CompressionType)
def test_lost_frames_are_counted_and_keep_their_numbers(tmp_path, caplog, compression, has_summary):
    file = write_library_bag(tmp_path / "walk.mcap", compression=compression)
    content = file.read_bytes()
    for chunk in read_chunk_indexes(file)[::2]:  # The first holds the channel's definition.
        content = flip_bit(content, chunk.chunk_start_offset + chunk.chunk_length - 100)
    file.write_bytes(content if has_summary else content[:-40])
    source = open_source(str(file))
    assert [number for number, _ in source.enumerate_frames()] == [3, 4, 7, 8]
    assert source.skipped_count == 4
    assert "corrupt chunks skipped: 2" in caplog.text


def test_corrupt_summary_loses_nothing(tmp_path):
    file = write_chunked_bag(tmp_path / "walk")
    content = file.read_bytes()
    for offset in range(len(content) - 700, len(content), 7):
        file.write_bytes(flip_bit(content, offset))
        assert read_verified_indices(file) == list(range(8))


def test_crc_of_an_unchunked_file_is_checked(tmp_path, caplog):
    file = write_library_bag(tmp_path / "walk.mcap", use_chunking=False, enable_data_crcs=True)
    assert (read_verified_indices(file), caplog.text) == (list(range(8)), "")
    file.write_bytes(flip_bit(file.read_bytes(), 1000))
    list(open_source(str(file)))
    assert "damaged" in caplog.text


@pytest.mark.parametrize("has_index", [True, False])
def test_corrupt_ros_1_chunk_is_skipped(tmp_path, caplog, has_index):
    store, file = get_typestore(Stores.ROS1_NOETIC), tmp_path / "walk.bag"
    writer = rosbag1.Writer(file)
    writer.set_compression(writer.CompressionFormat.BZ2)
    writer.chunk_threshold = 4600
    with writer:
        connection = writer.add_connection("/image", IMAGE_TYPE, typestore=store)
        for index in range(len(IMAGES)):
            image = create_image_message(index)
            image.header = store.types["std_msgs/msg/Header"](0, image.header.stamp, "eye")
            writer.write(connection, index + 1, store.serialize_ros1(image, IMAGE_TYPE))
    content = file.read_bytes()
    content = flip_bit(content, [match.start() for match in re.finditer(b"BZh9", content)][1] + 999)
    file.write_bytes(content if has_index else content[:-10])
    assert read_verified_indices(file) == [0, 1, 4, 5, 6, 7]
    assert [number for number, _ in open_source(str(file)).enumerate_frames()] == [1, 2, 5, 6, 7, 8]
    assert "corrupt chunks skipped: 1" in caplog.text


def test_corrupt_sqlite_page_does_not_lose_the_later_messages(tmp_path, caplog):
    with rosbag2.Writer(tmp_path / "walk", version=9) as writer:
        connection = writer.add_connection("/image", IMAGE_TYPE, typestore=get_writer_typestore())
        for index in range(len(IMAGES)):
            data = get_writer_typestore().serialize_cdr(create_image_message(index), IMAGE_TYPE)
            writer.write(connection, index + 1, data)
    file = tmp_path / "walk/walk.db3"
    with closing(sqlite3.connect(file)) as database:
        (page_size,) = database.execute("PRAGMA page_size").fetchone()
    content = file.read_bytes()
    start = content.index(IMAGES[3].tobytes()[:50]) // page_size * page_size
    file.write_bytes(content[:start] + bytes(page_size) + content[start + page_size :])
    assert read_verified_indices(file)[-4:] == [4, 5, 6, 7]
    assert "corrupt chunks skipped: 1" in caplog.text


def test_checksum_of_a_compressed_file_is_checked(tmp_path, caplog):
    content = write_library_bag(tmp_path / "a.mcap").read_bytes() + bytes(1 << 17)
    compressed = zstd.compress(content, options={zstd.CompressionParameter.checksum_flag: 1})
    (tmp_path / "b.mcap.zstd").write_bytes(flip_bit(compressed, len(compressed) - 1))
    assert read_verified_indices(tmp_path / "b.mcap.zstd") == list(range(8))
    assert "damaged" in caplog.text
