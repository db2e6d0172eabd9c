from avision_ros.cli.main import main
from avision_ros.retina import Tessellation


def test_tessellate_overwrites_only_a_tessellation_and_only_on_request(tmp_path, capsys):
    path, notes = tmp_path / "eye.npz", tmp_path / "notes.txt"
    command = ["tessellate", "100", "--iterations", "200", "--seed", "3", "--out"]
    assert main([*command, str(path)]) == 0
    assert (
        Tessellation.load(path).fingerprint == Tessellation.generate(100, 0.1, 200, 3).fingerprint
    )

    assert main([*command, str(path)]) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert main([*command, str(path), "--overwrite"]) == 0

    notes.write_text("mine")
    assert main([*command, str(notes), "--overwrite"]) == 2
    assert notes.read_text() == "mine"
