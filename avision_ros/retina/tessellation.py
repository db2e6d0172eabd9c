"""The node positions of a retina, independent of its size in pixels."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from avision_ros.errors import UserError
from avision_ros.io.model_files import (
    check_replaceable,
    load_model,
    read_model_kind,
    report_invalid_model,
    save_model,
)
from avision_ros.records import Array

_PACKAGED_DIRECTORY = Path(__file__).with_name("tessellations")
STANDARD_NAMES = ("4k", "50k")
MIN_NODE_COUNT, MAX_NODE_COUNT = 64, 250_000
NEIGHBOUR_COUNT = 5
MODEL_FORMAT = ("retina", 1)  # A classifier's file, which also contains its tessellation.
_FORMAT = ("retina tessellation", 1)


@dataclass(frozen=True, eq=False)
class Tessellation:
    """Nodes in the unit disc, ordered from the fovea outwards.

    Attributes
    ----------
    points : ndarray of float32, shape (nodes, 2)
        The positions (x, y).
    spacing : ndarray of float32, shape (nodes,)
        The mean distance from each node to its five nearest neighbours.
    """

    points: Array
    spacing: Array

    def __post_init__(self) -> None:
        # The kernels check no bounds.
        has_valid_shape = self.points.shape == (*self.spacing.shape, 2) and self.spacing.ndim == 1
        if not (
            has_valid_shape and len(self) and abs(self.points).max() < 2 and self.spacing.min() > 0
        ):
            raise ValueError("A tessellation needs points in the unit disc, each with a spacing.")

    @classmethod
    def generate(
        cls, node_count: int, fovea: float = 0.1, iterations: int = 20_000, seed: int = 0
    ) -> "Tessellation":
        """Generate a tessellation by annealing a self-similar neural network.

        Parameters
        ----------
        node_count : int
            From 64 to 250,000.
        fovea : float
            The radius of the uniformly dense centre, as a fraction of the total, in (0, 1].
        iterations : int
            From 100 to 1,000,000.
        seed : int
            Non-negative. Annealing is chaotic, so the result also depends on the platform.

        Returns
        -------
        Tessellation

        Raises
        ------
        UserError
            If an argument is out of range.
        """
        if not MIN_NODE_COUNT <= node_count <= MAX_NODE_COUNT:
            raise UserError(
                f"A retina has {MIN_NODE_COUNT} to {MAX_NODE_COUNT:,} nodes, not {node_count:,}."
            )
        if not 0 < fovea <= 1:
            raise UserError(f"fovea must be a fraction of the radius in (0, 1], not {fovea}.")
        if not 100 <= iterations <= 1_000_000:
            raise UserError(f"iterations must be 100 to 1,000,000, not {iterations:,}.")
        if seed < 0:
            raise UserError(f"seed must be a non-negative integer, not {seed}.")
        from avision_ros.retina.annealing import (
            anneal_nodes,  # Imports SciPy.
        )

        positions = anneal_nodes(node_count, fovea, iterations, seed)
        positions = positions[np.argsort(np.abs(positions))]
        points = np.column_stack([positions.real, positions.imag]).astype(np.float32)
        return cls(points, _compute_neighbour_distances(points).mean(axis=1).astype(np.float32))

    @classmethod
    def load(cls, name: str | Path) -> "Tessellation":
        """Load a tessellation.

        Parameters
        ----------
        name : str or Path
            "4k", "50k", or a file from `avision tessellate` or `avision train retina`.

        Raises
        ------
        UserError
            If the file is missing, corrupt or of another kind.
        """
        path = (
            _PACKAGED_DIRECTORY / f"{name}.npz"
            if name in STANDARD_NAMES
            else Path(name).expanduser()
        )
        if not path.is_file():
            raise UserError(
                f"There is no retina '{name}'; choose {' or '.join(STANDARD_NAMES)}, "
                "or a file from 'avision tessellate'."
            )
        _, arrays = load_model(
            path, *(MODEL_FORMAT if read_model_kind(path) == "retina" else _FORMAT)
        )
        with report_invalid_model(path):
            return cls(arrays["points"], arrays["spacing"])

    def save(self, path: str | Path) -> None:
        """Write the tessellation to `path` atomically."""
        save_model(path, *_FORMAT, {}, {"points": self.points, "spacing": self.spacing})

    @staticmethod
    def check_savable(path: Path) -> None:
        """Raise UserError if `path` is another kind of file. Call this before annealing."""
        check_replaceable(path, *_FORMAT)

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def fingerprint(self) -> int:
        """The CRC-32 of `points`, which identifies the tessellation."""
        return zlib.crc32(self.points.astype("<f4").tobytes())

    @property
    def name(self) -> str:
        """The standard name, or else the node count and fingerprint."""
        names = {Tessellation.load(name).fingerprint: name for name in STANDARD_NAMES}
        return names.get(self.fingerprint, f"{len(self):,}-node ({self.fingerprint:08x})")

    def compute_unevenness(self) -> float:
        """Return the mean coefficient of variation of neighbour distances; 0 if hexagonal."""
        distances = _compute_neighbour_distances(self.points)
        return float(np.mean(distances.std(axis=1) / distances.mean(axis=1)))


def _compute_neighbour_distances(points: Array) -> Array:
    from scipy.spatial import KDTree

    return KDTree(points).query(points, NEIGHBOUR_COUNT + 1)[0][:, 1:]
