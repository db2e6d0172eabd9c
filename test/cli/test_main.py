import subprocess
import sys
from argparse import ArgumentParser, Namespace
from importlib import import_module
from inspect import signature

import pytest

from avision_ros.cli.client_commands import CLIENT_COMMANDS
from avision_ros.cli.main import COMMANDS, load_command, main
from avision_ros.pipelines import PIPELINES


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_is_loaded_by_its_name(name):
    command, parser = load_command(name), ArgumentParser()
    command.add_arguments(parser)
    assert "--" in parser.format_usage()
    signature(command.run).bind(Namespace())


@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.parametrize(("entry_point", "argument_count"), [("bench", 2), ("reproduce", 4)])
def test_every_experiment_is_imported_by_its_pipeline_name(name, entry_point, argument_count):
    module = import_module(f"avision_ros.experiments.{name}.{entry_point}")
    assert len(signature(getattr(module, entry_point)).parameters) == argument_count


def test_every_client_command_is_listed():
    assert CLIENT_COMMANDS.keys() <= COMMANDS.keys()


def test_help_imports_nothing_slow():
    script = (
        "import contextlib, sys\n"
        "from avision_ros.cli.main import COMMANDS, main\n"
        "for command in COMMANDS:\n"
        "    with contextlib.suppress(SystemExit): main([command, '--help'])\n"
        "assert not {'numpy', 'cv2', 'pydantic', 'rclpy'} & sys.modules.keys()\n"
    )
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert process.stdout.count("usage: avision") == len(COMMANDS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "avision --help"),
        (["bench", "nothing"], "invalid choice"),
        (["bench", "attention", "--set", "cuont=3"], "did you mean 'count'"),
        (["bench", "attention", "--set", "count"], "name=value"),
        (["bench", "attention", "--params", "absent.yaml"], "Cannot read absent.yaml"),
        (["reproduce", "attention", "--data", "absent", "--out", "unused"], "not a directory"),
    ],
)
def test_user_error_prints_one_line_and_exits_with_code_2(arguments, message, capsys):
    assert main(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_an_earlier_output_is_not_overwritten(tmp_path, capsys):
    (tmp_path / "report.html").write_text("mine")
    assert main(["reproduce", "attention", "--out", str(tmp_path)]) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert (tmp_path / "report.html").read_text() == "mine"


def test_missing_extra_is_reported_with_the_install_command():
    script = (
        "import sys\n"
        "class Finder:\n"
        "    def find_spec(self, name, *_):\n"
        "        if name == 'rclpy': raise ModuleNotFoundError(name, name=name)\n"
        "sys.meta_path.insert(0, Finder())\n"
        "from avision_ros.cli.main import main; sys.exit(main(['hold']))"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 2
    assert '".[ros]"' in process.stderr


def test_doctor_reports_no_fault_in_a_valid_installation(capsys):
    assert main(["doctor"]) == 0
    assert "ok     core" in capsys.readouterr().out


def test_bench_skips_parts_that_need_the_missing_simulator(monkeypatch, capsys):
    from avision_ros.experiments.tabletop import bench
    from avision_ros.head.simulation import Simulator, SimulatorSettings
    from avision_ros.simulation import renderer

    monkeypatch.setitem(sys.modules, "pybullet", None)
    renderer.import_pybullet.cache_clear()  # an earlier test may have imported it
    monkeypatch.setattr(bench, "bench", lambda *_: Simulator(SimulatorSettings()))
    assert main(["bench", "tabletop", "--no-ros"]) == 0
    assert "skipped. This needs pybullet" in capsys.readouterr().out


def test_launch_arguments_may_follow_an_option():
    from avision_ros.cli.main import parse_arguments

    args = parse_arguments(["up", "explore", "tf:=false", "--set", "count=5", "model:=x"])
    assert (args.arguments, args.set) == (["tf:=false", "model:=x"], ["count=5"])
