import numpy as np
import pytest
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore

from avision_ros.io.sources import Selection, open_source

STORE = get_typestore(Stores.ROS2_JAZZY)
IMAGE, JOINTS, TEXT = "sensor_msgs/msg/Image", "sensor_msgs/msg/JointState", "std_msgs/msg/String"
MS = 1_000_000


def create_header(ms):
    time = STORE.types["builtin_interfaces/msg/Time"](ms // 1000, ms % 1000 * MS)
    return STORE.types["std_msgs/msg/Header"](time, "")


def create_image(ms):
    return STORE.types[IMAGE](create_header(ms), 8, 8, "mono8", 0, 8, np.zeros(64, np.uint8))


def create_joint_state(ms, name="pan"):
    return STORE.types[JOINTS](
        create_header(ms), [name], np.array([ms], float), np.empty(0), np.empty(0)
    )


def create_bag_source(path, entries, topic=None):
    """`recorded` holds the time in milliseconds, the topic and the message."""
    with rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin.MCAP) as writer:
        type_names = {name: message.__msgtype__ for _, name, message in entries}
        connections = {
            name: writer.add_connection(name, k, typestore=STORE) for name, k in type_names.items()
        }
        for ms, name, message in sorted(entries, key=lambda entry: entry[0]):
            writer.write(connections[name], ms * MS, STORE.serialize_cdr(message, type_names[name]))
    return open_source(str(path), topic)


def create_loop_entries(start_ms, delay_ms=0):
    """Two seconds of frames at 10 Hz and joint states at 50 Hz."""
    frames = [(start_ms + ms, "/image", create_image(ms)) for ms in range(100, 2001, 100)]
    states = [
        (start_ms + ms + delay_ms, "/joint_states", create_joint_state(ms))
        for ms in range(20, 2001, 20)
    ]
    return frames + states


def list_joint_stamps(frames):
    return [[stamp // MS for stamp, _ in frame.joints] for frame in frames]


@pytest.mark.parametrize("delay_ms", [-250, 0, 250])
@pytest.mark.parametrize("every", [1, 3])
def test_frame_has_joint_readings_up_to_its_stamp(tmp_path, delay_ms, every):
    source = create_bag_source(tmp_path / "bag", create_loop_entries(9000, delay_ms))
    frames = list(source.read_frames(Selection(every=every)))
    assert [readings[-1] for readings in list_joint_stamps(frames)] == [
        frame.stamp // MS for frame in frames
    ]
    all_stamps = [stamp for readings in list_joint_stamps(frames) for stamp in readings]
    assert all_stamps == list(range(20, frames[-1].stamp // MS + 1, 20))
    assert frames[0].joints[0] == (20 * MS, {"pan": 20.0})


@pytest.mark.parametrize(
    "get_error_ms",
    [lambda _: -300, lambda _: -1000, lambda ms: 1000 * (ms % 500 == 0)],
    ids=["0.3 s early", "1 s early", "stepping"],
)
def test_offset_image_stamps_use_the_recording_time(tmp_path, get_error_ms):
    frames = [
        (ms + 5, "/image", create_image(ms + get_error_ms(ms))) for ms in range(5100, 7000, 100)
    ]
    states = [(ms + 1, "/joint_states", create_joint_state(ms)) for ms in range(5020, 7000, 20)]
    frames = list(create_bag_source(tmp_path / "bag", frames + states))
    assert [readings[-1] for readings in list_joint_stamps(frames)] == list(range(5100, 7000, 100))
    assert [frame.arrival // MS for frame in frames] == list(range(5105, 7000, 100))


def test_looped_bag_separates_readings_by_iteration(tmp_path):
    stamps_by_frame = list_joint_stamps(
        create_bag_source(
            tmp_path / "bag", create_loop_entries(9000, 5) + create_loop_entries(11000, 5)
        )
    )
    assert stamps_by_frame[:20] == stamps_by_frame[20:]
    assert stamps_by_frame[19] == [1920, 1940, 1960, 1980, 2000]


@pytest.mark.parametrize(
    ("namespaces", "expected"),
    [(["", "/a", "/b"], "/a"), (["", "/b"], ""), (["/head"], "/head"), (["/b"], None)],
)
def test_robot_topics_are_selected_by_image_namespace(tmp_path, namespaces, expected):
    entries = [(5, topic, create_image(5)) for topic in ("/a/eye/image", "/b/image")]
    for namespace in namespaces:
        entries.append((1, f"{namespace}/joint_states", create_joint_state(1, namespace)))
        entries.append((1, f"{namespace}/robot_description", STORE.types[TEXT](namespace)))
    source = create_bag_source(tmp_path / "bag", entries, "/a/eye/image")
    assert source.robot_description == expected
    assert [list(readings) for _, readings in next(iter(source)).joints] == [[expected]] * (
        namespaces != ["/b"]
    )
