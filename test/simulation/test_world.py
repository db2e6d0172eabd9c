import pytest

from avision_ros.errors import UserError


@pytest.mark.parametrize(
    ("world", "message"),
    [
        ({"tabel": {}}, "Unknown key 'tabel'; did you mean 'table'"),
        ({"table": {"color": [1, 1, 1]}}, "table: Unknown key 'color'; did you mean 'colour'"),
        ({"table": {"colour": [255, 0, 0]}}, "table.colour.0 cannot be 255"),
        ({"objects": [{"shape": "bananna"}]}, "objects.0: .*did you mean 'banana'"),
        ({"objects": [{"name": "egg"}]}, "either 'shape' or 'file'"),
        ({"objects": [{"shape": "egg", "position": [1]}]}, "position cannot be"),
        ({"objects": [{"file": "duck.obj"}]}, "duck.obj is not a file"),
        ({"light": {"direction": [0, 0, -1]}}, "points at the light source"),
        ({"table": {}, "objects": [{"shape": "plate", "scale": 1000}]}, "do not fit"),
    ],
)
def test_invalid_world_raises_a_single_line_error(simulate, world, message):
    with pytest.raises(UserError, match=message) as error:
        simulate(world)
    assert "\n" not in str(error.value)
