"""Locates the packaged configuration, URDF and world files in a checkout or an install prefix."""

from functools import cache
from pathlib import Path

from avision_ros.errors import UserError


@cache
def get_share_directory() -> Path:
    """Return the directory that contains config/, urdf/ and worlds/."""
    for parent in Path(__file__).resolve().parents:
        for directory in (parent, parent / "share" / "avision_ros"):
            if (directory / "package.xml").is_file() and (directory / "worlds").is_dir():
                return directory
    raise UserError("The package's share directory is missing; reinstall avision_ros.")


def find_resource(directory: str, name: str | Path, suffix: str) -> Path:
    """Resolve the name of a packaged file, or the path of a user's file.

    Parameters
    ----------
    directory : str
        A subdirectory of the share directory, such as "worlds".
    name : str or Path
        The stem of a packaged file, such as "table", or a path.
    suffix : str
        The extension of the packaged files, such as ".yaml".

    Raises
    ------
    UserError
        If there is no such file.
    """
    packaged_files = {
        path.stem: path for path in (get_share_directory() / directory).glob(f"*{suffix}")
    }
    path = packaged_files.get(str(name), Path(name).expanduser())
    if not path.is_file():
        names = ", ".join(sorted(packaged_files))
        raise UserError(
            f"'{name}' is not a file; give a path to a {suffix} file or one of: {names}."
        )
    return path
