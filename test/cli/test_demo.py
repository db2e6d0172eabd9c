import json
import os
import signal
import subprocess
import sys

import av
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("pybullet")
pytest.importorskip("onnxruntime")

from avision_ros.cli.main import main
from avision_ros.recognition.store import read_store


def test_demo_writes_its_own_store_and_sigint_leaves_a_video_and_a_report(tmp_path):
    out, home, world = tmp_path / "out", tmp_path / "ros", tmp_path / "world.yaml"
    world.write_text(
        "head: {look_at: [0.5, 0, 0.75]}\n"
        "objects: [{shape: egg, position: [0.5, 0.06]}, {shape: egg, position: [0.5, -0.06]}]"
    )
    command = [sys.executable, "-m", "avision_ros", "demo", f"--set=world={world}", f"--out={out}"]
    environment, stdout = os.environ | {"ROS_HOME": str(home)}, ""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as demo:
        for line in demo.stdout:
            stdout += line
            if "base drives" in line:
                demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    assert "http://127.0.0.1:" in stdout
    html = (out / "report.html").read_text(encoding="utf-8")
    for text in ("Taught the egg.", "was interrupted"):
        assert text in stdout
        assert text in html
    assert "ground truth" in html
    assert (out / "settings.yaml").is_file()
    assert list(read_store(out / "demo-objects.db").objects) == ["egg"]
    assert not list(home.rglob("*.db"))
    assert json.loads((out / "results.jsonl").read_text().splitlines()[-1])["fixations"]
    with av.open(str(out / "annotated.mp4")) as video:
        assert len(list(video.decode())) > 10


@pytest.mark.parametrize(
    ("argument", "expected_message"),
    [("--seconds=0", "--seconds must"), ("--set=recogniser.model=mine.db", "its own store")],
)
def test_invalid_argument_is_rejected_before_any_output_is_created(
    tmp_path, capsys, argument, expected_message
):
    assert main(["demo", argument, f"--out={tmp_path / 'out'}"]) == 2
    assert expected_message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
