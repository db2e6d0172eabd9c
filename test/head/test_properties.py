"""Property-based tests of the geometry and the parsers."""

import math
import re
from copy import deepcopy

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from avision_ros.errors import UserError
from avision_ros.head.camera import project, rays
from avision_ros.head.gaze_solver import GazeSolver
from avision_ros.head.kinematics import Head
from avision_ros.head.saccades import Saccades, SaccadeSettings
from avision_ros.head.simulation import SimulatorSettings
from avision_ros.io.calibration import Calibration
from avision_ros.records import SECOND
from avision_ros.resources import find_resource
from avision_ros.simulation.scene import Scene
from avision_ros.simulation.world import load_world

HEADS = {name: Head.load(name) for name in ("icub_head", "icub_eye", "pan_tilt")}
PAN_TILT = find_resource("urdf", "pan_tilt", ".urdf").read_text("utf-8")
TABLE = find_resource("worlds", "table", ".yaml").read_text("utf-8")
WORLD = {
    "head": {"position": [0, 0, 1], "yaw": 0, "look_at": [0.5, 0, 0.7]},
    "light": {"direction": [0, 0, 1], "shadow": 0.2},
    "room": {"size": [6, 6, 3]},
    "table": {"centre": [0.6, 0], "size": [1, 0.15], "height": 0.75},
    "scatter": {"x": [0.3, 0.7], "y": [0, 0], "gap": 0.02},
    "variation": {"scale": 0.1, "turn": 0.1},
    "objects": [{"shape": "cube", "scale": 0.5, "orientation": [0, 0, 0], "name": "a"}],
}


def create_float_strategy(limit):
    return st.floats(-limit, limit)


RADIAL, TANGENTIAL = (
    (create_float_strategy(0.3), create_float_strategy(0.1)),
    create_float_strategy(0.005),
)
LENSES = {
    "plumb_bob": st.tuples(*RADIAL, TANGENTIAL, TANGENTIAL, create_float_strategy(0.05)),
    "rational_polynomial": st.tuples(
        *RADIAL, TANGENTIAL, TANGENTIAL, *[create_float_strategy(0.05)] * 4, *[TANGENTIAL] * 4
    ),
    "equidistant": st.tuples(*[create_float_strategy(0.05)] * 4),
}


@st.composite
def sample_postures(draw):
    head = HEADS[draw(st.sampled_from(list(HEADS)))]
    return head, {name: draw(st.floats(j.lower, j.upper)) for name, j in head.joints.items()}


@pytest.mark.parametrize("model", LENSES)
@given(
    st.data(),
    st.floats(100, 3000),
    create_float_strategy(0.2),
    st.floats(0, 0.6),
    create_float_strategy(math.pi),
)
def test_rays_inverts_project(model, data, focal, skew, angle, bearing):
    matrix = np.array([[focal, skew, 311], [0, 1.02 * focal, 250], [0, 0, 1]])
    camera = Calibration(640, 480, matrix, np.array(data.draw(LENSES[model])), model)
    lateral = math.sin(angle)
    ray = np.array([lateral * math.cos(bearing), lateral * math.sin(bearing), math.cos(angle)])
    assert rays(camera, project(camera, 3 * ray))[0] == pytest.approx(ray, abs=1e-5)
    corners = rays(camera, [(0, 0), (639, 479), (-1e6, 1e6)])
    assert np.linalg.norm(corners, axis=1) == pytest.approx(1)


@given(sample_postures())
def test_poses_are_rigid_and_rotate_by_the_joint_angle(posture):
    head, positions = posture
    pose = head.pose(positions)
    assert pose[:3, :3] @ pose[:3, :3].T == pytest.approx(np.eye(3), abs=1e-9)
    assert np.linalg.det(pose) == pytest.approx(1)
    for name in {joint.name for joint in head.get_chain()} & positions.keys():
        rotated = head.pose(positions | {name: positions[name] + 0.3})
        assert np.trace(pose[:3, :3].T @ rotated[:3, :3]) == pytest.approx(1 + 2 * math.cos(0.3))


@given(sample_postures(), st.data(), st.floats(0.3, 50))
def test_solver_converges_on_a_reachable_target_from_any_posture(posture, data, distance):
    head, start = posture
    solver = GazeSolver(head)
    goal = {n: 0.9 * data.draw(st.floats(j.lower, j.upper)) for n, j in head.joints.items()}
    goal = {name: goal[name] for name in solver.neck_joints if name != "neck_roll"}
    target = (head.pose(goal) @ (0, 0, distance, 1))[:3]
    assert (
        solver.compute_gaze_error(
            solver.solve_eyes(solver.solve_neck(start, target), target), target
        )
        < 0.01
    )


@given(sample_postures(), st.tuples(*[create_float_strategy(3)] * 3), st.booleans())
def test_command_is_within_limits_or_the_target_is_rejected(posture, point, is_pursuit):
    head, start = posture
    stage = Saccades(head, SaccadeSettings(held=False, roam=False))
    stage.observe_joints(SECOND, start)
    stage.observe_fixations(SECOND, [], [], [], SECOND)
    if math.dist(point, head.pose(start)[:3, 3]) <= 0.1:
        with pytest.raises(UserError, match="inside the head"):
            stage.look_at(point, head.base_frame, SECOND)
        return
    create_command, times = (
        (stage.pursue, [SECOND] * 2) if is_pursuit else (stage.look_at, [SECOND])
    )
    command = create_command(point, head.base_frame, *times)
    seconds, rows = zip((0, [start[n] for n in command.names]), *command.waypoints, strict=True)
    for joint, path in zip(map(head.joints.get, command.names), np.transpose(rows), strict=True):
        assert joint.lower <= path.min() <= path.max() <= joint.upper
        assert (np.abs(np.diff(path)) <= 0.5 * joint.velocity * np.diff(seconds) + 1e-9).all()


EDGE_CASE_STRINGS = [
    "",
    "nan",
    "inf",
    "-inf",
    "1e308",
    "1,5",
    "0",
    "0 0 0",
    "1e308 1e308 0",
    "1e-200 0 0",
]
EDGE_CASE_STRINGS += [
    "pan",
    "tilt",
    "base_link",
    "fixed",
    "continuous",
    "prismatic",
    "floating",
    "${a}",
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("edge_case", EDGE_CASE_STRINGS)
def test_urdf_with_one_edge_case_value_gives_finite_poses_or_user_error(edge_case):
    urdf = re.sub("<visual>.*</visual>|<material.*", "", PAN_TILT).replace(
        "</robot>",
        '<link name="lid"/><joint name="lid" type="revolute"><parent link="base_link"/>'
        '<child link="lid"/><mimic joint="pan" multiplier="1" offset="0"/></joint></robot>',
    )
    accepted_count = 0
    for value in re.finditer('(?<==")[^"]*', urdf):
        try:
            head = Head.from_urdf(urdf[: value.start()] + edge_case + urdf[value.end() :])
            solver = GazeSolver(head)
        except UserError:
            continue
        posture = solver.solve_neck(solver.rest_positions, np.array([1.0, 0.2, 0.1]))
        assert np.isfinite([head.pose(posture, link) for link in head.links]).all()
        accepted_count += 1
    assert accepted_count


@given(st.integers(0, len(PAN_TILT)), st.integers(0, 200), st.binary(max_size=4))
def test_corrupted_urdf_is_parsed_or_raises_user_error(offset, deleted_count, inserted):
    content = PAN_TILT.encode()
    try:
        head = Head.from_urdf(content[:offset] + inserted + content[offset + deleted_count :])
    except UserError:
        return
    assert head.camera_frame in head.links


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252", "shift_jis", "no-such"])
def test_urdf_encoding_is_decoded_or_rejected(encoding):
    declared = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>'
    text = PAN_TILT.replace('<?xml version="1.0"?>', declared).replace("\n", "\r\n")
    if encoding in ("shift_jis", "no-such"):
        with pytest.raises(UserError, match="UTF-8"):
            Head.from_urdf(text.encode())
    else:
        assert list(Head.from_urdf(text.encode(encoding)).joints) == ["pan", "tilt"]


@pytest.fixture(scope="module")
def world_file(tmp_path_factory):
    return tmp_path_factory.mktemp("world") / "world.yaml"


EDGE_CASE_NUMBERS = st.sampled_from(
    [0, -1, 1e-300, 1e30, 1e308, -1e308, 10**400, math.nan, math.inf]
)
EDGE_CASE_VALUES = st.one_of(
    EDGE_CASE_NUMBERS,
    st.lists(EDGE_CASE_NUMBERS, min_size=2, max_size=3),
    st.recursive(
        st.none() | st.booleans() | st.text(max_size=3) | create_float_strategy(2),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.integers(0, 1), inner),
        max_leaves=3,
    ),
)


@pytest.mark.filterwarnings("error")
@given(st.data(), EDGE_CASE_VALUES)
def test_world_with_one_edge_case_value_gives_finite_poses_or_user_error(
    world_file, data, edge_case
):
    world = deepcopy(WORLD)
    entry = data.draw(
        st.sampled_from([world, *world["objects"], *map(world.get, list(WORLD)[:-1])])
    )
    entry[data.draw(st.sampled_from(list(entry)))] = edge_case
    world_file.write_text(yaml.safe_dump(world), "utf-8")
    try:
        scene = Scene(*load_world(str(world_file)), SimulatorSettings())
    except UserError:
        return
    assert np.isfinite([truth.centre for truth in scene.truths]).all()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_world_file_accepts_bom_and_crlf(world_file, encoding):
    world_file.write_bytes(TABLE.replace("\n", "\r\n").encode(encoding))
    assert load_world(str(world_file))[0] == load_world("table")[0]


def test_world_file_accepts_backslash_paths(world_file):
    world_file.write_text("objects: [{file: models\\duck.stl}]", "utf-8")
    duck = load_world(str(world_file))[0].objects[0]
    assert (duck.file.parts, duck.label) == (("models", "duck.stl"), "duck")
