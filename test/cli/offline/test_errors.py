"""A full disk, Ctrl-C, SIGTERM and a second run lose no data."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial

import numba
import numpy as np
import psutil
import pytest

from avision_ros.errors import run_program
from avision_ros.io.images import write_image
from avision_ros.io.sources import open_source
from avision_ros.pipelines.attention import AttentionProcessor
from avision_ros.records import SECOND, Result
from avision_ros.visualization.video import VideoWriter

resource = pytest.importorskip("resource", reason="needs POSIX resource limits")


@contextmanager
def limit_file_size(size):
    """No file can grow beyond `size` bytes."""
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def assert_full_disk_preserves(directory, avision, *command, before_retry=lambda: None):
    assert avision(*command)[0] == 0  # This also fills the kernel caches.
    before_retry()
    before = read_files(directory)
    with limit_file_size(100):
        code, message = avision(*command, "--seed", 1)
    assert (code, message.count("\n")) == (2, 1)
    assert "space" in message
    assert read_files(directory) == before


def test_full_disk_preserves_the_model_and_retraining_backs_it_up(
    trainable, classes, avision, caplog
):
    model, released = trainable.model, trainable.model.read_bytes()
    command = ("train", trainable.name, classes, "--model", model, *trainable.options)
    rename_class = partial((classes / "corn").rename, classes / "maize")
    assert_full_disk_preserves(model.parent, avision, *command, before_retry=rename_class)
    if trainable.name != "recognition":  # Its training adds to the store.
        previous = model.with_name(f"{model.name}.previous")
        assert previous.read_bytes() == released != model.read_bytes()
        assert previous.name in caplog.text


@pytest.mark.parametrize("command", ["tessellate", "features", "tune", "capture", "evaluate"])
def test_full_disk_preserves_the_earlier_output(command, classes, released, avision, tmp_path):
    write_image(tmp_path / "masks/corn/0.png", np.zeros((120, 160), np.uint8))
    arguments = {
        "tessellate": (64, "--iterations", 100, "--overwrite"),
        "features": (classes, "--overwrite"),
        "tune": (classes, tmp_path / "masks", "--set", "generations=1", "--overwrite"),
        "capture": (classes / "corn", "corn"),
        "evaluate": ("gaze", classes, "--model", released / "gaze.npz", "--overwrite"),
    }
    out = tmp_path / "outputs" / "out"
    assert_full_disk_preserves(out.parent, avision, command, *arguments[command], "--out", out)


@pytest.fixture
def video(tmp_path):
    with VideoWriter(tmp_path / "noise.mp4") as writer:
        for index, image in enumerate(np.random.default_rng(0).integers(0, 255, (40, 96, 96, 3))):
            writer.write(image.astype(np.uint8), index * SECOND // 10)
    return writer.path


def test_full_disk_during_video_encoding_is_reported(video, avision, tmp_path):
    assert avision("run", "attention", video, "--out", tmp_path / "whole")[0] == 0
    with limit_file_size(60_000):
        code, message = avision("run", "attention", video, "--out", tmp_path / "out")
    assert (code, message.count("\n")) == (2, 1)
    assert "free some space" in message


def test_full_disk_during_a_run_preserves_the_previous_run(video, avision, tmp_path):
    out, previous = tmp_path / "out", tmp_path / "out" / "results.previous"
    command = ("run", "attention", video, "--out", out, "--overwrite")
    assert avision(*command)[0] == 0
    before = {path.relative_to(out): data for path, data in read_files(out).items()}
    (user_file := out / "tables" / "mine.csv").write_text("mine")
    for size_limit in (100, 60_000, 60_000):
        with limit_file_size(size_limit):
            assert avision(*command)[0] == 2
        assert read_files(previous) == {previous / name: data for name, data in before.items()}
        html = out / "report.html"
        assert "Stopped early" in html.read_text("utf-8") if size_limit > 100 else not html.exists()
    assert avision(*command)[0] == 0
    assert read_files(out).keys() == {user_file, *(out / name for name in before)}


def test_missing_kernel_cache_directory_prints_one_line(capsys):
    fileless_function = eval("lambda: 0")  # Without a source file, Numba has no cache directory.
    assert run_program(lambda: numba.njit(cache=True)(fileless_function), "avision") == 2
    assert "set NUMBA_CACHE_DIR" in capsys.readouterr().err


def test_unwritable_model_path_is_reported(trainable, classes, avision):
    code, message = avision("train", trainable.name, classes, "--model", trainable.model / "inside")
    assert (code, "Cannot write" in message) == (2, True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_leaves_consistent_partial_outputs(number, video, avision, tmp_path, monkeypatch):
    def process_frame(_, frame):
        if frame.stamp == SECOND:
            signal.raise_signal(number)
        return Result(frame.source, frame.stamp)

    monkeypatch.setattr(AttentionProcessor, "__call__", process_frame)
    termination = avision("run", "attention", video, "--out", tmp_path)
    assert termination == (128 + number, "avision: interrupted.\n")
    assert len(list(open_source(str(tmp_path / "annotated.mp4")))) == 10
    assert (tmp_path / "report.html").is_file()


def test_sigint_converted_to_another_exception_exits_with_code_130():
    def program():
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        raise SystemError

    assert run_program(program, "avision") == 130


def test_sigint_in_a_c_callback_is_not_lost(capsys):
    def program():
        ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()
        for _ in range(1000):
            time.sleep(0.01)

    assert run_program(program, "avision") == 130
    assert capsys.readouterr().err == "avision: interrupted.\n"


@pytest.mark.parametrize("trainable", ["retina"], indirect=True)
def test_interrupted_retina_training_saves_the_best_epoch(trainable, classes, avision, monkeypatch):
    def interrupt_after_one_epoch(*_):
        yield 1
        raise KeyboardInterrupt

    monkeypatch.setattr("avision_ros.retina.training.show_progress", interrupt_after_one_epoch)
    before, checkpoint_path = trainable.model.read_bytes(), f"{trainable.model}.unfinished"
    code, message = avision(
        "train", "retina", classes, "--model", trainable.model, *trainable.options
    )
    assert (code, checkpoint_path in message, trainable.model.read_bytes()) == (130, True, before)
    assert (
        avision("run", "retina", classes, "--model", checkpoint_path, "--out", classes / "out")[0]
        == 0
    )


def test_interrupted_reproduce_saves_the_completed_experiments(avision, tmp_path, monkeypatch):
    def reproduce(report, *_):
        report.add_table("first", [{"score": 1}], "The first experiment.")
        raise KeyboardInterrupt

    monkeypatch.setattr("avision_ros.experiments.attention.reproduce.reproduce", reproduce)
    assert avision("reproduce", "attention", "--out", tmp_path)[0] == 130
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(arguments in html for arguments in ("The first experiment.", "Stopped early"))


@pytest.mark.parametrize(("send", "number"), [("killpg", signal.SIGINT), ("kill", signal.SIGTERM)])
def test_signal_stops_evolution_and_its_workers_without_a_traceback(
    send, number, classes, tmp_path
):
    unbounded_settings = ("workers=2", "evaluations=10000000", "stop_after=0")
    command = [sys.executable, "-m", "avision_ros", "train", "gaze", classes, "--model=model"]
    command += [f"--set={setting}" for setting in unbounded_settings]
    pipes = {"stderr": subprocess.PIPE, "text": True}
    with psutil.Popen(command, cwd=tmp_path, start_new_session=True, **pipes) as process:
        try:
            while len(workers := process.children()) < 3:  # Including the resource tracker.
                assert process.poll() is None
                time.sleep(0.05)
            time.sleep(0.3)
            getattr(os, send)(process.pid, number)
            message = process.communicate(timeout=120)[1]  # Also waits for the workers.
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    assert (process.returncode, len(workers)) == (128 + number, 3)
    assert message.strip().endswith("The same command resumes the evolution.")
    assert "Traceback" not in message
