"""Fixed scan paths: waypoints that evolve with a network, and do not depend on its inputs."""

import numpy as np

from avision_ros.gaze.encodings import Encoding
from avision_ros.gaze.network import MOTOR_COUNT, Network
from avision_ros.records import Array, Point

ScanPath = tuple[Point, ...]  # gaze positions, from 0 to 1 on each axis; empty for a free gaze

_WAYPOINT_SCALE = 0.25  # waypoint offset for a gene of 1, as a fraction of the range of the axis


class ScanPathEncoding(Encoding):
    """The genes of `encoding`, then an offset from each waypoint of `initial_path`."""

    def __init__(self, encoding: Encoding, initial_path: ScanPath) -> None:
        super().__init__((encoding.gene_count,), (len(initial_path), MOTOR_COUNT))
        self._encoding, self._initial_path = encoding, np.array(initial_path)

    def decode_waypoints(self, genotypes: Array) -> Array:
        """Decode the waypoints: genotypes x count x 2."""
        offsets = genotypes[:, self._encoding.gene_count :].reshape(len(genotypes), -1, MOTOR_COUNT)
        return self._initial_path + _WAYPOINT_SCALE * offsets

    def _create_network(self, *blocks: Array) -> Network:
        return self._encoding.decode(blocks[0])
