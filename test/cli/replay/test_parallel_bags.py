"""A directory of bags gives the same output serially, on processes, on Dask, and when resumed."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from avision_ros.pipelines.batch import CHECKPOINT_DIRECTORY_NAME
from avision_ros.pipelines.offline import OfflineRun

BAG_NAMES = "abcd"
SERIAL = "--set=workers=1"
RESULT_PATTERNS = {
    "run": ("*/results.jsonl", "*/scene.json", "settings.yaml", "*/dataset/*.json"),
    "evaluate": ("metrics.json", "report.html", "tables/*", "figures/*", "settings.yaml"),
}


@pytest.fixture
def bags(write_bag, tmp_path, monkeypatch):
    """A relative path to four bags of different lengths, and one that is unreadable."""
    monkeypatch.chdir(tmp_path)
    for index, name in enumerate(BAG_NAMES):
        write_bag(Path("bags", name), 12 + index)
    Path("bags/corrupt.mcap").write_text("not a bag")
    return Path("bags")


@pytest.fixture(scope="module")
def dask_address():
    """A scheduler on loopback, whose two workers have another working directory, and threads."""
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=2, scheduler_port=0, **loopback
    ) as cluster:
        yield cluster.scheduler_address


def read_results(command, directory):
    paths = [path for pattern in RESULT_PATTERNS[command] for path in Path(directory).glob(pattern)]
    assert len(paths) >= len(BAG_NAMES)
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def list_checkpoints(directory):
    return list(Path(directory, CHECKPOINT_DIRECTORY_NAME).glob("*/*.json"))


@pytest.mark.parametrize("command", ["run", "evaluate"])
@pytest.mark.parametrize("pipeline", ["attention", "explore"])
def test_processes_and_dask_match_a_serial_run(dask_address, bags, avision, command, pipeline):
    arguments = (command, pipeline, bags, "--out")
    assert avision(*arguments, "serial", SERIAL) == 0
    assert avision(*arguments, "local", "--set=workers=2") == 0
    assert avision(*arguments, "dask", f"--set=dask_address={dask_address}") == 0
    for directory in ("local", "dask"):
        assert read_results(command, directory) == read_results(command, "serial")
        assert "corrupt.mcap" in Path(directory, "report.html").read_text("utf-8")
        assert not Path(directory, CHECKPOINT_DIRECTORY_NAME).exists()


@pytest.mark.parametrize("pipeline", ["attention", "retina", "gaze"])
def test_a_bag_is_not_affected_by_the_previous_one(bags, avision, pipeline):
    assert avision("run", pipeline, bags, "--out=all", SERIAL) == 0
    assert avision("run", pipeline, bags / "b", "--out=single") == 0
    assert Path("all/b/results.jsonl").read_text() == Path("single/results.jsonl").read_text()


@pytest.mark.parametrize("pipeline", ["attention", "explore"])
def test_merged_scores_match_those_of_a_single_bag(bags, avision, pipeline):
    assert avision("evaluate", pipeline, bags, "--out=all", SERIAL) == 0
    assert avision("evaluate", pipeline, bags / "b", "--out=single") == 0
    merged, single = (json.loads(Path(d, "metrics.json").read_text()) for d in ("all", "single"))
    assert merged["inputs"]["b"] == single["inputs"]["b"]


@pytest.mark.usefixtures("red_detector")
def test_unused_labels_are_counted_over_all_bags(bags, avision):
    rows = "a,1,disc,30,40,21,21\nb,1,disc,30,40,21,21\nb,99,disc,1,1,9,9"
    Path("labels.csv").write_text(f"file,frame,label,x,y,w,h\n{rows}")
    assert avision("evaluate", "tabletop", bags, "--labels=labels.csv", "--out=out") == 0
    metrics = json.loads(Path("out/metrics.json").read_text())
    assert (list(metrics["inputs"]), metrics["accuracy"]) == (["a", "b"], 1)
    assert ": 1, the first in labels.csv, line 4" in metrics["warnings"][-1]


@pytest.mark.parametrize(
    ("command", "options"), [("run", ["--bag", "--export=coco"]), ("evaluate", [])]
)
def test_the_same_command_resumes_after_sigkill(bags, write_bag, avision, command, options):
    write_bag(bags / "a-long", 150)  # Still in progress when the first checkpoint appears.
    arguments = [command, "tabletop", str(bags), *options, "--out"]
    command_line = [sys.executable, "-m", "avision_ros", *arguments, "out", "--set=workers=2"]
    with subprocess.Popen(command_line, start_new_session=True) as process:
        try:
            while len(list_checkpoints("out")) < 2:
                assert process.poll() is None
                time.sleep(0.01)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    completed_count, started = len(list_checkpoints("out")), []
    assert completed_count <= len(BAG_NAMES)

    with pytest.MonkeyPatch.context() as patch:
        start_source = OfflineRun.start_source
        patch.setattr(OfflineRun, "start_source", lambda *a: started.append(a) or start_source(*a))
        assert avision(*arguments, "out", SERIAL) == 0
    assert len(started) == len(BAG_NAMES) + 1 - completed_count
    assert avision(*arguments, "serial", SERIAL) == 0
    assert read_results(command, "out") == read_results(command, "serial")


@pytest.fixture
def interrupted_command(bags, avision, red_detector, monkeypatch, capsys):
    """The arguments of a run that Ctrl-C stopped at the start of its third bag."""

    def start(source):
        if source.name.endswith("c"):
            raise KeyboardInterrupt

    arguments = ("run", "tabletop", bags, "--out=out")
    with monkeypatch.context() as patch:
        patch.setattr(red_detector, "start", start)
        assert avision(*arguments) == 130
    assert "The same command resumes" in capsys.readouterr().err
    assert "2 of 5 bags" in Path("out/report.html").read_text("utf-8")
    return arguments


@pytest.mark.parametrize(
    ("change", "expected_bags"),
    [
        (lambda: None, "cd"),
        (lambda: os.utime("bags/a/a_0.mcap", (0, 0)), "acd"),
        (lambda: Path("out/b/results.jsonl").write_text(""), "bcd"),
    ],
    ids=["unchanged", "input changed", "output changed"],
)
def test_resumption_repeats_only_bags_without_a_valid_checkpoint(
    interrupted_command, avision, red_detector, change, expected_bags
):
    change()
    assert avision(*interrupted_command) == 0
    assert "".join(Path(source.name).name for source in red_detector.sources) == expected_bags
    assert avision(*interrupted_command) == 2  # A complete output needs --overwrite.


def test_other_arguments_do_not_resume(interrupted_command, avision, red_detector):
    assert avision(*interrupted_command, "--every=2") == 2
    assert avision(*interrupted_command, "--every=2", "--overwrite") == 0
    assert len(red_detector.sources) == len(BAG_NAMES)


def test_a_model_error_in_a_worker_ends_the_command_with_one_line(bags, avision, capfd):
    assert avision("run", "gaze", bags, "--model=absent", "--out=out", "--set=workers=2") == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert "absent" in line
