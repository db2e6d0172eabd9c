import csv

import pytest

pytest.importorskip("pybullet", reason="the simulator needs the `sim` extra")
pytest.importorskip("onnxruntime", reason="naming needs the `networks` extra")

from avision_ros.cli.main import main


def test_a_cluttered_scene_is_mapped_rearranged_and_searched(tmp_path):
    assert (
        main(["reproduce", "explore", "--quick", "--data", str(tmp_path), "--out", str(tmp_path)])
        == 0
    )

    def read_rows(name):
        return list(
            csv.DictReader((tmp_path / "tables" / f"{name}.csv").open(encoding="utf-8-sig"))
        )

    assert float(read_rows("map")[0]["Named after exploring, %"]) >= 80
    search = read_rows("search")[0]
    assert (float(search["Found, %"]) >= 90, search["False finds"]) == (True, "0")
    assert float(read_rows("events")[0]["Reported, %"]) >= 75
