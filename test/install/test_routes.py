"""The demo runs outside the checkout, after installation from a wheel or a git URL."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
SHARE_PREFIXES = ("config/", "launch/", "urdf/", "worlds/")
OFFLINE_OPTIONS = ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir")


def run_command(*command, cwd):
    return subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, text=True, check=True).stdout


def list_files(repository):
    listed = run_command("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=repository)
    return [name for name in listed.split("\0") if (repository / name).is_file()]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A copy of the working tree in a new git repository, because builds write to their source."""
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this is not a git checkout")
    directory = tmp_path_factory.mktemp("repository")
    for name in list_files(CHECKOUT):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, directory / name)
    author = ("-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false")
    for arguments in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Snapshot"]):
        run_command("git", *arguments, cwd=directory)
    return directory


def build_wheel_from_sdist(repository):
    build = "from setuptools.build_meta import build_sdist; build_sdist('dist')"
    run_command(sys.executable, "-c", build, cwd=repository)
    (archive,) = (repository / "dist").glob("*.tar.gz")
    run_command(sys.executable, "-m", "pip", "wheel", *OFFLINE_OPTIONS, archive, cwd=archive.parent)
    (wheel,) = archive.parent.glob("*.whl")
    return wheel


def get_git_url(repository):
    return f"git+{repository.as_uri()}"


def copy_kernel_cache(packages):
    """Copy the checkout's Numba cache, and the source mtimes that validate it, to `packages`."""
    for kernel in CHECKOUT.glob("avision_ros/**/__pycache__/*.nb[ic]"):
        copy = packages / kernel.relative_to(CHECKOUT)
        source = f"{kernel.name.partition('.')[0]}.py"
        original, installed = kernel.parents[1] / source, copy.parents[1] / source
        if original.is_file() and installed.is_file():
            copy.parent.mkdir(exist_ok=True)
            shutil.copy(kernel, copy)
            shutil.copystat(original, installed)


@pytest.fixture(scope="module", params=[build_wheel_from_sdist, get_git_url])
def installed(request, repository, create_environment):
    environment = create_environment()
    environment.add_library_paths(
        directory for directory in sys.path if directory and Path(directory) != CHECKOUT
    )
    source = request.param(repository)
    environment.run(
        "python", "-m", "pip", "install", *OFFLINE_OPTIONS, "--ignore-installed", source
    )
    if request.param is get_git_url:  # Test a cold cache only once.
        copy_kernel_cache(environment.packages)
    return environment


def test_every_file_of_the_package_is_installed(installed, repository):
    destinations = {"avision_ros/": installed.packages}
    destinations |= dict.fromkeys(SHARE_PREFIXES, installed.prefix / "share" / "avision_ros")
    missing = [
        name
        for name in list_files(repository)
        for prefix, destination in destinations.items()
        if name.startswith(prefix) and not (destination / name).is_file()
    ]
    assert not missing


def test_the_share_directory_is_in_the_install_prefix(installed):
    script = "from avision_ros import resources; print(resources.get_share_directory(), end='')"
    share_directory = Path(installed.run("python", "-c", script))
    assert share_directory.samefile(installed.prefix / "share" / "avision_ros")


def test_the_demo_runs(installed):
    for module in ("rclpy", "pybullet", "onnxruntime"):
        pytest.importorskip(module, reason="the demo needs the ros, sim and networks extras")
    installed.run("avision", "demo", "--seconds", "3")
    (output,) = (installed.work_directory / "out").iterdir()
    assert (output / "report.html").is_file()
    records = (output / "results.jsonl").read_text(encoding="utf-8").splitlines()
    assert any(json.loads(record)["fixations"] for record in records)
