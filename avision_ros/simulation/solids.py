"""Four solids of uniform colour, with the dimensions given by Lanihun et al."""

import numpy as np

from avision_ros.simulation.meshes import Mesh, create_surface, get_ring_angles, revolve_profile
from avision_ros.simulation.primitives import create_box, create_sphere

_COLOUR = (0.85, 0.3, 0.25)


def _create_cone(radius: float, height: float) -> Mesh:
    # The extra rings stop the normals of the base and apex from affecting the side's shading.
    fractions = np.array([0, 0.02, 0.5, 0.97, 1])
    return create_surface(
        revolve_profile([(0, 0), *np.c_[radius * (1 - fractions), height * fractions]], 32), _COLOUR
    )


def _create_torus(major_radius: float, minor_radius: float) -> Mesh:
    angles = get_ring_angles(16)
    return create_surface(
        revolve_profile(
            np.c_[major_radius + minor_radius * np.cos(angles), minor_radius * np.sin(angles)], 32
        ),
        _COLOUR,
    )


SOLIDS = {
    "sphere": lambda: create_sphere(0.065, _COLOUR),
    "cube": lambda: create_box((0.09, 0.09, 0.09), _COLOUR),
    "cone": lambda: _create_cone(0.08, 0.08),
    "torus": lambda: _create_torus(0.058, 0.03),
}
