"""The commands that list and edit a store, with no running pipeline."""

import pytest

pytest.importorskip("onnxruntime")

from avision_ros.cli.main import main
from avision_ros.io.images import read_image


def test_a_view_is_listed_removed_restored_and_purged(tmp_path, classes, released, capsys):
    def run_command(*arguments):
        code = main([*map(str, arguments), "--model", str(tmp_path / "my.db")])
        printed = capsys.readouterr()
        return code, printed.out if code == 0 else printed.err

    def list_view_ids():
        return [int(line.split()[0]) for line in run_command("views", "corn")[1].splitlines()[1:]]

    options = [f"--set=encoder={released / 'encoder.onnx'}", "--set=screen=false"]
    assert run_command("train", "recognition", classes, *options)[0] == 0
    first_id, *other_ids = list_view_ids()
    assert run_command("views", "corn", "--out", tmp_path / "views")[0] == 0
    assert read_image(tmp_path / "views" / f"view_{first_id}.jpg").size

    assert run_command("remove-view", first_id)[0] == 0
    assert list_view_ids() == other_ids
    assert "Removed 1 view of 'corn'" in run_command("history")[1].splitlines()[0]
    assert run_command("undo")[0] == 0
    assert sorted(list_view_ids()) == [first_id, *other_ids]

    assert run_command("forget", "corn")[0] == 0
    assert run_command("purge")[0] == 0
    assert run_command("history") == (0, "There is nothing to undo.\n")
    assert run_command("undo")[0] == run_command("views", "corn")[0] == 2
