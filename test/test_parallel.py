"""Tests on real local processes, and on a real Dask scheduler that listens on loopback only."""

import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from avision_ros import parallel
from avision_ros.errors import UserError
from avision_ros.gaze import EvolutionSettings
from avision_ros.gaze.datasets import load_dataset
from avision_ros.gaze.model_selection import train_best_model
from avision_ros.gaze.synthetic_images import SYNTHETIC_OBJECTS, draw_object
from avision_ros.io.images import write_image

SETTINGS = EvolutionSettings(
    descriptor="grey", window=(50,), runs=3, evaluations=240, window_spacing=10
)
LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


def train_model(class_directory, name, **changes):
    path = class_directory.parent / name
    train_best_model(load_dataset(class_directory, SETTINGS, 0), path, SETTINGS.changed(**changes))
    return path.read_bytes()


@contextmanager
def start_worker(address, name, directory):
    options = ["--name", name, "--nthreads", "1", "--no-nanny", "--local-directory", str(directory)]
    command = [
        sys.executable,
        "-m",
        "distributed.cli.dask_worker",
        address,
        *options,
        *LOOPBACK_OPTIONS,
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def class_directory(tmp_path):
    for name in list(SYNTHETIC_OBJECTS)[:3]:
        write_image(tmp_path / "data" / name / "one.png", draw_object(name))
    return tmp_path / "data"


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=0, scheduler_port=0, **loopback) as cluster:
        yield cluster


def test_local_processes_give_the_same_model(class_directory):
    assert train_model(class_directory, "two", workers=2) == train_model(class_directory, "one")
    assert not list(class_directory.parent.glob("*.checkpoints"))


def test_cluster_gives_the_same_model_after_a_busy_worker_is_killed(cluster, class_directory):
    address, directory = cluster.scheduler_address, class_directory.parent
    with (
        start_worker(address, "killed", directory) as killed,
        start_worker(address, "survivor", directory),
        cluster.get_client() as client,
        ThreadPoolExecutor(1) as background,
    ):
        client.wait_for_workers(2, timeout=120)
        state = next(w for w in cluster.scheduler.workers.values() if w.name == "killed")
        model = background.submit(train_model, class_directory, "spread", dask_address=address)
        while not state.processing and not model.done():
            time.sleep(0.01)
        assert state.processing
        killed.kill()
        assert model.result(timeout=300) == train_model(class_directory, "alone")
        assert [w.name for w in cluster.scheduler.workers.values()] == ["survivor"]


def test_missing_scheduler_or_workers_raise_user_error(cluster, class_directory, monkeypatch):
    monkeypatch.setattr(parallel, "CONNECT_TIMEOUT", 2)
    with pytest.raises(UserError, match="no workers"):
        train_model(class_directory, "model", dask_address=cluster.scheduler_address)
    with (
        socket.socket() as reserved
    ):  # Bound, so that no other process can use the port, but not listening.
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(UserError, match="No Dask scheduler"):
            train_model(
                class_directory,
                "model",
                dask_address=f"tcp://127.0.0.1:{reserved.getsockname()[1]}",
            )
