"""A command's second run finds every kernel and network in a cache."""

import json
import subprocess
import sys

import pytest

from avision_ros.cli.main import main
from avision_ros.recognition import FeatureSettings
from avision_ros.recognition.networks import Network

pytest.importorskip("onnxruntime")

# The event comes only when the cache has failed, so it also shows a kernel that is never cached.
SECOND_RUN_SCRIPT = """
import json, sys
from numba.core.event import install_recorder
from avision_ros.cli.main import main

with install_recorder("numba:compile") as recorder:
    for words in json.loads(sys.argv[1]):
        assert main(words) == 0, words
compiled = {str(event.data["dispatcher"]) for _, event in recorder.buffer}
assert not compiled, compiled
assert "torch" not in sys.modules, "a network was exported again"
"""


def test_nothing_is_compiled_or_exported_again(released, classes, tmp_path):
    image_path, out = released / "cherry.png", ["--out", tmp_path / "out", "--overwrite"]
    store, encoder = released / "recognition.db", f"--set=encoder={released / 'encoder.onnx'}"
    commands = [
        ["run", "attention", image_path, "--preset=paper", *out],
        ["run", "explore", image_path, "--model", store, encoder, "--set=classifier=svm", *out],
        ["run", "retina", image_path, "--model", released / "retina.npz", *out],
        ["run", "gaze", image_path, "--model", released / "gaze.npz", *out],
        ["train", "tabletop", classes, "--model", tmp_path / "model", "--set=generations=0"],
        ["tessellate", 64, "--iterations=100", "--out", tmp_path / "eye.npz", "--overwrite"],
    ]
    if Network(FeatureSettings()).is_available_offline:
        commands.append(["train", "recognition", classes, "--model", tmp_path / "objects.db"])
    commands = [[str(argument) for argument in arguments] for arguments in commands]
    for arguments in commands:
        assert main(arguments) == 0
    script = [sys.executable, "-c", SECOND_RUN_SCRIPT, json.dumps(commands)]
    process = subprocess.run(script, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
