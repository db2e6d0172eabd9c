"""With none of the extras, each command either works or names the extra that it needs."""

import json
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import avision_ros
from avision_ros.cli.main import COMMANDS
from avision_ros.io.images import write_image

CORE_COMMANDS = (
    "doctor",
    "run attention images/disc --out attention",
    "run retina images/disc --out retina",
    "run gaze images/disc --out gaze",
    "run tabletop images/disc --out tabletop",
    "run explore images/disc --out explore",
    "capture images/disc disc --out captured",
    "features images --out features.csv",
    "tune images/disc masks --out tuned.yaml --set population=4 --set generations=1",
    "train gaze images --model discs.gaze --set evaluations=60",
    "evaluate gaze images --model discs.gaze --out scores",
    "tessellate 300 --iterations 100 --out eye.npz",
)
REQUIRED_EXTRAS = {
    **dict.fromkeys(("demo", "up attention", "hold", "release", "ask", "list"), "ros"),
    **dict.fromkeys(("teach mug", "correct mug", "forget mug", "rename mug cup"), "ros"),
    **dict.fromkeys(("grasp egg", "capture /camera/image_raw mug --out live"), "ros"),
    **dict.fromkeys(("scene", "find mug", "look 1", "follow 1"), "ros"),
    **dict.fromkeys(("pause", "resume", "cancel", "cloud mug", "select --at 1 1"), "ros"),
    **dict.fromkeys(("deselect 1", "reject", "views mug", "remove-view 1"), "ros"),
    **dict.fromkeys(("history", "undo", "purge"), "ros"),
    "train gaze solids --model solids.gaze": "sim",
    "train tabletop table --model table.npz": "sim",
    "train recognition images --model objects.db": "networks",
    "train retina images --model retina.model": "networks",
}
SLOW_COMMANDS = {"bench", "reproduce"}

RUNNER_SCRIPT = """
import contextlib, io, json, sys, warnings
from importlib.util import find_spec
from avision_ros.cli.main import main

assert not any(map(find_spec, ("rclpy", "torch", "onnxruntime", "pybullet", "distributed")))
# The doctor intentionally decodes subprocess output in the locale's encoding.
warnings.filterwarnings("error", category=EncodingWarning, module="avision_ros(?!.cli.doctor)")
outcomes = {}
for command in sys.argv[1:]:
    with contextlib.redirect_stderr(io.StringIO()) as stderr:
        outcomes[command] = main(command.split()), stderr.getvalue()
print(json.dumps(outcomes))
"""


def collect_dependencies(name, distributions):
    """Add the transitive dependencies of `name`, without extras, to `found`."""
    for requirement in map(Requirement, metadata.requires(name) or ()):
        if requirement.name not in distributions and (
            not requirement.marker or requirement.marker.evaluate({"extra": ""})
        ):
            distributions[requirement.name] = metadata.distribution(requirement.name)
            collect_dependencies(requirement.name, distributions)
    return distributions


def link_core_packages(directory):
    entries = {"avision_ros": Path(avision_ros.__file__).parent}
    for distribution in collect_dependencies("avision_ros", {}).values():
        if not distribution.files:
            pytest.skip(f"{distribution.name} is a system package, which lists no files")
        entries |= {
            file.parts[0]: distribution.locate_file(file.parts[0]) for file in distribution.files
        }
    for name in entries.keys() - {"..", "__pycache__"}:
        (directory / name).symlink_to(entries[name])


@pytest.fixture
def outcomes(create_environment, red_disc, tmp_path):
    core = create_environment()
    link_core_packages(tmp_path)
    core.add_library_paths([tmp_path])
    mask = 255 * (red_disc[..., 2] > 200).astype("uint8")
    images = {"images/disc": red_disc, "images/dot": red_disc[::-1, :, ::-1], "masks": mask}
    for name, image in images.items():
        (core.work_directory / name).mkdir(parents=True)
        for index in range(4):
            write_image(core.work_directory / name / f"{index}.png", image)
    # Emulate Windows: pipes use cp1252, and files need an explicit encoding.
    strict = {"PYTHONIOENCODING": "cp1252", "PYTHONWARNDEFAULTENCODING": "1"}
    stdout = core.run(
        "python",
        "-c",
        RUNNER_SCRIPT,
        *CORE_COMMANDS,
        *REQUIRED_EXTRAS,
        AVISION_CACHE=str(core.work_directory / "cache"),
        **strict,
    )
    return json.loads(stdout.splitlines()[-1])


def test_commands_succeed_or_name_the_missing_extra(outcomes):
    for command in CORE_COMMANDS:
        assert outcomes[command][0] == 0, (command, outcomes[command])
    for command, extra in REQUIRED_EXTRAS.items():
        code, stderr = outcomes[command]
        assert (code, f"[{extra}]" in stderr) == (2, True), (command, stderr)


def test_every_command_is_covered():
    assert {
        command.split()[0] for command in (*CORE_COMMANDS, *REQUIRED_EXTRAS)
    } | SLOW_COMMANDS == COMMANDS.keys()
