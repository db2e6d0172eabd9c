import cv2
import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.resources import find_resource

trimesh = pytest.importorskip("trimesh")

VISIBLE_POSITION = [0.5, 0, 1.15]


def create_urdf(visual):
    return f'<robot><link name="a"><visual>{visual}</visual></link></robot>'


@pytest.mark.parametrize("suffix", ["stl", "obj", "ply", "glb"])
def test_mesh_path_is_relative_to_the_world_file_and_rests_on_the_table(simulate, tmp_path, suffix):
    path = tmp_path / f"my brïck.{suffix}"
    trimesh.creation.box((100, 60, 40)).apply_translation((500, 0, 70)).export(path)
    item = {"file": path.name, "scale": 0.001, "position": [0.5, 0], "colour": [1, 0, 0]}
    sim = simulate({"head": {"look_at": [0.5, 0, 0.77]}, "table": {}, "objects": [item]})
    assert sim.objects[0].size == pytest.approx((0.1, 0.06, 0.04))
    assert sim.objects[0].centre == pytest.approx((0.5, 0, 0.77 - 1.03))
    assert sim.render()[120, 160].tolist() == pytest.approx([0, 0, 240], abs=5)
    assert [detection.label for detection in sim.visible_objects()] == ["my brïck"]


def test_texture_orientation_is_preserved(simulate, tmp_path):
    image = np.zeros((16, 16, 3), np.uint8)
    image[:8, :8] = (0, 0, 255)
    cv2.imwrite(str(tmp_path / "card.png"), image)
    (tmp_path / "card.mtl").write_text("newmtl card\nmap_Kd card.png\n")
    (tmp_path / "card.obj").write_text(
        "mtllib card.mtl\nusemtl card\nv 0 .1 0\nv 0 -.1 0\nv 0 -.1 .2\nv 0 .1 .2\n"
        "vt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\nf 1/1 2/2 3/3 4/4\n"
    )
    sim = simulate({"objects": [{"file": "card.obj", "position": VISIBLE_POSITION}]})
    x, y, width, height = sim.visible_objects()[0].box
    quarters = cv2.resize(sim.render()[y : y + height, x : x + width], (2, 2))
    assert (quarters[..., 2] > 150).tolist() == [[True, False], [False, False]]


def test_urdf_object_loads_link_colours_and_package_meshes(simulate, tmp_path):
    for directory in ("urdf", "meshes"):
        (tmp_path / "toy" / directory).mkdir(parents=True)
    trimesh.creation.box((1, 1, 1)).export(tmp_path / "toy/meshes/cube.stl")
    (tmp_path / "toy/urdf/toy.urdf").write_text("""<robot name="toy">
      <material name="green"><color rgba="0 1 0 1"/></material>
      <link name="a"><visual><material name="green"/>
        <geometry><mesh filename="package://toy/meshes/cube.stl" scale="0.1 0.1 0.1"/></geometry>
      </visual></link>
      <link name="b"><visual>
        <geometry><cylinder radius="0.02" length="0.1"/></geometry>
      </visual></link>
      <joint name="j" type="fixed"><parent link="a"/><child link="b"/>
        <origin xyz="0 0 0.1"/>
      </joint>
    </robot>""")
    sim = simulate({"objects": [{"file": "toy/urdf/toy.urdf", "position": VISIBLE_POSITION}]})
    assert sim.objects[0].size == pytest.approx((0.1, 0.1, 0.2))
    assert sim.get_triangles()[0].colours[0].tolist() == [0, 1, 0]


def test_head_with_missing_meshes_is_rendered(simulate, tmp_path):
    text = find_resource("urdf", "pan_tilt", ".urdf").read_text(encoding="utf-8")
    text = text.replace("<box size", '<mesh filename="package://gone/a.dae" scale')
    (tmp_path / "head.urdf").write_text(text, encoding="utf-8")
    assert simulate({}, urdf=str(tmp_path / "head.urdf")).render_outside(64, 48).std() > 5


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.obj", "", "has 0 triangles"),
        ("a.blend", "?", "save it as OBJ"),
        ("a.urdf", '<robot><link name="a"/></robot>', "no visual geometry"),
        (
            "a.urdf",
            create_urdf('<geometry><box size="1 x 1"/></geometry>'),
            "Invalid visual of link 'a'",
        ),
        ("a.urdf", create_urdf("<geometry><capsule/></geometry>"), "must be a box"),
    ],
)
def test_invalid_mesh_file_is_rejected(simulate, tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message):
        simulate({"objects": [{"file": name}]})
