"""Empty virtual environments that reuse the installed libraries, so nothing is downloaded."""

import os
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest


class Environment:
    """A virtual environment whose programs run in an empty directory, outside the checkout."""

    def __init__(self, directory):
        self.prefix, self.work_directory = directory / "venv", directory / "work"
        self.work_directory.mkdir()
        venv.create(self.prefix, symlinks=os.name != "nt")
        bases = {"base": self.prefix, "platbase": self.prefix}
        paths = sysconfig.get_paths("nt" if os.name == "nt" else "posix_prefix", bases)
        self.packages, self._programs = Path(paths["purelib"]), Path(paths["scripts"])

    def add_library_paths(self, directories):
        """Add `directories` to `sys.path`, without their .pth files and editable installs."""
        (self.packages / "libraries.pth").write_text(
            "\n".join(map(str, directories)), encoding="utf-8"
        )

    def run(self, program, *arguments, **variables):
        """Run `program`, assert that it succeeds, and return its stdout."""
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        result = subprocess.run(
            [self._programs / program, *arguments],
            cwd=self.work_directory,
            env=inherited | variables,
            capture_output=True,
            errors="replace",
            timeout=600,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout


@pytest.fixture(scope="session")
def create_environment(tmp_path_factory):
    return lambda: Environment(tmp_path_factory.mktemp("install"))
