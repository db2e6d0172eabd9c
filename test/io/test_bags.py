import json
import re
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from avision_ros.cli.main import main
from avision_ros.errors import UserError
from avision_ros.io.sources import Selection, list_bags, open_source
from avision_ros.records import SECOND

STORAGE_FORMATS = [
    *("ros1", "ros1-lz4", "ros1-bz2"),
    *("sqlite3", "sqlite3-file", "sqlite3-message"),
    *("mcap", "mcap-file", "mcap-message", "mcap-storage"),
]
IMAGES = np.random.default_rng(0).integers(0, 256, (10, 160, 200, 3), np.uint8)
RECORDING_TIMES = [(500 + index) * SECOND for index in range(10)]
STAMPS = list(range(100, 110))
ROS1, ROS2 = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_HUMBLE)


def create_writer(path, storage_format):
    storage, _, compression = storage_format.upper().partition("-")
    if storage == "ROS1":
        writer = rosbag1.Writer(path)
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
        return writer
    writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    return writer


def write_bag(
    path, storage_format="mcap", stamps=STAMPS, topics=("/cam/image",), encodings=("bgr8",) * 10
):
    ros1, type_name = storage_format.startswith("ros1"), "sensor_msgs/msg/Image"
    store, path = (ROS1, path.with_suffix(".bag")) if ros1 else (ROS2, path)
    serialise = store.serialize_ros1 if ros1 else store.serialize_cdr
    with create_writer(path, storage_format) as writer:
        connections = [writer.add_connection(topic, type_name, typestore=store) for topic in topics]
        for image, stamp, time, encoding in zip(
            IMAGES, stamps, RECORDING_TIMES, encodings, strict=False
        ):
            time_message = store.types["builtin_interfaces/msg/Time"](stamp, 0)
            header = store.types["std_msgs/msg/Header"](*[0] * ros1, time_message, "eye")
            message = store.types[type_name](header, 160, 200, encoding, 0, 600, image.ravel())
            for connection in connections:
                writer.write(connection, time, serialise(message, type_name))
    return path


def get_storage_file(bag):
    return next(bag.glob(f"{bag.name}*")) if bag.is_dir() else bag


def read_frames(path, topic=None, **selection):
    with open_source(str(path), topic) as source:
        return list(source.read_frames(Selection(**selection)))


@pytest.mark.parametrize("storage_format", STORAGE_FORMATS)
def test_every_format_is_read_as_directory_or_file(tmp_path, storage_format, caplog):
    bag = write_bag(tmp_path / "bag", storage_format)
    if bag.is_dir():
        (bag / "metadata.yaml").unlink()
    for path in {bag, get_storage_file(bag)}:
        source = open_source(str(path))
        assert (source.frame_count, source.rate) == (10, 1.0)
        assert np.array_equal([frame.image for frame in source], IMAGES)
        assert [frame.stamp for frame in source] == [stamp * SECOND for stamp in STAMPS]
    assert not caplog.text


@pytest.mark.parametrize(
    "storage_format",
    [storage_format for storage_format in STORAGE_FORMATS if storage_format != "ros1-bz2"],
)
def test_truncated_bag_yields_intact_frames_and_warns(tmp_path, storage_format, caplog):
    file = get_storage_file(write_bag(tmp_path / "bag", storage_format))
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 4])
    images = [frame.image for frame in read_frames(file)]
    assert 5 <= len(images) <= 7
    assert np.array_equal(images, IMAGES[: len(images)])
    assert caplog.text.count("truncated or damaged") == 1


def test_unindexed_ros_1_bag_is_read(tmp_path, caplog):
    bag = write_bag(tmp_path / "bag", "ros1")
    data = bytearray(bag.read_bytes())
    index, chunk_sizes = data.index(b"index_pos=") + 10, data.index(b"size=") + 5
    data[index : index + 8] = data[chunk_sizes : chunk_sizes + 8] = bytes(8)
    (tmp_path / "walk.bag.active").write_bytes(data[: len(data) * 3 // 4])
    assert len(read_frames(tmp_path / "walk.bag.active")) == 7
    assert "truncated or damaged" in caplog.text


def test_messages_in_the_sqlite_wal_file_are_read(tmp_path):
    file = get_storage_file(write_bag(tmp_path / "bag", "sqlite3", STAMPS[:2]))
    with closing(sqlite3.connect(file, isolation_level=None)) as recorder:
        recorder.execute("PRAGMA journal_mode = WAL")
        recorder.execute("INSERT INTO messages SELECT id + 2, topic_id, 9, data FROM messages")
        shutil.copytree(tmp_path / "bag", tmp_path / "crashed")
    assert len(read_frames(tmp_path / "crashed")) == 4


def test_parts_of_a_split_bag_are_read_in_order(tmp_path):
    (tmp_path / "split").mkdir()
    for part in (0, 2, 10):
        file = get_storage_file(write_bag(tmp_path / f"part{part}", stamps=[part + 1]))
        file.rename(tmp_path / "split" / f"walk_{part}.mcap")
    frames = read_frames(tmp_path / "split")
    assert [frame.stamp // SECOND for frame in frames] == [1, 3, 11]
    assert [frame.continues for frame in frames] == [False, True, True]


def test_zero_stamps_use_recording_time_and_a_loop_is_a_discontinuity(tmp_path):
    assert read_frames(write_bag(tmp_path / "zero", stamps=[0, 0]))[1].stamp == RECORDING_TIMES[1]
    looped = read_frames(write_bag(tmp_path / "looped", stamps=[1, 2, 1, 2]))
    assert [frame.continues for frame in looped] == [False, True, False, True]


def test_selection_applies_start_end_and_stride(tmp_path):
    frames = read_frames(write_bag(tmp_path / "bag"), start=2, end=8, every=3)
    assert [frame.stamp // SECOND for frame in frames] == [102, 105]


def test_undecodable_frames_are_skipped_and_counted(tmp_path, caplog):
    source = open_source(str(write_bag(tmp_path / "bag", encodings=["rgba8", "bgr8", "h264"])))
    assert (len(list(source)), source.skipped_count) == (1, 2)
    assert "Frame 3" in caplog.text


@pytest.mark.parametrize("topic", [None, "/middle"])
def test_ambiguous_or_missing_topic_error_lists_image_topics(tmp_path, topic):
    bag = write_bag(tmp_path / "bag", topics=["/left", "/right"])
    with pytest.raises(UserError, match=r"--topic.*/left \(10 .*/right \(10 "):
        read_frames(bag, topic)
    assert len(read_frames(bag, "right")) == 10


@pytest.mark.parametrize("content", [b"", b"not a bag", b"\x89MCAP0\r\n" + b"\xff" * 99])
def test_invalid_bag_file_is_rejected(tmp_path, content):
    (tmp_path / "a.mcap").write_bytes(content)
    with pytest.raises(UserError, match="not a bag"):
        read_frames(tmp_path / "a.mcap")


def test_directory_run_continues_after_an_invalid_bag(tmp_path):
    bags, output_directory = tmp_path / "bags", tmp_path / "out"
    bags.mkdir()
    (bags / "a.bag").write_text("lost")
    write_bag(bags / "b", "ros1", STAMPS[:2])
    write_bag(bags / "b", "sqlite3", STAMPS[:3])
    assert main(["run", "attention", str(bags), "--out", str(output_directory)]) == 0
    for name, count in (("b.bag", 2), ("b", 3)):
        lines = (output_directory / name / "results.jsonl").read_text().splitlines()
        assert [json.loads(line)["stamp"] // SECOND for line in lines] == STAMPS[:count]
    summary = (output_directory / "report.html").read_text(encoding="utf-8")
    assert "2 of 3 bags" in summary
    assert "a.bag is not a bag" in summary


def list_image_topics(bag):
    with pytest.raises(UserError) as error_info:
        open_source(str(bag), "/no/such/topic")
    return re.findall(r"(/\S+) \(\d+ × \w*Image\)", str(error_info.value))


def test_real_image_topics_are_read_and_depth_is_rejected(data):
    frames = 0
    for bag in list_bags(str(data / "bags")):
        for topic in list_image_topics(bag):
            if "depth" in topic:
                with pytest.raises(UserError, match=r"depth image.*hand_color"):
                    read_frames(bag, topic)
            else:
                frames += len(read_frames(bag, topic))
    assert frames == 4 * 7 + 3 * 3 + 2


@pytest.mark.parametrize("name", ["talker_mcap", "talker_sqlite3"])
def test_real_bag_without_images_lists_its_topics(data, name):
    with pytest.raises(UserError, match=r"no images.*/topic \(10 × std_msgs/String"):
        read_frames(data / "bags" / "ros2_native" / name)


def test_real_bag_gives_its_calibration(data):
    names = ("ros1/raspicam_aruco.bag", "ros2_converted/raspicam_aruco_db3")
    ros1, ros2 = (open_source(str(data / "bags" / name)).calibration for name in names)
    assert ros1 == ros2
    assert (ros1.width, ros1.height) == (1280, 960)
