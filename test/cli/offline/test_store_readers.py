import shutil
from contextlib import closing
from pathlib import Path

import pytest

from avision_ros.cli.main import main
from avision_ros.recognition.store import Store

RELEASED_STORE = Path(__file__).parent / "released" / "recognition.db"


@pytest.mark.parametrize(
    ("command", "expected"),
    [(["list"], "cherry"), (["history"], "nothing to undo"), (["views", "cherry"], "session")],
)
def test_a_query_needs_no_lock_and_does_not_upgrade_the_store(tmp_path, capsys, command, expected):
    path = Path(shutil.copy(RELEASED_STORE, tmp_path))
    with closing(Store(path)):
        assert main([*command, "--model", str(path)]) == 0
    assert expected in capsys.readouterr().out
    assert path.read_bytes() == RELEASED_STORE.read_bytes()
